"""Chunks in an embedded Qdrant shard, searched by BM25 and by vector.

Qdrant holds the interpreter lock while it writes, flushes or optimises, and a worker that stalls loses its lease. So
writes and flushes are small, and no HNSW graph is built: that is one long call. A search scans 8-bit vectors instead.

The seal file exists only while it describes what is on disk: it is written after a flush, and removed before the
shard is opened or changed. So whatever a crash leaves has no seal, and starts empty.
"""

import asyncio
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import msgspec
import qdrant_edge as qdrant

from towpath.connectors.qdrant_chunks import LISTING_POINTS, DamagedIndexError, Hit, Point, Query, layout_of

MAX_WRITE_POINTS = 64
MAX_REMOVE_RECORDS = 32
MAX_UNFLUSHED_POINTS = 4096
TYPICAL_CHUNK_TERMS = 90

BM25 = qdrant.Bm25(qdrant.Bm25Config(language="english", ascii_folding=True, avg_len=TYPICAL_CHUNK_TERMS))

T = TypeVar("T")


class _Seal(msgspec.Struct):
    layout: str
    shard: str
    points: int


def terms(text: str) -> frozenset[int]:
    """The stems that BM25 sees in a text, as hashes. Stop words have none."""
    return frozenset(BM25.embed_query(text).indices)


