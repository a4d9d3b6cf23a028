"""Sharing a model's window out between the parts of a prompt."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from towpath.harness.context import render
from towpath.harness.context.fences import defused
from towpath.schemas.envelope import Kind, Layout, Message, Part, Role

BYTES_PER_TOKEN = 3  # fewer than tokenizers reach on prose, so an estimate errs high
MOST_CHARS_PER_TOKEN = 8  # no more of a result than this is worth measuring
TOKENS_PER_PART = 8  # what a provider puts around it
TOKENS_PER_NOTICE = 32  # that, a label, and the words that say what was left out
TOKENS_PER_RESULT = 42  # and a fence
MEMORY_SHARE = 0.2
BACKGROUND_SHARE = 0.2
EXAMPLES_SHARE = 0.15
EVIDENCE_SHARE = 0.5
BUDGET_SHARE = 0.25  # of a run's tokens, for all the slots in one turn: each turn sends them again
LEAST_OUTPUT_TOKENS = 16
SUMMARISE_AT = 0.7  # of the slot for earlier turns
SUMMARISE_AT_TURNS = 40  # before the journal would drop the oldest
VERBATIM_SHARE = 0.35  # of that slot: the newest turns, which a summary leaves alone
SUMMARY_SHARE = 0.3

_NEVER_CUT = (Role.USER, Role.AGENT, Role.TOOL, Role.VALIDATOR, Role.ASKED, Role.REPLY)

Count = Callable[[str], int]
Filled = dict[str, float]  # the share used of each slot that had something to hold; 1 where that did not all fit


def tokens_in(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN + 1


@dataclass(frozen=True, slots=True)
class Room:
    window: int
    output: int  # the most that the model may write
    budget: int  # the run's limit
    spent: int
    instructions: int  # the system prompt and the tools' schemas
    count: Count = tokens_in

    def cost(self, text: str) -> int:
        return self.count(text) + TOKENS_PER_PART

    def cost_of(self, part: Part) -> int:
        return self.cost(part.id + part.name + defused(part.text))


class NoRoomError(Exception):
    def __init__(self, code: str, needed: int, available: int) -> None:
        super().__init__(f"the next turn needs about {needed} tokens, and there is room for {max(0, available)}")
        self.code = code


def lay_out(messages: Sequence[Message], room: Room, summarised: int, filled: Filled) -> Layout:
    """Instructions, the request and the model's own turns are never cut. The rest give way, and the layout says how."""
    turns = render.turns_of(messages, Layout(summarised=summarised))
    evidence = [part for message in messages if message.role == Role.RETRIEVAL for part in message.parts]
    results: list[Part] = []
    fixed = room.instructions + (TOKENS_PER_NOTICE if turns else 0)
    for message in messages:
        for part in message.parts if message.role in _NEVER_CUT else ():
            if message.role == Role.TOOL and not part.failed:
                results.append(part)
                fixed += room.count(part.id + part.name + render.after_result(part)) + TOKENS_PER_RESULT
            elif part.kind != Kind.CLAIM:
                fixed += room.cost_of(part) + (TOKENS_PER_PART if message.role == Role.TOOL else 0)  # for its fence

    left = room.budget - room.spent
    _require(fixed + LEAST_OUTPUT_TOKENS, room)
    spare = min(room.window, left) - fixed
    output = min(room.output, max(LEAST_OUTPUT_TOKENS, spare // 2))
    slots = free = min(spare - output, int(room.budget * BUDGET_SHARE))

    best_first = [room.cost(render.fenced(part)) for part in evidence]
    if best_first and not results and best_first[0] > free:  # the model could only guess
        raise NoRoomError(_binding_limit(room), fixed + output + best_first[0], fixed + output + free)
    lent = free - (best_first[0] if best_first and not results else 0)  # what the slots before evidence may take
    costs = (room.cost(render.fenced_memory(part)) for part in render.background_of(messages))
    background, used = _as_many_as_fit(costs, min(lent, int(slots * BACKGROUND_SHARE)), filled, "background")
    costs = (room.cost(render.fenced_example(part)) for part in render.examples_of(messages))
    examples, more = _as_many_as_fit(costs, min(lent - used, int(slots * EXAMPLES_SHARE)), filled, "examples")
    used += more
    share = int(slots * MEMORY_SHARE) if evidence or results else slots
    shown_turns, more = _as_many_as_fit(_newest_first(turns, room), min(lent - used, share), filled, "memory")
    free -= used + more
    kept, used = _as_many_as_fit(best_first, int(free * EVIDENCE_SHARE) if results else free, filled, "evidence")
    return Layout(
        left_out=tuple(part.label for part in evidence[kept:]),
        memory_turns=shown_turns,
        summarised=summarised,
        background=background,
        examples=examples,
        result_chars=_fair_share(results, free - used, room.count, filled),
        output_tokens=output,
    )


def lay_out_summary(messages: Sequence[Message], room: Room, summariser: Room) -> Layout | None:
    """For a call that summarises the oldest turns, once they fill most of their slot and the run can afford it."""
    turns = render.turns_of(messages, Layout())
    slot = min(room.window - min(room.output, room.window // 2), room.budget * BUDGET_SHARE) * MEMORY_SHARE
    costs = _newest_first(turns, room)
    if sum(costs) < SUMMARISE_AT * slot and len(costs) < SUMMARISE_AT_TURNS:
        return None
    verbatim, _ = _as_many_as_fit(costs[: SUMMARISE_AT_TURNS // 4], int(VERBATIM_SHARE * slot), {}, "")
    output = min(summariser.output, int(SUMMARY_SHARE * slot))
    layout = Layout(wants_summary=True, output_tokens=output)
    limit = min(summariser.window, (room.budget - room.spent) // 2) - summariser.instructions - output
    for count in range(len(costs) - max(1, verbatim), 0, -1):
        if summariser.cost(render.to_summarise(messages, count)) <= limit and output >= LEAST_OUTPUT_TOKENS:
            return replace(layout, summarised=count)
    return None


def _require(needed: int, room: Room) -> None:
    if needed > room.window:
        raise NoRoomError("context_overflow", needed, room.window)
    if needed > room.budget - room.spent:
        raise NoRoomError("token_limit", needed, room.budget - room.spent)


def _binding_limit(room: Room) -> str:
    return "context_overflow" if room.window < room.budget * BUDGET_SHARE else "token_limit"


def _newest_first(turns: Sequence[Part], room: Room) -> list[int]:
    return [room.cost_of(turns[index]) + room.cost_of(turns[index + 1]) for index in range(len(turns) - 2, -1, -2)]


def _as_many_as_fit(costs: Iterable[int], limit: int, filled: Filled, slot: str) -> tuple[int, int]:
    count = used = 0
    for cost in costs:
        if used + cost > limit:
            filled[slot] = 1
            return count, used
        count, used = count + 1, used + cost
    if used:
        filled[slot] = used / limit
    return count, used


def _fair_share(results: Sequence[Part], limit: int, count: Count, filled: Filled) -> int:
    """The most characters that each result may keep: short ones stay whole, and long ones share what is left."""

    def cost(chars: int) -> int:
        # Measured, since the start of a result may be denser than the rest. Its framing has paid for the rounding.
        return sum(count(defused(render.cut_to(part.text, chars)[0])) - 1 for part in results)

    longest = max((len(part.text) for part in results), default=0)
    needed = cost(most := min(longest, limit * MOST_CHARS_PER_TOKEN))
    if longest:
        filled["results"] = needed / limit if most == longest and needed < limit else 1
    return most if needed <= limit else bisect.bisect_right(range(most), limit, key=cost) - 1
