"""Cuts a document into passages that fit an embedder's window.

A chunk is one line that says where it stands (`# Title > Heading`), then a verbatim stretch of one section.
"""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from towpath.harness.guards.reading import TOKEN, kind_of
from towpath.harness.knowledge.files import SourceDocument
from towpath.harness.knowledge.sentences import Span, sentence_spans

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_CHUNK_CHARS = 2400  # tokens alone are no bound: white space costs none, and an endless word costs one
OVERLAP_TOKENS = 48  # also the size of a heading line, and of the pieces of an overlong sentence
OVERLAP_CHARS = 400

MAX_VAULT_TOKEN_CHARS = 64


def for_embedding(text: str) -> str:
    """The text with each vault token reduced to its kind: random digits are noise to a model. BM25 keeps them."""
    return TOKEN.sub(lambda token: kind_of(token[0]).lower(), text)


@dataclass(frozen=True)
class Chunker:
    count_tokens: Callable[[str], int]
    window_tokens: int

    def chunks(self, document: SourceDocument) -> Iterator[str]:
        told: set[str] = set()
        for headings, body in _sections(document.text) if document.markdown else [([], document.text)]:
            names = dict.fromkeys(" ".join(name.split()) for name in [document.title, *headings] if name.strip())
            place = " > ".join(names)
            if not self._is_small(place):
                # What the heading line has no room for is told once, as text.
                body = "\n\n".join([*(name for name in names if name not in told), body])
                told.update(names)
                place = place[slice(*next(self._pieces(place, 0, len(place))))]
            if body.strip():
                yield from self._pack(f"# {place}\n" if place else "", body)
            elif place:
                yield place

    def _pack(self, heading: str, body: str) -> Iterator[str]:
        if self._fits(whole := heading + body.strip()):  # most sections, at the cost of one count
            yield whole
            return
        spans: list[Span] = []
        sizes: list[int] = []
        room = self.window_tokens - self.count_tokens(heading)
        for start, end in sentence_spans(body):
            size = self.count_tokens(body[start:end])
            is_short = size <= room // 2 and end - start <= MAX_CHUNK_CHARS - len(heading)
            if is_short or self._fits(heading + body[start:end]):
                spans.append((start, end))
                sizes.append(size)
            else:
                pieces = list(self._pieces(body, start, end))
                spans += pieces
                sizes += [self.count_tokens(body[slice(*piece)]) for piece in pieces]

        def text(first: int, last: int) -> str:
            return heading + body[spans[first][0] : spans[last][1]]

        first = fresh = 0  # the chunk's first span, and the first that no chunk has held
        while fresh < len(spans):
            while first < fresh and not self._fits(text(first, fresh)):
                first += 1
            last, used = fresh, sum(sizes[first : fresh + 1])
            while last + 1 < len(spans) and used + sizes[last + 1] <= room:
                if len(heading) + spans[last + 1][1] - spans[first][0] > MAX_CHUNK_CHARS:
                    break
                last += 1
                used += sizes[last]
            while last > fresh and not self._fits(text(first, last)):  # the halves of a word may cost more joined
                last -= 1
            yield text(first, last)
            overlap = fresh = last + 1
            while overlap > first + 1 and (overlap == fresh or sum(sizes[overlap - 1 : fresh]) <= OVERLAP_TOKENS):
                overlap -= 1
            first = overlap

    def _pieces(self, text: str, start: int, end: int) -> Iterator[Span]:
        """Halve a span until each piece is small: between words where there are any, and never inside a token."""
        if self._is_small(text[start:end]) or TOKEN.fullmatch(text, start, end):
            yield start, end
            return
        middle = (start + end) // 2
        space = text.find(" ", middle, middle + (end - middle) // 2)
        cut = space if space > 0 else middle
        for token in TOKEN.finditer(
            text, max(start, cut - MAX_VAULT_TOKEN_CHARS), min(end, cut + MAX_VAULT_TOKEN_CHARS)
        ):
            if token.start() < cut < token.end():
                cut = token.start() if token.start() > start else token.end()
        yield from self._pieces(text, start, cut)
        yield from self._pieces(text, cut, end)

    def _fits(self, text: str) -> bool:
        return len(text) <= MAX_CHUNK_CHARS and self.count_tokens(text) <= self.window_tokens

    def _is_small(self, text: str) -> bool:
        return len(text) <= OVERLAP_CHARS and self.count_tokens(text) <= OVERLAP_TOKENS


@functools.cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # every worker imports this module, and most never chunk

    return MarkdownIt("commonmark").disable("inline")


def _sections(text: str) -> Iterator[tuple[list[str], str]]:
    """Each stretch between two headings, with the headings above it."""
    lines = re.split(r"\r\n?|\n", text)
    tokens = _markdown().parse(text)
    above: dict[int, str] = {}
    start = 0
    for at, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            level, body = int(token.tag[1]), "\n".join(lines[start : token.map[0]])
            if body.strip() or level <= max(above, default=0):  # a bare heading lives on in those under it, if any
                yield list(above.values()), body
            above = {depth: name for depth, name in above.items() if depth < level} | {level: tokens[at + 1].content}
            start = token.map[1]
    yield list(above.values()), "\n".join(lines[start:])
