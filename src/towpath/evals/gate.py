"""A report against a baseline, case by case."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import msgspec

from towpath.errors import ProjectError
from towpath.evals import intervals
from towpath.evals.intervals import Interval
from towpath.evals.reports import AMOUNTS, SHARES, Report, Scores
from towpath.settings.evals import Evals

GROUNDEDNESS = ("groundedness", "delivered_groundedness")
IDS_SHOWN = 8


class _Entry(msgspec.Struct, frozen=True):
    digest: str
    scores: Scores


class Baseline(msgspec.Struct, frozen=True, kw_only=True):
    """It holds no request and no answer, so it can be committed."""

    version: Literal[1]
    setup: dict[str, str]
    cases: dict[str, _Entry]

    @classmethod
    def of(cls, report: Report) -> Self:
        if report.faults:
            raise ProjectError(f"case `{report.faults[0].id}` could not be scored, so there is no baseline; run again")
        entries = {outcome.id: _Entry(outcome.digest, outcome.scores) for outcome in report.outcomes}
        return cls(version=1, setup=report.setup, cases=entries)

    @classmethod
    def read(cls, file: Path) -> Self:
        remedy = f"save one with `towpath eval --save-baseline {file}`"
        try:
            return msgspec.json.decode(file.read_text(encoding="utf-8-sig"), type=cls)
        except OSError as error:
            raise ProjectError(f"the baseline {file} cannot be read ({error.strerror}); {remedy}") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ProjectError(f"{file} is not a baseline of version 1 ({error}); {remedy}") from None

    def encoded(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


@dataclass(frozen=True)
class Change:
    measure: str
    pairs: int
    before: float
    after: float
    interval: Interval | None
    lost: tuple[str, ...] = ()  # ids of cases
    gained: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    changes: dict[str, Change]
    failures: dict[str, str]  # why the gate fails, by measure
    doubts: list[str]  # what the cases cannot tell

    @property
    def passed(self) -> bool:
        return not self.failures


def compare(baseline: Baseline, report: Report, rules: Evals) -> Comparison:
    pairs = {
        outcome.id: (entry.scores, outcome.scores)
        for outcome in report.outcomes
        if (entry := baseline.cases.get(outcome.id)) and entry.digest == outcome.digest and not outcome.fault
    }
    changes = {name: change for name in (*SHARES, *AMOUNTS) if (change := _change(name, pairs))}
    failures, doubts = {}, []
    if report.faults:
        failures["cases"] = f"{len(report.faults)} of the cases could not be scored"
    elif not pairs:
        failures["cases"] = "no case is in the baseline as it reads now; save a new baseline"
    elif changes.keys().isdisjoint(("correctness", *GROUNDEDNESS)):
        failures["measures"] = "no case measures correctness or groundedness, so no loss could show; add an `expect`"
    for name in GROUNDEDNESS:
        if (change := changes.get(name)) and change.before - change.after > rules.groundedness_slack + 1e-9:
            failures[name] = _fall(change)
    if any(old.groundedness is not None for old, _ in pairs.values()) and "groundedness" not in changes:
        failures["groundedness"] = "groundedness was measured in the baseline, and no case measures it now"
    if (change := changes.get("correctness")) and change.interval:
        # A few cases can show no loss for certain, however many of them are lost.
        if change.interval.high < 0 or change.before - change.after > rules.margin + 1e-9:
            failures["correctness"] = _fall(change)
        elif change.interval.low < -rules.margin:
            loss = f"a loss of up to {-change.interval.low * 100:.0f} points"
            doubts.append(
                f"Too few cases to tell whether correctness held: these {change.pairs} leave room for {loss}."
            )
    if baseline.setup.get("judge") != report.setup.get("judge"):
        doubts.append("The baseline had another judge, so a change in correctness may be the judge's.")
    now = {outcome.id for outcome in report.outcomes}
    unpaired = {
        "are new or changed since the baseline": sorted(now - pairs.keys() - {one.id for one in report.faults}),
        "are in the baseline but were not run": sorted(baseline.cases.keys() - now),
    }
    doubts += [f"Not compared, as they {why}: {listed(ids)}." for why, ids in unpaired.items() if ids]
    return Comparison(changes, failures, doubts)


def listed(ids: Sequence[str]) -> str:
    return ", ".join(ids[:IDS_SHOWN]) + (f" and {len(ids) - IDS_SHOWN} more" if ids[IDS_SHOWN:] else "")


def _change(measure: str, pairs: dict[str, tuple[Scores, Scores]]) -> Change | None:
    every = {id: (getattr(old, measure), getattr(new, measure)) for id, (old, new) in pairs.items()}
    both = {id: pair for id, pair in every.items() if None not in pair}
    if not both:
        return None
    before, after = map(statistics.fmean, zip(*both.values(), strict=True))
    if measure in AMOUNTS:
        return Change(measure, len(both), before, after, intervals.mean([new - old for old, new in both.values()]))
    lost = tuple(id for id, (old, new) in both.items() if old > new)
    gained = tuple(id for id, (old, new) in both.items() if old < new)
    interval = intervals.change_of_share(len(gained), len(lost), len(both))
    return Change(measure, len(both), before, after, interval, lost, gained)


def _fall(change: Change) -> str:
    name = change.measure.replace("_", " ")
    return f"{name} fell from {change.before:.0%} to {change.after:.0%}, in {listed(change.lost)}"
