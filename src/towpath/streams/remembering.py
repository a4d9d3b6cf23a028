"""What a run is told of the past when it begins, and what it leaves behind when it ends."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from towpath.harness.context.render import background_of
from towpath.harness.context.transcripts import drawn_from, question_of, shortened
from towpath.harness.delivery.journal import ConversationUpdate
from towpath.harness.delivery.status import moment
from towpath.harness.grounding.citations import invents
from towpath.harness.grounding.marks import MARK
from towpath.harness.memory.notes import notes_written
from towpath.schemas.envelope import Ending, Envelope, Kind, Message, Part, Role
from towpath.schemas.public import Status
from towpath.schemas.records import Recollection
from towpath.streams.services import Services

TURN_CHARS = 4000  # of a question, and of its answer
DECISION_CHARS = 400
MAX_FACTS = 40

_FACT = re.compile(r"^[ \t]*(?:[-*\u2022]|\d{1,2}[.)])[ \t]+(\S.{0,299})$", re.MULTILINE)
_SPOKE = (Status.ANSWERED, Status.NEEDS_INPUT)


class Remembered(NamedTuple):
    conversation: ConversationUpdate = ConversationUpdate()
    recollection: Recollection | None = None


async def with_memory(envelope: Envelope, services: Services) -> Envelope:
    task, rules = envelope.task, services.brief(envelope.task.agent).agent.memory
    turns: list[Message] = []
    background: list[Message] = []
    if task.conversation_key:
        turns = [await services.transcripts.unpack(one) for one in await services.journal.memory(task.conversation_key)]
        if carried := await services.journal.carried(task.conversation_key):
            background.append(await services.transcripts.unpack(carried))
    if task.subject_key:
        if rules.facts and (facts := await services.subjects.facts(task.subject_key)):
            background.append(facts.message)
        background += [one.message for one in await services.subjects.decisions(task.subject_key, rules.decisions)]
    for role, messages in ((Role.MEMORY, turns), (Role.BACKGROUND, background)):
        if parts := tuple(part for message in messages for part in message.parts):
            envelope = await services.transcripts.extended(envelope, drawn_from(messages, role, parts))
    return envelope


async def what_to_remember(
    envelope: Envelope, ending: Ending, messages: Sequence[Message], services: Services, now_ms: int
) -> Remembered:
    task = envelope.task
    was_screened_out = ending.error is not None and ending.error.code == "injection"
    if not messages or was_screened_out or not (task.conversation_key or task.subject_key):
        return Remembered()

    def recollection(kind: str, at: int, parts: Sequence[Part]) -> Recollection:
        return Recollection(
            subject_key=task.subject_key,
            kind=kind,
            run_id=task.run_id,
            at=at,
            tenant=task.tenant,
            agent=task.agent,
            source=task.source,
            message=drawn_from(messages, Role.BACKGROUND, parts),
        )

    question = question_of(messages)
    if task.consolidates_to:
        facts = [fact for fact in _FACT.findall(ending.text) if not invents(fact, {}, question)][:MAX_FACTS]
        parts = [Part(kind=Kind.FACT, text=fact.strip()) for fact in facts]
        # Without a usable list, the old facts stand, and these decisions are read again with the next.
        return Remembered(recollection=recollection(Kind.FACT, task.consolidates_to, parts) if parts else None)
    answer = MARK.sub("", ending.text) if ending.status in _SPOKE else f"(no answer: {ending.status})"
    decision = None
    if task.subject_key and ending.status in _SPOKE and (rules := services.briefings.latest.get(task.agent)):
        asked, said = (shortened(one, DECISION_CHARS) for one in (question, answer))
        text = f"{moment(now_ms):%Y-%m-%d}. User: {asked} Agent: {said}"
        if rules.agent.memory.decisions or rules.agent.memory.facts:
            decision = recollection(Kind.DECISION, now_ms, [Part(kind=Kind.DECISION, id=task.run_id, text=text)])
    if not task.conversation_key:
        return Remembered(recollection=decision)
    turn = drawn_from(messages, Role.MEMORY, [Part(text=shortened(text, TURN_CHARS)) for text in (question, answer)])
    update = ConversationUpdate(await services.transcripts.pack(turn), *await _carried(envelope, messages, services))
    return Remembered(update, decision)


async def _carried(envelope: Envelope, messages: Sequence[Message], services: Services) -> tuple[bytes, int]:
    """The conversation's summary and notes, if this run changed them, and how many turns the summary replaces."""
    written = notes_written(messages)
    summarised = envelope.layout.summarised if not envelope.layout.wants_summary else 0
    # A redrive read its conversation before later turns changed it.
    if envelope.task.follows or not (written or summarised):
        return b"", 0
    kept = [part for part in background_of(messages) if part.kind in (Kind.SUMMARY, Kind.NOTE)]
    parts = [part for part in kept if part.name not in written] + [note for note in written.values() if note.text]
    return await services.transcripts.pack(drawn_from(messages, Role.BACKGROUND, parts)), summarised
