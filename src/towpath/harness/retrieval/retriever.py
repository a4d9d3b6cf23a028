"""From a request's text to the passages that bear on it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from towpath.connectors.embedder import Embedder
from towpath.harness.knowledge.library import Library
from towpath.schemas.envelope import Part
from towpath.settings.retrieval import Retrieval

if TYPE_CHECKING:
    from towpath.harness.graph.graph import Graph


class Retriever:
    def __init__(self, library: Library, embedder: Embedder, graph: "Graph | None") -> None:
        self._library = library

    async def prepare(self, uses: Iterable[Retrieval]) -> None:
        """Load what these settings need, before the first request."""

    async def passages(self, tenant: str, bases: Sequence[str], text: str, settings: Retrieval) -> list[Part]:
        return await self._library.search(tenant, bases, text, settings.passages)
