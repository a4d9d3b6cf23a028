"""People's names. A text is read by the sentence or JSON string, so each gives the same findings wherever it stands."""

import functools
import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Protocol

from cachetools import LRUCache

from towpath.connectors.name_words import WITHHELD, WORD
from towpath.connectors.names import PERSON, Place, Span
from towpath.harness.guards.fields import values_under

_MAX_KEPT_PIECES = 50_000
_MAX_TURN_CHARS = 3000  # sent to the model at a time, so that other callers' texts get in between
_MAX_NAME_WORDS = 6
_SURE = 0.97  # needed of one word in lower case, whose capital was a guess

_TITLES = "mr|mrs|ms|miss|mx|dr|prof|professor|sir|dame|rev"
_NO_END = r"(?<!\b\w\.)(?<!\b(?i:mr|ms|dr|st)\.)(?<!\b(?i:mrs)\.)(?<!\b(?i:prof)\.)"
_BREAK = re.compile(rf"""["\\|\n\r\t]+|[.!?]{_NO_END} +""")
# A long sentence is cut between words, and not between two capitalised ones.
_PIECE = re.compile(r"(?:\0++|[^\s\0]{1,200}+)(?:\s*+(?:\0++|[^\s\0]{1,200}+)){0,60}+(?: [A-Z]\S{0,40}+){0,6}+")
_MASKED = re.compile(f"{WITHHELD}+")
_ANY_WORD = re.compile(r"\S+")
_LETTERS = re.compile(r"[^\W\d_]{2}")
_KEY_OR_ID = re.compile(r"[a-z./-]++(?::[a-z./-]++)*+|(?=.*[\d_])[\w./:+=-]+")
_ZEROS = str.maketrans("123456789", "0" * 9)

_NAME_WORD = r"[^\W\d_a-z][^\W\d_]*+(?:['\u2019-][^\W\d_]{2,}+)*+(?![\w-])"
_INTRODUCED = re.compile(
    rf"\b(?:(?:Mr|Mrs|Ms|Mx|Dr|Prof)\.?|(?i:my (?:first |last |full |maiden )?name is|my surname is)) "
    rf"({_NAME_WORD}(?:(?:(?<= \w)\.)? (?!I\b){_NAME_WORD}){{0,3}})"
)
_WHOSE = "first|last|middle|given|family|maiden|sur|fore|customer|patient|employee|holder|passenger|guest"
_PERSON_FIELD = rf"(?i:(?:{_WHOSE})[ _-]?name)"
_FIELD_WORD = r"[^\W\d_](?:[^\W\d_]|[\u0300-\u036f\u064b-\u065f\u0900-\u0e4e])*+"  # vowel signs are no letters to `re`
_FIELD_VALUE = rf" *+({_FIELD_WORD}(?:(?:['\u2019-]|[.,]? ++|\.){_FIELD_WORD}){{0,5}}+)\.? *+"
_NAMING_FIELD = re.compile(rf"{_PERSON_FIELD}$")
_WHOLE_VALUE = re.compile(_FIELD_VALUE)
_IN_JSON = re.compile(rf"""{_PERSON_FIELD}\\*+["']\s*+:\s*+\\*+["']{_FIELD_VALUE}\\*+["']""")  # or Python's
_NO_NAME = r"(?! *+(?i:null|none|unknown|not provided|required|optional|str|string)\b)"
_IN_A_CELL = re.compile(_NO_NAME + _FIELD_VALUE)
# YAML, or a form. After a label of two words, as in prose, it takes a capital.
_ON_A_LINE = re.compile(
    rf"""{_PERSON_FIELD}(?:(?<! [Nn]ame)|(?!: ++[a-z])): ++{_NO_NAME}["']?{_FIELD_VALUE}["']?\r?$""", re.MULTILINE
)
_TITLE = re.compile(rf"(?:(?:{_TITLES})(?:\.? +|\.?$))+", re.IGNORECASE)
_PARTICLES = "van|von|de|der|den|del|della|di|da|dos|du|la|le|bin|ibn|al|el|ter|ten"
_CAPITALISED = r"[^\W\d_a-z][^\W\d_]++(?:-[^\W\d_a-z][^\W\d_]++)*+(?!\w)"
_RUN = re.compile(rf"(?<![\w<@/.-]){_CAPITALISED}(?: (?:(?:{_PARTICLES}) )?{_CAPITALISED})*+")
_OPENS = re.compile(r"(?:^|[.!?:\n])\W*$")
_ALSO_DATES = frozenset(["April", "May", "June", "August"])
_WITHIN_A_NAME = re.compile(rf" +(?:(?:{_PARTICLES}|[^\W\d_]\.?) ){{0,2}}|(?<=\b\w)\. ?")


