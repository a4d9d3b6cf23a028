"""Documents and rows from a person's files. What cannot be read is yielded as a value, and reading goes on."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from towpath.harness.knowledge.formats.dates import DATE_FIELDS, effective_dates
from towpath.harness.knowledge.formats.json_lines import json_rows
from towpath.harness.knowledge.formats.reading import (
    MAX_BINARY_BYTES,
    MAX_DOCUMENT_BYTES,
    SURROGATE,
    TOO_MUCH_TEXT,
    Content,
    FormatError,
    Row,
    as_text,
    field_name,
)
from towpath.harness.knowledge.formats.tables import table_rows

MAX_ID_CHARS = 512
MAX_TITLE_CHARS = 2000

MARKDOWN = (".md", ".markdown", ".mdx")
TEXT = (".txt", ".text")
HTML = (".html", ".htm", ".xhtml")
BINARY = (".pdf", ".docx", ".doc")
JSON_LINES = (".jsonl", ".ndjson")
TABLES = (".csv", ".tsv")

_READ = MARKDOWN + TEXT + HTML + BINARY + JSON_LINES + TABLES
_OTHER_KIND = "only .md, .txt, .html, .pdf, .docx, .csv, .tsv and .jsonl files are read; convert or rename it"
_OTHER_KINDS = dict.fromkeys((".xlsx", ".xls", ".ods"), "it is a spreadsheet; save each sheet as CSV in UTF-8")
_NO_BREAK_SPACE = re.compile("[\u00a0\u202f]")
_TERMINAL_NOISE = re.compile(r"\x1b\[[0-9;]*m|\x00")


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


def read_rows(path: Path, required_fields: Sequence[str], *, verbatim: bool = False) -> Iterator[Row | Unreadable]:
    """The rows of a CSV or TSV file, by its suffix, or else of JSON Lines.

    Each required field becomes a string. All but `id` are tidied as documents are, which moves offsets into them.
    """
    for line, row in _numbered_rows(path, required_fields):
        if isinstance(row, Unreadable):
            yield row
            continue
        try:
            values = _required(_fields(row), required_fields)
        except FormatError as error:
            yield Unreadable(path, error.cause, line)
        else:
            yield row | {name: value if verbatim or name == "id" else _tidy(value) for name, value in values.items()}


def read_documents(paths: Iterable[Path], root: Path | None = None) -> Iterator[SourceDocument | Unreadable]:
    """The documents in files and folders. A file's id is its path from `root`, by default the current folder."""
    root = (root or Path.cwd()).resolve()
    visited: set[Path] = set()
    ids: set[int] = set()  # hashes, to keep a long run small
    for path in (found for given in paths for found in _walk(given, visited, named=True)):
        if isinstance(path, Unreadable):
            yield path
            continue
        name = unicodedata.normalize("NFC", _file_id(path, root))
        in_rows = path.suffix.lower() in JSON_LINES + TABLES
        for line, document in _row_documents(path, name) if in_rows else [(0, _file_document(path, name))]:
            if isinstance(document, Unreadable):
                yield document if line else replace(document, id=name)
            elif cause := _objection(document, ids):
                yield Unreadable(path, cause, line, id="" if line else name)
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
    if SURROGATE.search(document.id + document.title):
        return "its name or title is not valid Unicode; rename it"
    if hash(document.id) in ids:
        return "an earlier document has the same id; give each its own"
    return ""


def _walk(path: Path, visited: set[Path], *, named: bool = False) -> Iterator[Path | Unreadable]:
    try:
        path.stat()
        place = place_of(path)
        if place in visited:  # named twice, or reached again through a link
            return
        visited.add(place)
        if path.is_dir():
            for child in sorted(path.iterdir()):
                if not child.name.startswith("."):
                    yield from _walk(child, visited)
        elif path.name.startswith("~$"):
            yield Unreadable(path, "it is the lock file of a document that is open in Office", skipped=True)
        elif path.is_file() and path.suffix.lower() in _READ:
            yield path
        else:
            yield Unreadable(path, _OTHER_KINDS.get(path.suffix.lower(), _OTHER_KIND), skipped=not named)
    except OSError as error:
        yield _refused(path, error)


def place_of(path: Path) -> Path:
    """A linked file keeps its own name: in a mounted ConfigMap, the target's path changes at every update."""
    # `Path.is_dir` and `Path.resolve` would raise on a path that cannot be looked up, or that loops.
    folder, name = (path, "") if os.path.isdir(path) else (path.parent, path.name)  # noqa: PTH112
    return Path(os.path.realpath(folder), name)


def _file_id(path: Path, root: Path) -> str:
    place = place_of(path)
    if place.is_relative_to(root):
        return place.relative_to(root).as_posix()
    # Ids appear in citations, where the layout of someone's disk does not belong.
    return f"{place.parent.name}~{hashlib.sha256(os.fsencode(place.parent)).hexdigest()[:6]}/{place.name}"


def _tidy(text: str) -> str:
    """One spelling for what looks the same, so that keywords match and an unchanged text keeps its hash."""
    text = _NO_BREAK_SPACE.sub(" ", _TERMINAL_NOISE.sub("", text))
    return unicodedata.normalize("NFC", "\n".join(line.rstrip() for line in text.split("\n"))).strip()


