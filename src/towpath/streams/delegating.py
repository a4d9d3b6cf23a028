"""The calls of a turn that ask other agents."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from towpath.agents.definition import Agent
from towpath.harness.context.transcripts import in_context, question_of
from towpath.harness.teams.delegates import tool_name
from towpath.harness.teams.remotes import DEPTH_LEFT, Mandate, RemoteDelegate, card_seed
from towpath.harness.teams.reports import carried_over, labels_used
from towpath.harness.tools.calls import call_name, result_of
from towpath.harness.tools.definition import Tool, ToolError
from towpath.schemas.envelope import Ending, Envelope, Kind, Message, Part, Role
from towpath.schemas.public import Status
from towpath.streams.crew import Assignment, Crew, report_in
from towpath.streams.services import Services

BUDGET_SHARE = 0.75  # of what the run has left, for all the delegates of one turn


class Delegated(NamedTuple):
    results: dict[int, Message]  # by the call's place in its turn
    evidence: tuple[Message, ...] = ()
    handed_over: Ending | None = None  # the delegate's outcome, where that is the run's own


def within_callers_depth(envelope: Envelope) -> Envelope:
    """A task from a remote agent may go only as deep as that agent had left."""
    task = envelope.task
    if DEPTH_LEFT not in task.metadata or task.ancestors:
        return envelope
    left = str(msgspec.json.decode(task.metadata).get(DEPTH_LEFT))
    is_lower = left in map(str, range(task.max_depth))
    return replace(envelope, task=replace(task, max_depth=int(left))) if is_lower else envelope


def with_mandate(tools: dict[str, Tool], envelope: Envelope, services: Services) -> dict[str, Tool]:
    """Its remote delegates get this run's depth and deadline."""
    settings, task = services.project.settings, envelope.task
    if not settings.a2a.remotes:
        return tools
    depth_left, seconds = task.max_depth - len(task.ancestors) - 1, (envelope.deadline - services.now_ms()) / 1000
    seed = card_seed(services.keys, settings.prefix)
    mandate = Mandate(services.store, seed, settings.a2a.url, depth_left, seconds)
    return {name: one.under(mandate) if isinstance(one, RemoteDelegate) else one for name, one in tools.items()}


async def delegate(crew: Crew, agent: Agent, calls: Sequence[Part], tools: Mapping[str, Tool]) -> Delegated | None:
    """None where `crew.envelope` is parked for them, or has ended."""
    names = {tool_name(name): name for name in agent.delegates}
    asked = {index: call for index, call in enumerate(calls) if call.name in names}
    hands_over = agent.delegation.hand_over and len(calls) == 1
    results: dict[int, Message] = {}
    assignments: dict[int, Assignment] = {}
    for index, call in asked.items():
        try:
            text = question_of(crew.messages) if hands_over else _task_in(call, tools[call.name])
        except ToolError as error:
            results[index] = result_of(call, str(error), failed=True)
            continue
        if refusal := _past_a_limit(
            crew, agent, call, len(asked), Part(kind=Kind.HANDED_UP, text=text, name=names[call.name])
        ):
            results[index] = refusal
            continue
        remembered = (
            one for one in in_context(crew.messages) if one.role in (Role.MEMORY, Role.BACKGROUND) and hands_over
        )
        share = 1 if hands_over else BUDGET_SHARE / len(asked)
        name = call_name(crew.envelope, index)
        assignments[index] = Assignment(
            name, names[call.name], text, share, tuple(remembered), is_delegation=True, is_tool_call=not hands_over
        )
    if not assignments:
        return Delegated(results)
    reports = await crew.gather(list(assignments.values()), agent.delegation.block or 0)
    if reports is None:
        return None
    evidence, texts = carried_over(reports, labels_used(crew.messages) + 1)
    for index, report, text in zip(assignments, reports, texts, strict=True):
        results[index] = _as_result(calls[index], report, text, is_root=not crew.envelope.task.ancestors)
    is_final = hands_over and not reports[0].of(Kind.HANDED_UP)
    return Delegated(results, (evidence,) if evidence.parts else (), report_in(reports[0]).ending if is_final else None)


def _task_in(call: Part, tool: Tool) -> str:
    try:
        return str(tool.parse(msgspec.json.decode(call.text or "{}"))["task"])
    except (msgspec.DecodeError, RecursionError):
        raise ToolError(f"{tool.name} was not run. Its arguments must be one JSON object.") from None


def _past_a_limit(crew: Crew, agent: Agent, call: Part, count: int, task: Part) -> Message | None:
    if count > agent.limits.fan_out:
        return result_of(call, f"Not asked: a turn asks {agent.limits.fan_out} agents at most.", failed=True)
    if len(crew.envelope.task.ancestors) < crew.envelope.task.max_depth:
        return None
    if not crew.envelope.task.ancestors:
        return result_of(call, "Not asked: this agent's depth limit allows no delegation.", failed=True)
    told = result_of(
        call, "Not asked, at this depth: the task goes to the coordinator. Answer without it.", failed=True
    )
    return replace(told, parts=(*told.parts, task))


def _as_result(call: Part, message: Message, text: str, *, is_root: bool) -> Message:
    """Never a source itself: what it rests on is among the evidence."""
    report = report_in(message)
    if report.ending.status != Status.ANSWERED:
        text = f"{report.agent} ended as {report.ending.status}: {text}"
    for task in message.of(Kind.HANDED_UP) if is_root else ():
        text += f"\nThis task for {task.name} was past the depth limit, and is now yours to hand out: {task.text}"
    return result_of(call, text, failed=report.ending.status != Status.ANSWERED)
