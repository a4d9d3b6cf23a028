"""Recorded runs with another prompt, model or agent file. The model is called; all else comes from the recordings."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Container
from typing import NamedTuple

from msgspec.structs import replace

from towpath.agents.teams import EXECUTOR
from towpath.connectors.chat import ChatReply, ChatRequest
from towpath.errors import ProjectError
from towpath.harness.context.setups import Setup
from towpath.harness.context.slots import tokens_in
from towpath.harness.context.transcripts import question_of
from towpath.harness.models.line import ACCOUNT_FAULTS
from towpath.harness.models.prices import usage_of
from towpath.harness.models.registry import StandIns
from towpath.harness.teams.reports import report_of
from towpath.project import Project
from towpath.replay.changes import Change, without_effect
from towpath.replay.comparisons import Comparison, Side, Verdict, weighed
from towpath.replay.playing import RUN_LIMIT_MS, Played, at_its_start, play, setup_of, side_by_side
from towpath.replay.purse import PaidModel, Purse
from towpath.replay.scratch import Scratch, open_scratch
from towpath.replay.stand_ins import ARGUMENT_CHARS, on_tape, shown_for
from towpath.replay.tape import BY_A_MODEL, HaltError, Tape, UnrecordedError, opening_length
from towpath.schemas.envelope import Ending, Envelope, Message, Role, Task, Wait
from towpath.schemas.public import Status
from towpath.service.recordings import SHORT_ID_CHARS, Origin, Recording, Selection, blobs_of, recordings
from towpath.streams.moves import with_limits
from towpath.streams.observing import UNANSWERED
from towpath.streams.services import Services
from towpath.topology.routes import RETRIEVE, SANITIZE

QUOTA_SHARE = 0.5  # of each model's rate limits; the workers need the rest, and do not know of the replay
UNFINISHED_IN_A_ROW = 8  # after which the provider is taken to be down
_NOT_THE_CHANGE = (*ACCOUNT_FAULTS, "internal", "model_bad_reply", "model_not_listed", "expired")


@dataclasses.dataclass
class Plan:
    run_ids: set[str] = dataclasses.field(default_factory=set)
    tenants: set[str] = dataclasses.field(default_factory=set)
    agents: set[str] = dataclasses.field(default_factory=set)
    finished: int = 0  # by an earlier try, and so free
    calls: int = 0
    cost_micros: int = 0
    unpriced: set[str] = dataclasses.field(default_factory=set)
    without_effect: set[str] = dataclasses.field(default_factory=set)  # keys of an agent file


class Tried(NamedTuple):
    comparison: Comparison
    envelope: Envelope


@dataclasses.dataclass(frozen=True)
class WhatIf:
    scratch: Scratch
    purse: Purse
    origin: Origin
    selection: Selection
    change: Change

    async def plan(self, *, results_only: bool = False, done: Container[str] = ()) -> Plan:
        """The estimate takes each run to need the calls and tokens that it did. No model is called."""
        plan, project, blobs = Plan(), self.scratch.services.project, blobs_of(self.origin)
        async for recording in recordings(self.origin, dataclasses.replace(self.selection, children=True)):
            task, ending = recording.task, recording.decision.ending
            never_began = ending and ending.error and ending.error.stage in (SANITIZE, RETRIEVE)
            if never_began or task.consolidates_to or (results_only and task.ancestors) or task.run_id in done:
                continue
            had = await setup_of(task, blobs)
            if not self._bears_on(task, had, results_only):
                continue
            new = self.change.applied(project, had)
            services, setup = await self.scratch.under(task.agent, new)
            plan.run_ids.add(task.run_id)
            plan.tenants.add(task.tenant)
            plan.agents.add(task.agent.removesuffix(EXECUTOR))
            plan.without_effect.update(without_effect(had, new))
            models = services.project.settings.models
            every = (*(name for rung in new.ladder for name in rung.models), *new.low)
            plan.unpriced.update(
                n for n in every if n in models and not models[n].price and models[n].provider != "extractive"
            )
            if self.purse.has_finished(task.run_id, setup):
                plan.finished += 1
            else:
                await _estimate(plan, recording, services, replace(task, setup=setup), had)
        if self.change.prompt and len(plan.agents) > 1:
            raise ProjectError(
                f"these runs are of {', '.join(sorted(plan.agents))}; say with --agent whose prompt it is"
            )
        return plan

    async def run(self, plan: Plan, at_once: int) -> AsyncIterator[Tried]:
        """It starts no more runs once the money or the provider has given out."""
        blobs, failures = blobs_of(self.origin), 0

        async def planned() -> AsyncIterator[tuple[Recording, Setup]]:
            async for recording in recordings(self.origin, dataclasses.replace(self.selection, children=True)):
                if self.purse.is_empty or failures >= UNFINISHED_IN_A_ROW:
                    return
                if recording.task.run_id in plan.run_ids:
                    yield recording, await setup_of(recording.task, blobs)

        async for tried in side_by_side(planned(), lambda one: self._try(*one), at_once):
            failures = failures + 1 if tried.comparison.verdict == "unfinished" else 0
            yield tried

    def _bears_on(self, task: Task, had: Setup, results_only: bool) -> bool:
        """A workflow calls no model itself, so its executor's runs are tried in its place."""
        agent = self.selection.agent
        if agent and task.agent.removesuffix(EXECUTOR) != agent and task.agent != agent:
            return False
        if results_only:
            return True
        is_named = any(name in self.selection.ids for name in (task.run_id, task.run_id[:SHORT_ID_CHARS]))
        is_asked_for = agent or self.selection.children or is_named
        return "workflow" not in had.agent and bool(is_asked_for or not task.ancestors or task.agent.endswith(EXECUTOR))

    async def _try(self, recording: Recording, had: Setup) -> Tried:
        task, decision = recording.task, recording.decision
        services, setup = await self.scratch.under(task.agent, self.change.applied(self.scratch.services.project, had))
        if self.change.has_own_limits and not task.ancestors:  # a child's were lent by its parent
            task = with_limits(task, services.brief(task.agent).agent)
        envelope, tape = at_its_start(recording, replace(task, setup=setup), services)
        played = await self._play(envelope, services, tape, task.run_id)
        ending, verdict, why = _outcome(played)
        before = Side.of(decision.ending or Ending(status=""), decision.usage, decision.repairs, recording.messages)
        after = Side.of(ending, played.envelope.usage, played.envelope.repairs, played.envelope.messages)
        if verdict is None:
            verdict, why = weighed(before, after, any(message.role == Role.REVIEW for message in recording.messages))
        if verdict != "unfinished":
            self.purse.finish(task.run_id, setup)
        comparison = Comparison(
            run_id=task.run_id,
            identical=verdict == "same",
            verdict=verdict,
            why=why,
            id=task.request_id,
            agent=task.agent,
            request=question_of(recording.messages),
            before=before,
            after=after,
        )
        return Tried(comparison, played.envelope)

    async def _play(self, envelope: Envelope, services: Services, tape: Tape, run_id: str) -> Played:
        async def run_child(child: Envelope) -> Message | None:
            """One that only thinks, as a critic does. Any other would need evidence or results that nobody recorded."""
            agent = services.brief(child.task.agent).agent
            if agent.knowledge or agent.examples or agent.tools or agent.delegates or agent.workflow:
                return None
            child = replace(child, task=replace(child.task, batch=False), deadline=services.now_ms() + RUN_LIMIT_MS)
            played = await self._play(child, services, Tape(()), run_id)
            ending, verdict, why = _outcome(played)
            if played.halt or verdict == "unfinished":
                raise played.halt or HaltError(f"has a child that could not finish: {why.rstrip('.')}")
            if not played.envelope.ending:
                raise UnrecordedError(f"waits for a person to review the work of {agent.name}")
            return report_of(
                played.envelope, ending, played.envelope.messages, services.project.tools, services.now_ms()
            )

        model = PaidModel(services, self.purse, run_id)
        return await play(envelope, dataclasses.replace(on_tape(services, tape, run_child), dispatcher=model), tape)


