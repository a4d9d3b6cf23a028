"""What a reader of a web page sees, as Markdown. Nothing that the page refers to is opened."""

import codecs
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

from towpath.harness.knowledge.formats.reading import (
    HAS_NUL,
    MAX_DOCUMENT_BYTES,
    MAX_NESTING_LEVELS,
    TOO_DEEP,
    TOO_MUCH_TEXT,
    Content,
    FormatError,
)

MAX_ELEMENTS = 300_000
MAX_TABLE_CELLS = 300_000  # once merged cells are repeated

# By Python's name for each. A declaration that can be read as ASCII is not in UTF-16, whatever it says.
_AS_BROWSERS_READ = {"iso8859-1": "cp1252", "ascii": "cp1252"} | {f"utf-16{end}": "utf-8" for end in ("", "-le", "-be")}
# Not `head`: where a page leaves out `<body>`, lxml puts elements such as `<section>` there.
_UNSEEN = {"title", "script", "style", "template", "noscript", "nav", "svg", "iframe", "object", "select"}
_UNSEEN_ROLES = {"navigation", "search", "menu", "menubar"}
_HIDING_STYLE = re.compile(
    r"(?:^|;)\s*+(?:display\s*:\s*none|visibility\s*:\s*(?:hidden|collapse)|opacity\s*:\s*0(?:\.0+)?)\s*+(?:[;!]|$)",
    re.IGNORECASE,
)
_NO_SIZE = re.compile(r"(?:^|;)\s*+font-size\s*:\s*0(?:px|pt|em|rem|%)?\s*+(?:[;!]|$)", re.IGNORECASE)
_HEADINGS = ["h1", "h2", "h3", "h4", "h5", "h6"]
_BLOCKS = {"header", "footer", "aside", "address", "details", "summary", "center", "figure", "form", "legend", "hr"}
_MARKUP = re.compile(r"^( *)(?=#{1,6}\s|```|~~~|<!--|[=-]{2,}\s*$)", re.MULTILINE)


def read_html(path: Path) -> Content:
    """In the encoding that the page declares. Given bytes, Beautiful Soup would guess, and it misreads short UTF-8."""
    data = path.read_bytes()
    declared = EncodingDetector.find_declared_encoding(data, is_html=True)
    if declared in (None, "unicode") or data.startswith(codecs.BOM_UTF8):  # an editor has saved it anew
        declared = "utf-8"
    try:
        markup = data.decode(_AS_BROWSERS_READ.get(codecs.lookup(declared).name, declared))
    except (ValueError, LookupError):
        raise FormatError("it is not in the encoding that it declares, or in UTF-8 if none; save it as UTF-8") from None
    if "\0" in markup:
        raise FormatError(HAS_NUL)
    return from_html(markup.removeprefix("\ufeff"))


def from_html(markup: str) -> Content:
    if markup.count("<") > 2 * MAX_ELEMENTS:
        raise FormatError(f"it has over {MAX_ELEMENTS:,} elements; split it")
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        page = BeautifulSoup(markup, "lxml")
    title = " ".join(page.head.title.get_text().split()) if page.head and page.head.title else ""
    _prune(page)
    mains = page.select("main, [role=main]")
    body = mains[0] if len(mains) == 1 else page
    for table in body.find_all("table"):
        if table.find(["table", "pre", *_HEADINGS]):  # it lays out the page, and holds no data
            for part in [table, *(cell for row in _rows(table) for cell in (row, *_cells(row)))]:
                part.name = "div"
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in _Converter().convert_soup(body).split("\n")))
    if not text.strip():
        raise FormatError("it shows no text without its scripts or pictures; save its text instead")
    return Content(text, title)


def _prune(page: BeautifulSoup) -> None:
    pending: list[tuple[Tag, int]] = [(page, 0)]
    while pending:
        tag, depth = pending.pop()
        if depth > MAX_NESTING_LEVELS:
            raise FormatError(TOO_DEEP)
        if not _is_unseen(tag):
            tag.name = "div" if tag.name in _BLOCKS else tag.name
            pending += [(child, depth + 1) for child in tag.children if isinstance(child, Tag)]
        else:
            tag.clear()  # emptied, since to remove it means a search among its siblings
            tag.name, tag.attrs = "span", {}


def _is_unseen(tag: Tag) -> bool:
    style = str(tag.get("style", ""))
    return (
        tag.name in _UNSEEN
        or tag.get("role") in _UNSEEN_ROLES
        or tag.get("hidden") not in (None, "until-found")
        or tag.get("aria-hidden") == "true"
        or (tag.name == "a" and tag.get_text().strip() in ("¶", "#", "§"))
        or (tag.name == "button" and tag.find_parent("pre") is not None)
        or bool(_HIDING_STYLE.search(style))
        or bool(_NO_SIZE.search(style) and not tag.find(style=re.compile("font-size")))
    )


