"""Finds personal data in text: by rule, and then names by a model."""

import asyncio
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from towpath.connectors.hub import folder_or_name
from towpath.connectors.names import NameModel, Place
from towpath.harness.guards import rules
from towpath.harness.guards.names import (
    Names,
    Tagger,
    capitalised,
    declared,
    normal,
    pieces,
    with_other_mentions,
    without_lower_case,
)
from towpath.harness.guards.reading import Found, Reading
from towpath.settings.pii import Pii

T = TypeVar("T")

_MAX_INLINE_CHARS = 4096  # more is read on a thread


class Finder:
    def __init__(self, settings: Pii, root: Path = Path(), names: Tagger | None = None) -> None:
        """`names` stands in for the local model."""
        self._settings = settings
        self._rules = rules.detectors(settings.regions, settings.patterns, streets="ADDRESS" not in settings.ignore)
        self._names = None
        if settings.names and "PERSON" not in settings.ignore:
            self._names = Names(names or NameModel(folder_or_name(settings.model, root)))
        self._reads_all = bool(self._names or settings.patterns)
        phrases = (r"\s+".join(map(re.escape, one.split())) for one in sorted(settings.allow, key=len, reverse=True))
        self._allowed_phrases = re.compile("|".join(phrases), re.IGNORECASE)
        self._allowed = {normal(value) for value in settings.allow}
        self._allowed |= {one.normal for value in settings.allow for one in find(value, settings.regions)}

    async def prepare(self) -> None:
        """Load what it needs, before the first request."""
        if self._names:
            await self._names.prepare()

    async def find(self, text: str, public: Sequence[str] = ()) -> list[Found]:
        """In order, and never overlapping. A name that one of the `public` texts holds may be left out."""
        return (await self.find_all([("", text)], public))[0]

    async def find_all(self, fields: Sequence[tuple[str, str]], public: Sequence[str] = ()) -> list[list[Found]]:
        """For each text, given with the name of the JSON field that holds it, if any."""
        is_long = sum(len(text) for _, text in fields) > _MAX_INLINE_CHARS
        if not (is_long or self._reads_all or any(rules.worth_reading(text, field) for field, text in fields)):
            return [[] for _ in fields]
        readings = await _computed(is_long, lambda: [self._by_rule(text, field) for field, text in fields])
        unsettled = readings
        # Read again without the names, as a second tokenising would. The model sees only the sentences that changed.
        for _ in range(rules.MAX_PASSES):
            if self._names and unsettled:
                unsettled = await self._take_names(self._names, unsettled, public, is_long)
        return await _computed(
            is_long,
            lambda: [
                self._wanted(text, _whole_names(text, one.found))
                for (_, text), one in zip(fields, readings, strict=True)
            ],
        )

    def labelled(self, fields: Sequence[tuple[str, str]]) -> list[Found]:
        """What is found in each short text only for the name of its field. No model is called."""
        found: list[Found] = []
        for field, text in fields:
            reading = self._by_rule(text, field)
            names = declared(reading.rest, field) if self._names else []
            reading.take(("PERSON", start, end, normal(reading.rest[start:end])) for start, end in names)
            if reading.found:
                found += self._wanted(text, list(set(reading.found).difference(self._by_rule(text, "").found)))
        return found

    def possible_names(self, text: str, found: Sequence[Found]) -> list[Found]:
        """What is written like a name, apart from what was `found`. They may overlap."""
        if not self._names:
            return []
        runs = (
            Found(start, end, "PERSON", text[start:end], normal(text[start:end])) for start, end in capitalised(text)
        )
        taken = {at for one in found for at in range(one.start, one.end)}
        return self._wanted(text, [run for run in runs if taken.isdisjoint(range(run.start, run.end))])

    def _by_rule(self, text: str, field: str) -> Reading:
        reading = Reading(text, field)
        if self._settings.patterns or rules.worth_reading(text, field):
            rules.apply(self._rules, reading)
        return reading

    async def _take_names(
        self, names: Names, readings: list[Reading], public: Sequence[str], is_long: bool
    ) -> list[Reading]:
        """Those in which there were any."""

        def split(reading: Reading) -> tuple[list[Place], dict[str, list[int]]]:
            places = declared(reading.rest, reading.field)
            return places, pieces(reading.rest, but=places)

        def take(reading: Reading, places: list[Place], own: dict[str, list[int]]) -> bool:
            text = reading.rest
            places += [(at + start, at + end) for piece in own for start, end in named[piece] for at in own[piece]]
            mentions = with_other_mentions(text, places) if places else []
            if not self._settings.lower_case_names:
                mentions = list(without_lower_case(text, mentions))
            return reading.take(("PERSON", start, end, normal(text[start:end])) for start, end in mentions)

        parts = await _computed(is_long, lambda: [split(reading) for reading in readings])
        named = await names.within(list(dict.fromkeys(piece for _, own in parts for piece in own)), public)
        return await _computed(
            is_long, lambda: [one for one, own in zip(readings, parts, strict=True) if take(one, *own)]
        )

    def _wanted(self, text: str, found: list[Found]) -> list[Found]:
        found = sorted(one for one in found if one.kind not in self._settings.ignore)
        if not (found and self._allowed):
            return found
        phrases = [(-1, -1), *(match.span() for match in self._allowed_phrases.finditer(text))]
        return [
            one
            for one in found
            if one.normal not in self._allowed
            and phrases[bisect_right(phrases, (one.start, len(text))) - 1][1] < one.end
        ]


def find(text: str, regions: Sequence[str], field: str = "") -> list[Found]:
    """What the built-in rules find, which is everything but names."""
    if not rules.worth_reading(text, field):
        return []
    reading = Reading(text, field)
    rules.apply(rules.detectors(regions, {}), reading)
    return sorted(reading.found)


def _whole_names(text: str, found: list[Found]) -> list[Found]:
    """One part of a name may be found only once another has been masked."""
    whole: list[Found] = []
    for one in sorted(found):
        if whole and one.kind == whole[-1].kind == "PERSON" and text[whole[-1].end : one.start] == " ":
            first = whole.pop()
            one = Found(first.start, one.end, one.kind, f"{first.value} {one.value}", f"{first.normal} {one.normal}")
        whole.append(one)
    return whole


async def _computed(is_long: bool, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if is_long else work()
