"""How fast the entity graph fills and answers, on a local Neo4j and a topic in memory."""

import asyncio
import random
import tempfile
import time
from pathlib import Path

import psutil

from towpath.local.neo4j import LocalNeo4j
from towpath.local.server import free_ports
from towpath.schemas.knowledge import Chunk, Document, chunk_hash, document_key
from towpath.settings.graph import Neo4jSettings
from towpath.settings.project import Settings
from towpath.testing.harness import memory_backend

DOCUMENTS, SENTENCES, ENTITIES, QUESTIONS = 2000, 10, 5000, 200


async def measure(server: LocalNeo4j) -> None:
    backend = await memory_backend(Settings(neo4j=Neo4jSettings(url=server.url, password=server.password)))
    topic, chance = backend.topology.knowledge, random.Random(1)

    def put(name: str, text: str) -> None:
        chunk = Chunk(id=name, text=text, hash=chunk_hash(text))
        document = Document(tenant="t", base="b", id=name, content_hash=chunk.hash, chunks=(chunk,))
        backend.log.send(topic, document_key("t", "b", name), backend.codec.encode(document, topic))

    for number in range(DOCUMENTS):
        pairs = (chance.sample(range(ENTITIES), 2) for _ in range(SENTENCES))
        put(str(number), " ".join(f"The svc-{one} calls svc-{other} inside Acme." for one, other in pairs))
    start = time.monotonic()
    async with backend.graph() as graph:
        assert graph
        print(f"fill: {time.monotonic() - start:.1f} s")
        times = []
        for number in range(QUESTIONS):
            start = time.monotonic()
            await graph.neighbourhood("t", ["b"], f"What does svc-{number} call inside Acme?")
            times.append(1000 * (time.monotonic() - start))
        times.sort()
        print(f"question: p50 {times[QUESTIONS // 2]:.0f} ms, p95 {times[QUESTIONS * 95 // 100]:.0f} ms")
        start = time.monotonic()
        put("new", "The new-thing calls Acme.")
        while not await graph.neighbourhood("t", ["b"], "new-thing"):
            pass
        print(f"a new document is found after {time.monotonic() - start:.2f} s")
        start = time.monotonic()
        await graph.rebuild()
        print(f"rebuild: {time.monotonic() - start:.1f} s")
    print(f"Neo4j holds {psutil.Process(server.pid).memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        local = LocalNeo4j(Path(scratch), *free_ports(1))
        local.start()
        try:
            asyncio.run(measure(local))
        finally:
            local.stop()