def _rows(table: Tag) -> list[Tag]:
    return [row for row in table.find_all("tr") if row.find_parent("table") is table]


def _cells(row: Tag) -> Iterator[Tag]:
    """Also those that something such as a form is wrapped around."""
    for child in row.children:
        if isinstance(child, Tag) and child.name not in ("table", "tr"):
            yield from [child] if child.name in ("td", "th") else _cells(child)


def _count(tag: Tag, name: str) -> int:
    return max(1, int(digits[0])) if (digits := re.match(r"[0-9]{1,7}", str(tag.get(name, "")))) else 1


class _Converter(MarkdownConverter):
    def __init__(self) -> None:
        super().__init__(heading_style="atx", strip=["a", "b", "strong", "i", "em", "video"])
        self._cell_texts: dict[int, str] = {}  # cells are converted before their table
        self._cells_read = 0
        self._next_numbers: dict[int, int] = {}  # by list

    def escape(self, text: str, parent_tags: set[str]) -> str:
        """Only what the chunker would take for structure is escaped, since the text is quoted to people."""
        return _MARKUP.sub(r"\1\\", text)

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f" {alt} " if (alt := " ".join(str(el.get("alt", "")).split())) else ""

    def convert_li(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """The library numbers an item by counting those before it, which takes a minute on a long list."""
        mark = "- "
        if el.parent and el.parent.name == "ol":
            number = self._next_numbers.get(id(el.parent)) or _count(el.parent, "start")
            number = _count(el, "value") if el.has_attr("value") else number
            self._next_numbers[id(el.parent)] = number + 1
            mark = f"{number}. "
        return mark + text.strip().replace("\n", "\n" + " " * len(mark)) + "\n" if text.strip() else ""

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"^{text}" if text[:1].isdigit() or text[:1] in ("-", "\u2212") else text  # ten cubed is not 103

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """A list item for each row, with its column names: a chunk from the middle of a table then stands alone."""
        rows = [row for row in _rows(el) if any(_cells(row))]
        if not rows:
            return f"\n\n{text}\n\n"
        grid = self._grid(rows)
        heads = next((at for at, row in enumerate(rows) if not _is_head(row)), 0)
        names = {
            column: " ".join(dict.fromkeys(row[column] for row in grid[:heads] if row.get(column)))
            for column in set[int]().union(*grid[:heads])
        }
        lines, chars = [text.strip() + "\n"], 0  # the caption, and whatever else is in no cell
        for row in grid[heads:]:
            cells = [(names.get(column, ""), row[column]) for column in sorted(row)]
            if (chars := chars + sum(len(name) + len(cell) for name, cell in cells)) > MAX_DOCUMENT_BYTES:
                raise FormatError(TOO_MUCH_TEXT)
            if heads and any(row.values()):
                lines.append("- " + "; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell))
            elif any(row.values()):
                lines.append("- " + " | ".join(cell for _, cell in cells))
        return "\n\n" + "\n".join(lines) + "\n\n"

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return text + "\n"

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        self._cell_texts[id(el)] = " ".join(text.split())
        is_in_grid = {"table", "tr"} <= parent_tags and parent_tags.isdisjoint(("td", "th"))
        return "" if is_in_grid else text + " "

    convert_th = convert_td

    def _grid(self, rows: list[Tag]) -> list[dict[int, str]]:
        """Each row's text by column. A merged cell is repeated down its rows, and along its columns in a head."""
        grid: list[dict[int, str]] = [{} for _ in rows]
        for at, row in enumerate(rows):
            column, head = 0, _is_head(row)
            for cell in _cells(row):
                while column in grid[at]:
                    column += 1
                words = self._cell_texts.pop(id(cell), "")
                below, across = grid[at : at + _count(cell, "rowspan")], _count(cell, "colspan")
                self._cells_read += len(below) * across
                if self._cells_read > MAX_TABLE_CELLS:
                    raise FormatError(f"its tables have over {MAX_TABLE_CELLS:,} cells; split it")
                for covered in below:
                    covered.update({column + step: words if head or not step else "" for step in range(across)})
        return grid


def _is_head(row: Tag) -> bool:
    cells = list(_cells(row))
    named = any(cell.name == "th" for cell in cells[1:] or cells)  # the first alone names its row
    named = named and all(cell.name == "th" or not cell.text for cell in cells)
    return named or (row.parent is not None and row.parent.name == "thead")
