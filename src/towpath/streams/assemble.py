"""assemble: fit the prompt, the conversation, the evidence and the tool results into the model's window."""

from towpath.harness.context.slots import NoRoomError, Room, lay_out
from towpath.harness.grounding.abstentions import UNSUPPORTED
from towpath.schemas.envelope import Envelope, Message, Role
from towpath.streams.moves import end, failure, go
from towpath.streams.services import Services
from towpath.topology.routes import INFER


async def assemble(envelope: Envelope, services: Services) -> Envelope:
    task, usage = envelope.task, envelope.usage
    brief = services.brief(task.agent)
    if task.conversation and not usage.turns:
        envelope = await _with_memory(envelope, services)
    room = Room(brief.window, brief.output, task.max_tokens, usage.input_tokens + usage.output_tokens, brief.tokens)
    messages = await services.transcripts.load(envelope)
    try:
        layout = lay_out(messages, room)
    except NoRoomError as error:
        if messages[-1].role == Role.VALIDATOR:  # the request did fit; it is the repair that cannot be paid for
            return end(envelope, UNSUPPORTED)
        return end(envelope, failure(envelope, error.code, f"The request does not fit: {error}."))
    return go(envelope, INFER, layout=layout)


async def _with_memory(envelope: Envelope, services: Services) -> Envelope:
    key = envelope.task.conversation_key
    turns = [await services.transcripts.unpack(data) for data in await services.journal.memory(key)]
    if not turns:
        return envelope
    parts = tuple(part for turn in turns for part in turn.parts)
    tokens = tuple(dict.fromkeys(token for turn in turns for token in turn.tokens))
    return await services.transcripts.extended(envelope, Message(role=Role.MEMORY, parts=parts, tokens=tokens))
