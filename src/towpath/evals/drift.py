"""Whether an agent's recent runs differ from those before. It keeps sums for each day, and a sample of answers."""

import random
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

import numpy as np

from towpath.connectors.embedder import Embedder
from towpath.evals.collecting import decisions_in
from towpath.evals.scoring import ending_of
from towpath.harness.grounding.marks import MARK
from towpath.harness.guards.reading import TOKEN
from towpath.harness.models.canary_measures import FEWEST_TO_TEST, Tally, is_shown_below
from towpath.schemas.envelope import Kind
from towpath.schemas.public import Status
from towpath.service.recordings import Recording
from towpath.settings.evals import DriftRules

WEEK, WEEKS_BASELINE = range(7), range(7, 37)  # in days before the moment asked about
MONTH = range(30)  # the three before it are its baseline
HISTORY = timedelta(days=4 * len(MONTH))
SAMPLED_ANSWERS = 1000  # of each window
ANSWER_CHARS = 1000
# Chi-squared with one degree of freedom at 0.1%: the bound for answers that vary along one direction only.
BEYOND_CHANCE = 10.83


@dataclass(frozen=True)
class Reading:
    agent: str
    measure: str
    state: Literal["steady", "drifted", "too few runs"]
    recent_runs: int
    baseline_runs: int
    recent: float | None = None  # for meaning, the cosine distance from the baseline
    baseline: float | None = None


@dataclass
class _Sample:
    """Each answer has the same chance to be in it."""

    seen: int = 0
    texts: list[str] = field(default_factory=list)

    def offer(self, text: str, chance: random.Random) -> None:
        self.seen += 1
        place = self.seen - 1 if self.seen <= SAMPLED_ANSWERS else chance.randrange(self.seen)
        if place < SAMPLED_ANSWERS:
            self.texts[place : place + 1] = [TOKEN.sub("", MARK.sub("", text[:ANSWER_CHARS]))]


@dataclass
class _Watch:
    days: defaultdict[str, dict[int, Tally]] = field(default_factory=lambda: defaultdict(dict))  # by measure and age
    recent: _Sample = field(default_factory=_Sample)
    baseline: _Sample = field(default_factory=_Sample)


async def drift(
    runs: AsyncIterator[Recording],
    now: datetime,
    embedder: Embedder,
    rules: DriftRules,
    advance: Callable[[int], object] = lambda _: None,
) -> list[Reading]:
    watches: defaultdict[str, _Watch] = defaultdict(_Watch)
    chance = random.Random(0)
    async for run in runs:
        advance(1)
        age, ending = (now - run.decision.at).days, ending_of(run)
        # A request that was turned away has no messages, and may name an agent that never was.
        if not 0 <= age < HISTORY.days or ending.status == Status.CANCELLED or not run.messages:
            continue
        watch = watches[run.task.agent]
        for measure, value in _measures(run).items():
            days = watch.days[measure]
            days[age] = _total([days.get(age, Tally()), Tally(1, value, value**2)])
        if ending.status == Status.ANSWERED:
            (watch.recent if age in MONTH else watch.baseline).offer(ending.text or ending.data or "", chance)
    readings = []
    for agent, watch in sorted(watches.items()):
        readings += [_level(agent, measure, days, rules) for measure, days in sorted(watch.days.items())]
        readings.append(await _meaning(agent, watch, embedder, rules))
    return readings


def _measures(run: Recording) -> dict[str, float]:
    ending, verdicts = ending_of(run), {verdict.kind for verdict, _ in decisions_in(run)}
    upheld = verdicts <= {Kind.APPROVED}
    found = {
        "accuracy": ending.status == Status.ANSWERED and upheld,
        "approval": upheld if verdicts else None,
        "confidence": ending.confidence,
    }
    return {measure: float(value) for measure, value in found.items() if value is not None}


def _level(agent: str, measure: str, days: Mapping[int, Tally], rules: DriftRules) -> Reading:
    week = [days[age] for age in WEEK if age in days]
    recent, baseline = _total(week), _total([days[age] for age in WEEKS_BASELINE if age in days])
    counts = int(recent.units), int(baseline.units)
    now, before = (tally.mean if tally.units else None for tally in (recent, baseline))
    if min(counts) < FEWEST_TO_TEST:
        return Reading(agent, measure, "too few runs", *counts, now, before)
    has_fallen = recent.mean < baseline.mean * (1 - rules.drop) and is_shown_below(baseline, recent, 1)
    if measure == "confidence":  # its decline must be sustained
        has_fallen &= 2 * sum(day.mean < baseline.mean * (1 - rules.drop / 2) for day in week) > len(week)
    return Reading(agent, measure, "drifted" if has_fallen else "steady", *counts, now, before)


async def _meaning(agent: str, watch: _Watch, embedder: Embedder, rules: DriftRules) -> Reading:
    counts = watch.recent.seen, watch.baseline.seen
    if min(counts) < FEWEST_TO_TEST:
        return Reading(agent, "meaning", "too few runs", *counts)
    await embedder.load()
    samples = [await embedder.embed(sample.texts) for sample in (watch.recent, watch.baseline)]
    recent, baseline = (vectors.mean(axis=0, dtype=np.float64) for vectors in samples)
    # What the squared distance between two centroids would be on average, if nothing had changed.
    spread = float(np.concatenate(samples).var(axis=0, ddof=1, dtype=np.float64).sum())
    noise = spread * sum(1 / len(vectors) for vectors in samples)
    distance = max(0.0, 1 - float(recent @ baseline / (np.linalg.norm(recent) * np.linalg.norm(baseline))))
    has_moved = distance > rules.distance and float(((recent - baseline) ** 2).sum()) > BEYOND_CHANCE * noise
    return Reading(agent, "meaning", "drifted" if has_moved else "steady", *counts, distance)


def _total(tallies: list[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))
