"""validate: deliver the answer, send it back for repair, or say that the agent does not know."""

import asyncio
from collections.abc import Sequence
from functools import partial

from towpath.agents.definition import AnswerRules
from towpath.harness.context.render import shown_background, shown_evidence, shown_memory, shown_result
from towpath.harness.grounding.abstentions import ABSTENTION, UNSUPPORTED, abstains
from towpath.harness.grounding.citations import Passage, check_citations, invents
from towpath.harness.grounding.marks import with_plain_marks
from towpath.schemas.envelope import Ending, Envelope, Kind, Layout, Message, Part, Role
from towpath.schemas.public import Status
from towpath.streams.moves import end, go
from towpath.streams.services import Services
from towpath.topology.routes import ASSEMBLE

MAX_REPAIRS = 2
MAX_ANSWER_CHARS = 100_000  # so that a result fits in one record
INLINE_ANSWER_CHARS = 8192  # a longer one is checked on a thread, so that other runs go on
PROBLEMS_NAMED = 10


async def validate(envelope: Envelope, services: Services) -> Envelope:
    task, usage = envelope.task, envelope.usage
    messages = await services.transcripts.load(envelope)
    judge = partial(_judge, messages, envelope.layout, services.brief(task.agent).agent.answer)
    verdict = judge() if len(messages[-1].text) <= INLINE_ANSWER_CHARS else await asyncio.to_thread(judge)
    if isinstance(verdict, Ending):
        return end(envelope, verdict)

    can_pay = usage.turns < task.max_turns and usage.input_tokens + usage.output_tokens < task.max_tokens
    advice = f'{" ".join(verdict[:PROBLEMS_NAMED])} Answer again, or begin with "{ABSTENTION}".'
    envelope = await services.transcripts.extended(envelope, Message(role=Role.VALIDATOR, parts=(Part(text=advice),)))
    if envelope.repairs < MAX_REPAIRS and can_pay:
        return go(envelope, ASSEMBLE, repairs=envelope.repairs + 1)
    return end(envelope, UNSUPPORTED)


def _judge(messages: Sequence[Message], layout: Layout, rules: AnswerRules) -> Ending | list[str]:
    """The run's ending, or what the model must repair."""
    answer = messages[-1].text.strip()
    if len(answer) > MAX_ANSWER_CHARS or any(part.failed for part in messages[-1].parts):
        return ["The reply was too long, and was cut off."]
    if not answer:
        return ["The reply was empty."]
    if rules.citations == "none":
        return Ending(status=Status.NEEDS_INPUT if abstains(answer) else Status.ANSWERED, text=answer)

    passages = _passages(messages, layout)
    answer = with_plain_marks(answer, {label: passage.text for label, passage in passages.items()})
    said = (*shown_memory(messages, layout)[::2], *shown_background(messages, layout))
    asked = "\n".join([*(part.text for part in said if part.kind != Kind.NOTE), messages[0].text])
    if abstains(answer):
        if invents(answer, passages, f"{asked}\n{_failures(messages)}"):
            return ["The reply has a label, number, link or address that no source has."]
        return Ending(status=Status.NEEDS_INPUT, text=answer)
    found = check_citations(answer, passages, asked)
    if found.only_asks:
        return Ending(status=Status.NEEDS_INPUT, text=answer)
    if found.problems or found.confidence < rules.min_confidence:
        return [*found.problems, *found.gaps]
    return Ending(status=Status.ANSWERED, text=answer, citations=found.citations, confidence=found.confidence)


def _passages(messages: Sequence[Message], layout: Layout) -> dict[str, Passage]:
    """Only what the model was shown can be cited."""
    passages = {part.label: Passage(part.name, part.id, part.text) for part in shown_evidence(messages, layout)}
    results = (part for message in messages if message.role == Role.TOOL for part in message.parts if part.label)
    return passages | {
        part.label: Passage(f"tool:{part.name}", part.id, shown_result(part, layout)) for part in results
    }


def _failures(messages: Sequence[Message]) -> str:
    """A tool's error is no source for an answer, but may be why there is none."""
    return "\n".join(p.text for message in messages if message.role == Role.TOOL for p in message.parts if p.failed)
