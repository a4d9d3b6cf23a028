import itertools

import pytest

from towpath.connectors.codec import Codec
from towpath.connectors.embedder import Embedder
from towpath.connectors.memory_log import MemoryLog
from towpath.harness.knowledge.files import SourceDocument
from towpath.harness.knowledge.ingest import ingest
from towpath.harness.knowledge.library import Library
from towpath.schemas.knowledge import Document

TOPIC = "knowledge"


class WatchedLog(MemoryLog):
    """Counts the records that are read, and can be compacted, emptied or made to fail."""

    def __init__(self):
        super().__init__({TOPIC: 2, "schemas": 1})
        self.delivered = 0
        self.fault = None
        self.removed = set()

    def compact(self):
        newest = {record.key: record for record in self.records(TOPIC)}
        self.removed |= {r.position for r in self.records(TOPIC) if newest[r.key] is not r or r.value is None}

    def kept(self):
        return [record for record in self.records(TOPIC) if record.position not in self.removed]

    def recreate(self):
        self.topics[TOPIC] = [[], []]
        self.removed.clear()

    async def ends(self, topic):
        if self.fault:
            raise self.fault
        return await super().ends(topic)

    async def read(self, topic, start=None, *, follow=False):
        async for batch in super().read(topic, start, follow=follow):
            if self.fault:
                raise self.fault
            batch = [record for record in batch if record.position not in self.removed]
            self.delivered += len(batch)
            yield batch


class Shelf:
    """A knowledge topic, and ways to write and read it."""

    def __init__(self, log, codec, embedder):
        self.log, self.codec, self.embedder = log, codec, embedder
        self.libraries = []
        self._seconds = itertools.count(1)

    async def add(self, documents, *, tenant="acme", base="kb", clean=None, **more):
        if isinstance(documents, dict):
            documents = [SourceDocument(name, text) for name, text in documents.items()]
        wiring = {"log": self.log, "codec": self.codec, "topic": TOPIC, "embedder": self.embedder}
        return await ingest(
            documents, tenant=tenant, base=base, clean=clean, clock=self._seconds.__next__, **wiring, **more
        )

    async def open(self, folder=None):
        library = Library(self.log, self.codec, TOPIC, folder, self.embedder)
        self.libraries.append(library)
        await library.start()
        return library


@pytest.fixture(scope="session")
def embedder():
    return Embedder()


@pytest.fixture
async def shelf(embedder):
    log = WatchedLog()
    shelf = Shelf(log, await Codec.open(log, "schemas", {TOPIC: [Document]}), embedder)
    yield shelf
    for library in shelf.libraries:
        await library.close()