class Tagger(Protocol):
    """`NameModel`, or its twin on a server."""

    async def spans(self, texts: Sequence[str]) -> list[list[Span]]: ...

    async def candidates(self, texts: Sequence[str]) -> list[list[Place]]: ...


class Names:
    def __init__(self, model: Tagger) -> None:
        self._model = model
        self._kept: LRUCache[bytes, tuple[Place, ...]] = LRUCache(_MAX_KEPT_PIECES)  # holds no text

    async def prepare(self) -> None:
        await self._model.spans(["Load the model, Ada."])

    async def within(self, pieces: Sequence[str], public: Sequence[str]) -> dict[str, tuple[Place, ...]]:
        """The names in each piece. One is not read if a public text has whatever could be found in it."""
        found: dict[str, tuple[Place, ...]] = dict.fromkeys(await self._published(pieces, public), ())
        turn: dict[bytes, str] = {}
        size = 0
        for piece in [piece for piece in pieces if piece not in found]:
            key = hashlib.blake2b(piece.encode(errors="surrogatepass"), digest_size=16).digest()
            if (kept := self._kept.get(key)) is not None:
                found[piece] = kept
                continue
            turn[key] = piece
            size += len(piece)
            if size >= _MAX_TURN_CHARS:
                found |= await self._ask(turn)
                turn, size = {}, 0
        return found | await self._ask(turn) if turn else found

    async def _published(self, pieces: Sequence[str], public: Sequence[str]) -> list[str]:
        if not (public and pieces):
            return []
        spaced = functools.cache(lambda text: f" {' '.join(WORD.findall(text))} ")

        def is_published(words: str) -> bool:
            return any(words in text and spaced(words) in spaced(text) for text in public)

        return [
            piece
            for piece, words in zip(pieces, await self._model.candidates(pieces), strict=True)
            if all(map(is_published, _room_for_names(piece, words)))
        ]

    async def _ask(self, turn: dict[bytes, str]) -> dict[str, tuple[Place, ...]]:
        found = {}
        for (key, piece), spans in zip(turn.items(), await self._model.spans(list(turn.values())), strict=True):
            found[piece] = self._kept[key] = tuple(_people(piece, spans))
        return found


def pieces(text: str, but: Iterable[Place]) -> dict[str, list[int]]:
    """Each sentence or JSON string that could hold a name, and where it starts. Figures are zeroed, so more repeat."""
    text, known = text.translate(_ZEROS), set(but)
    found: dict[str, list[int]] = {}
    start = 0
    for end, after in (*(cut.span() for cut in _BREAK.finditer(text)), (len(text), 0)):
        if _LETTERS.search(text, start, end):
            for piece in _PIECE.finditer(text, start, end + (text[end : end + 1] in (".", "!", "?"))):
                if not _KEY_OR_ID.fullmatch(piece[0]) and piece.span() not in known:
                    found.setdefault(piece[0], []).append(piece.start())
        start = after
    return found


def declared(text: str, field: str) -> list[Place]:
    """What the name of its field or column says is a person's name."""
    if _NAMING_FIELD.search(field) and (whole := _WHOLE_VALUE.fullmatch(text)):
        places = [whole.span(1)]
    elif "name" in text.lower():
        cells = (_IN_A_CELL.fullmatch(text, start, end) for start, end, _ in values_under(text, _NAMING_FIELD.search))
        places = [match.span(1) for match in (*_IN_JSON.finditer(text), *_ON_A_LINE.finditer(text), *cells) if match]
    else:
        places = []
    return [untitled for place in places if (untitled := _untitled(text, *place))]