def _file_document(path: Path, name: str) -> SourceDocument | Unreadable:
    try:
        content = _content(path)
    except OSError as error:
        return _refused(path, error)
    except FormatError as error:
        return Unreadable(path, error.cause, error.line)
    if len(content.text) > MAX_DOCUMENT_BYTES:
        return Unreadable(path, TOO_MUCH_TEXT)
    markdown = path.suffix.lower() not in TEXT
    text, title = _tidy(content.text), _tidy(content.title)
    if text and not title and not (markdown and text.startswith("# ")):
        title = _title_from_name(path)
    return SourceDocument(name, text, title, markdown, *(content.dates.get(field, 0) for field in DATE_FIELDS))


def _title_from_name(path: Path) -> str:
    return _tidy(re.sub(r"[-_]+", " ", path.stem))


def _content(path: Path) -> Content:
    suffix = path.suffix.lower()
    limit = MAX_BINARY_BYTES if suffix in BINARY else MAX_DOCUMENT_BYTES
    if path.stat().st_size > limit:
        raise FormatError(f"it is over {limit // 1_000_000} MB; split it")
    if suffix == ".doc":
        raise FormatError("it is in Word's old format; save it as .docx")
    if suffix == ".docx":
        from towpath.harness.knowledge.formats.docx import read_docx

        return read_docx(path)
    if suffix == ".pdf":
        from towpath.harness.knowledge.formats.pdf import read_pdf

        return read_pdf(path)
    if suffix in HTML:
        from towpath.harness.knowledge.formats.html import read_html

        return read_html(path)
    from towpath.harness.knowledge.formats.text import read_markdown, read_text

    return read_markdown(path) if suffix in MARKDOWN else read_text(path)


def _row_documents(path: Path, name: str) -> Iterator[tuple[int, SourceDocument | Unreadable]]:
    for line, row in _numbered_rows(path, ()):
        try:
            yield line, row if isinstance(row, Unreadable) else _row_document(row, path, name)
        except FormatError as error:
            yield line, Unreadable(path, error.cause, line)


def _row_document(row: Row, path: Path, name: str) -> SourceDocument:
    fields = _fields(row)
    in_table = path.suffix.lower() in TABLES
    if isinstance(fields.get("title"), list | dict):
        raise FormatError("`title` must be a string")
    title = _tidy(as_text(fields.get("title")) or "")
    dates = effective_dates(fields)
    if not fields.get("text") and fields.keys() >= {"request", "reply"}:
        title, text = map(_tidy, _required(fields, ("request", "reply")).values())
        if not (title and text):
            raise FormatError("an example needs both `request` and `reply`; fill them in or remove it")
        id = _required(fields, ("id",))["id"] if "id" in fields else _content_id(name, title, dates)
    elif not in_table or fields.keys() >= {"id", "text"}:
        id, text = _required(fields, ("id", "text")).values()
    else:
        apart = ("title", *DATE_FIELDS)
        lines = [f"{column}: {cell}" for column, cell in row.items() if cell and field_name(column) not in apart]
        text = _tidy(fields["text"] if "text" in fields else "\n".join(lines))
        # Such an `id` is a key within its own table, and the next table has the same ones.
        id = f"{name}#{fields['id']}" if fields.get("id") else _content_id(name, f"{title}\n{text}", dates)
        title = title or (_title_from_name(path) if text else "")
    return SourceDocument(_tidy(id), _tidy(text), title, False, *(dates.get(field, 0) for field in DATE_FIELDS))


def _content_id(name: str, text: str, dates: dict[str, int]) -> str:
    """An id that outlasts sorting the rows or moving the columns, as a row's number would not."""
    digest = hashlib.sha256(repr((sorted(text.lower().split("\n")), dates)).encode()).hexdigest()[:16]
    # Letters only: a run of digits could be taken for a phone or card number.
    return f"{name}#{digest.translate(str.maketrans('0123456789', 'ghijklmnop'))}"


def _numbered_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, Row | Unreadable]]:
    """Each row with its line. A fault of the whole file comes with line 0, and ends it."""
    if cause := _OTHER_KINDS.get(path.suffix.lower()):
        yield 0, Unreadable(path, cause)
        return
    try:
        # Bad bytes pass as surrogates, so that they spoil their own row only.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for line, row in table_rows(file, columns) if path.suffix.lower() in TABLES else json_rows(file):
                yield line, Unreadable(path, row, line) if isinstance(row, str) else row
    except FormatError as error:
        yield 0, Unreadable(path, error.cause, error.line)
    except OSError as error:
        yield 0, _refused(path, error)


def _fields(row: Row) -> Row:
    """The row by field names, where an exact spelling wins over any other."""
    return {field_name(key): value for key, value in row.items()} | row


def _required(fields: Row, names: Sequence[str]) -> dict[str, str]:
    values = {}
    for name in names:
        if fields.get(name) is None:
            raise FormatError(f"`{name}` is missing; every row needs {' and '.join(f'`{each}`' for each in names)}")
        if (value := as_text(fields[name])) is None:
            raise FormatError(f"`{name}` must be a string or a number")
        if SURROGATE.search(value):
            raise FormatError(f"`{name}` has half of an escaped surrogate pair; complete or remove it")
        if name == "id" and not value.strip():
            raise FormatError("`id` is empty; give each row its own")
        values[name] = value
    return values


def _refused(path: Path, error: OSError) -> Unreadable:
    return Unreadable(path, f"{(error.strerror or 'it cannot be opened').lower()}; check the path and its permissions")
