"""Values that have a field's name somewhere other than just before them: in a table, XML, a URL or a nested object."""

import functools
import re
from collections.abc import Callable, Iterator

_MAX_CELL_CHARS = 4000  # of one in quotes, which may run over lines

_NAME = re.compile(r"[\w .#'-]{1,40}")
_MAY_BE_A_NAME = re.compile(r"""(?:^|[|\t,;\n]) *+"?([A-Za-z_ .#'-]{1,40}+)\d?"? *+(?=[|\t,;\r\n])""")
_CELLS = {
    separator: re.compile(
        rf' *+(?:"(?P<quoted>(?:[^"]|""){{0,{_MAX_CELL_CHARS}}}+)" *+|(?P<bare>[^{separator}\r\n]*+))'
        rf"(?:(?P<more>[{separator}])|\r\n?|\n|\Z)"
    )
    for separator in "|\t,;"
}
_ELEMENT = re.compile(r"<(?:[\w-]{1,40}+:)?(?P<name>[\w-]{1,40}+)(?: [^<>]{0,200}+)?>\s*+(?P<value>[^<>]{1,200}+)</")
_PARAMETER = re.compile(r"[?&](?P<name>[\w-]{1,40}+)=(?P<value>[^\s&#\"'<>\\]{1,200}+)")
_OBJECT = re.compile(r'"(?P<name>[\w -]{1,40}+)"\s*+:\s*+\{(?P<members>[^{}]{1,1000}+)')
_MEMBER = re.compile(r'"(?P<name>number|first|last|middle|given|family)"\s*+:\s*+"?(?P<value>[^",}\r\n]++)')

Cell = tuple[int, int]
Named = tuple[int, int, str]


def values_under(text: str, wanted: Callable[[str], object]) -> Iterator[Named]:
    """The start, end and name of each value whose name is wanted."""
    is_wanted = functools.cache(wanted)
    yield from _cells(text, wanted)
    for pattern, sign in ((_ELEMENT, "</"), (_PARAMETER, "=")):
        for one in pattern.finditer(text) if sign in text else ():
            if is_wanted(one["name"]):
                yield one.start("value"), one.start("value") + len(one["value"].rstrip()), one["name"]
    for outer in _OBJECT.finditer(text) if "{" in text else ():
        for one in _MEMBER.finditer(text, *outer.span("members")):
            name = f"{outer['name']}_number" if one["name"] == "number" else f"{one['name']}_{outer['name']}"
            if is_wanted(name):
                yield *one.span("value"), name


def _cells(text: str, wanted: Callable[[str], object]) -> Iterator[Named]:
    """Of CSV, TSV or Markdown."""
    if "\n" not in text or not any(wanted(name.strip()) for name in set(_MAY_BE_A_NAME.findall(text))):
        return  # most texts, for a fraction of the cost of their rows
    for separator, pattern in _CELLS.items():
        width = 0
        tables: dict[int, dict[int, str]] = {}  # by width, so that a ragged row does not end one
        for row in _rows(text, pattern) if separator in text else ():
            if len(row) == 1:
                tables.clear()
            elif columns := tables.get(len(row)):
                yield from ((*row[at], name) for at, name in columns.items() if row[at][0] < row[at][1])
            elif len(row) != width:  # so it is the first of its table
                tables[len(row)] = _columns(text, row, separator, wanted)
            width = 0 if text.endswith(":", *row[-1]) else len(row)  # a lead-in may have as many commas


def _columns(text: str, header: list[Cell], separator: str, wanted: Callable[[str], object]) -> dict[int, str]:
    names = {at: text[start:end] for at, (start, end) in enumerate(header) if start < end}
    is_prose = separator in ",;" and any(text[start - 1] == " " for start, _ in header[1:])
    if len(names) < 2 or is_prose:
        return {}
    return {at: name for at, name in names.items() if _NAME.fullmatch(name) and wanted(name)}


def _rows(text: str, pattern: re.Pattern[str]) -> Iterator[list[Cell]]:
    row: list[Cell] = []
    for cell in pattern.finditer(text):
        start, end = cell.span("bare" if cell["quoted"] is None else "quoted")
        row.append((start, start + len(text[start:end].rstrip())))
        if not cell["more"]:
            if not (cell[0].startswith("--") and "-+-" in cell[0]):  # psql's rule under the header
                yield row
            row = []
