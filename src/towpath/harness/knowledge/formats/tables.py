"""CSV and TSV, a row at a time. The separator and the header are settled from the first lines.

`csv.Sniffer` is not used: a title above the header misleads it, and it cannot say when it is unsure.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TextIO

from towpath.harness.knowledge.formats.dates import DATE_FIELDS
from towpath.harness.knowledge.formats.reading import (
    HAS_NUL,
    MAX_DOCUMENT_BYTES,
    NO_ROWS,
    NOT_UTF8,
    SURROGATE,
    TOO_LARGE,
    FormatError,
    Row,
    field_name,
)

SEPARATORS = ",;\t|"
SAMPLE_CHARS = 64_000
MAX_ROWS_ABOVE_HEADER = 20
MAX_COLUMNS = 1000

_KNOWN_HEADERS = ({"id", "text"}, {"request", "reply"})
_OPTIONAL = {"title", *DATE_FIELDS}
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_FIGURE = re.compile(r"[-+]?\d[\d.,:/ -]*")
_NO_HEADER = "its first row holds values, not column names; add a header row"


class _Record(NamedTuple):
    line: int
    cells: list[str]
    fault: str = ""

    @property
    def filled(self) -> set[int]:
        return {at for at, cell in enumerate(self.cells) if cell}


def table_rows(file: TextIO, required: Sequence[str] = ()) -> Iterator[tuple[int, Row | str]]:
    """Each row's first line, with its cells by column name or what is wrong with it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_DOCUMENT_BYTES))
    lines = _lines(file)
    sample = _sample(lines)
    separators = SEPARATORS
    if sample and (told := _SEPARATOR_LINE.fullmatch(sample[0])) and told[1] != '"':
        separators, sample[0] = told[1], "\n"
    separator, header = _layout(sample, separators, required)
    names = _column_names(header, required)
    empty = True
    for record in _records(chain(sample, lines), separator):
        if record.line > header.line and record.cells != header.cells:  # joined exports repeat their header
            empty = False
            yield record.line, record.fault or _row(names, record.cells)
    if empty:
        raise FormatError(NO_ROWS)


def _lines(file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_DOCUMENT_BYTES + 1), ""), 1):
        if len(line) > MAX_DOCUMENT_BYTES:  # it may end inside quotes, so no later row can be trusted
            raise FormatError(TOO_LARGE, number)
        if number == 1 and line.count("\0") > len(line) // 4:
            raise FormatError(HAS_NUL)
        yield line.removeprefix("\ufeff")


def _sample(lines: Iterator[str]) -> list[str]:
    sample, chars = [], 0
    for line in lines:
        sample.append(line)
        if (chars := chars + len(line)) > SAMPLE_CHARS:
            break
    return sample


