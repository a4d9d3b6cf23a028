"""The entity graph."""

import contextlib
from collections.abc import AsyncIterator, Sequence

from towpath.connectors.codec import Codec
from towpath.connectors.log import Log
from towpath.schemas.envelope import Part
from towpath.settings.project import Settings


class Graph:
    async def neighbourhood(self, tenant: str, bases: Sequence[str], text: str) -> list[Part]:
        return []


@contextlib.asynccontextmanager
async def open_graph(settings: Settings, log: Log, codec: Codec, topic: str) -> AsyncIterator[Graph]:
    yield Graph()
