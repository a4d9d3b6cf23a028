"""Sharing a model's window out between the parts of a prompt."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

from towpath.harness.context.render import defused, fenced
from towpath.schemas.envelope import Layout, Message, Part, Role

BYTES_PER_TOKEN = 3  # fewer than tokenizers reach on prose, so an estimate errs high
TOKENS_PER_PART = 8  # what a provider puts around it
TOKENS_PER_RESULT = 32  # that, its label, and the note that it was cut
MEMORY_SHARE = 0.2
EVIDENCE_SHARE = 0.5
BUDGET_SHARE = 0.25  # of a run's tokens, for memory, evidence and results in one turn: each turn sends them again
LEAST_OUTPUT_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Room:
    window: int
    output: int  # the most that the model may write
    budget: int  # the run's limit
    spent: int
    instructions: int  # the system prompt and the tools' schemas


class NoRoomError(Exception):
    def __init__(self, code: str, needed: int, available: int) -> None:
        super().__init__(f"the next turn needs about {needed} tokens, and there is room for {max(0, available)}")
        self.code = code


def tokens_in(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN + 1


def lay_out(messages: Sequence[Message], room: Room) -> Layout:
    """Instructions, the request and the model's own turns are never cut. The rest give way."""
    memory: Sequence[Part] = ()
    evidence: list[Part] = []
    results: list[Part] = []
    fixed = room.instructions
    for message in messages:
        if message.role == Role.MEMORY:
            memory = message.parts
        elif message.role == Role.RETRIEVAL:
            evidence += message.parts
        else:
            for part in message.parts:
                if message.role == Role.TOOL and not part.failed:
                    results.append(part)
                    fixed += tokens_in(part.id + part.name) + TOKENS_PER_RESULT
                else:
                    fixed += _cost(part)

    left = room.budget - room.spent
    if fixed + LEAST_OUTPUT_TOKENS > room.window:
        raise NoRoomError("context_overflow", fixed + LEAST_OUTPUT_TOKENS, room.window)
    if fixed + LEAST_OUTPUT_TOKENS > left:
        raise NoRoomError("token_limit", fixed + LEAST_OUTPUT_TOKENS, left)
    spare = min(room.window, left) - fixed
    output = min(room.output, max(LEAST_OUTPUT_TOKENS, spare // 2))
    free = min(spare - output, int(room.budget * BUDGET_SHARE))

    newest_first = [_cost(memory[i]) + _cost(memory[i + 1]) for i in range(len(memory) - 2, -1, -2)]
    turns, used = _as_many_as_fit(newest_first, int(free * MEMORY_SHARE) if evidence or results else free)
    free -= used
    best_first = [tokens_in(fenced(part)) + TOKENS_PER_PART for part in evidence]
    kept, used = _as_many_as_fit(best_first, int(free * EVIDENCE_SHARE) if results else free)
    return Layout(
        left_out=tuple(part.label for part in evidence[kept:]),
        memory_turns=turns,
        result_chars=_fair_share(results, free - used),
        output_tokens=output,
    )


def _cost(part: Part) -> int:
    return tokens_in(part.id + part.name + defused(part.text)) + TOKENS_PER_PART


def _as_many_as_fit(costs: Sequence[int], limit: int) -> tuple[int, int]:
    used = 0
    for count, cost in enumerate(costs):
        if used + cost > limit:
            return count, used
        used += cost
    return len(costs), used


def _fair_share(results: Sequence[Part], limit: int) -> int:
    """The most characters that each result may keep: short ones stay whole, and long ones share what is left."""

    def cost(chars: int) -> int:
        # Measured, since the start of a result may be denser than the rest. Its framing has paid for the rounding.
        return sum(tokens_in(defused(part.text[:chars])) - 1 for part in results)

    most = min(max((len(part.text) for part in results), default=0), limit * BYTES_PER_TOKEN)
    return most if cost(most) <= limit else bisect.bisect_right(range(most), limit, key=cost) - 1