def capitalised(text: str) -> Iterator[Place]:
    """Each whole run of capitalised words. Any word that opens a sentence has a capital, so it may be no part."""
    for run in _RUN.finditer(text):
        start, end = run.span()
        starts = [start]
        if _OPENS.search(text, max(0, start - 8), start):
            starts = [start, text.index(" ", start) + 1] if " " in run[0] else []
        for first in starts:
            name = text[first:end]
            if name[0].isupper() and not name.isupper() and name not in _ALSO_DATES:
                yield from filter(None, [_untitled(text, first, end)])


def with_other_mentions(text: str, places: list[Place]) -> list[Place]:
    """In order, and never overlapping. A word that is part of a name counts alone, but not where any has a capital."""
    written = {text[start:end] for start, end in places}
    alone = {form for name in written if " " not in name for form in (name, name.title()) if len(name) > 2}
    full = {normal(name) for name in written if " " in name}
    parts = {part for name in written for part in name.split() if len(part) > 2 and part.istitle()}
    openings = {name.split()[0].rstrip(".") for name in full}
    mentions = list(places)
    for word in WORD.finditer(text):
        start, end = word.span()
        if word[0] in alone or (word[0] in parts and text[max(0, start - 2) : start].rstrip(" ").islower()):
            mentions.append((start, end))
        if normal(word[0]) in openings:
            following = zip(range(_MAX_NAME_WORDS), WORD.finditer(text, end, end + 200), strict=False)
            mentions += [(start, last.end()) for _, last in following if normal(text[start : last.end()]) in full]
    return _joined(text, mentions)


def without_lower_case(text: str, places: list[Place]) -> Iterator[Place]:
    """A word that the model joined to a full name, as in "bill Maria Lopez", must not take the name with it."""
    for start, end in places:
        words = list(_ANY_WORD.finditer(text, start, end))
        capitals = [word for word in words if not "a" <= word[0][0] <= "z"]
        if len(capitals) >= min(2, len(words)):
            yield capitals[0].start(), capitals[-1].end()


def normal(name: str) -> str:
    name = name if name.isascii() else unicodedata.normalize("NFC", name).replace("\u2019", "'")
    return " ".join(name.casefold().split())


def _people(piece: str, spans: list[Span]) -> Iterator[Place]:
    scores = {(start, end): score for start, end, label, score in spans if label == PERSON}
    introduced = _introduced(piece)
    for place in _joined(piece, [*scores, *introduced]):
        if not (untitled := _untitled(piece, *place)):
            continue
        name = piece[slice(*untitled)]
        doubtful = name.islower() and " " not in name and scores.get(place, 1) < _SURE
        if place in introduced or (_LETTERS.search(name) and not doubtful):
            yield untitled


def _room_for_names(piece: str, candidates: list[Place]) -> list[str]:
    """Any name that could be found lies within one of these. A word beside a masked name may be the rest of it."""
    masked = [run.span() for run in _MASKED.finditer(piece)]
    # The model sees two words as neighbours across any character that is no word to it.
    beside = [(start, end) for (start, gap), (to, end) in pairwise(candidates) if not WORD.search(piece, gap, to)]
    runs = _joined(piece, [*candidates, *beside, *_introduced(piece), *masked])
    return [piece[start:end] for start, end in runs if (start, end) not in masked]


def _introduced(piece: str) -> list[Place]:
    return [match.span(1) for match in _INTRODUCED.finditer(piece)]


def _untitled(text: str, start: int, end: int) -> Place | None:
    """The title stays in the text: Mr Hale and Mrs Hale get one token, which reveals as one value."""
    title = _TITLE.match(text, start, end)
    start = title.end() if title else start
    return (start, end) if start < end else None


def _joined(text: str, places: list[Place]) -> list[Place]:
    joined: list[Place] = []
    for start, end in sorted(places):
        if joined and (start <= joined[-1][1] or _WITHIN_A_NAME.fullmatch(text, joined[-1][1], start)):
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