class EdgeIndex:
    shared = False

    def __init__(self, folder: Path, embedder: str, dimensions: int) -> None:
        """No other process may use `folder`."""
        self._folder, self._embedder, self._dimensions = folder, embedder, dimensions
        self._layout, self._seal = layout_of(embedder, dimensions), folder / "seal.json"
        self._thread = ThreadPoolExecutor(1, "towpath-index")
        self._shard: qdrant.EdgeShard | None = None
        self._path = folder / "shard"
        self._serving = True  # an index that is built aside leaves the seal alone
        self._sealed = self._damaged = False
        self._unflushed = 0

    async def open(self) -> None:
        await self._call(self._open)

    def _open(self) -> None:
        if self._shard is not None and not self._damaged:
            return
        self._release()
        try:
            seal = msgspec.json.decode(self._seal.read_bytes(), type=_Seal)
            self._seal.unlink()
            if seal.layout == self._layout and not self._damaged:
                self._path = self._folder / seal.shard
                self._shard = qdrant.EdgeShard.load(str(self._path))
                if self._count() != seal.points:
                    self._release()
        except BaseException:  # a Rust panic is not an Exception
            self._release()
        self._sealed = self._damaged = False
        for left in self._folder.glob("shard*"):
            if self._shard is None or left != self._path:
                shutil.rmtree(left, ignore_errors=True)
        if self._shard is None:
            self._create()

    def _create(self) -> None:
        self._path = Path(tempfile.mkdtemp(prefix="shard-", dir=self._folder))
        eight_bits = qdrant.VectorStorageDatatype.Turbo8
        config = qdrant.EdgeConfig(
            vectors={"dense": qdrant.EdgeVectorParams(self._dimensions, qdrant.Distance.Dot, datatype=eight_bits)},
            sparse_vectors={"bm25": qdrant.EdgeSparseVectorParams(modifier=qdrant.Modifier.Idf)},
            max_search_threads=1,
            wal_enabled=False,  # the topic is the log
        )
        self._shard = qdrant.EdgeShard.create(str(self._path), config)
        for field in ("scope", "record"):
            self._shard.update(qdrant.UpdateOperation.create_field_index(field, qdrant.PayloadSchemaType.Keyword))

    async def add(self, points: Sequence[Point]) -> None:
        for at in range(0, len(points), MAX_WRITE_POINTS):
            await self._call(partial(self._add, points[at : at + MAX_WRITE_POINTS]))

    def _add(self, points: Sequence[Point]) -> None:
        made = [
            qdrant.Point(one.id, {"dense": list(one.vector), "bm25": BM25.embed_document(one.text)}, one.payload)
            for one in points
        ]
        self._change(qdrant.UpdateOperation.upsert_points(made))
        self._unflushed += len(points)
        if self._unflushed >= MAX_UNFLUSHED_POINTS:
            self._opened().flush()
            self._unflushed = 0

    async def remove(self, records: Sequence[str]) -> None:
        for at in range(0, len(records), MAX_REMOVE_RECORDS):
            which = _among("record", records[at : at + MAX_REMOVE_RECORDS])
            await self._call(partial(self._change, qdrant.UpdateOperation.delete_points_by_filter(which)))

    def _change(self, operation: qdrant.UpdateOperation) -> None:
        if self._sealed:
            self._seal.unlink(missing_ok=True)
            self._sealed = False
        self._opened().update(operation)

    async def query(self, scopes: Sequence[str], queries: Sequence[Query], limit: int) -> list[list[Hit]]:
        return await self._call(partial(self._query, scopes, queries, limit))

    def _query(self, scopes: Sequence[str], queries: Sequence[Query], limit: int) -> list[list[Hit]]:
        """In one batch, since neighbouring requests with the same filter share a scan."""
        ask, union = partial(qdrant.QueryRequest, limit, with_payload=True), _among("scope", scopes)
        rarity = qdrant.SearchParams(idf=qdrant.IdfParams(union))
        requests = [
            (at, ask(query=qdrant.Query.Nearest(BM25.embed_query(text), using="bm25"), filter=union, params=rarity))
            for at, (text, vector) in enumerate(queries)
            if vector is None
        ] + [
            (at, ask(query=qdrant.Query.Nearest(vector, using="dense"), filter=_among("scope", [scope])))
            for scope in scopes  # faster than one scan of their union
            for at, (_, vector) in enumerate(queries)
            if vector is not None
        ]
        pages: list[list[Hit]] = [[] for _ in queries]
        replies = self._opened().query_batch(qdrant.QueryBatchRequest([request for _, request in requests]))
        for (at, _), points in zip(requests, replies, strict=True):
            pages[at] += (Hit.of(point.score, point.payload) for point in points)
        return [sorted(hits, reverse=True)[:limit] for hits in pages]

    async def holdings(self) -> Counter[str]:
        held: Counter[str] = Counter()
        request = qdrant.ScrollRequest(None, LISTING_POINTS, with_payload=["record"])
        while True:
            points, more = await self._call(partial(self._opened().scroll, request))
            held.update(str((point.payload or {}).get("record")) for point in points)
            if more is None:
                return held
            request = qdrant.ScrollRequest(more, LISTING_POINTS, with_payload=["record"])

    async def count(self) -> int:
        return await self._call(self._count)

    def _count(self) -> int:
        return self._opened().count(qdrant.CountRequest(exact=True))

    async def flush(self) -> None:
        await self._call(self._flush)

    def _flush(self) -> None:
        if self._serving and not self._sealed and not self._damaged:
            self._opened().flush()
            seal = _Seal(self._layout, self._path.name, self._count())
            self._seal.write_bytes(msgspec.json.encode(seal))  # a torn write does not parse
            self._sealed, self._unflushed = True, 0

    async def aside(self) -> Self:
        new = type(self)(self._folder, self._embedder, self._dimensions)
        new._serving = False
        await new._call(new._create)
        return new

    async def take_over(self, old: Self) -> None:
        await old.discard()
        self._serving = True
        await self.flush()

    async def discard(self) -> None:
        await self._end(keep=False)

    async def close(self) -> None:
        await self._end(keep=True)

    async def _end(self, *, keep: bool) -> None:
        def end() -> None:
            try:
                if keep and not self._damaged:
                    self._flush()
                    return
                if self._serving:
                    self._seal.unlink(missing_ok=True)
            finally:
                self._release()
            shutil.rmtree(self._path, ignore_errors=True)

        with suppress(DamagedIndexError):  # without a seal, the next start fills it again
            await self._call(end)
        self._thread.shutdown(wait=False)

    def _release(self) -> None:
        shard, self._shard = self._shard, None
        if shard is not None:
            with suppress(BaseException):
                shard.close()

    def _opened(self) -> qdrant.EdgeShard:
        if self._shard is None:
            raise DamagedIndexError(f"the search index in {self._folder} is not open")
        return self._shard

    async def _call(self, work: Callable[[], T]) -> T:
        def guarded() -> T:
            try:
                return work()
            except BaseException as error:  # a Rust panic is not an Exception, and no signal reaches this thread
                self._damaged = True
                raise DamagedIndexError(
                    f"the search index in {self._folder} cannot be used; check that its disk has room and is writable"
                ) from error

        return await asyncio.get_running_loop().run_in_executor(self._thread, guarded)


def _among(field: str, values: Sequence[str]) -> qdrant.Filter:
    match = qdrant.MatchValue(values[0]) if len(values) == 1 else qdrant.MatchAny(list(values))
    return qdrant.Filter(must=[qdrant.FieldCondition(field, match=match)])
