"""Ranking quality of `ingest` and `search`: python -m benchmarks.retrieval FOLDER [--rerank]

FOLDER holds corpus.jsonl (id, title, text), queries.jsonl (id, text) and qrels.jsonl (query_id, doc_id), with
binary relevance. The commands run in a new local project, and each one's time includes starting its servers.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

AGENT, BASE = "reader", "corpus"
CUTOFF = 10


def rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def towpath(project: Path, *words: str | Path) -> list[dict[str, Any]]:
    """The rows that a command prints."""
    began = time.monotonic()
    command = [sys.executable, "-P", "-m", "towpath", *words, "--json"]
    done = subprocess.run(command, cwd=project, stdout=subprocess.PIPE, check=True)
    print(f"{words[0]}: {time.monotonic() - began:.0f} s", flush=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


@contextmanager
def project_with(corpus: Path) -> Iterator[Path]:
    """Every setting is the default."""
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        (project / "towpath.yaml").write_text("{}\n")
        (project / "agents").mkdir()
        (project / "agents" / f"{AGENT}.yaml").write_text(f"name: {AGENT}\nknowledge: [{BASE}]\n")
        print(json.dumps(towpath(project, "ingest", corpus.absolute(), "--into", BASE, "--public")[-1]))
        yield project


def ndcg(ranked: list[str], relevant: set[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(CUTOFF)]
    found = sum(gain for gain, name in zip(gains, ranked, strict=False) if name in relevant)
    return found / sum(gains[: len(relevant)])


def main(folder: Path, rerank: bool) -> None:
    relevant = defaultdict(set)
    for row in rows(folder / "qrels.jsonl"):
        relevant[row["query_id"]].add(row["doc_id"])
    with project_with(folder / "corpus.jsonl") as project:
        for options in [[], ["--rerank"]] if rerank else [[]]:
            found = towpath(project, "search", BASE, "--file", folder.absolute() / "queries.jsonl", *options)
            ranked = {row["id"]: list(dict.fromkeys(hit["document_id"] for hit in row["hits"])) for row in found}
            scores = [ndcg(ranked[query], documents) for query, documents in relevant.items()]
            error = statistics.stdev(scores) / math.sqrt(len(scores))
            measure = " ".join([f"nDCG@{CUTOFF}", *options])
            print(f"{measure}: {statistics.mean(scores):.3f} (standard error {error:.3f}) over {len(scores)} queries")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rerank", action="store_true", help="measure with the cross-encoder as well")
    main(**vars(parser.parse_args()))
