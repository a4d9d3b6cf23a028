"""Reads the knowledge topic into a catalogue, and fetches the text of a record when the index needs it."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, aclosing

from towpath.connectors.codec import Codec
from towpath.connectors.log import Log, Record
from towpath.errors import StepError, UnreachableError
from towpath.harness.knowledge.catalogue import Catalogue, Entry, name_of
from towpath.harness.knowledge.slot import Anchor, Bookmark
from towpath.schemas.knowledge import Document

MAX_KEPT_BYTES = 32_000_000  # of records just read; those past it are read a second time, if they are in force
MAX_SKIPPED_RECORDS = 500  # further than this, a new read is cheaper than reading on

logger = logging.getLogger(__name__)


class MovedOnError(UnreachableError):
    """A record that the catalogue lists is no longer on the topic."""


class Feed:
    def __init__(self, log: Log, codec: Codec, bookmark: Bookmark) -> None:
        self._log, self._codec, self.topic = log, codec, bookmark.topic
        self.offsets, self._anchors = dict(bookmark.offsets), dict(bookmark.anchors)
        self.catalogue = Catalogue(bookmark.entries)
        self._kept: dict[str, Document] = {}
        self._kept_bytes = 0

    def bookmark(self, generation: str) -> Bookmark:
        offsets, anchors, entries = dict(self.offsets), dict(self._anchors), list(self.catalogue)
        return Bookmark(self.topic, generation=generation, offsets=offsets, anchors=anchors, entries=entries)

    def anew(self) -> "Feed":
        return Feed(self._log, self._codec, Bookmark(self.topic))

    async def read_on(self) -> bool:
        """Read to the end. False if the catalogue cannot be brought up to date in that way, and must be dropped.

        That is so when an anchor has changed, for then this is another topic; and when compaction has removed an
        unread record, for it may have been a tombstone. A partition with no anchor has given the catalogue nothing.
        """
        ends = await self._log.ends(self.topic)
        unproven = dict(self._anchors)
        due = {partition: self.offsets[partition] for partition in unproven}
        if any(offset > ends.get(partition, 0) for partition, offset in due.items()):
            return False
        start = dict.fromkeys(ends, 0) | {partition: anchor.offset for partition, anchor in unproven.items()}
        async with aclosing(self._log.read(self.topic, start)) as batches:
            async for records in batches:
                for record in records:
                    anchor = unproven.pop(record.partition, None)
                    if anchor and anchor != Anchor(record.offset, name_of(record)):
                        return False
                    if record.partition in due:
                        if record.offset > due[record.partition]:
                            return False
                        if record.offset < due[record.partition]:
                            continue
                        due[record.partition] += 1
                    await self.apply(record)
        if unproven or any(offset < ends[partition] for partition, offset in due.items()):
            return False
        for partition, end in ends.items():  # compaction may have left no record at the end
            self.offsets[partition] = max(end, self.offsets.get(partition, 0))
        return True

    def follow(self) -> AbstractAsyncContextManager[AsyncGenerator[Sequence[Record]]]:
        return aclosing(self._log.read(self.topic, dict(self.offsets), follow=True))

    async def apply(self, record: Record) -> None:
        await asyncio.sleep(0)  # decoding seldom waits, and a long batch must not stall the loop
        entry = None
        if record.value:
            try:
                document = await self._codec.decode(record.value, Document)
            except StepError as error:
                # It counts as a tombstone, since compaction will put it in place of the key's earlier value.
                logger.warning("the record at %s is left out of the search index: %s", record.position, error)
            else:
                entry = Entry.of(record, document)
                if self._kept_bytes < MAX_KEPT_BYTES:
                    self._kept[entry.name] = document
                    self._kept_bytes += len(record.value)
            self._anchors[record.partition] = Anchor(record.offset, entry.name if entry else name_of(record))
        self.catalogue.put(record.key or b"", entry)
        self.offsets[record.partition] = record.offset + 1

    async def fetch(self, entries: Iterable[Entry]) -> AsyncGenerator[tuple[Entry, Document]]:
        unread: dict[int, deque[Entry]] = {}
        for entry in sorted(entries, key=lambda entry: entry.offset):
            if document := self._kept.get(entry.name):
                yield entry, document
            else:
                unread.setdefault(entry.partition, deque()).append(entry)
        for partition, wanted in unread.items():
            while wanted:
                first = wanted[0]
                async with aclosing(self._log.read(self.topic, {partition: first.offset})) as batches:
                    async for records in batches:
                        for record in records:
                            if wanted and record.offset >= wanted[0].offset:
                                if name_of(record) != wanted[0].name:
                                    raise self._moved_on()
                                yield wanted.popleft(), await self._codec.decode(record.value or b"", Document)
                        if not wanted or (records and wanted[0].offset - records[-1].offset > MAX_SKIPPED_RECORDS):
                            break
                if wanted and wanted[0] is first:
                    raise self._moved_on()

    def drop_kept(self) -> None:
        self._kept, self._kept_bytes = {}, 0

    def _moved_on(self) -> MovedOnError:
        return MovedOnError(f"{self.topic} was compacted while it was read; try again")
