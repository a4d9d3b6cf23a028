"""What the knowledge topic holds, without the text, and which version of each document is in force."""

import hashlib
import heapq
import math
from collections.abc import Iterable, Iterator
from typing import Self

import msgspec

from towpath.connectors.log import Record
from towpath.connectors.qdrant_chunks import digest
from towpath.schemas.knowledge import Document, chunk_hash

_HASH_BYTES = hashlib.sha256().digest_size

DocumentKey = tuple[str, str, str]  # tenant, base, id


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One record: a volume of a version."""

    key: bytes
    name: str  # `name_of` the record
    partition: int
    offset: int
    document: DocumentKey
    version: int
    volume: int
    volumes: int
    content_hash: str
    effective_from: int
    effective_until: int
    retired: bool
    public: bool
    ingested_at: int
    chunk_ids: tuple[str, ...]
    hashes: bytes  # of each chunk's text. They are kept outside the index, which cannot then vouch for itself
    spoiled: tuple[int, ...]  # the chunks that fail their hash on the topic

    @classmethod
    def of(cls, record: Record, document: Document) -> Self:
        hashes = [chunk_hash(chunk.text) for chunk in document.chunks]
        return cls(
            record.key or b"",
            name_of(record),
            record.partition,
            record.offset,
            (document.tenant, document.base, document.id),
            document.version,
            document.volume,
            document.volumes,
            document.content_hash,
            document.effective_from,
            document.effective_until,
            document.retired,
            document.public,
            document.ingested_at,
            tuple(chunk.id for chunk in document.chunks),
            bytes.fromhex("".join(hashes)),
            tuple(at for at, chunk in enumerate(document.chunks) if chunk.hash != hashes[at]),
        )

    @property
    def points(self) -> int:
        return len(self.chunk_ids) - len(self.spoiled)

    def vouches_for(self, number: int, text: str) -> bool:
        expected = self.hashes[number * _HASH_BYTES : (number + 1) * _HASH_BYTES]
        return number not in self.spoiled and expected.hex() == chunk_hash(text)


Edition = tuple[Entry, ...]  # every volume of one version; empty where there is nothing to retrieve


def name_of(record: Record) -> str:
    return digest((record.key or b"") + (record.value or b""))


def in_force(entries: Iterable[Entry], now_ms: int) -> Edition:
    """The rule in `Document`, for the records of one document. A version counts once all its volumes are there."""
    versions: dict[tuple[int, str, int], dict[int, Entry]] = {}
    for entry in sorted(entries, key=lambda entry: (entry.version, entry.ingested_at, entry.name), reverse=True):
        if entry.effective_from <= now_ms and 0 <= entry.volume < entry.volumes:
            versions.setdefault((entry.version, entry.content_hash, entry.volumes), {}).setdefault(entry.volume, entry)
    for (_, _, count), volumes in versions.items():
        if len(volumes) == count:
            first = volumes[0]
            over = first.retired or 0 < first.effective_until <= now_ms
            return () if over else tuple(volumes[number] for number in range(count))
    return ()


class Catalogue:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._entries: dict[bytes, Entry] = {}
        self._documents: dict[DocumentKey, dict[bytes, Entry]] = {}
        self._touched: set[DocumentKey] = set()
        self._dates: list[tuple[int, DocumentKey]] = []  # a heap: when to look at a document again
        for entry in entries:
            self.put(entry.key, entry)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    @property
    def next_date(self) -> float:
        return self._dates[0][0] if self._dates else math.inf

    def put(self, key: bytes, entry: Entry | None) -> None:
        """None erases the key."""
        if old := self._entries.pop(key, None):
            self._touched.add(old.document)
            del self._documents[old.document][key]
            if not self._documents[old.document]:
                del self._documents[old.document]
        if entry:
            self._touched.add(entry.document)
            self._entries[key] = self._documents.setdefault(entry.document, {})[key] = entry

    def touch_all(self) -> None:
        self._touched.update(self._documents)
        self._dates.clear()

    def changes(self, now_ms: int) -> dict[DocumentKey, Edition]:
        """What is in force for each document that has had a record or passed a date since the last call."""
        while self.next_date <= now_ms:
            self._touched.add(heapq.heappop(self._dates)[1])
        changes = {}
        for document in self._touched:
            entries = self._documents.get(document, {}).values()
            changes[document] = in_force(entries, now_ms)
            if dates := [at for one in entries for at in (one.effective_from, one.effective_until) if at > now_ms]:
                heapq.heappush(self._dates, (min(dates), document))
        self._touched.clear()
        return changes
