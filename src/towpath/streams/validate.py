"""validate: deliver the answer, send it back for repair, or say that the agent does not know."""

import re
from collections.abc import Sequence

from towpath.harness.context.render import ABSTENTION, shown_evidence, shown_result
from towpath.harness.grounding.citations import Passage, check_citations
from towpath.schemas.envelope import Ending, Envelope, Layout, Message, Part, Role
from towpath.schemas.public import Status
from towpath.streams.moves import end, go
from towpath.streams.services import Services
from towpath.topology.routes import ASSEMBLE

MAX_REPAIRS = 2
MAX_ANSWER_CHARS = 100_000  # so that a result fits in one record
PROBLEMS_NAMED = 10

_ABSTAINS = re.compile(r"\W{0,4}(?:sorry\W{1,3})?I (?:don['\u2019]?t|do not) know", re.IGNORECASE)


async def validate(envelope: Envelope, services: Services) -> Envelope:
    rules = services.brief(envelope.task.agent).agent.answer
    messages = await services.transcripts.load(envelope)
    answer = messages[-1].text.strip()
    problems: Sequence[str]
    if len(answer) > MAX_ANSWER_CHARS or any(part.failed for part in messages[-1].parts):
        problems = ["The reply was too long, and was cut off."]
    elif not answer:
        problems = ["The reply was empty."]
    elif _ABSTAINS.match(answer):
        return end(envelope, Ending(status=Status.NEEDS_INPUT, text=answer))
    elif rules.citations == "none":
        return end(envelope, Ending(status=Status.ANSWERED, text=answer))
    else:
        found = check_citations(answer, _passages(messages, envelope.layout), messages[0].text)
        if not found.problems and found.confidence >= rules.min_confidence:
            ending = Ending(status=Status.ANSWERED, text=answer, citations=found.citations, confidence=found.confidence)
            return end(envelope, ending)
        problems = [*found.problems, *found.gaps]

    task, usage = envelope.task, envelope.usage
    can_pay = usage.turns < task.max_turns and usage.input_tokens + usage.output_tokens < task.max_tokens
    advice = f'{" ".join(problems[:PROBLEMS_NAMED])} Answer again, or begin with "{ABSTENTION}".'
    envelope = await services.transcripts.extended(envelope, Message(role=Role.VALIDATOR, parts=(Part(text=advice),)))
    if envelope.repairs < MAX_REPAIRS and can_pay:
        return go(envelope, ASSEMBLE, repairs=envelope.repairs + 1)
    text = f"{ABSTENTION}: I could not write an answer that the evidence supports. Please give more detail."
    return end(envelope, Ending(status=Status.NEEDS_INPUT, text=text))


def _passages(messages: Sequence[Message], layout: Layout) -> dict[str, Passage]:
    """Only what the model was shown can be cited."""
    passages = {part.label: Passage(part.name, part.id, part.text) for part in shown_evidence(messages, layout)}
    results = (part for message in messages if message.role == Role.TOOL for part in message.parts if part.label)
    return passages | {
        part.label: Passage(f"tool:{part.name}", part.id, shown_result(part, layout)) for part in results
    }
