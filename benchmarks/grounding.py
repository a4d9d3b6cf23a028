"""How often the grounding gate is right, the fitting of its weights, and what a short answer costs.

    python benchmarks/grounding.py FOLDER [--cache FILE]

FOLDER holds examples.jsonl. Rows have `source`, `response`, `supported`, `subset`, `group` and perhaps `question`.
The cache keeps the entailment model's scores between runs.
"""

import argparse
import asyncio
import json
import time
from pathlib import Path

import numpy as np

from towpath.connectors.entailment import Entailment
from towpath.harness.grounding.citations import Passage, citing_one_source
from towpath.harness.grounding.gate import Gate, examined
from towpath.harness.grounding.rules import Open
from towpath.harness.grounding.weighing import plain_fault, signs
from towpath.settings.grounding import Grounding

SHORT_ANSWERS = Path(__file__).parent.parent / "tests/grounding/short_answers.json"
FOLDS = 5
SPLITS = 20  # into folds; the score of one moves by 0.01 or more with the limit that each fold happens to choose
DECAY = 0.003
FILLER = "The shop is a small family business that has sold kitchen goods from the same street for a long time."


class Remembered(Entailment):
    def __init__(self, scores: dict) -> None:
        super().__init__()
        self.scores = scores

    async def judge(self, pairs):
        if new := [pair for pair in pairs if "\n".join(pair) not in self.scores]:
            self.scores.update(zip(map("\n".join, new), await super().judge(new), strict=True))
        return [self.scores["\n".join(pair)] for pair in pairs]


def balanced(blocked, wrong) -> float:
    return (blocked[wrong].mean() + 1 - blocked[~wrong].mean()) / 2


def report(title: str, rows: list[dict], blocked) -> None:
    wrong = np.array([not row["supported"] for row in rows])
    print(title)
    for name in ("ragtruth", "ragtruth_qa", "ragtruth_summary", "wice"):
        if (own := np.array([row["subset"].startswith(name) for row in rows])).any():
            print(
                f"  {name}: balanced accuracy {balanced(blocked[own], wrong[own]):.3f} on {own.sum()} rows; "
                f"{blocked[own & wrong].mean():.0%} of wrong and {blocked[own & ~wrong].mean():.0%} of right blocked"
            )


async def as_shipped(gate: Gate, rows: list[dict], *, questions: bool) -> None:
    found = [
        await gate.check(*citing_one_source(row["response"], row["source"]), (questions and row.get("question")) or "")
        for row in rows
    ]
    report(f"as shipped, {'with' if questions else 'no'} questions", rows, np.array([not f.supported for f in found]))
    denied = [row for row, f in zip(rows, found, strict=True) if any(c.verdict == "contradicted" for c in f.claims)]
    print(f"  contradicted: {len(denied)} rows, of which {sum(not row['supported'] for row in denied)} are wrong")


def fit(features, owner, wrong, ruled, train):
    """A response is wrong if any claim is, so logistic odds are joined by noisy-or. Adam finds the weights."""
    scale = features.std(0)
    x = np.c_[(features - features.mean(0)) / scale, np.ones(len(features))]
    weights, speed, size = np.r_[np.zeros(len(scale)), -3.0], 0.0, 0.0
    for _ in range(300):
        z = x @ weights
        hazard = np.bincount(owner, np.logaddexp(0, z), len(wrong)) + 1e-6
        pull = np.where(wrong, -1 / np.expm1(hazard), 1) * (train & ~ruled)
        slope = x.T @ (pull[owner] / (1 + np.exp(-z))) / train.sum() + DECAY * np.r_[weights[:-1], 0]
        speed, size = 0.9 * speed + 0.1 * slope, 0.99 * size + 0.01 * slope**2
        weights -= 0.03 * speed / (np.sqrt(size) + 1e-8)
    weights = weights[:-1] / scale
    risk = np.where(ruled, np.inf, -np.inf)
    np.maximum.at(risk, owner, features @ weights)
    # Scored with its neighbours, so that the limit does not sit on a lucky spike.
    near = np.linspace(-0.3, 0.3, 7)
    limit = max(np.arange(0, 5, 0.05), key=lambda at: sum(balanced(risk[train] > at + d, wrong[train]) for d in near))
    return weights, limit, risk > limit


