"""A request's fields as producers write them, and the limits that they must keep."""

from typing import Any

import msgspec

from towpath.errors import BadRecordError
from towpath.schemas.public import Request

MAX_TEXT_CHARS = 200_000
MAX_ID_CHARS = 256
MAX_METADATA_BYTES = 16_384  # as compact JSON
MAX_METADATA_DEPTH = 16
MAX_TTL_S = 365 * 86400
_MAX_EXACT_FLOAT = 2**53

Identifier = str | int | float | None


class Fields(msgspec.Struct, gc=False):
    text: str
    id: Identifier = None
    agent: str | None = None
    conversation: Identifier = None
    subject: Identifier = None
    continues: Identifier = None
    ttl_s: float | None = None
    metadata: dict[str, Any] | None = None


def checked(fields: Fields, id: str) -> Request:
    if not fields.text or fields.text.isspace():
        raise BadRecordError("invalid_request", "`text` is empty")
    if len(fields.text) > MAX_TEXT_CHARS:
        raise BadRecordError(
            "too_large", f"`text` has {len(fields.text):,} characters; the limit is {MAX_TEXT_CHARS:,}"
        )
    if fields.ttl_s is not None and not 0 < fields.ttl_s <= MAX_TTL_S:
        raise BadRecordError("invalid_request", f"`ttl_s` must be seconds, over 0 and at most {MAX_TTL_S:,}")
    if fields.metadata:
        _check_metadata(fields.metadata)
    return Request(
        id=id,
        text=fields.text,
        agent=identifier("agent", fields.agent),
        conversation=identifier("conversation", fields.conversation),
        subject=identifier("subject", fields.subject),
        continues=identifier("continues", fields.continues),
        ttl_s=fields.ttl_s,
        metadata=fields.metadata or {},
    )


def identifier(name: str, value: object) -> str | None:
    """As text; None if it is absent or blank."""
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < _MAX_EXACT_FLOAT:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise BadRecordError("invalid_request", f"`{name}` must be text or a whole number")
    text = str(value)
    if len(text) > MAX_ID_CHARS:
        raise BadRecordError("too_large", f"`{name}` has {len(text):,} characters; the limit is {MAX_ID_CHARS}")
    return text if text.strip() else None


def _check_metadata(metadata: dict[str, Any]) -> None:
    level: list[Any] = [metadata]
    for _ in range(MAX_METADATA_DEPTH):
        children = (child for parent in level for child in (parent.values() if isinstance(parent, dict) else parent))
        level = [child for child in children if isinstance(child, dict | list)]
        if not level:
            break
    else:
        raise BadRecordError("too_large", f"`metadata` is nested more than {MAX_METADATA_DEPTH} deep")
    size = len(msgspec.json.encode(metadata))
    if size > MAX_METADATA_BYTES:
        raise BadRecordError("too_large", f"`metadata` has {size:,} bytes; the limit is {MAX_METADATA_BYTES:,}")
