"""What a model's last reply amounts to: an answer that the gate has judged, a request for input, or nothing usable."""

import asyncio
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from towpath.harness.context.render import shown_background, shown_evidence, shown_memory, shown_result
from towpath.harness.context.transcripts import question_of
from towpath.harness.grounding.abstentions import ABSTENTION, abstains
from towpath.harness.grounding.citations import Passage, invents
from towpath.harness.grounding.findings import Claim, Finding
from towpath.harness.grounding.gate import Gate
from towpath.harness.grounding.statements import ASSERTS, Statement, statements, with_marks_inside
from towpath.harness.grounding.wording import Wording
from towpath.harness.grounding.words import VAGUE, terms_in
from towpath.harness.guards.reading import TOKEN
from towpath.harness.knowledge.sentences import sentences
from towpath.schemas.envelope import Ending, Kind, Layout, Message, Role
from towpath.schemas.public import Status

if TYPE_CHECKING:
    from towpath.harness.grounding.shapes import Shape

MAX_ANSWER_CHARS = 100_000  # so that a result fits in one record
WORDS_NAMED = 5
SOURCE_CHARS = 200_000  # of each passage, read for the words that a request has and it lacks
SENTENCE_WORDS = 5

_JSON_STRING = re.compile(r'("(?:[^"\\]|\\.)*+")(:)?')  # in compact JSON, a colon follows a key
_NO_SUBJECT = re.compile(rf"{TOKEN.pattern}|\b[Hh]ow (?:long|many|much|often|soon)\b")
_NAMED_KEY = re.compile(r'(?<!\\)"[A-Za-z_]\w*+":')
# Ways of saying what is missing that would not do inside an answer.
_OWN_LACK = re.compile(
    r"""(?: I(?:['\u2019]m|\ am)?\ (?:\w+\ )?(?:not|no|cannot|unable|\w+n['\u2019]t|lack|need)
          | (?:no|none\ of\ the)\ (?:passage|source|document|polic)\w*
          | (?:the|my|our)\ (?:\w+\ )?(?:passage|source|document|evidence|polic|information|context)\w*\ (?:\w+\ )?
                (?:only|(?:do|does)(?:\ not|n['\u2019]t))\ (?:say|mention|cover|state|specif|address|discuss)\w*
          | please\ (?:name|give|ask|rephrase) )\b(?!.*(?:,\ and|\bbut|;|\bbecause)\ )""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Draft:
    text: str
    data: str | None = None

    @property
    def abstains(self) -> bool:
        return self.data is None and abstains(self.text)


def draft_of(reply: Message, shape: "Shape | None") -> Draft | list[str]:
    """A list says what the model must repair."""
    text = reply.text.strip()
    if len(text) > MAX_ANSWER_CHARS or any(part.failed for part in reply.parts):
        return ["The reply was too long, and was cut off."]
    if not text:
        return ["The reply was empty."]
    if shape is None or abstains(text):
        return Draft(text)
    read = shape.read(text)
    return read if isinstance(read, list) else Draft(read.text.strip(), read.data)


def passages_in(messages: Sequence[Message], layout: Layout) -> dict[str, Passage]:
    """Only what the model was shown can be cited."""
    passages = {part.label: Passage(part.name, part.id, part.text) for part in shown_evidence(messages, layout)}
    results = (part for message in messages if message.role == Role.TOOL for part in message.parts if part.label)
    return passages | {
        part.label: Passage(f"tool:{part.name}", part.id, shown_result(part, layout)) for part in results
    }


def asked_in(messages: Sequence[Message], layout: Layout) -> str:
    """All that the user has said, now or earlier. An answer may repeat it."""
    said = (*shown_memory(messages, layout)[::2], *shown_background(messages, layout))
    return "\n".join([*(part.text for part in said if part.kind != Kind.NOTE), question_of(messages)])


async def has_invention(draft: Draft, passages: Mapping[str, Passage], asked: str, messages: Sequence[Message]) -> bool:
    """For what is no answer in words. A tool's error is no source for an answer, but may be why there is none."""
    # With spaces, [10,200] is not one number. The digit of a key such as line1 is the schema's.
    text = _NAMED_KEY.sub(" ", json.dumps(json.loads(draft.data), ensure_ascii=False)) if draft.data else draft.text
    return await asyncio.to_thread(invents, text, passages, f"{asked}\n{_failures(messages)}")


def with_prose_of_data(draft: Draft, asked: str) -> str:
    """What the gate reads. A sentence in the JSON is a claim like any other, unless it retells the request."""
    known = Wording(asked).vocabulary if draft.data else set()
    strings = (Wording(json.loads(one[1])) for one in _JSON_STRING.finditer(draft.data or "") if not one[2])
    prose = [one.text for one in strings if _is_sentence(one) and 2 * len(one.terms & known) <= len(one.terms)]
    return "\n\n".join([draft.text, *dict.fromkeys(prose)])


def _is_sentence(value: Wording) -> bool:
    """Not a label, such as "needs more information"."""
    words = len(TOKEN.sub("x", value.text).split())
    return words >= SENTENCE_WORDS or (
        words > 2 and bool(value.text.endswith((".", "!")) or ASSERTS.search(value.text))
    )


async def abstention(text: str, gate: Gate, passages: Mapping[str, Passage], messages: Sequence[Message]) -> Ending:
    """Without the sentences that claim what nothing bears out. To ask for a repair would cost a turn for no answer."""
    question = question_of(messages)
    finding = await gate.check(text, passages, question)
    doubted = {claim.text for claim in finding.claims if claim.verdict != "supported"}
    failed, asked = Wording(_failures(messages)), Wording(question)

    def is_sound(one: Statement) -> bool:
        retells_failure = one.said.content & failed.content and one.said.terms <= failed.terms | asked.terms | VAGUE
        if one.kind != "claim" or retells_failure or _OWN_LACK.match(one.said.text):
            return True
        return one.written.text not in doubted and any(claim.text == one.written.text for claim in finding.claims)

    told = sentences(with_marks_inside(text))
    kept = await asyncio.to_thread(lambda: [one for one in told if all(map(is_sound, statements(one)))])
    if kept != told:
        text = " ".join(kept if kept and abstains(kept[0]) else [f"{ABSTENTION}.", *kept])
        if Wording(text).terms <= Wording(ABSTENTION).terms:
            return await asyncio.to_thread(what_is_missing, question, passages)
    return Ending(status=Status.NEEDS_INPUT, text=text, citations=finding.citations)


def _failures(messages: Sequence[Message]) -> str:
    return "\n".join(part.text for one in messages if one.role == Role.TOOL for part in one.parts if part.failed)


def what_is_missing(question: str, passages: Mapping[str, Passage]) -> Ending:
    """From the request and the sources alone: the model's claims failed, so none of its words are passed on."""
    known = set[str]().union(*(terms_in(passage.text[:SOURCE_CHARS].lower()) for passage in passages.values()))
    words = dict.fromkeys(re.findall(r"[^\W\d_]{4,30}", _NO_SUBJECT.sub(" ", question[:SOURCE_CHARS])))
    lacking = [word for word in words if not terms_in(word.lower()) <= known][:WORDS_NAMED]
    if not passages:
        why = "I found no source for an answer."
    elif lacking:
        why = f"my sources do not bear out an answer, and none mentions: {', '.join(lacking)}."
    else:
        why = "my sources touch on this, but do not bear out an answer."
    return Ending(status=Status.NEEDS_INPUT, text=f"{ABSTENTION}: {why} Please give more detail.")


def disagreement(finding: Finding) -> Ending | None:
    """Where sources conflict, both sides in their own words."""
    quotes = tuple(dict.fromkeys(q for claim in _of(finding, "conflicting") for q in claim.quotes))[: 2 * WORDS_NAMED]
    sides = " ".join(f'"{quote.quote}" [{quote.label}]' for quote in quotes)
    text = f"{ABSTENTION}: my sources disagree. {sides}"
    return Ending(status=Status.NEEDS_INPUT, text=text, citations=quotes) if quotes else None


def _of(finding: Finding, verdict: str) -> list[Claim]:
    return [claim for claim in finding.claims if claim.verdict == verdict]
