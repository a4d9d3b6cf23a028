"""What a tool returned, made fit for a transcript.

Reading for names is by far the dearest step, so a result is cut first, and what was not read is not kept. Active
content goes before the reading too, since an escape in the middle of an address would hide it.
"""

import asyncio
import re
from collections.abc import Sequence
from typing import NamedTuple

from towpath.harness.guards.reading import TOKEN
from towpath.harness.guards.screen import Screen
from towpath.harness.guards.vault import Vault
from towpath.harness.guards.vault_entries import Entry
from towpath.harness.tools.active_content import inert, inert_json
from towpath.harness.tools.structure import JSON_STRING, SMALL_CHARS, from_json, table_in, to_json
from towpath.harness.tools.tokenising import tokenised
from towpath.harness.tools.yaml_results import from_yaml

MAX_DATA_CHARS = 1_000_000  # of JSON, where the limit on prose is not higher
MARGIN_CHARS = 4200  # read past a cut and dropped, so that it leaves no half of a value: a secret may be this long

_ID = re.compile(r'"(?:(?=[^"]*[\d_])[\w./:+=@-]++|[a-z./:-]*+)"', re.ASCII)  # costs the name model nothing
_REMOVED = "Active content was removed."


class Cleaned(NamedTuple):
    text: str
    notice: str
    tokens: tuple[str, ...]
    flagged: bool


class _Kept(NamedTuple):
    text: str
    notice: str = ""
    is_torn: bool = False  # it ends anywhere


async def cleaned(
    vault: Vault, screen: Screen, tenant: str, raw: str, max_prose: int, revealed: Sequence[Entry] = ()
) -> Cleaned:
    """A tool may say back what was `revealed` to it, with no label to find it by."""
    kept = _kept(raw, max_prose) if len(raw) <= SMALL_CHARS else await asyncio.to_thread(_kept, raw, max_prose)
    text, tokens = await tokenised(vault, tenant, kept.text, revealed)
    notice = kept.notice
    if kept.is_torn:
        end = max(0, len(text) - MARGIN_CHARS)
        end = next((token.start() for token in TOKEN.finditer(text) if token.start() < end < token.end()), end)
        text = text[: text.rfind("\n", max(0, end - MARGIN_CHARS), end) + 1 or end]
        tokens = tuple(sorted(set(TOKEN.findall(text)).intersection(tokens)))
        notice = f"The tool returned {len(raw)} characters, and only about {max_prose} were kept. {notice}"
    # What was removed may be all that gave an attempt away.
    read = (kept.text, raw[:MAX_DATA_CHARS]) if _REMOVED in notice else (kept.text,)
    return Cleaned(text, notice.strip(), tokens, any([await screen.flags_content(one) for one in read]))


def _kept(raw: str, max_prose: int) -> _Kept:
    raw = raw.removeprefix("\ufeff")
    value = from_json(raw)
    if value is None and len(raw) > SMALL_CHARS:
        value = from_yaml(raw)
    data = None if value is None else _Kept(raw) if len(raw) <= SMALL_CHARS else _within_limits(value, max_prose)
    if data:
        text = inert_json(data.text)
        return _Kept(text, data.notice + _told_of(data.text, text))
    # Data that cannot be cut between rows is cut as prose is.
    whole = raw if value is None else to_json(value)
    text = inert(whole) if value is None else inert_json(whole)
    is_torn = len(text) > max_prose + MARGIN_CHARS
    return _Kept(text[: max_prose + MARGIN_CHARS], _told_of(whole, text), is_torn)


def _told_of(before: str, after: str) -> str:
    return "" if before == after else f" {_REMOVED}"


def _within_limits(value: object, max_prose: int) -> _Kept | None:
    """As many whole rows as the limits allow."""
    whole, max_data, seen = to_json(value), max(MAX_DATA_CHARS, max_prose), set[str]()

    def new_prose(text: str) -> int:
        fresh = set(JSON_STRING.findall(text)) - seen
        seen.update(fresh)
        return sum(len(string) for string in fresh if not _ID.fullmatch(string))

    if len(whole) <= max_prose or (len(whole) <= max_data and new_prose(whole) <= max_prose):
        return _Kept(whole)
    table = table_in(value)
    if table is None:
        return None
    seen.clear()
    around, count = table.first(0), 0
    size, prose = len(around), new_prose(around)
    for text in map(to_json, table.rows):
        size, prose = size + len(text) + 1, prose + new_prose(text)
        if size > max_data or prose > max_prose:
            break
        count += 1
    notice = f"The tool returned {table.total} rows, and only the first {count} were kept. Ask it for fewer."
    return _Kept(table.first(count), notice) if count else None
