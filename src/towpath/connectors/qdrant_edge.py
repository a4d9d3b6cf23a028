"""Chunks in an embedded Qdrant shard, searched by BM25 and by vector.

Every call blocks, and holds the interpreter lock while it is inside Qdrant. So writes go in small batches, and
no HNSW graph is built: that is one call, which would stop the whole process until it ends. Search is exact.
"""

import hashlib
import uuid
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import qdrant_edge as qdrant

from towpath.errors import TowpathError
from towpath.schemas.envelope import Kind, Part
from towpath.schemas.knowledge import Chunk, Document, document_key

MAX_WRITE_POINTS = 64
MIN_CANDIDATES = 50  # from each of the two searches
MAX_BASES = 10_000
RRF_K = 5  # small, so that the one chunk with an exact code or token is not buried by those that both lists half like
TYPICAL_CHUNK_TERMS = 90

_BM25 = qdrant.Bm25(qdrant.Bm25Config(language="english", ascii_folding=True, avg_len=TYPICAL_CHUNK_TERMS))


class DamagedIndexError(TowpathError):
    """Qdrant could not read or write its files."""


def terms(text: str) -> frozenset[int]:
    """The stems that BM25 sees in a text, as hashes. Stop words have none."""
    return frozenset(_BM25.embed_query(text).indices)


class ChunkIndex:
    def __init__(self, folder: Path, embedder: str, dimensions: int) -> None:
        """Open the shard in `folder`, or create it if there is no such folder."""
        self._folder, self._embedder, self._dimensions = folder, embedder, dimensions
        with self._guarded():
            self._shard = qdrant.EdgeShard.load(str(folder)) if folder.exists() else self._create()

    def _create(self) -> qdrant.EdgeShard:
        self._folder.mkdir(parents=True)
        config = qdrant.EdgeConfig(
            vectors={"dense": qdrant.EdgeVectorParams(self._dimensions, qdrant.Distance.Dot)},
            sparse_vectors={"bm25": qdrant.EdgeSparseVectorParams(modifier=qdrant.Modifier.Idf)},
            max_search_threads=1,
            wal_enabled=False,  # the topic is the log
        )
        shard = qdrant.EdgeShard.create(str(self._folder), config)
        for field in ("tenant", "base", "record", "document"):
            shard.update(qdrant.UpdateOperation.create_field_index(field, qdrant.PayloadSchemaType.Keyword))
        return shard

    def put(self, key: bytes, document: Document | None) -> None:
        """Make `document` all that the index holds for this record key, and drop the document's other versions."""
        record = _digest(key)
        with self._guarded():
            self._delete(qdrant.Filter(must=[_equals("record", record)]))
            if document is None:
                return
            whole = _digest(document_key(document.tenant, document.base, document.id))
            self._delete(
                qdrant.Filter(must=[_equals("document", whole)], must_not=[_equals("hash", document.content_hash)])
            )
            for at in range(0, len(document.chunks), MAX_WRITE_POINTS):
                chunks = document.chunks[at : at + MAX_WRITE_POINTS]
                points = [self._point(record, whole, document, chunk) for chunk in chunks]
                self._shard.update(qdrant.UpdateOperation.upsert_points(points))

    def _point(self, record: str, whole: str, document: Document, chunk: Chunk) -> qdrant.Point:
        vectors: dict[str, list[float] | qdrant.SparseVector | list[list[float]]] = {
            "bm25": _BM25.embed_document(chunk.text)
        }
        if document.embedder == self._embedder and len(chunk.vector) == 4 * self._dimensions:
            vectors["dense"] = array("f", chunk.vector).tolist()
        payload = {
            "tenant": document.tenant,
            "base": document.base,
            "record": record,
            "document": whole,
            "hash": document.content_hash,
            "document_id": document.id,
            "chunk_id": chunk.id,
            "text": chunk.text,
        }
        return qdrant.Point(uuid.UUID(_digest(f"{record}{chunk.id}".encode())), vectors, payload)

    def _delete(self, which: qdrant.Filter) -> None:
        self._shard.update(qdrant.UpdateOperation.delete_points_by_filter(which))

    def search(self, tenant: str, bases: Sequence[str], text: str, vector: list[float], top: int) -> list[Part]:
        in_bases = qdrant.FieldCondition("base", match=qdrant.MatchAny(list(bases)))
        scope = qdrant.Filter(must=[_equals("tenant", tenant), in_bases])
        # Term rarity is counted in the scope too, or one tenant's documents would move another's ranking.
        rarity = qdrant.SearchParams(idf=qdrant.IdfParams(scope))
        limit = max(MIN_CANDIDATES, top)
        lexical = qdrant.Query.Nearest(_BM25.embed_query(text), using="bm25")
        request = qdrant.QueryRequest(
            limit=2 * limit,  # all of them: Qdrant would cut between equal scores at random
            query=qdrant.Fusion.Rrf(RRF_K),  # type: ignore[arg-type]  # the stubs omit its parent class
            prefetches=[
                qdrant.Prefetch(limit, lexical, filter=scope, params=rarity),
                qdrant.Prefetch(limit, qdrant.Query.Nearest(vector, using="dense"), filter=scope),
            ],
            with_payload=True,
        )
        with self._guarded():
            found = [(point.score, point.payload or {}) for point in self._shard.query(request)]
            return [
                Part(kind=Kind.EVIDENCE, id=hit["chunk_id"], name=hit["document_id"], text=hit["text"], score=score)
                for score, hit in sorted(found, key=lambda pair: (-pair[0], pair[1]["chunk_id"]))[:top]
            ]

    def ranked(self, tenant: str, bases: Sequence[str], text: str, vector: list[float] | None, top: int) -> list[Part]:
        in_bases = qdrant.FieldCondition("base", match=qdrant.MatchAny(list(bases)))
        scope = qdrant.Filter(must=[_equals("tenant", tenant), in_bases])
        if vector is None:
            query = qdrant.Query.Nearest(_BM25.embed_query(text), using="bm25")
            params = qdrant.SearchParams(idf=qdrant.IdfParams(scope))
        else:
            query, params = qdrant.Query.Nearest(vector, using="dense"), None
        request = qdrant.QueryRequest(limit=top, query=query, filter=scope, params=params, with_payload=True)
        with self._guarded():
            found = [(point.score, point.payload or {}) for point in self._shard.query(request)]
        return [
            Part(kind=Kind.EVIDENCE, id=hit["chunk_id"], name=hit["document_id"], text=hit["text"], score=score)
            for score, hit in sorted(found, key=lambda pair: (-pair[0], pair[1]["chunk_id"]))
        ]

    def bases(self, tenant: str) -> dict[str, int]:
        request = qdrant.FacetRequest("base", MAX_BASES, True, qdrant.Filter(must=[_equals("tenant", tenant)]))
        with self._guarded():
            return dict(sorted((str(hit.value), hit.count) for hit in self._shard.facet(request).hits if hit.count))

    def count(self) -> int:
        with self._guarded():
            return self._shard.count(qdrant.CountRequest(exact=True))

    def flush(self) -> None:
        with self._guarded():
            self._shard.flush()

    def close(self) -> None:
        with self._guarded():
            self._shard.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a Rust panic is not an Exception
            raise DamagedIndexError(
                f"the search index in {self._folder} cannot be used; check that its disk has room and can be written"
            ) from error


def _equals(field: str, value: str) -> qdrant.FieldCondition:
    return qdrant.FieldCondition(field, match=qdrant.MatchValue(value))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
