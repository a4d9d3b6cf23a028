"""Searching a knowledge base."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import TYPE_CHECKING

from towpath.backend import Backend
from towpath.schemas.envelope import Part
from towpath.service.callers import RefusedError
from towpath.settings.problems import suggestion

if TYPE_CHECKING:
    from towpath.harness.knowledge.library import Library
    from towpath.harness.retrieval.retriever import Retriever

SEARCHES_AT_ONCE = 32


async def search_all(
    backend: Backend, tenant: str, base: str, queries: Sequence[tuple[str, str]], top: int, *, rerank: bool
) -> AsyncIterator[tuple[str, list[Part]]]:
    """Each query has an id and a text."""
    async with contextlib.aclosing(Searching(backend)) as searching:
        for start in range(0, len(queries), SEARCHES_AT_ONCE):
            some = queries[start : start + SEARCHES_AT_ONCE]
            hits = await asyncio.gather(*(searching.search(tenant, base, text, top, rerank=rerank) for _, text in some))
            for (id, _), found in zip(some, hits, strict=True):
                yield id, found


class Searching:
    """The index is opened by the first search, and follows the topic from then until `aclose`."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._vault = backend, backend.vault()
        self._opening, self._cleanup = asyncio.Lock(), contextlib.AsyncExitStack()
        self._opened: tuple[Library, Retriever] | None = None

    async def search(self, tenant: str, base: str, text: str, top: int, *, rerank: bool = False) -> list[Part]:
        """The text is tokenised first, as a request would be."""
        from towpath.harness.retrieval.people import people_in

        library, retriever = await self._open()
        if base not in (bases := await library.bases(tenant)):
            remedy = suggestion(base, bases, f"fill it with `towpath ingest PATH --into {base}`")
            raise RefusedError("not_found", f"the knowledge base `{base}` is empty; {remedy}")
        clean = await self._vault.tokenise_request(tenant, text)
        people = await people_in(self._vault, tenant, clean.text, "", clean.tokens, self._backend.settings.pii.names)
        return await retriever.search(tenant, [base], clean.text, top, people, rerank=rerank)

    async def keep_up(self) -> None:
        """So that the next search sees every change that has been applied by now."""
        library, _ = await self._open()
        await library.keep_up()

    async def aclose(self) -> None:
        await self._cleanup.aclose()

    async def _open(self) -> tuple["Library", "Retriever"]:
        from towpath.harness.retrieval.retriever import Retriever

        async with self._opening:
            if self._opened is None:
                library = await self._cleanup.enter_async_context(self._backend.library())
                self._opened = library, Retriever(library, self._backend.embedder, graph=None)  # starts no Neo4j
        return self._opened
