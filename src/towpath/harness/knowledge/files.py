"""Documents and rows from a person's files. What cannot be read is yielded as a value, and reading goes on."""

import hashlib
import json
import math
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAX_DOCUMENT_BYTES = 8_000_000  # a Markdown or text file, or one line of JSON Lines
MAX_ID_CHARS = 512
MAX_TITLE_CHARS = 2000

MARKDOWN = (".md", ".markdown")
TEXT = (".txt", ".text")
JSON_LINES = (".jsonl", ".ndjson")

_NOT_UTF8 = "it is not UTF-8 text; save it as UTF-8"
_HAS_NUL = "it has NUL bytes, as UTF-16 and binary files do; save it as plain UTF-8"
_TOO_LARGE = f"it is over {MAX_DOCUMENT_BYTES // 1_000_000} MB; split it"
_FRONT_MATTER = re.compile(r"\s*+(---|\+\+\+)[ \t]*\n(.{0,20000}?)^\1[ \t]*$", re.DOTALL | re.MULTILINE)
_SURROGATE = re.compile("[\ud800-\udfff]")

Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class SourceDocument:
    id: str
    text: str
    title: str = ""
    markdown: bool = False
    effective_from: int = 0  # ms since the epoch; 0: none
    effective_until: int = 0


@dataclass(frozen=True, slots=True)
class Unreadable:
    path: Path
    cause: str
    line: int = 0  # 0: the whole file
    skipped: bool = False  # not a fault: a file of some other kind, met while walking a folder
    id: str = ""  # the id that a whole unreadable file would have had

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.cause}" if self.line else f"{self.path}: {self.cause}"


def read_rows(path: Path, required_fields: Sequence[str]) -> Iterator[Row | Unreadable]:
    """The objects of a JSON Lines file. Each required field is a string; a number there becomes one."""
    return (row for _, row in _numbered_rows(path, required_fields))


def read_documents(paths: Iterable[Path], root: Path | None = None) -> Iterator[SourceDocument | Unreadable]:
    """The documents in files and folders. A file's id is its path from `root`, by default the current folder."""
    root = (root or Path.cwd()).resolve()
    visited: set[Path] = set()
    ids: set[int] = set()  # hashes, to keep a long run small
    for path in (found for given in paths for found in _walk(given, visited, named=True)):
        if isinstance(path, Unreadable):
            yield path
            continue
        documents = _row_documents(path) if path.suffix.lower() in JSON_LINES else [(0, _file_document(path, root))]
        for line, document in documents:
            if isinstance(document, Unreadable):
                yield document
            elif cause := _objection(document, ids):
                yield Unreadable(path, cause, line)
            else:
                ids.add(hash(document.id))
                yield document


def _objection(document: SourceDocument, ids: set[int]) -> str:
    if not (document.text.strip() or document.title):
        return "it has no text; fill it in or remove it"
    if len(document.id) > MAX_ID_CHARS:
        return f"its id is over {MAX_ID_CHARS} characters; shorten it"
    if len(document.title) > MAX_TITLE_CHARS:
        return f"its title is over {MAX_TITLE_CHARS} characters; shorten it"
    if _SURROGATE.search(document.id + document.title):
        return "its name or title is not valid Unicode; rename it"
    if hash(document.id) in ids:
        return "an earlier document has the same id; give each its own"
    return ""


def _walk(path: Path, visited: set[Path], *, named: bool = False) -> Iterator[Path | Unreadable]:
    try:
        path.stat()
        place = path.resolve() if path.is_dir() else _located(path)
        if place in visited:  # named twice, or reached again through a link
            return
        visited.add(place)
        if path.is_dir():
            for child in sorted(path.iterdir()):
                if not child.name.startswith("."):
                    yield from _walk(child, visited)
        elif path.is_file() and path.suffix.lower() in MARKDOWN + TEXT + JSON_LINES:
            yield path
        else:
            yield Unreadable(path, "only .md, .txt and .jsonl files are read; convert or rename it", skipped=not named)
    except OSError as error:
        yield _refused(path, error)


def _located(file: Path) -> Path:
    """A linked file keeps its own name: in a mounted ConfigMap, the target's path changes at every update."""
    return file.parent.resolve() / file.name


def _file_id(path: Path, root: Path) -> str:
    place = _located(path)
    if place.is_relative_to(root):
        return place.relative_to(root).as_posix()
    # Ids appear in citations, where the layout of someone's disk does not belong.
    return f"{place.parent.name}~{hashlib.sha256(os.fsencode(place.parent)).hexdigest()[:6]}/{place.name}"