def _outcome(played: Played) -> tuple[Ending, Verdict | None, str]:
    """With a verdict where the run was not seen to an end that the change accounts for."""
    envelope, ending = played.envelope, played.envelope.ending
    if played.halt:
        verdict: Verdict = "diverged" if isinstance(played.halt, UnrecordedError) else "unfinished"
        return Ending(status=verdict), verdict, f"The run {played.halt}."
    if any(one.role == Role.OBSERVED and one.parts[0].name == UNANSWERED for one in envelope.messages):
        return Ending(status="unfinished"), "unfinished", "No model answered, so the agent's rules did."
    if envelope.waits_for == Wait.REVIEW and envelope.proposal:
        return replace(envelope.proposal, status=Status.IN_REVIEW), None, ""
    if envelope.waits_for == Wait.REVIEW:
        calls = (shown_for(question, envelope) for question in envelope.questions)
        asked = ", ".join(f"{call.name}({call.text[:ARGUMENT_CHARS]})" for call in calls)
        return (
            Ending(status=Status.IN_REVIEW),
            "diverged",
            f"The run asks a person about {asked}, which nobody decided.",
        )
    if ending is None or (ending.error and ending.error.code in _NOT_THE_CHANGE):
        return Ending(status="unfinished"), "unfinished", ending.text if ending else envelope.note
    return ending, None, ""


