"""Ranking quality of ingest and search: python benchmarks/retrieval.py FOLDER

FOLDER holds corpus.jsonl (id, title, text), queries.jsonl (id, text) and qrels.jsonl (query_id, doc_id), with
binary relevance. The topic is in memory, so the times leave out Kafka.
"""

import argparse
import asyncio
import json
import math
import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from towpath.connectors.codec import Codec
from towpath.connectors.embedder import Embedder
from towpath.connectors.memory_log import MemoryLog
from towpath.harness.knowledge.files import read_documents
from towpath.harness.knowledge.ingest import ingest
from towpath.harness.knowledge.library import Library
from towpath.schemas.knowledge import Document

TENANT, BASE, TOPIC = "default", "corpus", "knowledge"
CHUNKS_ASKED = 50  # enough to hold ten different documents


def rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


@asynccontextmanager
async def library_of(corpus: Path, embedder: Embedder) -> AsyncIterator[Library]:
    log = MemoryLog({TOPIC: 4, "schemas": 1})
    codec = await Codec.open(log, "schemas", {TOPIC: [Document]})
    await embedder.load()
    began = time.process_time()
    counts = await ingest(
        read_documents([corpus]),
        log=log,
        codec=codec,
        topic=TOPIC,
        embedder=embedder,
        tenant=TENANT,
        base=BASE,
        clean=None,
    )
    print(f"ingest: {counts.documents} documents, {counts.chunks} chunks, {time.process_time() - began:.1f} s of CPU")
    if counts.problems:
        raise SystemExit(str(counts.problems[0]))
    library = Library(log, codec, TOPIC, None, embedder)
    began = time.process_time()
    await library.start()
    print(f"index from the topic: {time.process_time() - began:.1f} s of CPU")
    try:
        yield library
    finally:
        await library.close()


def ndcg_at_10(ranked: list[str], relevant: set[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    found = sum(gain for gain, name in zip(gains, ranked, strict=False) if name in relevant)
    return found / sum(gains[: len(relevant)])


async def main(folder: Path) -> None:
    relevant = defaultdict(set)
    for row in rows(folder / "qrels.jsonl"):
        relevant[row["query_id"]].add(row["doc_id"])
    queries = [query for query in rows(folder / "queries.jsonl") if query["id"] in relevant]
    async with library_of(folder / "corpus.jsonl", Embedder()) as library:
        began, scores = time.process_time(), []
        for query in queries:
            hits = await library.search(TENANT, [BASE], query["text"], CHUNKS_ASKED)
            scores.append(ndcg_at_10(list(dict.fromkeys(hit.name for hit in hits)), relevant[query["id"]]))
        print(f"search: {(time.process_time() - began) / len(queries) * 1000:.1f} ms of CPU a query")
    error = statistics.stdev(scores) / math.sqrt(len(scores))
    print(f"nDCG@10: {statistics.mean(scores):.3f} (standard error {error:.3f}) over {len(scores)} queries")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    asyncio.run(main(parser.parse_args().folder))
