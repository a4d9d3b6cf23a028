"""What models, tools and topics saw."""

from tests.projects import UNREACHED_MODEL
from towpath.schemas.envelope import Envelope, Kind


def with_window(tokens):
    """Settings for `start`."""
    return {"models": {"main": UNREACHED_MODEL | {"window": tokens, "max_output_tokens": 600}}}


def sent(request):
    return "\n".join(part.text for message in request.messages for part in message.parts)


def tool_results(request):
    return [part for message in request.messages for part in message.of(Kind.TOOL_RESULT)]


def label_of(request, document):
    return next(part.label for part in request.evidence if part.name == document)


def tool_state(harness, name):
    """A global of the project's tools.py."""
    return next(iter(harness.project.tools.values())).function.__globals__[name]


def topic_bytes(harness):
    return sum(len(record.value or b"") for topic in harness.log.topics for record in harness.log.records(topic))


async def envelopes(harness, topic):
    values = [record.value for record in harness.log.records(topic) if record.value]
    return [await harness.backend.codec.decode(value, Envelope) for value in values]
