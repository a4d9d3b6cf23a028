"""Sentence boundaries in prose, Markdown and model replies, found in linear time.

Only white space lies between two sentences. A bracketed mark after the full stop, such as a citation
label, stays with the sentence before it.
"""

import re
from collections.abc import Iterator

Span = tuple[int, int]

SHORT_LINE_CHARS = 50  # hard-wrapped prose has longer lines, so a shorter one was ended on purpose
_LOOK_CHARS = 24  # how far from a full stop its neighbouring words are read

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|$)")
_MARKER = re.compile(r"\s*+(?:[-*+\u2022]|\d{1,3}[.)]|#{1,6}(?: [\d.]++)?)[ \t]+")
_ALONE = re.compile(r"#{1,6}\s|\||```|~~~|[-=*_]{3,}+$")
_STOP = re.compile(
    r"(?<![.!?\u2026])[.!?\u2026]++[\"'\u201d\u2019)\]*_]*+(?P<marks>(?: ?\[[^\[\]\n]{1,40}\](?!\())++\.?)?(?!\S)"
    r"|[\u3002\uff01\uff1f]++"
)
_WORD_BEFORE = re.compile(r"[\w.]*$")
_WORD_AFTER = re.compile(r"\s*[\"'\u201c\u2018(\[*_]*(\w*\.?)")
_INITIALS = re.compile(r"[A-Z]|(?:[A-Za-z]{1,2}\.)+[A-Za-z]")

_NEVER_LAST = re.compile(r"Mrs?|Ms|Dr|Prof|St|Mt|Gen|Col|Capt|Lt|Sen|Rep|Gov|Rev|vs?|cf|viz|[Ee]\.g|[Ii]\.e")
_SOMETIMES_LAST = re.compile(
    r"etc|al|inc|ltd|co|corp|jr|sr|bros|dept|approx|ca?|est|nos?|figs?|vol|pp?|art|sec|ch|eq|ext|tel|min|max|incl|excl"
    r"|ave|rd|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun",
    re.IGNORECASE,
)
_OPENER = re.compile(
    r"The|An?|It|Its|This|That|These|Those|There|They|We|You|Your|Our|He|She|I|If|In|On|For|But|After|However"
    r"|How|What|When|Where|Which|Who|Why|Please"
)


def sentences(text: str) -> list[str]:
    """The sentences of `text`, in order, each a verbatim substring. List items and headings count as sentences."""
    return [text[start:end] for start, end in sentence_spans(text)]


def sentence_spans(text: str) -> Iterator[Span]:
    """Where each sentence starts and ends."""
    for start, end in _blocks(text):
        marker = _MARKER.match(text, start, end)  # the stop in "1. " ends nothing
        for stop in _STOP.finditer(text, marker.end() if marker else start, end):
            if _ends_sentence(text, stop):
                yield from _trimmed(text, start, stop.end())
                start = stop.end()
        yield from _trimmed(text, start, end)


def _blocks(text: str) -> Iterator[Span]:
    """Runs of lines that only wrapping separates."""
    start, before = 0, ""
    for match in _LINE.finditer(text):
        line = match.group().strip()
        if not _continues(before, line):
            yield start, match.start()
            start = match.start()
        before = line
    yield start, len(text)


def _continues(before: str, line: str) -> bool:
    if not before or not line or _ALONE.match(before) or _ALONE.match(line) or _MARKER.match(line):
        return False
    return line[0].islower() or before.endswith(",") or len(before) >= SHORT_LINE_CHARS


def _ends_sentence(text: str, stop: re.Match[str]) -> bool:
    if stop["marks"] or not stop.group().startswith((".", "!", "?", "\u2026")):
        return True
    after = _WORD_AFTER.match(text, stop.end(), stop.end() + _LOOK_CHARS)
    following = after[1] if after else ""
    if stop.group() != ".":
        # A quoted question or an ellipsis can sit inside a sentence.
        return stop.group() in ("?", "!") or not following[:1].islower()
    before = _WORD_BEFORE.search(text, max(0, stop.start() - _LOOK_CHARS), stop.start())
    word = before.group() if before else ""
    if _NEVER_LAST.fullmatch(word):
        return False
    if _INITIALS.fullmatch(word):
        return bool(_OPENER.fullmatch(following))
    return following[:1].isupper() if _SOMETIMES_LAST.fullmatch(word) else True


def _trimmed(text: str, start: int, end: int) -> Iterator[Span]:
    piece = text[start:end]
    if length := len(piece.strip()):
        start += len(piece) - len(piece.lstrip())
        yield start, start + length
