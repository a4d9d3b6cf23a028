"""One text while it is read: what has been found, and the rest."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from towpath.connectors.name_words import WITHHELD
from towpath.harness.guards.folding import Folded
from towpath.settings.pii import KIND

TOKEN = re.compile(rf"<(?:{KIND})_[0-9a-f]{{16}}>")

Hit = tuple[str, int, int, str]  # kind, start, end, normal form


class Found(NamedTuple):
    start: int
    end: int
    kind: str  # one of settings.pii.KINDS, or a project's own
    value: str  # as written, less escapes and full-width forms
    normal: str  # the same for every way to write it


def kind_of(token: str) -> str:
    return token[1:].rpartition("_")[0]


class Reading:
    """A token and a finding are masked alike, so a text reads the same before and after it is tokenised."""

    __slots__ = ("_folded", "_original", "field", "found", "rest")

    def __init__(self, text: str, field: str) -> None:
        self._original, self._folded = text, Folded(text)
        self.field = field
        self.rest = TOKEN.sub(lambda token: WITHHELD * len(token[0]), self._folded.text)
        self.found: list[Found] = []

    def take(self, hits: Iterable[Hit]) -> bool:
        """Whether any was new. Of two that overlap, the one that starts first, or else the longer, is taken."""
        rest, pieces, done = self.rest, [], 0
        for kind, start, end, normal in sorted(hits, key=lambda hit: (hit[1], -hit[2])):
            value = rest[start:end]
            if start < done or WITHHELD in value:
                continue
            first, last = self._folded.original(start, end)
            if kind == "SECRET" and "\\" not in self._original[first:last]:
                value = self._original[first:last]  # another spelling would not work
            self.found.append(Found(first, last, kind, value, normal))
            pieces += [rest[done:start], WITHHELD * (end - start)]
            done = end
        if pieces:
            self.rest = "".join(pieces) + rest[done:]
        return bool(pieces)
