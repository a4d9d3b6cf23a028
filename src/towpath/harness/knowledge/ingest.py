"""Writes documents to the knowledge topic: tokenised, chunked and embedded."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import msgspec

from towpath.connectors.codec import Codec
from towpath.connectors.embedder import Embedder
from towpath.connectors.log import MAX_RECORD_BYTES, Log
from towpath.harness.knowledge.chunks import Chunker, for_embedding
from towpath.harness.knowledge.files import SourceDocument, Unreadable
from towpath.schemas.knowledge import Chunk, Document, chunk_hash, document_key

BATCH_CHARS = 100_000  # read, embedded and acknowledged together
BATCH_DOCUMENTS = 256
VOLUME_BYTES = MAX_RECORD_BYTES * 3 // 4  # of chunks; the rest is room for the other fields
MAX_PROBLEMS_KEPT = 1000

Clean = Callable[[str], Awaitable[str]]


@dataclass
class Counts:
    documents: int = 0  # acknowledged by the broker
    chunks: int = 0
    unreadable: int = 0  # files and rows
    skipped: int = 0  # files of other kinds, in a folder
    problems: list[Unreadable] = field(default_factory=list)  # the first of each of those two


async def ingest(
    documents: Iterable[SourceDocument | Unreadable],
    *,
    log: Log,
    codec: Codec,
    topic: str,
    embedder: Embedder,
    tenant: str,
    base: str,
    clean: Clean | None,
    progress: Callable[[Counts], None] | None = None,
    clock: Callable[[], float] = time.time,
) -> Counts:
    """Add the documents to a base, replacing those with the same ids. `clean` tokenises personal data."""
    counts = Counts()
    chunker = Chunker(embedder.count_tokens, embedder.window_tokens)
    versions = await _versions(log, topic)
    source = iter(documents)
    while batch := await asyncio.to_thread(_next_batch, source, counts):
        if clean:
            batch = [await _cleaned(document, clean) for document in batch]
        chunked = await _chunk_and_embed(batch, chunker, embedder)
        deliveries: list[Awaitable[int]] = []
        for document, chunks in zip(batch, chunked, strict=True):
            volumes = _volumes(chunks)
            key = document_key(tenant, base, document.id)
            versions[key] = versions.get(key, 0) + 1
            whole = Document(
                version=versions[key],
                public=clean is None,
                tenant=tenant,
                base=base,
                id=document.id,
                title=document.title,
                content_hash=hashlib.sha256(msgspec.json.encode([chunk.text for chunk in chunks])).hexdigest(),
                embedder=embedder.name,
                ingested_at=int(clock() * 1000),
                volumes=len(volumes),
            )
            deliveries += _send(log, codec, topic, whole, volumes)
        await asyncio.gather(*deliveries)
        counts.documents += len(batch)
        counts.chunks += sum(map(len, chunked))
        if progress:
            progress(counts)
    return counts


def _next_batch(source: Iterator[SourceDocument | Unreadable], counts: Counts) -> list[SourceDocument]:
    batch, chars = [], 0
    for item in source:
        if isinstance(item, Unreadable):
            counts.skipped += item.skipped
            counts.unreadable += not item.skipped
            if (counts.skipped if item.skipped else counts.unreadable) <= MAX_PROBLEMS_KEPT:
                counts.problems.append(item)
            continue
        batch.append(item)
        chars += len(item.text)
        if chars >= BATCH_CHARS or len(batch) >= BATCH_DOCUMENTS:
            break
    return batch


async def _cleaned(document: SourceDocument, clean: Clean) -> SourceDocument:
    title = await clean(document.title) if document.title else ""
    return replace(document, id=await clean(document.id), title=title, text=await clean(document.text))


async def _chunk_and_embed(batch: Sequence[SourceDocument], chunker: Chunker, embedder: Embedder) -> list[list[Chunk]]:
    texts = await asyncio.to_thread(lambda: [list(chunker.chunks(document)) for document in batch])
    vectors = iter(await embedder.embed([for_embedding(text) for own in texts for text in own]))
    return [
        [
            Chunk(
                id=f"{document.id}#{number}",
                text=text,
                hash=chunk_hash(text),
                vector=next(vectors).astype("<f4").tobytes(),
            )
            for number, text in enumerate(own, 1)
        ]
        for document, own in zip(batch, texts, strict=True)
    ]


def _volumes(chunks: Sequence[Chunk]) -> list[list[Chunk]]:
    volumes: list[list[Chunk]] = [[]]
    used = 0
    for chunk in chunks:
        size = len(chunk.id.encode()) + len(chunk.text.encode()) + len(chunk.vector)
        if used + size > VOLUME_BYTES:
            volumes.append([])
            used = 0
        volumes[-1].append(chunk)
        used += size
    return volumes


def _send(log: Log, codec: Codec, topic: str, whole: Document, volumes: list[list[Chunk]]) -> Iterator[Awaitable[int]]:
    partition = log.partition_for(topic, document_key(whole.tenant, whole.base, whole.id))
    for number, chunks in enumerate(volumes):
        value = codec.encode(msgspec.structs.replace(whole, volume=number, chunks=tuple(chunks)), topic)
        key = document_key(whole.tenant, whole.base, whole.id, whole.version, number)
        yield log.send(topic, key, value, partition=partition)


async def _versions(log: Log, topic: str) -> dict[bytes, int]:
    highest: dict[bytes, int] = {}
    async for records in log.read(topic):
        for record in records:
            try:
                tenant, base, name, version, _ = msgspec.json.decode(
                    record.key or b"", type=tuple[str, str, str, int, int]
                )
            except msgspec.DecodeError:
                continue
            first = document_key(tenant, base, name)
            highest[first] = max(version, highest.get(first, 0))
    return highest
