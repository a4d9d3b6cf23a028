"""From a request's text to the passages that bear on it."""

import asyncio
import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from towpath.connectors.embedder import Embedder
from towpath.connectors.reranker import Reranker
from towpath.harness.guards.reading import TOKEN
from towpath.harness.knowledge.chunks import for_embedding
from towpath.harness.knowledge.library import Library
from towpath.harness.retrieval.caches import HitCache, VectorCache, VerdictCache
from towpath.harness.retrieval.compression import compress
from towpath.harness.retrieval.examples import declines, examples_in, with_a_refusal
from towpath.harness.retrieval.fusion import fuse, spread
from towpath.harness.retrieval.people import People
from towpath.harness.retrieval.query import Query, Variant, analyse, without_kinds
from towpath.schemas.envelope import Part
from towpath.settings.retrieval import Retrieval

if TYPE_CHECKING:
    from towpath.harness.graph.graph import Graph

CANDIDATE_CHUNKS = 50  # from each search, at least
RERANKED_CHUNKS = 20
RERANK_WEIGHT = 2  # against 1 for the fused order, which steadies it on text unlike the web pages that it learnt from
NAMES_WEIGHT = 0.5
EXAMPLE_CHUNKS = 40  # whose requests are compared with this one
SURVEYED_CHUNKS = 2000  # of a base of examples, read whole to find its refusals
COMPARED_REFUSALS = 20

# In a base too large to survey, the chunks most like this are the ones that are read.
_REFUSAL = analyse("I don't know. Sorry, I cannot help with that.")
_NOBODY = People()


