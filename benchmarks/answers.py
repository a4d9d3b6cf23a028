"""Answer and abstention rates of the extractive provider: python benchmarks/answers.py FOLDER

FOLDER holds docs.jsonl (id, title, text), and questions.jsonl and offtopic.jsonl (id, question, answers,
answerable). Each question goes through search and the reader, not through the pipeline's other stages.
"""

import argparse
import asyncio
import random
import time
from collections import Counter
from pathlib import Path

import msgspec
from retrieval import BASE, TENANT, library_of, rows

from towpath.connectors.chat import ChatRequest
from towpath.connectors.embedder import Embedder
from towpath.harness.knowledge.library import Library
from towpath.harness.models.extractive import ExtractiveModel

PASSAGES = 5


async def reply_to(question: str, library: Library, model: ExtractiveModel) -> str:
    hits = await library.search(TENANT, [BASE], question, PASSAGES)
    evidence = [msgspec.structs.replace(hit, label=f"E{number}") for number, hit in enumerate(hits, 1)]
    request = ChatRequest(system="", messages=(), tools=(), max_output_tokens=500, question=question, evidence=evidence)
    return (await model.complete(request)).parts[0].text


async def main(folder: Path) -> None:
    questions = rows(folder / "questions.jsonl")
    groups = {
        "answerable": [row for row in questions if row["answerable"]],
        "unanswerable": [row for row in questions if not row["answerable"]],
        "off topic": rows(folder / "offtopic.jsonl"),
    }
    draw = random.Random(1)  # the same draw as when the reader's weights were fitted
    fitted = {
        row["id"] for name, size in (("answerable", 400), ("off topic", 220)) for row in draw.sample(groups[name], size)
    }
    embedder = Embedder()
    model = ExtractiveModel(embedder)
    async with library_of(folder / "docs.jsonl", embedder) as library:
        for name, group in groups.items():
            unseen = [row for row in group if row["id"] not in fitted]
            tally: Counter[str] = Counter()
            began = time.process_time()
            for row in unseen:
                reply = await reply_to(row["question"], library, model)
                if reply.startswith("I don't know"):
                    tally["abstained"] += 1
                else:
                    tally["right" if any(span in reply for span in row["answers"]) else "other answer"] += 1
            rates = ", ".join(
                f"{what} {tally[what] / len(unseen):.1%}" for what in ("right", "other answer", "abstained")
            )
            cost_ms = (time.process_time() - began) / len(unseen) * 1000
            print(f"{name}: {len(unseen)} questions, {rates}; {cost_ms:.0f} ms of CPU each", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    asyncio.run(main(parser.parse_args().folder))
