"""What a critic is asked, and what its reply means."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

import msgspec

from towpath.harness.context.transcripts import shortened
from towpath.harness.grounding.confidence import confidence, signals
from towpath.schemas.envelope import Ending
from towpath.schemas.public import Status

AGREEMENT = {"minor": 0.5, "major": 0.0}
SHOWN_CHARS = 60_000  # of the answers and their quotes, over all of them


class _Fault(msgspec.Struct, frozen=True):
    id: str
    severity: Literal["minor", "major"]
    problem: str


class _Reply(msgspec.Struct):
    faults: list[_Fault]
    conflicts: list[tuple[str, str]] = []


@dataclass(frozen=True, slots=True)
class Critique:
    agreement: dict[str, float]  # by the answer's id
    rejected: dict[str, str]  # the major faults
    conflicts: list[tuple[str, str]]


def question_for_critic(answers: Mapping[str, tuple[str, Ending]]) -> str:
    """`answers` has each one's task too, by id."""
    cut = partial(shortened, chars=SHOWN_CHARS // (3 * len(answers)))
    shown = [
        {
            "id": name,
            "task": cut(task),
            "answer": cut("\n".join(filter(None, (answer.text, answer.data)))),
            "quotes": cut("\n".join(f"[{one.label}] {one.quote}" for one in answer.citations)),
        }
        for name, (task, answer) in answers.items()
    ]
    return msgspec.json.encode({"answers": shown}).decode()


def read_critique(reply: Ending, ids: list[str]) -> Critique | None:
    """None where the critic gave none. A fault under an id that it was not given counts against every answer."""
    try:
        read = msgspec.json.decode(reply.data or "", type=_Reply) if reply.status == Status.ANSWERED else None
    except msgspec.DecodeError:
        read = None
    if read is None:
        return None
    critique = Critique(dict.fromkeys(ids, 1.0), {}, [(a, b) for a, b in read.conflicts if a != b and {a, b} <= {*ids}])
    for fault in read.faults:
        for name in [fault.id] if fault.id in ids else ids:
            critique.agreement[name] = min(critique.agreement[name], AGREEMENT[fault.severity])
            if fault.severity == "major":
                critique.rejected[name] = f"{critique.rejected.get(name, '')} {fault.problem}".strip()
    return critique


def with_agreement(answer: Ending, agreement: float) -> Ending:
    measured = (*(signal for signal in answer.signals if signal.name != "critic"), *signals(critic=agreement))
    return msgspec.structs.replace(answer, signals=measured, confidence=confidence(measured))
