"""A run's messages. The newest travel in the envelope, and the rest in a chain of blobs, so that it stays small."""

import itertools
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from towpath.connectors.blobs import Blobs
from towpath.connectors.codec import Codec
from towpath.harness.guards.reading import TOKEN
from towpath.schemas.envelope import Envelope, Kind, Message, Part, Role, Segment

INLINE_CHARS = 24_000
INLINE_MESSAGES = 8
_CHARS_PER_ITEM = 32

AFRESH = Message(role=Role.OBSERVED, parts=(Part(name="afresh", text="true"),))  # where a clean retry begins
# A child of the run that this one continues may have written.
ACTED = Message(role=Role.OBSERVED, parts=(Part(name="acted", text="true"),))
REMEMBERED = (Role.MEMORY, Role.BACKGROUND, Role.SUMMARY)
_SET_ASIDE = (*REMEMBERED, Role.VALIDATOR)


class Transcripts:
    def __init__(self, blobs: Blobs, codec: Codec) -> None:
        self._blobs = blobs
        self._codec = codec

    async def load(self, holder: Envelope | Segment) -> tuple[Message, ...]:
        if not holder.earlier:
            return holder.messages
        segments = [holder.messages]
        while holder.earlier:
            holder = await self._codec.decode(await self._blobs.get(holder.earlier), Segment)
            segments.append(holder.messages)
        return tuple(itertools.chain.from_iterable(reversed(segments)))

    async def extended(self, envelope: Envelope, *added: Message) -> Envelope:
        messages = (*envelope.messages, *added)
        if _fits(messages):
            return replace(envelope, messages=messages)
        return replace(envelope, messages=(), earlier=await self._store(envelope.earlier, messages))

    async def pack(self, message: Message) -> bytes:
        """One message as a few bytes that Redis can hold."""
        segment = (
            Segment(messages=(message,)) if _fits((message,)) else Segment(earlier=await self._store("", (message,)))
        )
        return self._codec.encode(segment, "")

    async def unpack(self, data: bytes) -> Message:
        return (await self.load(await self._codec.decode(data, Segment)))[0]

    async def _store(self, earlier: str, messages: tuple[Message, ...]) -> str:
        return await self._blobs.put(self._codec.encode(Segment(earlier=earlier, messages=messages), ""))


def _fits(messages: tuple[Message, ...]) -> bool:
    size = 0
    for message in messages:
        size += _CHARS_PER_ITEM * len(message.tokens)
        size += len(msgspec.json.encode(message.report)) if message.report else 0
        for part in message.parts:
            size += _CHARS_PER_ITEM + len(part.text) + len(part.id) + len(part.name)
    return len(messages) <= INLINE_MESSAGES and size <= INLINE_CHARS


def began_afresh(messages: Sequence[Message]) -> bool:
    return any(message.role == Role.OBSERVED and message == AFRESH for message in messages)


def in_context(messages: Sequence[Message]) -> Sequence[Message]:
    """In a clean retry, without the rejected drafts or anything remembered. Calls stay, or they would be made again."""
    if not began_afresh(messages):
        return messages
    return [
        message
        for message in messages
        if message.role not in _SET_ASIDE and (message.role != Role.AGENT or message.of(Kind.TOOL_CALL))
    ]


def question_of(messages: Sequence[Message]) -> str:
    """The request, with what the user has added since."""
    return "\n".join(message.text for message in messages if message.role in (Role.USER, Role.REPLY))


def shortened(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[:chars]} [cut]"


def has_read_flagged(messages: Sequence[Message]) -> bool:
    return any(part.flagged for message in messages for part in message.parts)


def tokens_held(messages: Sequence[Message]) -> set[str]:
    return {token for message in messages for token in message.tokens}


def held_in(messages: Sequence[Message], *shown: object) -> tuple[str, ...]:
    """The tokens in `shown` that the run holds."""
    held = tokens_held(messages)
    return tuple(sorted(held.intersection(TOKEN.findall(msgspec.json.encode(shown).decode())))) if held else ()


def drawn_from(origins: Sequence[Message], role: str, parts: Sequence[Part]) -> Message:
    """It holds the tokens that were rightly held where it came from, and is flagged if anything there was."""
    parts = [replace(part, flagged=True) for part in parts] if has_read_flagged(origins) else parts
    return Message(role=role, parts=tuple(parts), tokens=held_in(origins, parts))


def last_turn(messages: Sequence[Message]) -> int:
    """Where the agent last spoke."""
    return max(at for at, message in enumerate(messages) if message.role == Role.AGENT)


def last_calls(messages: Sequence[Message]) -> list[Part]:
    return messages[last_turn(messages)].of(Kind.TOOL_CALL)
