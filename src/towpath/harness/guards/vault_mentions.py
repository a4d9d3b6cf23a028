"""Where known values stand in a text, as whole words, however they are cased or spaced. No model is called."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from towpath.harness.guards.reading import TOKEN
from towpath.harness.guards.vault_names import PERSON, TITLES, WORD, folded, form_of, short_forms, words_of

_PIECE = re.compile(rf"(?P<token>{TOKEN.pattern})|{WORD.pattern}")
_IN_A_NAME = re.compile(r"[-'\u2019]|\.?\s{0,4}")
_MAX_GAP_CHARS = 3  # between two parts of any other value
_JOINED_BEFORE, _JOINED_AFTER = re.compile(r"\w[-.@+_]$"), re.compile(r"[-.@+_]\w")
_NOT_NAMES = """a after although an and as ask at because before but by call dear for from hello hi however if in of on
    since thanks that the then to under until what when where which while who why with"""
_OPENERS = TITLES | frozenset(_NOT_NAMES.split())


class Known(NamedTuple):
    kind: str
    value: str


class Mention(NamedTuple):
    start: int
    end: int
    of: tuple[Known, ...]  # more than one where it could be any of them
    short: bool  # a variant of a name, and not the value itself
    alone: bool  # no capitalised word beside it could make it someone else's name


class Mentions:
    def __init__(self, known: Iterable[Known]) -> None:
        self._whole: dict[str, list[Known]] = {}
        self._short: dict[str, list[Known]] = {}
        for one in dict.fromkeys(known):
            if one.kind == PERSON:
                self._whole.setdefault(f" {form_of(one.value)}", []).append(one)
                for form in short_forms(form_of(one.value)):
                    self._short.setdefault(f" {form}", []).append(one)
            else:  # without its separators, which differ from one spelling to the next
                self._whole.setdefault("".join(words_of(one.value)), []).append(one)
        self._longest = max(map(len, self._whole), default=0)
        self._openings = {key[:size] for key in (*self._whole, *self._short) for size in (1, 2, 3, 4)}

    def within(self, text: str) -> Iterator[Mention]:
        """In order and never overlapping, the longest first."""
        done = 0
        for mention in sorted(self.every(text), key=lambda one: (one.start, -one.end)):
            if mention.start >= done:
                yield mention
                done = mention.end

    def every(self, text: str) -> Iterator[Mention]:
        """Those within another too."""
        pieces = [piece for piece in _PIECE.finditer(text) if not piece["token"]] if self._whole else []
        words, uncased = [folded(piece[0]) for piece in pieces], text.islower()
        for first, word in enumerate(words):
            if not self._openings.isdisjoint((word[:4], f" {word[:3]}", f" {word[:1]} ")):
                yield from self._names(text, pieces, words, first, uncased)
                yield from self._others(text, pieces, words, first)

    def _names(
        self, text: str, pieces: list[re.Match[str]], words: list[str], first: int, uncased: bool
    ) -> Iterator[Mention]:
        key = ""
        for last in range(first, len(words)):
            key += f" {words[last]}"
            if len(key) - len(words[first]) > self._longest or (
                last > first and not _adjoin(text, pieces[last - 1], pieces[last])
            ):
                return
            known = self._whole.get(key) or self._short.get(key, [])
            if not known and last > first and pieces[first][0].istitle():  # "Marie Curie", for "M. Curie"
                known = self._whole.get(f" {words[first][:1]}{key[len(words[first]) + 1 :]}", [])
            if last == first and pieces[first][0].islower() and not uncased:  # "we will" is not Will
                known = [one for one in known if one.value.islower()]
            if known:
                before = pieces[first - 1] if first and words[first - 1] not in _OPENERS else None
                after = pieces[last + 1] if last + 1 < len(pieces) else None
                alone = not (
                    _extends(text, before, pieces[first], before) or _extends(text, pieces[last], after, after)
                )
                yield Mention(pieces[first].start(), pieces[last].end(), tuple(known), key not in self._whole, alone)

    def _others(self, text: str, pieces: list[re.Match[str]], words: list[str], first: int) -> Iterator[Mention]:
        key = ""
        for last in range(first, len(words)):
            key += words[last]
            gap = pieces[last].start() - pieces[last - 1].end() if last > first else 0
            if len(key) > self._longest or gap > _MAX_GAP_CHARS:
                return
            start, end = pieces[first].start(), pieces[last].end()
            known = [one for one in self._whole.get(key, ()) if _may_be_parted(one, words[first : last + 1])]
            if not known or _JOINED_AFTER.match(text, end):
                continue
            if not _JOINED_BEFORE.search(text, max(0, start - 2), start):
                opened = text[start - 1 : start] == "(" and ")" in text[start:end]
                start -= opened or (key.isdigit() and text[start - 1 : start] == "+")
                yield Mention(start, end, tuple(known), short=False, alone=True)


def _may_be_parted(known: Known, words: list[str]) -> bool:
    """An IP address has one layout: the price 100.01 is not 10.0.0.1."""
    return known.kind != "IP" or words == words_of(known.value)


def _adjoin(text: str, left: re.Match[str], right: re.Match[str]) -> bool:
    """A full stop is within a name only after an initial or a short word such as "St"."""
    gap = text[left.end() : right.start()]
    return _IN_A_NAME.fullmatch(gap) is not None and (gap[0] != "." or len(left[0]) <= 2)


def _extends(text: str, left: re.Match[str] | None, right: re.Match[str] | None, other: re.Match[str] | None) -> bool:
    if not (left and right and other) or "\n" in text[left.end() : right.start()]:
        return False
    return other[0][0].isupper() and _adjoin(text, left, right)
