"""Search latency over a large embedded index: python benchmarks/search_scale.py FOLDER

FOLDER holds corpus.jsonl and queries.jsonl, each with a `text` in every row. The chunks are synthetic, since embedding
them all would take too long: each is six of the corpus's sentences, and its vector is the normalised sum of the
real vectors of three of them. Queries are real, and are embedded as they are timed. The topic is in memory.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path

import numpy as np

from towpath.connectors.codec import Codec
from towpath.connectors.embedder import Embedder
from towpath.connectors.memory_log import MemoryLog
from towpath.harness.knowledge.library import Library
from towpath.harness.retrieval.retriever import Retriever
from towpath.schemas.knowledge import Chunk, Document, chunk_hash, document_key

TOPIC, TENANT, BASE = "knowledge", "acme", "papers"
EMBEDDED_SENTENCES = 3000
DOCUMENT_CHUNKS = 10
TICK_S = 0.01


def texts(path: Path) -> list[str]:
    return [json.loads(line)["text"] for line in path.read_text().splitlines()]


async def fill(log: MemoryLog, codec: Codec, embedder: Embedder, corpus: list[str], count: int) -> np.ndarray:
    """Write the chunks, and one more in a second base. Returns their vectors; a chunk's id is its row."""
    draw = random.Random(0)
    sentences = [f"{sentence}." for text in corpus for sentence in text.split(". ")]
    pool = draw.sample(sentences, min(EMBEDDED_SENTENCES, len(sentences)))
    real = await embedder.embed(pool)
    vectors = np.empty((count + 1, embedder.dimensions), "<f4")
    for first in [*range(0, count, DOCUMENT_CHUNKS), count]:
        base, end = (BASE, min(first + DOCUMENT_CHUNKS, count)) if first < count else ("other", count + 1)
        chunks = []
        for row in range(first, end):
            mixed = draw.sample(range(len(pool)), 3)
            text = " ".join([*(pool[at] for at in mixed), *draw.sample(sentences, 3)])
            total = real[mixed].sum(axis=0)
            vectors[row] = total / np.linalg.norm(total)
            chunks.append(Chunk(id=str(row), text=text, hash=chunk_hash(text), vector=vectors[row].tobytes()))
        name = str(first)
        document = Document(
            tenant=TENANT, base=base, id=name, content_hash=name, embedder=embedder.name, chunks=tuple(chunks)
        )
        await log.send(TOPIC, document_key(TENANT, base, name), codec.encode(document, TOPIC))
    return vectors[:count]


async def report_work(label: str, work: Coroutine[None, None, None]) -> None:
    wall, cpu, stall = time.perf_counter(), time.process_time(), 0.0
    task = asyncio.create_task(work)
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(TICK_S)
        stall = max(stall, time.perf_counter() - before - TICK_S)
    await task
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{label}: {wall:.1f} s wall, {cpu:.1f} s CPU; longest stall of the loop {stall:.2f} s")


async def report_latency(label: str, search: Callable[[str], Awaitable[object]], queries: list[str]) -> None:
    await search(queries[0])
    times = []
    for query in queries:
        wall, cpu = time.perf_counter(), time.process_time()
        await search(query)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    (wall50, cpu50), (wall95, cpu95) = np.percentile(times, [50, 95], axis=0) * 1000
    print(f"{label}: wall p50 {wall50:.1f}, p95 {wall95:.1f} ms; CPU p50 {cpu50:.1f}, p95 {cpu95:.1f} ms")


async def main(folder: Path, count: int, index: Path) -> None:
    embedder, log = Embedder(), MemoryLog({TOPIC: 4, "schemas": 1})
    codec = await Codec.open(log, "schemas", {TOPIC: [Document]})
    vectors = await fill(log, codec, embedder, texts(folder / "corpus.jsonl"), count)
    queries = texts(folder / "queries.jsonl")
    print(f"{count} synthetic chunks, {len(queries)} queries; each time includes embedding the query")
    library = Library(log, codec, TOPIC, index, embedder)

    def search(bases: list[str]) -> Callable[[str], Awaitable[object]]:
        """As `towpath search` and agents do it, with caches that no query has been in."""
        return lambda query: Retriever(library, embedder, None).search(TENANT, bases, query, 10)

    try:
        await report_work("building the index from the topic", library.start())
        await report_latency("search", search([BASE]), queries)
        await report_latency("two bases", search([BASE, "other"]), queries)
        recalls = []
        for vector in await embedder.embed(queries):
            (hits,) = await library.candidates(TENANT, [BASE], [("", vector.tolist())], 10)
            exact = np.argpartition(-(vectors @ vector), 10)[:10]
            recalls.append(len({int(hit.id) for hit in hits} & set(exact.tolist())) / 10)
        print(f"dense recall@10 against exact float32 search: {np.mean(recalls):.3f}")
        await report_work("closing", library.close())
        library = Library(log, codec, TOPIC, index, embedder)
        await report_work("restarting", library.start())
    finally:
        await library.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--chunks", type=int, default=100_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(arguments.folder, arguments.chunks, Path(scratch)))
