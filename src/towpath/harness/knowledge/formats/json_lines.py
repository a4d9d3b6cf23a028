"""JSON Lines, a row at a time."""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from towpath.harness.knowledge.formats.reading import (
    HAS_NUL,
    MAX_DOCUMENT_BYTES,
    NO_ROWS,
    NOT_UTF8,
    SURROGATE,
    TOO_LARGE,
    FormatError,
    Row,
)

_NO_ROW = re.compile(r"\s*+(```\w*\s*)?")  # blank, or the fence of a block copied from a page


def json_rows(file: TextIO) -> Iterator[tuple[int, Row | str]]:
    """Each line's number, with its row or what is wrong with it."""
    empty = True
    for number, line in enumerate(iter(lambda: file.readline(MAX_DOCUMENT_BYTES + 1), ""), 1):
        if _NO_ROW.fullmatch(line):
            continue
        if empty:
            _check_kind(line)
        empty = False
        if len(line) > MAX_DOCUMENT_BYTES:
            while line and not line.endswith("\n"):
                line = file.readline(MAX_DOCUMENT_BYTES)
            yield number, TOO_LARGE
        else:
            yield number, _parse(line)
    if empty:
        raise FormatError(NO_ROWS)


def _check_kind(first_line: str) -> None:
    """A fault that every line would repeat is told once."""
    if first_line.lstrip().startswith("["):
        raise FormatError("it is a JSON array; write one object on each line, as `jq -c '.[]'` does")
    if first_line.strip() == "{":
        raise FormatError("its objects span several lines; write each on one, as `jq -c .` does")
    if first_line.count("\0") > len(first_line) // 4:
        raise FormatError(HAS_NUL)


def _parse(line: str) -> Row | str:
    if SURROGATE.search(line):
        return NOT_UTF8
    try:
        row = json.loads(line.lstrip("\ufeff").rstrip(), strict=False)  # joined files keep their byte order marks
    except json.JSONDecodeError as error:
        return f"it is not JSON at column {error.colno}; write one whole object on each line"
    except (ValueError, RecursionError):
        return "it is nested too deeply or has too long a number; simplify it"
    return row if isinstance(row, dict) else "it is not a JSON object; write one object on each line"
