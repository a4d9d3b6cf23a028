"""One process's index on disk, with how far into the topic it reaches. Every method blocks.

The bookmark file exists only while it describes what is on disk: it is written after a flush, and removed before
the shard is opened or changed. So whatever a crash leaves has no bookmark, and is rebuilt.
"""

import hashlib
import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from towpath.connectors.log import Record
from towpath.connectors.qdrant_edge import ChunkIndex, DamagedIndexError
from towpath.errors import ProjectError
from towpath.schemas.knowledge import Document

INDEX_FORMAT = 1  # raise it when the shard's layout or its BM25 settings change
MAX_SLOTS = 256  # processes that share one folder


class Anchor(msgspec.Struct, frozen=True):
    """A record by which a partition is recognised. Documents carry their time, so a refilled topic differs."""

    offset: int
    digest: str

    @classmethod
    def of(cls, record: Record) -> "Anchor":
        return cls(record.offset, hashlib.sha256(record.value or b"").hexdigest())


class Bookmark(msgspec.Struct):
    format: int
    topic: str
    embedder: str
    chunks: int = 0
    offsets: dict[int, int] = {}  # the next to read, by partition
    anchors: dict[int, Anchor] = {}  # the last record with a value, by partition


class Slot:
    def __init__(self, folder: Path | None, topic: str, embedder: str, dimensions: int) -> None:
        self._topic, self._embedder, self._dimensions = topic, embedder, dimensions
        self._saved = False
        with ExitStack() as held:
            path = _claim(folder, held)
            self._shard, self._file = path / "shard", path / "bookmark.json"
            if not self._reopen():
                self._create()
            self._held = held.pop_all()

    def _reopen(self) -> bool:
        try:
            self.bookmark = msgspec.json.decode(self._file.read_bytes(), type=Bookmark)
            self._file.unlink()
            written_for = (self.bookmark.format, self.bookmark.topic, self.bookmark.embedder)
            if written_for != (INDEX_FORMAT, self._topic, self._embedder):
                return False
            self.index = ChunkIndex(self._shard, self._embedder, self._dimensions)
            if self.index.count() == self.bookmark.chunks:
                return True
            self.index.close()
        except (OSError, ValueError, msgspec.DecodeError, DamagedIndexError):
            pass
        return False

    def _create(self) -> None:
        self._file.unlink(missing_ok=True)
        self._saved = False
        shutil.rmtree(self._shard, ignore_errors=True)
        self.bookmark = Bookmark(INDEX_FORMAT, self._topic, self._embedder)
        self.index = ChunkIndex(self._shard, self._embedder, self._dimensions)

    def clear(self) -> None:
        with suppress(DamagedIndexError):
            self.index.close()
        self._create()

    def apply(self, record: Record, document: Document | None) -> None:
        if self._saved:
            self._file.unlink(missing_ok=True)
            self._saved = False
        self.index.put(record.key or b"", document)
        self.bookmark.offsets[record.partition] = record.offset + 1
        if record.value:
            self.bookmark.anchors[record.partition] = Anchor.of(record)

    def save(self, ends: dict[int, int]) -> None:
        """Make the index durable. It has read at least to `ends`, though compaction may have left no record there."""
        for partition, end in ends.items():
            self.bookmark.offsets[partition] = max(end, self.bookmark.offsets.get(partition, 0))
        if not self._saved:
            self.index.flush()
            self.bookmark.chunks = self.index.count()
            self._file.write_bytes(msgspec.json.encode(self.bookmark))  # a torn write does not parse
            self._saved = True

    def close(self, *, keep: bool) -> None:
        with self._held, suppress(DamagedIndexError, OSError):  # without a bookmark, the next start rebuilds
            try:
                if keep:
                    self.save({})
                else:
                    self._file.unlink(missing_ok=True)
            finally:
                self.index.close()


def _claim(folder: Path | None, held: ExitStack) -> Path:
    """The first slot that no living process holds."""
    if folder is None:
        return Path(held.enter_context(tempfile.TemporaryDirectory(prefix="towpath-index-")))
    try:
        for number in range(MAX_SLOTS):
            slot = folder / str(number)
            slot.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(Timeout):
                held.enter_context(FileLock(slot / "lock", blocking=False, thread_local=False))
                return slot
    except OSError as error:
        raise ProjectError(f"{folder}: {error.strerror}; the search index needs a folder that it can write") from None
    raise ProjectError(f"{folder}: all {MAX_SLOTS} index slots are in use; stop a worker or use another folder")
