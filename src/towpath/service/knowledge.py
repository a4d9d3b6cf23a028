"""Searching a knowledge base."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from towpath.backend import Backend
from towpath.harness.retrieval.people import people_in
from towpath.harness.retrieval.retriever import Retriever
from towpath.schemas.envelope import Part
from towpath.service.callers import RefusedError
from towpath.settings.problems import suggestion

SEARCHES_AT_ONCE = 32


async def search(
    backend: Backend, tenant: str, base: str, queries: Sequence[tuple[str, str]], top: int, *, rerank: bool = False
) -> AsyncIterator[tuple[str, list[Part]]]:
    """Each query is tokenised first, as a request would be."""
    vault = backend.vault()
    async with backend.library() as library:
        retriever = Retriever(library, backend.embedder, graph=None)  # so that no Neo4j is started for it
        if base not in (bases := await library.bases(tenant)):
            remedy = suggestion(base, bases, f"fill it with `towpath ingest PATH --into {base}`")
            raise RefusedError("not_found", f"the knowledge base `{base}` is empty; {remedy}")

        async def one(id: str, text: str) -> tuple[str, list[Part]]:
            clean = await vault.tokenise_request(tenant, text)
            people = await people_in(vault, tenant, clean.text, "", clean.tokens, backend.settings.pii.names)
            return id, await retriever.search(tenant, [base], clean.text, top, people, rerank=rerank)

        for start in range(0, len(queries), SEARCHES_AT_ONCE):
            for found in await asyncio.gather(*(one(*query) for query in queries[start : start + SEARCHES_AT_ONCE])):
                yield found
