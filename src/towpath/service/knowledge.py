"""Filling a knowledge base, and searching it."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from pathlib import Path

from towpath.app import Backend
from towpath.errors import ProjectError
from towpath.harness.knowledge.files import read_documents
from towpath.harness.knowledge.ingest import Counts, ingest
from towpath.schemas.envelope import Part
from towpath.settings.fields import NAME
from towpath.settings.problems import suggestion

SEARCHES_AT_ONCE = 32


def check_names(*names: str) -> None:
    for name in names:
        if not re.fullmatch(NAME, name):
            raise ProjectError(f"`{name}` cannot name a base or a tenant; use up to 64 letters, digits, `_` and `-`")


async def load(
    backend: Backend,
    paths: Iterable[Path],
    root: Path,
    tenant: str,
    base: str,
    *,
    public: bool = False,
    advance: Callable[[int], object] = lambda _: None,
) -> Counts:
    vault, reported = backend.vault(), 0

    async def clean(text: str) -> str:
        return (await vault.tokenise(tenant, text)).text

    def report(counts: Counts) -> None:
        nonlocal reported
        advance(counts.documents - reported)
        reported = counts.documents

    await backend.embedder.load()
    return await ingest(
        read_documents(paths, root),
        log=backend.log,
        codec=backend.codec,
        topic=backend.topology.knowledge,
        embedder=backend.embedder,
        tenant=tenant,
        base=base,
        clean=None if public else clean,
        progress=report,
    )


async def search(
    backend: Backend, tenant: str, base: str, queries: Sequence[tuple[str, str]], top: int
) -> AsyncIterator[tuple[str, list[Part]]]:
    """Each query is tokenised first, as a request would be."""
    vault = backend.vault()
    async with backend.library() as library:
        if base not in (bases := await library.bases(tenant)):
            remedy = suggestion(base, bases, f"fill it with `towpath ingest PATH --into {base}`")
            raise ProjectError(f"the knowledge base `{base}` is empty; {remedy}")

        async def one(id: str, text: str) -> tuple[str, list[Part]]:
            return id, await library.search(tenant, [base], (await vault.tokenise(tenant, text)).text, top)

        for start in range(0, len(queries), SEARCHES_AT_ONCE):
            for found in await asyncio.gather(*(one(*query) for query in queries[start : start + SEARCHES_AT_ONCE])):
                yield found