async def _estimate(plan: Plan, recording: Recording, services: Services, task: Task, had: Setup) -> None:
    brief = (await services.briefings.of(task))[task.agent]
    model, nothing = services.project.settings.models[brief.models[0]], ChatRequest("", (), (), 0)
    longer = tokens_in(str(brief.prompt)) - tokens_in(str(had.prompt))
    opening = opening_length(recording.messages)
    said = [one for one in recording.messages[opening:] if one.role in BY_A_MODEL]
    # For a reply that came from the cache, and for a run that got none.
    guess = brief.tokens + sum(tokens_in(part.text) for one in recording.messages[:opening] for part in one.parts)
    for message in said or ([] if brief.agent.workflow else [Message(role=Role.AGENT)]):
        read, written = (message.usage.input_tokens, message.usage.output_tokens) if message.usage else (0, 0)
        reply = ChatReply(message.parts, input_tokens=max(1, read + longer) if read else guess, output_tokens=written)
        plan.calls += 1
        plan.cost_micros += usage_of(nothing, reply, model).cost_micros


@contextlib.asynccontextmanager
async def open_what_if(
    project: Project,
    origin: Origin,
    selection: Selection,
    change: Change,
    replay_id: str,
    *,
    cap_micros: int | None = None,
    stand_in: StandIns = None,
) -> AsyncIterator[WhatIf]:
    if change.agent:
        if selection.agent not in ("", change.agent.name):
            raise ProjectError(
                f"the agent file is for `{change.agent.name}`, not `{selection.agent}`; leave --agent out"
            )
        selection = dataclasses.replace(selection, agent=change.agent.name)
    models = {}
    for name, model in project.settings.models.items():
        limits = {key: getattr(model, key) for key in ("requests_per_minute", "tokens_per_minute")}
        models[name] = model.model_copy(update={k: max(1, int(n * QUOTA_SHARE)) for k, n in limits.items() if n})
    slowed = dataclasses.replace(project, settings=project.settings.model_copy(update={"models": models}))
    with contextlib.closing(Purse(project.state / "replays" / replay_id, cap_micros)) as purse:
        async with open_scratch(slowed, calls_models=True, stand_in=stand_in) as scratch:
            yield WhatIf(scratch, purse, origin, selection, change)
