"""tool: the calls of one turn, side by side."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from towpath.harness.memory.notes import tools_of
from towpath.harness.tools.calls import Doubt, result_of
from towpath.schemas.envelope import Envelope, Kind, Message, Part, Role
from towpath.streams.moves import await_person, breach, end, go, retry_later
from towpath.streams.services import Services
from towpath.topology.routes import ASSEMBLE

MAX_CALLS_PER_TURN = 64
REPEATS_BEFORE_REVIEW = 3


async def tool(envelope: Envelope, services: Services) -> Envelope:
    """It checks the limits itself: past one it starts nothing, but still owes an account of what was started."""
    ending = breach(envelope, services)
    messages = await services.transcripts.load(envelope)
    calls = messages[-1].of(Kind.TOOL_CALL)
    outcomes = await _make_calls(envelope, services, messages, calls, may_start=ending is None)

    doubts = {index: outcome for index, outcome in enumerate(outcomes) if isinstance(outcome, Doubt)}
    # A run ends on an unknown outcome only when a person has had the chance to look at it.
    if doubts and not (ending and doubts.keys() <= set(envelope.in_doubt)):
        note = " ".join(_unknown(calls[index], doubt) for index, doubt in doubts.items())
        envelope = replace(envelope, in_doubt=tuple(doubts))
        if all(doubt.safe_to_repeat for doubt in doubts.values()) and envelope.retries < REPEATS_BEFORE_REVIEW:
            return retry_later(envelope, services, note)
        return await_person(envelope, services, note)

    results = [
        result_of(call, _unknown(call, outcome), failed=True) if isinstance(outcome, Doubt) else outcome
        for call, outcome in zip(calls, outcomes, strict=True)
    ]
    if ending and not doubts:  # what its note called unknown has been settled
        ending = breach(replace(envelope, note="", in_doubt=()), services) or ending
    envelope = replace(envelope, retries=0, note="", in_doubt=())
    envelope = await services.transcripts.extended(envelope, _labelled(results, messages))
    return end(envelope, ending) if ending else go(envelope, ASSEMBLE)


def _unknown(call: Part, doubt: Doubt) -> str:
    return f"{call.name} {doubt.why}; its outcome is unknown."


async def _make_calls(
    envelope: Envelope, services: Services, messages: Sequence[Message], calls: Sequence[Part], *, may_start: bool
) -> list[Message | Doubt]:
    if len(calls) > MAX_CALLS_PER_TURN:
        return [
            result_of(call, f"Not run: a turn has {MAX_CALLS_PER_TURN} calls at most.", failed=True) for call in calls
        ]
    agent = services.brief(envelope.task.agent).agent
    tools = tools_of(agent, services.project.tools)
    if any(call.name in tools and not tools[call.name].idempotent for call in calls):
        # Should Redis be lost, this is how a rebuild knows that the run may have acted.
        await services.announce(envelope)
    held = {token for message in messages for token in message.tokens}
    making = [
        services.tool_calls.make(envelope, index, call, tools, held, may_start=may_start)
        for index, call in enumerate(calls)
    ]
    if len(making) == 1:
        return [await making[0]]
    # Every call is seen to its end before a fault in one of them ends the step.
    outcomes: list[Message | Doubt] = []
    for outcome in await asyncio.gather(*making, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        outcomes.append(outcome)
    return outcomes


def _labelled(outcomes: Sequence[Message], earlier: Sequence[Message]) -> Message:
    before = sum(len(message.parts) for message in earlier if message.role == Role.TOOL)
    parts = (outcome.parts[0] for outcome in outcomes)
    return Message(
        role=Role.TOOL,
        parts=tuple(part if part.failed else replace(part, label=f"T{n}") for n, part in enumerate(parts, before + 1)),
        tokens=tuple(token for outcome in outcomes for token in outcome.tokens),
    )
