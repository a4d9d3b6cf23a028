"""What the knowledge topic holds."""

import msgspec

from towpath.schemas.wire import Wire


class Chunk(Wire, frozen=True, kw_only=True):
    id: str
    text: str
    vector: bytes = b""  # little-endian float32, of unit length


class Document(Wire, frozen=True, kw_only=True):
    """One volume of a document. Most documents have one; a longer one has several, in one partition."""

    tenant: str
    base: str
    id: str
    title: str = ""
    content_hash: str  # SHA-256 over the chunks of every volume; a record with a new hash retires the older chunks
    embedder: str = ""
    ingested_at: int = 0
    volume: int = 0
    volumes: int = 1
    chunks: tuple[Chunk, ...] = ()


def document_key(tenant: str, base: str, document_id: str, volume: int = 0) -> bytes:
    """The record's key. Every volume goes to the partition of volume 0, so that versions stay in order."""
    return msgspec.json.encode([tenant, base, document_id, volume])
