"""Replaying a run on its own recorded replies, to see whether today's code does with them what was done then."""

import dataclasses
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Literal

import msgspec
from msgspec.structs import replace

from towpath.connectors.blobs import Blobs
from towpath.connectors.chat import ChatReply, ChatRequest
from towpath.errors import StepError, TowpathError, UnreachableError
from towpath.harness.models import dispatch
from towpath.harness.models.dispatch import Answer, Dispatcher
from towpath.harness.models.reasoning import Reasoning
from towpath.project import Project
from towpath.replay.differences import Difference, compared, described, in_message, in_value
from towpath.replay.playing import Played, at_its_start, play, setup_of, side_by_side
from towpath.replay.scratch import Scratch, open_scratch
from towpath.replay.stand_ins import on_tape
from towpath.replay.tape import BY_A_MODEL, Tape, UnrecordedError
from towpath.schemas.envelope import Ending, Envelope, Kind, Message, Role, Task, Usage
from towpath.schemas.public import Status
from towpath.service.recordings import Origin, Recording, Selection, blobs_of, recordings
from towpath.streams.observing import TOO_LONG, UNANSWERED, UNPICKED
from towpath.topology.routes import AUDIT, RETRIEVE, SANITIZE, TOOL

RUNS_AT_ONCE = 64  # so that the entailment model reads their sentences together

Outcome = Literal["identical", "identical_until_stopped", "different", "not_replayable"]


class Check(msgspec.Struct, frozen=True, kw_only=True):
    run_id: str
    identical: bool
    outcome: Outcome
    id: str
    agent: str
    status: str  # as recorded
    why: str = ""  # it was stopped, or cannot be replayed
    difference: Difference | None = None


async def check_runs(project: Project, origin: Origin, selection: Selection) -> AsyncIterator[Check]:
    blobs = blobs_of(origin)
    lost: list[Check] = []
    async with open_scratch(project, calls_models=False) as scratch:
        found = recordings(origin, selection, lambda task, e: lost.append(_checked(task, "", "not_replayable", str(e))))
        async for one in side_by_side(found, lambda recording: check(recording, scratch, blobs), RUNS_AT_ONCE):
            yield one
    for one in lost:
        yield one


async def check(recording: Recording, scratch: Scratch, blobs: Blobs) -> Check:
    task, ending = recording.task, recording.decision.ending or Ending(status="")
    outcome = partial(_checked, task, ending.status)
    if ending.error and ending.error.stage in (SANITIZE, RETRIEVE):
        return outcome("identical_until_stopped", f"It ended in {ending.error.stage}, as {ending.error.code}.")
    try:
        played = await _replayed(recording, ending, scratch, blobs)
    except UnreachableError:
        raise
    except TowpathError as error:
        return outcome("not_replayable", str(error))
    if difference := _first_difference(recording, ending, played):
        return outcome("different", difference=difference)
    if played.envelope.ending:
        return outcome("identical")
    return outcome("identical_until_stopped", f"It ended as {ending.error.code if ending.error else ending.status}.")


def _checked(task: Task, status: str, outcome: Outcome, why: str = "", difference: Difference | None = None) -> Check:
    return Check(
        run_id=task.run_id,
        identical=outcome.startswith("identical"),
        outcome=outcome,
        id=task.request_id,
        agent=task.agent,
        status=status,
        why=why,
        difference=difference,
    )


async def _replayed(recording: Recording, ending: Ending, scratch: Scratch, blobs: Blobs) -> Played:
    task = recording.task
    services, setup = await scratch.under(task.set_up_as, await setup_of(task, blobs))
    envelope, tape = at_its_start(recording, replace(task, setup=setup), services)
    was_refused = ending.status == Status.REFUSED and not ending.error
    model = _RecordedModel(tape, was_refused)
    services = dataclasses.replace(on_tape(services, tape), dispatcher=model, reasoning=_Unopened())
    if ending.status not in (Status.EXPIRED, Status.CANCELLED):
        return await play(envelope, services, tape)
    recorded, cut_in_tool = compared(recording.messages), recording.decision.trail.endswith(f"{TOOL} {AUDIT}")

    def was_stopped_here(envelope: Envelope) -> bool:
        left = {message.role for _, message in recorded[len(compared(envelope.messages)) :]}
        return not left or (cut_in_tool and envelope.stage == TOOL and left.isdisjoint((*BY_A_MODEL, Role.REPORT)))

    return await play(envelope, services, tape, was_stopped_here)


