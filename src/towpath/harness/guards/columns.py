"""Tables in text, as CSV, TSV or Markdown. A column's name says of its cells what a JSON field's says of its value."""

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

Cell = tuple[int, int]


def cells_under(text: str, wanted: Callable[[str], object]) -> Iterator[tuple[int, int, str]]:
    """The start, end and column of each cell whose column is wanted."""
    if "\n" not in text or not any(wanted(name.strip()) for name in set(_MAY_BE_A_NAME.findall(text))):
        return  # most texts, for a fraction of the cost of their rows
    for separator, pattern in _CELLS.items():
        width, columns = 0, {}
        for row in _rows(text, pattern) if separator in text else ():
            if len(row) != width:  # so it is the first of its table
                width, columns = len(row), _columns(text, row, separator, wanted)
                continue
            yield from ((*row[at], name) for at, name in columns.items() if row[at][0] < row[at][1])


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
