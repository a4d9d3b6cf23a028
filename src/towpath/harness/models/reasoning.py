"""A provider's opaque parts, such as signed thinking. They cannot be tokenised, so on a topic they are encrypted."""

import base64

from msgspec.structs import replace

from towpath.harness.guards.keys import Keys
from towpath.schemas.envelope import Kind, Message, Part

_PURPOSE = "reasoning"


def sealed(part: Part, keys: Keys) -> Part:
    return replace(part, text=base64.b64encode(keys.seal(_PURPOSE, part.text.encode())).decode())


def unsealed(message: Message, keys: Keys) -> Message:
    if not message.of(Kind.OPAQUE):
        return message
    parts = (
        replace(part, text=keys.unseal(_PURPOSE, base64.b64decode(part.text)).decode())
        if part.kind == Kind.OPAQUE
        else part
        for part in message.parts
    )
    return replace(message, parts=tuple(parts))