def _first_difference(recording: Recording, ending: Ending, played: Played) -> Difference | None:
    envelope, decision = played.envelope, recording.decision
    recorded, replayed = compared(recording.messages), compared(envelope.messages)
    for (number, then), (_, now) in zip(recorded, replayed, strict=False):
        # A redrive has today's prompt, and its first replies were given to the attempt before.
        is_inherited = recording.task.follows and recording.messages[number - 1].at <= recording.task.admitted_at
        if difference := in_message(number, then, replace(now, sent=then.sent) if is_inherited else now):
            return difference
    if len(replayed) > len(recorded):
        return Difference(
            f"after message {len(recording.messages)}", _ended(ending), described(replayed[len(recorded)][1])
        )
    left = recorded[len(replayed) :]
    was_stopped = ending.status in (Status.EXPIRED, Status.CANCELLED) or ending.dead_letter
    if was_stopped and not envelope.ending and all(one.role not in (*BY_A_MODEL, Role.REPORT) for _, one in left):
        return None
    if left:
        return Difference(f"message {left[0][0]}", described(left[0][1]), _went_on(played))
    if not envelope.ending:
        return Difference("the ending", _ended(ending), _went_on(played))
    fields = ("ending", "usage", "repairs", "layout", "prompt_hash")
    return next(
        filter(None, (in_value(name, getattr(decision, name), getattr(envelope, name)) for name in fields)), None
    )


def _ended(ending: Ending) -> str:
    return f"The run ends as {ending.status}{f' ({ending.error.code})' if ending.error else ''}."


def _went_on(played: Played) -> str:
    if played.halt:
        return f"The run {played.halt}."
    return _ended(played.envelope.ending) if played.envelope.ending else f"The run waits. {played.envelope.note}"


class _RecordedModel(Dispatcher):
    """A reply from a cache, a batch or a fallback is given like any other, with the usage that it had."""

    def __init__(self, tape: Tape, was_refused: bool) -> None:
        self._tape, self._was_refused = tape, was_refused

    async def ask(self, task: Task, tier: Sequence[str], request: ChatRequest) -> Answer:
        tape, envelope = self._tape, self._tape.envelope
        if not (envelope.errand_for or envelope.layout.wants_summary) and list(tier) in tape.observed(TOO_LONG):
            raise StepError(dispatch.TOO_LONG, "the model refused the request for its length")
        if not (envelope.errand_for or envelope.layout.wants_summary) and tape.observed(UNANSWERED):
            raise StepError("model_unavailable", "no model answered")
        if envelope.errand_for == TOOL and tape.observed(UNPICKED):
            raise StepError("model_unavailable", "no model picked the keys")
        if not tape.replies:
            raise UnrecordedError("calls the model once more")
        reply = tape.replies.popleft()
        if reply.model not in tier and not task.follows:
            raise UnrecordedError(f"calls {' or '.join(tier)}, where {reply.model} answered")
        parts = tuple(replace(part, kind=Kind.TEXT) if part.kind == Kind.SUMMARY else part for part in reply.parts)
        said = ChatReply((), "refusal" if self._was_refused and not tape.replies else "done")
        kept = replace(reply, role=Role.AGENT, parts=parts)
        return Answer(reply.model, reply.model_version, said, reply.usage or Usage(), kept)


class _Unopened(Reasoning):
    """Its key was destroyed when the run ended, and no model reads it here."""

    def __init__(self) -> None:
        pass

    async def opened(self, task: Task, messages: Sequence[Message]) -> Sequence[Message]:
        return messages