class Retriever:
    def __init__(
        self, library: Library, embedder: Embedder, graph: "Graph | None", reranker: Reranker | None = None
    ) -> None:
        self._library, self._graph, self._reranker = library, graph, reranker or Reranker()
        self._vectors, self._hits = VectorCache(embedder), HitCache(library)
        # Any other kind may send its texts away.
        self._embeds_here = type(embedder) is Embedder and type(self._reranker) is Reranker
        self.verdicts = VerdictCache()
        self.lookups = {"embedding": self._vectors.lookups, "retrieval": self._hits.lookups}

    async def prepare(self, uses: Iterable[Retrieval]) -> None:
        """Load what these settings need, before the first request."""
        if any(use.rerank for use in uses):
            await self._reranker.load()

    async def search(
        self, tenant: str, bases: Sequence[str], text: str, top: int, people: People = _NOBODY, *, rerank: bool = False
    ) -> list[Part]:
        """Whole chunks, the best first."""
        return await self._search(tenant, bases, await self._query(tenant, bases, text, "", people), top, rerank)

    async def passages(
        self,
        tenant: str,
        bases: Sequence[str],
        text: str,
        settings: Retrieval,
        previous: str = "",
        people: People = _NOBODY,
    ) -> list[Part]:
        """A run's evidence: the best chunks, then what the graph adds. `previous` is the question before this one."""
        query = await self._query(tenant, bases, text, previous, people)
        if not settings.hybrid:
            by_words = tuple(dataclasses.replace(variant, dense=False) for variant in query.variants)
            query = dataclasses.replace(query, variants=by_words)
        searching = self._search(tenant, bases, query, settings.passages, settings.rerank)
        if self._graph and settings.graph and query.variants:
            # Never cached: the graph follows the topic at its own pace, which the library's stamp does not tell.
            hits, linked = await asyncio.gather(searching, self._graph.neighbourhood(tenant, bases, query.text))
            linked = [replace(fact, public=not self._library.is_private(tenant, bases, fact.name)) for fact in linked]
        else:
            hits, linked = await searching, []
        if settings.compress:
            hits = compress(hits, query.text)
        return hits + [fact for fact in linked if not any(fact.text in hit.text for hit in hits)]

    async def examples(self, tenant: str, base: str, text: str, count: int) -> list[Part]:
        """Each has a request as its `name` and the reply as its `text`. The nearest requests come first."""
        query = analyse(text)
        hits = await self._search(tenant, [base], query, max(count, EXAMPLE_CHUNKS), rerank=False)
        if not hits:
            return []
        # The survey has every chunk of a long reply, where the search may have only some.
        by_document = {example.id: example for example in (*examples_in(hits), *await self._survey(tenant, base))}
        near = [by_document[hit.name] for hit in hits if hit.name in by_document]
        refusals = await self._refusals(tenant, base)
        candidates = list({example.id: example for example in (*near, *refusals)}.values())
        wanted, *requests = await self._vectors.embed(tenant, [query.asked, *(one.name for one in candidates)])
        scored = [replace(one, score=float(vector @ wanted)) for one, vector in zip(candidates, requests, strict=True)]
        return with_a_refusal(sorted(scored, key=lambda example: (-example.score, example.id)), count)

    async def _query(self, tenant: str, bases: Sequence[str], text: str, previous: str, people: People) -> Query:
        """A real value is given to no model but a local one. An index and the graph get only hashes of words."""
        if not (people.held or people.variants):
            return analyse(text, previous)
        public, private = await self._library.kinds(tenant, bases)
        if public and not private and self._embeds_here:
            return analyse(people.real(text), people.real(previous))
        query = analyse(text, previous)

        def words(text: str) -> str:
            # The real value also finds a private passage in which the name model missed it.
            real = [people.real(token) for token in TOKEN.findall(text) if public or not self._library.shared]
            return " ".join([*real, people.with_variants(text) if private else text])

        variants = [dataclasses.replace(one, words=without_kinds(words(one.text))) for one in query.variants]
        # A vector says nothing of who is meant, so the names have a search of their own.
        if private and (names := people.namesakes):
            variants.append(Variant(without_kinds(" ".join(names)), NAMES_WEIGHT, dense=False))
        return Query(words(query.text), query.asked, tuple(variants))

    async def _survey(self, tenant: str, base: str) -> list[Part]:
        async def find() -> list[Part]:
            return examples_in(await self._fused(tenant, [base], _REFUSAL, SURVEYED_CHUNKS))

        return await self._hits.get(tenant, repr(("survey", base)), find)

    async def _refusals(self, tenant: str, base: str) -> list[Part]:
        async def find() -> list[Part]:
            return [one for one in await self._survey(tenant, base) if declines(one.text)][:COMPARED_REFUSALS]

        return await self._hits.get(tenant, repr(("refusals", base)), find)

    async def _search(self, tenant: str, bases: Sequence[str], query: Query, top: int, rerank: bool) -> list[Part]:
        async def find() -> list[Part]:
            if not rerank:
                return await self._fused(tenant, bases, query, top)
            hits = await self._fused(tenant, bases, query, max(top, RERANKED_CHUNKS))
            read = hits[:RERANKED_CHUNKS]
            scores = await self._reranker.score(for_embedding(query.asked), [for_embedding(hit.text) for hit in read])
            reranked = [hit for _, hit in sorted(zip(scores, read, strict=True), key=lambda pair: -pair[0])]
            return fuse([(1, hits), (RERANK_WEIGHT, reranked)])[:top]

        if not query.variants or not bases:
            return []
        return await self._hits.get(tenant, repr((sorted(bases), query.variants, top, rerank)), find)

    async def _fused(self, tenant: str, bases: Sequence[str], query: Query, top: int) -> list[Part]:
        depth = max(top, CANDIDATE_CHUNKS)
        dense = [variant for variant in query.variants if variant.dense]

        async def by_meaning() -> list[list[Part]]:
            if not dense:
                return []
            vectors = await self._vectors.embed(tenant, [variant.text for variant in dense])
            searches = [(variant.text, vector.tolist()) for variant, vector in zip(dense, vectors, strict=True)]
            return await self._library.candidates(tenant, bases, searches, depth)

        by_words = self._library.candidates(
            tenant, bases, [(one.words or one.text, None) for one in query.variants], depth
        )
        meant, worded = await asyncio.gather(by_meaning(), by_words)
        weights = [variant.weight for variant in (*dense, *query.variants)]
        closest = meant[0] if meant else []  # to what is asked
        cosines = {(hit.id, hit.text): max(-1.0, min(1.0, hit.score)) for hit in closest}
        best = spread(fuse(zip(weights, (*meant, *worded), strict=True)))[:top]
        return [replace(hit, similarity=cosines.get((hit.id, hit.text))) for hit in best]
