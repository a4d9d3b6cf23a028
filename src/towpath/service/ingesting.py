"""Filling a knowledge base."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from towpath.app import Backend
from towpath.errors import ProjectError
from towpath.harness.knowledge.files import read_documents
from towpath.harness.knowledge.ingest import Counts, ingest
from towpath.settings.fields import NAME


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