def _file_document(path: Path, root: Path) -> SourceDocument | Unreadable:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            return Unreadable(path, _TOO_LARGE)
        text = path.read_text("utf-8-sig")
    except OSError as error:
        return _refused(path, error)
    except UnicodeDecodeError as error:
        return Unreadable(path, _NOT_UTF8, error.object.count(b"\n", 0, error.start) + 1)
    if "\0" in text:
        return Unreadable(path, _HAS_NUL)
    markdown = path.suffix.lower() in MARKDOWN
    title, text = _without_front_matter(text) if markdown else ("", text)
    text = text.strip()
    if text and not title and not (markdown and text.startswith("# ")):
        title = re.sub(r"[-_]+", " ", path.stem)
    return SourceDocument(_file_id(path, root), text, title, markdown)


def _without_front_matter(text: str) -> tuple[str, str]:
    """The title and the body. A block that does not parse as settings may be prose between rules, and so stays."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if not (block := _FRONT_MATTER.match(text)):
        return "", text
    try:
        settings = YAML(typ="base").load(block[2]) if block[1] == "---" else tomllib.loads(block[2])
    except (YAMLError, tomllib.TOMLDecodeError, RecursionError):
        return "", text
    if not isinstance(settings, dict):
        return "", text
    return (_as_text(settings.get("title")) or "").strip(), text[block.end() :]


def _row_documents(path: Path) -> Iterator[tuple[int, SourceDocument | Unreadable]]:
    for line, row in _numbered_rows(path, ("id", "text")):
        if isinstance(row, Unreadable):
            yield line, row
        elif isinstance(row.get("title"), list | dict):
            yield line, Unreadable(path, "`title` must be a string", line)
        else:
            yield line, SourceDocument(row["id"], row["text"], (_as_text(row.get("title")) or "").strip())


def _numbered_rows(path: Path, required: Sequence[str]) -> Iterator[tuple[int, Row | Unreadable]]:
    empty = True
    try:
        # Bad bytes pass as surrogates, so that they spoil their own row only.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_DOCUMENT_BYTES + 1), ""), 1):
                if not line.strip():
                    continue
                if empty and (cause := _wrong_kind(line)):
                    yield 0, Unreadable(path, cause)
                    return
                empty = False
                if len(line) > MAX_DOCUMENT_BYTES:
                    while line and not line.endswith("\n"):
                        line = file.readline(MAX_DOCUMENT_BYTES)
                    yield number, Unreadable(path, _TOO_LARGE, number)
                else:
                    row = _parse(line, required)
                    yield number, Unreadable(path, row, number) if isinstance(row, str) else row
        if empty:
            yield 0, Unreadable(path, "it has no rows; fill it in or remove it")
    except OSError as error:
        yield 0, _refused(path, error)


def _wrong_kind(first_line: str) -> str:
    """A fault that every line would repeat."""
    if first_line.lstrip().startswith("["):
        return "it is a JSON array; write one object on each line, as `jq -c '.[]'` does"
    return _HAS_NUL if first_line.count("\0") > len(first_line) // 4 else ""


def _parse(line: str, required: Sequence[str]) -> Row | str:
    """The row, or what is wrong with it."""
    if _SURROGATE.search(line):
        return _NOT_UTF8
    try:
        row = json.loads(line.lstrip("\ufeff").rstrip(), strict=False)  # joined files keep their byte order marks
    except json.JSONDecodeError as error:
        return f"it is not JSON at column {error.colno}; write one whole object on each line"
    except (ValueError, RecursionError):
        return "it is nested too deeply or has too long a number; simplify it"
    if not isinstance(row, dict):
        return "it is not a JSON object; write one object on each line"
    for field in required:
        if row.get(field) is None:
            return f"`{field}` is missing; every row needs {' and '.join(f'`{name}`' for name in required)}"
        if (value := _as_text(row[field])) is None:
            return f"`{field}` must be a string or a number"
        if _SURROGATE.search(value):
            return f"`{field}` has half of an escaped surrogate pair; complete or remove it"
        if field == "id" and not value.strip():
            return "`id` is empty; give each row its own"
        row[field] = value
    return row


def _as_text(value: object) -> str | None:
    if isinstance(value, float):  # data frames write the integer 7 as 7.0, and a gap as NaN
        return repr(value).removesuffix(".0") if math.isfinite(value) else None
    return str(value) if isinstance(value, str | int) and not isinstance(value, bool) else None


def _refused(path: Path, error: OSError) -> Unreadable:
    return Unreadable(path, f"{(error.strerror or 'it cannot be opened').lower()}; check the path and its permissions")