def _records(lines: Iterable[str], separator: str) -> Iterator[_Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error:
            reach = f", which spoils the rows down to line {reader.line_num}" if reader.line_num > line else ""
            yield _Record(line, [], f"a quote is unclosed or misplaced{reach}; quote the cell and double those in it")
        else:
            if any(cells) and not (len(cells) == 1 and re.fullmatch(r"```\w*", cells[0])):
                yield _Record(line, cells)


def _layout(sample: list[str], separators: str, required: Sequence[str]) -> tuple[str, _Record]:
    """The separator and the header: by the names of the columns if they are known, else by the table's shape."""
    tables = {each: [record for record in _records(sample, each) if record.cells] for each in separators}
    known = [set(required), *_KNOWN_HEADERS] if required else _KNOWN_HEADERS
    for separator, records in tables.items():
        for at, record in enumerate(records[: MAX_ROWS_ABOVE_HEADER + 1]):
            names = {field_name(cell) for cell in record.cells[:MAX_COLUMNS]}
            is_known = any(wanted <= names for wanted in known) or (at == 0 and "text" in names)
            if is_known and (at == 0 or not _holds_values(record, records)):
                return separator, record
    fits = {separator: _fit(records) for separator, records in tables.items() if records}
    if not fits:
        raise FormatError(NO_ROWS)
    best, *tied = (separator for separator, fit in fits.items() if fit == max(fits.values()))
    if tied and fits[best][0]:
        raise FormatError(f"both {best!r} and {tied[0]!r} could separate its columns; add a first line such as sep=;")
    return best, _header(tables[best])


def _holds_values(record: _Record, records: list[_Record]) -> bool:
    """Whether a cell recurs in its column, as `text` does in a list of a database's columns and their types."""
    others = (other.cells for other in records if other.cells != record.cells)
    return any(own and own == cell for cells in others for own, cell in zip(record.cells, cells, strict=False))


def _fit(records: list[_Record]) -> tuple[float, int]:
    """How well a separator explains a sample: the share of rows with the usual width, if it splits them at all."""
    widths = Counter(len(record.cells) for record in records)
    width = max(widths, key=lambda width: (widths[width], width))
    return widths[width] / len(records) if width > 1 else 0, width


def _header(records: list[_Record]) -> _Record:
    """The first row that names every column in use. Only what is plainly a title or a note may stand above it."""
    width = _fit(records)[1]
    used = set[int]().union(*(record.filled for record in records if len(record.cells) == width))
    for at, record in enumerate(records[: MAX_ROWS_ABOVE_HEADER + 1]):
        filled = record.filled
        if record.cells[0].endswith(":") and len(filled) <= 2:
            continue
        if filled >= used or (len(used) > 1 and filled == used - {0}):  # a data frame leaves its index unnamed
            if _FIGURE.fullmatch(record.cells[0]):
                raise FormatError(_NO_HEADER, record.line)
            return record
        above_gap = len(filled) == 2 and any(
            after.line > before.line + 1
            for before, after in zip(records[at:4], records[at + 1 : 5], strict=False)
            if len(before.filled) <= 2
        )
        if len(filled) > 1 and not above_gap and not record.cells[0].startswith("#"):
            raise FormatError(
                f"column {min(used - filled) + 1} has no name; name it, or remove the row if it is not the header",
                record.line,
            )
    raise FormatError(f"no header is in its first {MAX_ROWS_ABOVE_HEADER + 1} rows; remove what is above the table")


def _column_names(header: _Record, required: Sequence[str]) -> list[str]:
    names = header.cells[: max(header.filled) + 1]
    if len(names) > MAX_COLUMNS:
        raise FormatError(f"it has over {MAX_COLUMNS} columns; remove some", header.line)
    if SURROGATE.search("".join(names)):
        raise FormatError(NOT_UTF8, header.line)
    fields = [field_name(name) for name in names]
    if missing := [name for name in required if field_name(name) not in fields]:
        needed = " and ".join(f"`{name}`" for name in required)
        raise FormatError(f"it has no `{missing[0]}` column; its header needs {needed}", header.line)
    for at, field in enumerate(fields):
        if field in fields[:at] and field in _OPTIONAL.union(*_KNOWN_HEADERS, required):
            raise FormatError(f"two columns are named `{field}`; rename one", header.line)
        if field and names[at] in names[:at]:
            names[at] += f" ({at + 1})"
    return names


def _row(names: list[str], cells: list[str]) -> Row | str:
    if any(cells[len(names) :]):
        return "it has more cells than the header has names; quote any cell that holds the separator"
    if any(field_name(name) not in _OPTIONAL for name in names[len(cells) :]):
        return "it has fewer cells than the header has names; add the empty ones, and quote any with a line break"
    if SURROGATE.search("".join(cells)):
        return NOT_UTF8
    row = {name: cell for name, cell in zip(names, cells, strict=False) if name}
    for name in (name for name in row if field_name(name) == "id"):
        if re.fullmatch(r"\d([.,]\d+)?E\+\d\d", row[name]):
            return "a spreadsheet has rounded `id` to scientific notation; format the column as text and export again"
        row[name] = re.sub(r"^(\d+)\.0$", r"\1", row[name])  # as with a number in JSON
    return row
