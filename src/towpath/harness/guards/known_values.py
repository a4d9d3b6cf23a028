"""Values that are known to be personal, where they stand without the label by which they were found."""

import json
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from urllib.parse import quote, quote_plus

from towpath.harness.guards.reading import TOKEN, Found
from towpath.harness.guards.vault_entries import Entry

MIN_CHARS = 3  # a shorter value would be met everywhere

Value = Entry | Found  # from the vault, or from another text

_BEGINS = r"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_ENDS = r"(?![^\W_])"


def with_known(text: str, found: list[Found], known: Sequence[Value]) -> list[Found]:
    """In order, and never overlapping. A known value takes the place of what was found within it."""
    if not known:
        return found
    spelt = {form: one for one in known if len(one.value) >= MIN_CHARS for form in _spellings(one) if form in text}
    if not spelt:
        return found
    forms = "|".join(map(re.escape, sorted(spelt, key=len, reverse=True)))
    starts, ends = [one.start for one in found], [one.end for one in found]
    kept = dict(enumerate(found))
    added = []
    for match in re.finditer(rf"{TOKEN.pattern}|{_BEGINS}(?P<value>{forms}){_ENDS}", text):
        start, end = match.span()
        met = range(bisect_right(ends, start), bisect_left(starts, end))
        if match["value"] and all(start <= starts[at] and ends[at] <= end for at in met):
            one = spelt[match["value"]]
            added.append(Found(start, end, one.kind, one.value, one.normal))
            for at in met:
                del kept[at]
    return sorted([*kept.values(), *added])


def _spellings(entry: Value) -> set[str]:
    """As it is, and as JSON, Python and a URL quote it. A name's normal form may be a common word."""
    value = entry.value
    quoted = json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value)
    plain = value if entry.kind == "PERSON" or len(entry.normal) < MIN_CHARS else entry.normal
    return {value, plain, quote(value), quote_plus(value), *(one[1:-1] for one in quoted)}
