"""Headings and paragraphs from a PDF's lines, which carry only a place and a size."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

BREAK_HYPHEN = "\u00ad"  # a hyphen at the end of a line, which may or may not belong to the word
HEADING_SCALE = 1.15  # times the size of the body's type
MAX_HEADING_CHARS = 160
PARAGRAPH_GAP = 1.25  # times the usual distance between lines
FULL_LINE = 0.8  # of the width of the page's widest line

_ITEM = re.compile(r"[•◦▪■●‣\uf0b7\uf0a7*\u2013-]\s+")
_NUMBERED = re.compile(r"\(?(\d{1,3}|[a-z])[.)]\s")
_PAGE_NUMBER = re.compile(r"(?:page |- ?)?(\d{1,4})(?: ?-| ?(?:of|/) ?\d{1,4})?", re.IGNORECASE)
_MARKUP = re.compile(r"^(?=#|```|~~~|<|[=-]+$)", re.MULTILINE)
_BROKEN_WORD = re.compile(rf"\b(\w++){BREAK_HYPHEN}(?=(\w+))")
_LIGATURE = re.compile("[\ufb00-\ufb06]")


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    size: float  # in points, as are the next two
    baseline: float
    width: float


def as_markdown(pages: list[list[Line]]) -> str:
    pages = _without_margins(pages)
    sizes: Counter[float] = Counter()
    for line in (line for page in pages for line in page):
        sizes[line.size] += len(line.text)
    body = max(sizes, key=sizes.__getitem__, default=0)
    larger = sorted((size for size in sizes if size > body * HEADING_SCALE), reverse=True)
    parts = []
    for size, text in _blocks(pages, body):
        if size in larger and len(text) <= MAX_HEADING_CHARS:
            parts.append(f"{'#' * min(larger.index(size) + 1, 6)} {' '.join(text.split())}")
        else:
            parts.append(_MARKUP.sub("    ", text))  # indented, a line of code cannot pass for a heading
    return _mended(_LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), "\n\n".join(parts)))


def _without_margins(pages: list[list[Line]]) -> list[list[Line]]:
    """Page numbers go, and a running head or foot stays once. Either would cut a sentence that spans two pages."""
    edges = [_edges(page) for page in pages]
    marks = Counter(mark for at, lines in enumerate(edges) for mark in {_mark(line, at) for line in lines})
    seen: set[tuple[str | int, int]] = set()
    kept: list[list[Line]] = []
    for at, page in enumerate(pages):
        margin = set()
        for line in edges[at]:
            mark = _mark(line, at)
            if marks[mark] >= 2 if isinstance(mark[0], int) else marks[mark] >= 3 and mark in seen:
                margin.add(line)
            seen.add(mark)
        kept.append([line for line in page if line not in margin])
    return kept


def _edges(page: list[Line]) -> list[Line]:
    heights = [line.baseline for line in page]
    ends = (min(heights, default=0), max(heights, default=0))
    return [line for line in page if line.baseline in ends]


def _mark(line: Line, page: int) -> tuple[str | int, int]:
    """What stays the same from page to page: the words, or a number's distance from the page's."""
    number = _PAGE_NUMBER.fullmatch(line.text)
    return int(number[1]) - page if number else line.text, round(line.baseline)


def _blocks(pages: list[list[Line]], body: float) -> list[tuple[float, str]]:
    steps = Counter(
        round(above.baseline - below.baseline)
        for page in pages
        for above, below in pairwise(page)
        if above.size == below.size == body and 0 < above.baseline - below.baseline < 2.5 * body
    )
    leading = steps.most_common(1)[0][0] / body if steps else 1.2
    blocks: list[tuple[float, list[str]]] = []
    last: Line | None = None
    for page in pages:
        full = FULL_LINE * max((line.width for line in page), default=0)
        for line in page:
            joint = _joint(last, line, leading, body, full) if last else None
            text = f"- {line.text[item.end() :]}" if (item := _ITEM.match(line.text)) else line.text
            if joint is None:
                blocks.append((line.size, [text]))
            else:
                blocks[-1][1].append(joint + text)
            last = line
    return [(size, "".join(texts)) for size, texts in blocks]


def _joint(last: Line, line: Line, leading: float, body: float, full: float) -> str | None:
    """What goes between two lines of one block, or None if the second starts another."""
    if last.text.endswith(BREAK_HYPHEN):
        return ""
    large = max(last.size, line.size) > body * HEADING_SCALE
    if large and last.size != line.size:
        return None
    listed = _ITEM.match(line.text) or _NUMBERED.match(line.text)
    runs_on = line.text[0].islower() and not last.text.endswith((".", ":", "?", "!")) and not listed
    step = last.baseline - line.baseline
    if step < -line.size:  # the top of the next column or page
        return " " if runs_on else None
    if step > max(line.size, body) * leading * PARAGRAPH_GAP:
        return None
    # The rows of a table are as wide as prose, but tend to end in a figure.
    wrapped = last.width >= full and not last.text[-1].isdigit() and not listed
    return " " if runs_on or wrapped else "\n"


def _mended(text: str) -> str:
    """A hyphen at a line's end stays between figures, before a capital, and where the document spells the word so."""
    words = set(re.findall(r"\w+", text.lower()))
    compounds = set(re.findall(r"\b(?=(\w++-\w+))", text.lower()))

    def mend(found: re.Match[str]) -> str:
        head, tail = found[1], found[2]
        spelled = f"{head}-{tail}".lower() in compounds and (head + tail).lower() not in words
        one_word = head[-1].isalpha() and (tail[0].islower() or ((head + tail).isupper() and tail.isalpha()))
        return head if one_word and not spelled else f"{head}-"

    return _BROKEN_WORD.sub(mend, text).replace(BREAK_HYPHEN, "-")
