"""`read_result`: what was left out of a result, from the transcript.

What it gives can be cited, so the model only selects: none of its own words can become part of the reply.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError
from pydantic import Field

from towpath.harness.tools import key_paths
from towpath.harness.tools.definition import ToolError, tool
from towpath.harness.tools.structure import Table, from_json, table_in, to_json
from towpath.schemas.envelope import Kind, Message, Part, Role

PAGE_CHARS = 12_000
KNOWN_KEYS_CHARS = 900  # of a refusal, which is itself cut at 1,000

# Nothing here builds a larger value from a smaller, so a condition's time is bounded by its length and the row's.
_FUNCTIONS = frozenset(["contains", "starts_with", "ends_with", "length", "to_number", "sum", "max", "min", "keys"])
_BUILDERS = ("multi_select_list", "multi_select_dict")


@tool(effect="read")
def read_result(
    label: str,
    keys: Annotated[list[str], Field(max_length=50)] = [],  # noqa: B006
    where: Annotated[str, Field(max_length=300)] = "",
    start: Annotated[int, Field(ge=0)] = 0,
    count: Annotated[int, Field(ge=1)] = 1000,
) -> None:
    """Read what was left out of an earlier result, without running its tool again.

    Args:
        label: Such as T1.
        keys: Paths to show, such as items[].spec. The default is all.
        where: A JMESPath condition on one row, such as status.phase != 'Running'. For text, words that a line has.
        start: How many rows to skip. For text, characters.
        count: The most rows to show.
    """


def reread(messages: Sequence[Message], arguments: dict[str, Any]) -> tuple[str, str]:
    """The text, and a notice that says which part it is."""
    label, keys, where, start, count = (arguments[name] for name in ("label", "keys", "where", "start", "count"))
    stored = _stored(messages, label.strip("[] "))
    value = from_json(stored.text)
    if value is None:
        return _of_text(stored, where, start)
    table, notice = table_in(value), f"This is from {stored.label}."
    chosen = _chosen(value, table, keys)
    if table:
        matches = _condition(where) if where else None
        rows = [row for row in table.rows if not matches or matches(row[1] if table.keyed else row)]
        # Where rows were not kept, how many of all match is unknown, and the tally goes on saying so.
        total = len(rows) if len(table.rows) == table.total else table.total
        value = table.holding(rows[start : start + count], total)
        notice += f" Of its {table.total} rows, {len(table.rows)} were searched and {len(rows)} match."
        notice += f" The first {start} of those are skipped." if start else ""
    elif where:
        raise ToolError(f"{stored.label} has no rows for `where` to choose from. Give `keys`.")
    value = key_paths.projected(value, chosen) if chosen else value
    text = to_json(value)
    if len(text) > PAGE_CHARS and (page := table_in(value)):
        text = page.first(max(1, page.fitting(PAGE_CHARS)))
    return text, notice


def _stored(messages: Sequence[Message], label: str) -> Part:
    """The whole comes before what was shown of it."""
    for message in messages:
        for part in message.parts if message.role in (Role.WHOLE, Role.TOOL) else ():
            if label and part.label == label and part.kind in (Kind.WHOLE, Kind.TOOL_RESULT):
                return part
    raise ToolError("No result has that label.")


def _of_text(stored: Part, where: str, start: int) -> tuple[str, str]:
    text, what = stored.text, stored.label
    if where:
        lines = [line for line in text.splitlines() if where.casefold() in line.casefold()]
        text, what = "\n".join(lines), f"the {len(lines)} lines of {stored.label} that match"
    page = text[start : start + PAGE_CHARS]
    return page, f"These are characters {start} to {start + len(page)} of {len(text)} in {what}."


def _chosen(value: Any, table: Table | None, keys: Sequence[str]) -> set[str]:
    if not keys:
        return set()
    paths = key_paths.paths_in(value)
    row = f"{key_paths.path_of(table.path)}{'.*' if table.keyed else '[]'}.".lstrip(".") if table else ""
    chosen = key_paths.naming(paths)
    for number, key in enumerate(keys, 1):
        spellings = (key, row + key)  # as in a notice, or as in `where`
        found = key_paths.under(spellings, paths) or {p for p in paths if key_paths.under([p], spellings)}
        if not found:
            known = ", ".join(key_paths.left_out(chosen, paths))
            raise ToolError(f"The result lacks key number {number}. It has: {known[:KNOWN_KEYS_CHARS]}")
        chosen |= found
    return chosen


def _condition(where: str) -> Callable[[Any], bool]:
    try:
        expression = jmespath.compile(f"[?{where}]")
    except (JMESPathError, RecursionError):
        raise ToolError("`where` is no JMESPath condition. Write one such as name == 'a' && size > `3`.") from None
    nodes: list[Any] = [expression.parsed]
    for node in nodes:
        if node["type"] in _BUILDERS or (node["type"] == "function_expression" and node["value"] not in _FUNCTIONS):
            raise ToolError(f"`where` may build no list or object. Its functions are: {', '.join(sorted(_FUNCTIONS))}.")
        nodes += [child for child in node["children"] if isinstance(child, dict)]

    def matches(row: Any) -> bool:
        try:
            return bool(expression.search([msgspec.json.decode(to_json(row))]))  # with floats, as the library expects
        except (JMESPathError, TypeError, ValueError, ArithmeticError):
            raise ToolError("`where` met a missing key or another type in some row. Guard it: a && f(a).") from None

    return matches
