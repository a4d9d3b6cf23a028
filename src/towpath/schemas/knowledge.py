"""What the knowledge topic holds."""

import hashlib

import msgspec

from towpath.schemas.wire import Wire


class Chunk(Wire, frozen=True, kw_only=True):
    id: str
    text: str
    hash: str = ""  # `chunk_hash` of its text
    vector: bytes = b""  # little-endian float32, of unit length


class Document(Wire, frozen=True, kw_only=True):
    """One volume of one version of a document. Most versions have one volume; a longer one has several.

    Every version stays on the topic. At any time, the one in force is the highest whose `effective_from` has come.
    It is retrieved unless it is `retired` or its `effective_until` has come too.
    """

    tenant: str
    base: str
    id: str
    version: int = 1
    effective_from: int = 0
    effective_until: int = 0  # 0: no end
    retired: bool = False  # it has no chunks
    public: bool = False  # it was not tokenised
    title: str = ""
    content_hash: str  # SHA-256 over the chunks of every volume
    embedder: str = ""  # the model that made its vectors
    ingested_at: int = 0
    volume: int = 0
    volumes: int = 1
    chunks: tuple[Chunk, ...] = ()


def chunk_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def document_key(tenant: str, base: str, document_id: str, version: int = 1, volume: int = 0) -> bytes:
    return msgspec.json.encode([tenant, base, document_id, version, volume])
