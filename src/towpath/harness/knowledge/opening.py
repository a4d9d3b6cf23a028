"""The embedder and the library that the settings ask for."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from towpath.connectors.codec import Codec
from towpath.connectors.embedder import Embedder
from towpath.connectors.log import Log
from towpath.connectors.store import Store
from towpath.settings.project import Settings

if TYPE_CHECKING:
    from towpath.harness.knowledge.library import Library


def embedder_for(settings: Settings) -> Embedder:
    return Embedder()


@contextlib.asynccontextmanager
async def open_library(
    settings: Settings, log: Log, codec: Codec, store: Store, topic: str, folder: Path | None, embedder: Embedder
) -> AsyncIterator["Library"]:
    from towpath.harness.knowledge.library import Library

    library = Library(log, codec, topic, folder, embedder)
    await embedder.load()
    await library.start()
    try:
        yield library
    finally:
        await library.close()