async def cross_validated(model: Remembered, rows: list[dict]) -> None:
    features, owner, ruled = [], [], np.zeros(len(rows), bool)
    for at, row in enumerate(rows):
        answer, passages = citing_one_source(row["response"], row["source"])
        found, _ = examined(answer, passages, "")
        ruled[at] = not found or any(not isinstance(one, Open) and one.verdict != "supported" for one in found)
        opened = [one for one in found if isinstance(one, Open)]
        for one, odds in zip(opened, await model.judge([one.pair for one in opened]), strict=True):
            ruled[at] |= plain_fault(one, odds, len(answer.split())) is not None
            features.append(signs(one, odds))
            owner.append(at)
    data = np.array(features), np.array(owner), np.array([not row["supported"] for row in rows]), ruled
    groups = np.unique([row["group"] for row in rows], return_inverse=True)[1]
    blocked = np.zeros((SPLITS, len(rows)), bool)
    for seed in range(SPLITS):
        folds = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % FOLDS
        for fold in range(FOLDS):
            blocked[seed, folds == fold] = fit(*data, folds != fold)[2][folds == fold]
    report(f"{FOLDS} folds by group, mean of {SPLITS} splits, no questions", rows, blocked.mean(0))
    scores = [balanced(one, data[2]) for one in blocked]
    print(f"  one split alone: {min(scores):.3f} to {max(scores):.3f}")
    weights, limit, _ = fit(*data, folds >= 0)
    print(f"  on all rows: WEIGHTS = {tuple(weights.round(2).tolist())}, MOST_RISK = {limit:.2f}")


def short_passages(cases: dict) -> dict[str, Passage]:
    names = {label: f"tool:{tool}" for label, tool in cases["tools"].items()}
    return {label: Passage(names.get(label, label), label, text) for label, text in cases["sources"].items()}


async def short_answers(gate: Gate, cases: dict) -> None:
    passages = short_passages(cases) | {"E9": Passage("about", "about", FILLER)}
    for setting, tail in (("alone", ""), ("in a long answer", f" {FILLER} [E9]" * 3)):
        for part in ("fit", "check"):
            for kind, answers in cases[part].items():
                passed = [(await gate.check(answer + tail, passages, "")).supported for answer in answers]
                missed = [answer for answer, ok in zip(answers, passed, strict=True) if ok != (kind == "right")]
                print(
                    f"short, {setting}, {part}: {len(missed)} of {len(answers)} {kind} misjudged", *missed, sep="\n  "
                )


async def cost(cases: dict) -> None:
    gate = Gate(Grounding())
    await gate.check("Refunds take 5 days [E1].", short_passages(cases), "")
    for answer in (
        "A refund takes five working days. [E1]",
        "Refunds take 5 working days [E1].",
        "Your order has shipped and should arrive on January 4, 2027 [T1].",
    ):
        start = time.process_time()
        for _ in range(50):
            await gate.check(answer, short_passages(cases), "")
        print(f"{(time.process_time() - start) * 20:.1f} ms of CPU: {answer}")


async def main(folder: Path, cache: Path | None) -> None:
    with (folder / "examples.jsonl").open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    model = Remembered(json.loads(cache.read_text()) if cache and cache.exists() else {})
    gate, cases = Gate(Grounding(), entailment=model), json.loads(SHORT_ANSWERS.read_text())
    await as_shipped(gate, rows, questions=False)
    await as_shipped(gate, rows, questions=True)
    await cross_validated(model, [row for row in rows if row["subset"].startswith("ragtruth")])
    await short_answers(gate, cases)
    await cost(cases)
    if cache:
        cache.write_text(json.dumps(model.scores))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path)
    asyncio.run(main(**vars(parser.parse_args())))
