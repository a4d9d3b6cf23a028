"""The things that a text names, found by their spelling alone.

An entity's name is a normal form, so that `ledger-api`, `LedgerApi` and "the Ledger API service" are one. A mention is
*sure* unless its only sign is the capital that any sentence starts with.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from towpath.harness.guards.reading import TOKEN

MAX_NAME_CHARS = 80
MAX_NAME_WORDS = 5
MAX_MENTIONS = 16  # in one sentence; a longer list says little about any pair in it
MAX_QUESTION_WORDS = 80  # of which runs are tried as names; names spelled as such are found anywhere

_WORD = re.compile(rf"{TOKEN.pattern}|[^\W_]++(?:(?:[-_./'\u2019]|(?<=\d),(?=\d))[^\W_]++)*+")
_PIECE = re.compile(r"[^\W_]+")
_CLITIC = re.compile(r"['\u2019](?:s|d|m|ll|re|ve)$", re.I)
_SERIAL = re.compile(r"(?!(?:19|20)\d\d$)\d{4,}")  # an order number, and not a year
_QUANTITY = re.compile(r"[\d.,/-]+(?:[a-z]{1,4}|-[a-z-]+)?")  # 30-day, 2nd, 1,500, 2026-03-01
_GAPS = (" ", "\n", "\r\n", " & ")

_GRAMMAR = """a an the and or but nor so yet if then than as at by for from in into of on onto to with without about
    after before during over under between through per via i you he she it we they me him her us them my your his its
    our their this that these those there here who whom whose what which when where why how is are was were be been am
    do does did has have had can could may might must shall should will would not no yes all any each every some most
    both either neither other only also however although because since while until unless once please hi hello hey dear
    thanks tell see note use don't doesn't can't isn't e.g i.e etc and/or ok"""
_CALENDAR = """monday tuesday wednesday thursday friday saturday sunday january february march april june july august
    september october november december"""
_KINDS = "team service region project cluster order ticket incident database"
_COMPOUNDING = "on off up in out non well long short real third of to self full part high low day time free based e"
_NEVER = frozenset(f"{_GRAMMAR} {_CALENDAR}".split())
_TRIMMED = _NEVER | frozenset(_KINDS.split())  # "Team Heron" is "the Heron team"
_ORDINARY = frozenset(_COMPOUNDING.split())  # "on-call" and "follow-up" are words, not identifiers


def name_of(phrase: str) -> str:
    """The normal form, or nothing if the phrase cannot be a name."""
    words = [_CLITIC.sub("", word) for word in _WORD.findall(phrase)]
    if len(words) == 1 and TOKEN.fullmatch(words[0]):
        return str(words[0])
    kept = [at for at, word in enumerate(words) if not _is_trimmed(word)]
    if not kept or kept[-1] - kept[0] >= MAX_NAME_WORDS:
        return ""
    folded = unicodedata.normalize("NFKD", " ".join(words[kept[0] : kept[-1] + 1])).casefold()
    name = ""
    for piece in _PIECE.findall("".join(char for char in folded if not unicodedata.combining(char))):
        name += f".{piece}" if name[-1:].isdigit() and piece[0].isdigit() else piece  # v1.2 is not v12
    return name if 1 < len(name) <= MAX_NAME_CHARS else ""


def mentions(sentence: str) -> dict[str, bool]:
    """Each name in it, with whether it is sure."""
    found: dict[str, bool] = {}
    for phrase, sure in _phrases(sentence):
        if (name := name_of(phrase)) and (name in found or len(found) < MAX_MENTIONS):
            found[name] = sure or found.get(name, False)
    return found


def candidates(question: str) -> set[str]:
    """People type names in lower case, so every short run of words is tried. The graph says which are names."""
    words = _WORD.findall(question)[:MAX_QUESTION_WORDS]
    runs = (words[at : at + length] for at in range(len(words)) for length in range(1, MAX_NAME_WORDS + 1))
    return {name_of(" ".join(run)) for run in runs} - {""}


def _is_trimmed(word: str) -> bool:
    is_acronym = len(word) > 1 and word.isupper()  # US, IT
    return word.lower().replace("\u2019", "'") in _TRIMMED and not is_acronym


def _phrases(sentence: str) -> Iterator[tuple[str, bool]]:
    run: list[re.Match[str]] = []  # capitalised words, side by side
    opening = None
    for match in _WORD.finditer(sentence):
        word = _CLITIC.sub("", match[0])
        if opening is None and not word.isdigit():
            opening = match
        identifier = _is_identifier(word)
        capital = word[0].isupper() and not identifier and word.lower() not in _NEVER
        if run and not (capital and sentence[run[-1].end() : match.start()] in _GAPS):
            yield from _proper_nouns(run, opening)
            run = []
        if identifier or (word.isupper() and word.lower() in _NEVER and len(word) > 1):
            yield word, identifier
        elif capital:
            run.append(match)
        elif sentence[match.start() - 1 : match.end() + 1] == f"`{word}`":
            yield word, True
    if run:
        yield from _proper_nouns(run, opening)


def _proper_nouns(run: Sequence[re.Match[str]], opening: re.Match[str] | None) -> Iterator[tuple[str, bool]]:
    words = [match[0] for match in run]
    opens = run[0] is opening and words[0][1:] == words[0][1:].lower()
    yield " ".join(words), not opens or len(words) > 1
    if opens and len(words) > 1:  # "Ask Harbour Freight": the first word may be no part of the name
        yield " ".join(words[1:]), False


def _is_identifier(word: str) -> bool:
    if TOKEN.fullmatch(word) or _SERIAL.fullmatch(word):
        return True
    if word.lower() in _NEVER or _QUANTITY.fullmatch(word):
        return False
    if "_" in word or any(map(str.isdigit, word)) or (word[0].islower() and not word.islower()):
        return True
    pieces = re.split(r"[-./]", word)
    return word.islower() and len(pieces) > 1 and _ORDINARY.isdisjoint(pieces)
