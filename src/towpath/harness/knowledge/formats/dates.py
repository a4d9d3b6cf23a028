"""Effective dates as people write them. A spelling with two readings is refused, never guessed."""

import functools
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from towpath.harness.knowledge.formats.reading import FormatError

DATE_FIELDS = ("effective_from", "effective_until")
MAX_DATE_CHARS = 64

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_GAPS = {"", "0", "-", "~", "null", "none", "nan", "nat", "n/a", "na"}
_REMEDY = "write it as YYYY-MM-DD"
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %B %d")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p")
_DAY_AND_CLOCK = re.compile(r"(.+?)(?:[ t]+(?:at )?(\d{1,2}:\d\d.*))?")
_ORNAMENT = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|(?<=\bsep)t\b|\bof\b")


def effective_dates(fields: Mapping[str, object]) -> dict[str, int]:
    """Those of the two dates that are given, in ms since the epoch."""
    dates = {name: ms for name in DATE_FIELDS if (ms := milliseconds(name, fields.get(name)))}
    if len(dates) == len(DATE_FIELDS) and dates["effective_until"] <= dates["effective_from"]:
        raise FormatError("`effective_until` is not after `effective_from`, so it would never apply; correct one")
    return dates


def milliseconds(name: str, value: object) -> int:
    # Spelled out, a list that YAML's aliases have multiplied could fill the memory.
    text = "a list" if isinstance(value, list | dict) else " ".join(str(value).split())
    if text.lower() in _GAPS:
        return 0
    if stamp := re.fullmatch(r"([1-9]\d{9}(\d{3})?)(?:\.0)?", text):  # Unix time, in seconds or ms by its length
        return int(stamp[1]) * (1 if stamp[2] else 1000)
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):  # its first day differs between spreadsheets
        raise FormatError(f"`{name}` is a spreadsheet's day number; format the column as dates, or {_REMEDY}")
    moments = _readings(text) if len(text) <= MAX_DATE_CHARS else set()
    if len(moments) > 1:
        raise FormatError(f"`{name}` is ambiguous, since the day or the month could come first; {_REMEDY}")
    if not moments:
        raise FormatError(f"`{name}` is not a whole date with a four-digit year; {_REMEDY}")
    moment = moments.pop()
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return max(1, since // timedelta(milliseconds=1))  # 0 would mean that there is no date


def _readings(text: str) -> set[datetime]:
    with suppress(ValueError):
        return {datetime.fromisoformat(text)}
    if not (parts := _DAY_AND_CLOCK.fullmatch(text.lower())):
        return set()
    day = " ".join(re.findall(r"[^\s,./-]+", _ORNAMENT.sub("", parts[1])))
    clock = re.sub(r"(utc|gmt|z)$", "+0000", (parts[2] or "0:00").replace(" ", ""))
    times = _parsed(clock, tuple(form + zone for form in _CLOCKS for zone in ("", "%z")))
    return {datetime.combine(date, time.timetz()) for date in _parsed(day, _DAYS) for time in times}


@functools.lru_cache(maxsize=4096)  # a column repeats its dates, and `strptime` is slow with many forms
def _parsed(text: str, forms: tuple[str, ...]) -> frozenset[datetime]:
    found = set()
    for form in forms:
        with suppress(ValueError):
            found.add(datetime.strptime(text, form))
    return frozenset(found)
