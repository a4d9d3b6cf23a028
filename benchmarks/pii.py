"""What the personal-data finder finds, what it flags wrongly, and how long it takes.

    python benchmarks/pii.py LABELLED_FOLDER BENIGN_FOLDER

Each folder holds examples.jsonl. Rows have `text`, and labelled ones `spans` with `start`, `end` and `type`.
"""

import argparse
import json
import random
import time
from collections import Counter
from pathlib import Path

from towpath.harness.guards.finder import find
from towpath.settings.project import Pii

KINDS = {"EMAIL_ADDRESS": "EMAIL", "PHONE_NUMBER": "PHONE", "CREDIT_CARD": "CARD"}
LARGE_CHARS = 5_000_000


def rows(folder: Path) -> list[dict]:
    with (folder / "examples.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def labelled(folder: Path, regions: list[str], show: bool) -> None:
    """A span is covered when every letter and digit of it would be replaced."""
    total, covered, strays = Counter(), Counter(), Counter()
    for row in rows(folder):
        text, found = row["text"], find(row["text"], regions)
        replaced = {at for one in found for at in range(one.start, one.end)}
        for span in row["spans"]:
            if kind := KINDS.get(span["type"]):
                hit = all(at in replaced for at in range(span["start"], span["end"]) if text[at].isalnum())
                total[kind] += 1
                covered[kind] += hit
                if show and not hit:
                    print("missed:", repr(text[max(0, span["start"] - 30) : span["end"]]))
        for one in found:
            under = [span["type"] for span in row["spans"] if span["start"] < one.end and one.start < span["end"]]
            if not KINDS.keys() & under:
                strays[under[0] if under else "unlabelled"] += 1
                if show:
                    print("stray:", one.kind, repr(text[max(0, one.start - 30) : one.end]))
    for kind in KINDS.values():
        print(f"{kind}: {covered[kind]} of {total[kind]} covered")
    print(f"found elsewhere, by the label there: {dict(strays)}")


def benign(folder: Path, regions: list[str], show: bool) -> None:
    found = [find(row["text"], regions) for row in rows(folder)]
    print(f"benign: {sum(not one for one in found)} of {len(found)} rows untouched")
    if show:
        print(*(f"flagged: {one.kind} {one.value!r}" for row in found for one in row), sep="\n")


def speed(regions: list[str]) -> None:
    draw = random.Random(0).randrange
    short = ["Where is order ORD-800000123?", "Write to ada@example.com", "Call me on 415-555-2671"]
    for text in short:
        find(text, regions)
        began = time.process_time()
        for _ in range(2000):
            find(text, regions)
        print(f"{(time.process_time() - began) / 2000 * 1e6:7.1f} µs of CPU  {text}")
    large = {
        "prose": lambda: "Your parcel left the depot on 2026-03-01, and should be with you in 3 days. ",
        "JSON logs": lambda: f'{{"ts":{draw(17 * 10**11, 18 * 10**11)},"ms":{draw(10**4) / 7},"msg":"ok\\n"}}\n',
        "one table of figures": lambda: f"{draw(10**4)} ",
        "nothing but phone numbers": lambda: f"415-{draw(200, 999)}-{draw(1000, 9999)}, ",
    }
    for name, piece in large.items():
        text = "".join(piece() for _ in range(LARGE_CHARS // len(piece())))
        began = time.process_time()
        find(text, regions)
        print(f"{(time.process_time() - began) / len(text) * LARGE_CHARS:7.1f} s of CPU   5 MB of {name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("labelled", type=Path)
    parser.add_argument("benign", type=Path)
    parser.add_argument("--regions", nargs="+", default=list(Pii().regions))
    parser.add_argument("--show", action="store_true", help="print each miss and false alarm")
    parser.add_argument("--speed", action="store_true", help="also time short and 5 MB texts")
    arguments = parser.parse_args()
    labelled(arguments.labelled, arguments.regions, arguments.show)
    benign(arguments.benign, arguments.regions, arguments.show)
    if arguments.speed:
        speed(arguments.regions)
