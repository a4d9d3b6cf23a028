"""Chunks in a collection on a Qdrant server, behind an alias. Slow to import, so only a project that has one does."""

import copy
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Self

from qdrant_client import AsyncQdrantClient, models
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import ApiException, UnexpectedResponse
from qdrant_edge import SparseVector

from towpath.connectors.outbound import httpx_options
from towpath.connectors.qdrant_chunks import LISTING_POINTS, DamagedIndexError, Hit, Point, Query, layout_of
from towpath.connectors.qdrant_edge import BM25
from towpath.errors import TowpathError, UnreachableError
from towpath.settings.search import QdrantSettings

MAX_WRITE_POINTS = 256
MAX_REMOVE_RECORDS = 256
MAX_CONNECTIONS = 32
MAX_TOPIC_CHARS = 200  # in a collection's name, which may have 255


def connect(settings: QdrantSettings) -> AsyncQdrantClient:
    return AsyncQdrantClient(
        url=settings.url,
        port=None,  # as in the URL; the client would put 6333 in place of the scheme's own
        api_key=settings.api_key.get_secret_value().strip() if settings.api_key else None,
        timeout=max(1, round(settings.timeout)),
        pool_size=MAX_CONNECTIONS,
        check_compatibility=False,
        **httpx_options(settings.url),
    )


class ServerIndex:
    shared = True

    def __init__(self, client: AsyncQdrantClient, topic: str, embedder: str, dimensions: int) -> None:
        """Each embedding model has an alias of its own, so workers of two models can overlap."""
        self._client, self._dimensions = client, dimensions
        self._alias = f"{topic[-MAX_TOPIC_CHARS:]}-{layout_of(embedder, dimensions)}"
        self._name = self._alias

    async def open(self) -> None:
        with _guarded():
            if self._name == self._alias and await self._aliased() is None:
                first = f"{self._alias}-0"  # workers that start together all make the same one
                await self._create(first)
                await self._point_at(first)

    async def _aliased(self) -> str | None:
        aliases = (await self._client.get_aliases()).aliases
        return next((one.collection_name for one in aliases if one.alias_name == self._alias), None)

    async def _point_at(self, collection: str) -> None:
        """Creating an alias that exists moves it, in one step."""
        alias = models.CreateAlias(collection_name=collection, alias_name=self._alias)
        await self._client.update_collection_aliases([models.CreateAliasOperation(create_alias=alias)])

    async def _create(self, name: str) -> None:
        if not await self._client.collection_exists(name):
            try:
                await self._client.create_collection(
                    name,
                    vectors_config={"dense": models.VectorParams(size=self._dimensions, distance=models.Distance.DOT)},
                    sparse_vectors_config={"bm25": models.SparseVectorParams(modifier=models.Modifier.IDF)},
                )
            except UnexpectedResponse:
                if not await self._client.collection_exists(name):
                    raise
        for field in ("scope", "record"):
            schema = models.KeywordIndexParams(type=models.KeywordIndexType.KEYWORD, is_tenant=field == "scope")
            await self._client.create_payload_index(name, field, schema)

    async def add(self, points: Sequence[Point]) -> None:
        for at in range(0, len(points), MAX_WRITE_POINTS):
            made = [
                models.PointStruct(
                    id=str(one.id),
                    vector={"dense": list(one.vector), "bm25": _sparse(BM25.embed_document(one.text))},
                    payload=one.payload,
                )
                for one in points[at : at + MAX_WRITE_POINTS]
            ]
            with _guarded():
                await self._client.upsert(self._name, made, wait=True)

    async def remove(self, records: Sequence[str]) -> None:
        for at in range(0, len(records), MAX_REMOVE_RECORDS):
            with _guarded():
                await self._client.delete(self._name, _among("record", records[at : at + MAX_REMOVE_RECORDS]))

    async def query(self, scopes: Sequence[str], queries: Sequence[Query], limit: int) -> list[list[Hit]]:
        within = _among("scope", scopes)
        rarity = models.SearchParams(idf=models.IdfCorpusParams(corpus=within))
        requests = [
            models.QueryRequest(
                query=_sparse(BM25.embed_query(text)) if vector is None else vector,
                using="bm25" if vector is None else "dense",
                params=rarity if vector is None else None,
                filter=within,
                limit=limit,
                with_payload=True,
            )
            for text, vector in queries
        ]
        with _guarded():
            replies = await self._client.query_batch_points(self._name, requests)
        return [[Hit.of(point.score, point.payload) for point in reply.points] for reply in replies]

    async def holdings(self) -> Counter[str]:
        held: Counter[str] = Counter()
        more = None
        while True:
            with _guarded():
                points, more = await self._client.scroll(
                    self._name, limit=LISTING_POINTS, offset=more, with_payload=["record"]
                )
            held.update(str((point.payload or {}).get("record")) for point in points)
            if more is None:
                return held

    async def count(self) -> int:
        with _guarded():
            return (await self._client.count(self._name, exact=True)).count

    async def flush(self) -> None:
        """The server has logged each write before it answers."""

    async def aside(self) -> Self:
        new = copy.copy(self)
        new._name = f"{self._alias}-{secrets.token_hex(4)}"
        with _guarded():
            await self._create(new._name)
        return new

    async def take_over(self, old: Self) -> None:
        collection, self._name = self._name, self._alias
        with _guarded():
            replaced = await self._aliased()
            await self._point_at(collection)
            if replaced:
                await self._client.delete_collection(replaced)

    async def discard(self) -> None:
        with suppress(TowpathError), _guarded():  # an error here would hide the one that ended the rebuild
            await self._client.delete_collection(self._name)

    async def close(self) -> None:
        """The client belongs to whoever made it."""


@contextmanager
def _guarded() -> Iterator[None]:
    """The server's own words are left out, since they can quote a payload."""
    try:
        yield
    except UnexpectedResponse as error:
        if error.status_code == HTTPStatus.NOT_FOUND:
            raise DamagedIndexError("Qdrant answered HTTP 404; if this lasts, check `qdrant.url`") from None
        refused = error.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        remedy = "check `qdrant.api_key`" if refused else "see its log, and check its version"
        raise UnreachableError(f"Qdrant answered HTTP {error.status_code}; {remedy}") from None
    except (ApiException, QdrantException) as error:
        cause = type(getattr(error, "source", error)).__name__
        raise UnreachableError(f"Qdrant cannot be reached ({cause}); start it, or correct `qdrant.url`") from None


def _sparse(vector: SparseVector) -> models.SparseVector:
    return models.SparseVector(indices=vector.indices, values=vector.values)


def _among(field: str, values: Sequence[str]) -> models.Filter:
    return models.Filter(must=[models.FieldCondition(key=field, match=models.MatchAny(any=list(values)))])
