"""Words as a name model should see them, and which of them could be part of a name.

The model's own vocabulary is the dictionary: a lower id is a more frequent word. It holds "where" before "Where",
"Mark" before "mark", and "John" but no "john". So it tells which sentences need the model at all, and which words to
capitalise for a model that learnt from edited text.
"""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import NamedTuple

WITHHELD = "\0"  # a run of these stands where something was taken out
_LETTERS = r"[^\W_\u3040-\u9fff]|[\u0300-\u036f]"  # Chinese and Japanese are read by the character
WORD = re.compile(
    rf"(?:{_LETTERS})++(?:(?:-|_++|['\u2019](?=[^\W\d]{{3}})|[./@](?![A-Z]))(?:{_LETTERS})++)*+|\0++|\w|[!-~\u2019]"
)

_NO_WORD = "12"  # one token, and no name
_MAX_WORD_CHARS = 40
_MAX_WORD_TOKENS = 8
_MAX_KEPT_WORDS = 50_000
_MAX_ACRONYM_CHARS = 4
_MIN_STEM_CHARS = 4
_CAPITALS_LEAD = 1.25  # how far ahead a word's capitalised form must rank for it to count as a name too
_IDENTIFIER = re.compile(r"[\d_./@]")
_NAME_PREFIXES = ("Mc", "Mac", "[DL][aeiu]", "Van", "Von", "Del", "Fitz", "Jo", "Mary", "Ann", "Anne", "Rose")
_CAMEL_CASE = re.compile("(?<=[a-z])(?=[A-Z])" + "".join(rf"(?<!\b{prefix})" for prefix in _NAME_PREFIXES))
_PREFIXES = ("", "re", "un", "de", "dis", "pre", "non", "mis", "over", "under", "sub", "auto")
_SUFFIXES = ("", "s", "es", "ed", "ing", "ly", "less", "able", "ment", "ments", "ness", "ation", "ations", "ful")
# Usually capitalised, typed without their apostrophe, or so often just before a name that the model joins them to it.
_NEVER_NAMES = frozenset(
    re.findall(
        r"\w+",
        """i hi hello hey dear ok okay oh yes yeah thanks please pls im ive dont cant wont didnt doesnt isnt whats
        tell ask call email text message contact send give pay refund remind invite notify thank meet find
        json jsonl yaml toml csv xml html sql markdown plaintext
        monday tuesday wednesday thursday friday saturday sunday
        mondays tuesdays wednesdays thursdays fridays saturdays sundays
        january february march july september october november december""",
    )
)
# Everyday words of support that the vocabulary is too small to hold, and that no affix rule reaches.
_EVERYDAY = frozenset(
    re.findall(
        r"\w+",
        """activate app authorise authorize autopay backup barcode beneficiary billing bot cancellation cashback
        cellphone chargeback chatbot checkbook checkout cheque configure coupon crypto cryptocurrency dashboard debit
        delete disable download duplicate expiration expire expiry firmware fraudulent handset helpdesk hotline inbox
        invoice itinerary keyword laptop login logout markup offline outage overdraft passcode password paycheck payee
        payout payroll payslip playlist postcode query reimburse reset revert rollover router screenshot signup
        smartphone spam subscribe surcharge sync timeout timer timezone upload username verification voicemail voucher
        warranty webpage wifi""",
    )
)
# Products, which the model takes for people or would be run for in vain. None is a common given name.
_PRODUCTS = frozenset(
    re.findall(
        r"\w+",
        """kafka redis nginx grafana kibana prometheus kubernetes kubectl kubelet istio etcd postgres docker helm
        ansible django python ubuntu debian linux jira towpath
        amazon amex android facebook gmail google instagram iphone mastercard microsoft netflix paypal spotify twitter
        visa whatsapp youtube""",
    )
)


class _Use(Enum):
    PLAIN = auto()  # never a name
    PRODUCT = auto()  # only with a capital and beside a name: "Franz Kafka"
    COMMON = auto()  # only with a capital in the middle of a sentence
    EITHER = auto()  # with a capital, or beside a name: "mark", "bill"
    RARE = auto()


class Word(NamedTuple):
    ids: Sequence[int]
    may_be_a_name: bool
    is_lone_common_word: bool = False  # "open Settings": only its capital speaks for it


class Lexicon:
    def __init__(self, encode: Callable[[str], Sequence[int]]) -> None:
        self._ids = functools.lru_cache(_MAX_KEPT_WORDS)(lambda word: encode(f" {word}")[:_MAX_WORD_TOKENS])
        self._use = functools.lru_cache(_MAX_KEPT_WORDS)(self._use_of)
        self._unknown = self._ids("\N{LINEAR B SYLLABLE B008 A}")

    def read(self, written: Sequence[str]) -> list[Word]:
        """Empty if no word could be part of a name."""
        words = [_simplified(word) for word in written]
        uses = [self._use(word) for word in words]
        first = _opening(words)
        possible = [
            use is _Use.RARE
            or (use is _Use.EITHER and word[0].isupper())
            or (use is _Use.COMMON and at > first and word.istitle())
            for at, (word, use) in enumerate(zip(words, uses, strict=True))
        ]
        if not any(possible):
            return []
        read = []
        for at, (word, use) in enumerate(zip(words, uses, strict=True)):
            beside = any(possible[max(0, at - 1) : at + 2])
            initial = len(word) == 1 and word.isalpha() and word not in "ais" and any(possible[at + 1 : at + 3])
            initial &= not (word in "mMdDtTS" and at > 1 and words[at - 1] == "'" and words[at - 2].isalpha())  # I'm
            named = possible[at] or (beside and use is _Use.EITHER) or initial
            if named and (word.islower() or word.isupper()):
                word = word.title()
            elif at == first and word.islower():
                word = word.capitalize()
            elif word.isupper() and use is _Use.COMMON:
                word = word.lower()
            may_be_a_name = named or (beside and word.istitle() and use is not _Use.PLAIN)
            is_lone = use is _Use.COMMON and sum(possible[max(0, at - 1) : at + 2]) == possible[at]
            ids = self._ids(word)
            read.append(Word(ids, may_be_a_name and bool(ids), is_lone))
        letters = [use for word, use in zip(words, uses, strict=True) if word[0].isalpha() and len(word) > 1]
        if len(letters) > 1 and all(use in (_Use.RARE, _Use.EITHER) for use in letters):
            # The model learnt from news, where a bare name on a line is a team in a table of results.
            read.append(Word(self._ids("said"), False))
        return read

    def _use_of(self, word: str) -> _Use:
        if not word[0].isalpha() or word.lower() in _NEVER_NAMES or (len(word) == 1 and word.isascii()):
            return _Use.PLAIN
        if "-" in word and word.islower():  # "garcia-lopez", or "payment-service"
            return _Use.RARE if all(part and self._use(part) is _Use.RARE for part in word.split("-")) else _Use.PLAIN
        if word.lower() in _PRODUCTS:
            return _Use.PRODUCT
        if self._ids(word) == self._unknown and not word.istitle():
            return _Use.PLAIN
        lower, title = self._rank(word.lower()), self._rank(word.title())
        if lower and lower == title:
            return _Use.RARE  # the vocabulary has no capitals to judge by
        if lower:
            return _Use.EITHER if title and title * _CAPITALS_LEAD < lower else _Use.COMMON
        if title:
            return _Use.RARE
        if len(word) <= _MAX_ACRONYM_CHARS and (word.isupper() or self._rank(word.upper())) and not word.istitle():
            return _Use.PLAIN
        return _Use.COMMON if self._derived(word.lower()) else _Use.RARE

    def _derived(self, word: str) -> bool:
        """From a common word, as "refunded" is from "fund"."""
        stems = {
            word.removeprefix(prefix).removesuffix(suffix) + ending
            for prefix in _PREFIXES
            if word.startswith(prefix)
            for suffix in _SUFFIXES
            if word.endswith(suffix)
            for ending in (("", "e") if suffix.startswith(("e", "i", "a")) else ("",))
        }
        if word.endswith("ies"):
            stems.add(f"{word[:-3]}y")
        return any(stem in _EVERYDAY or (len(stem) >= _MIN_STEM_CHARS and self._rank(stem)) for stem in stems)

    def _rank(self, word: str) -> int:
        """0 if the vocabulary lacks it."""
        ids = self._ids(word)
        return ids[0] if len(ids) == 1 and ids != self._unknown else 0


def spelt_words(text: str) -> list[tuple[int, int]]:
    """Where its words are, without figures, marks and identifiers."""
    return [word.span() for word in WORD.finditer(text) if word[0][0].isalpha() and not _IDENTIFIER.search(word[0])]


def _opening(words: Sequence[str]) -> int:
    """Where the sentence starts, which is after the marks that cite a source for the one before: "[E1] We"."""
    at = 0
    while words[at : at + 3] == ["[", _NO_WORD, "]"]:
        at += 3
    return next((place for place in range(at, len(words)) if words[place][0].isalnum()), 0)


def _simplified(word: str) -> str:
    if word[0] == WITHHELD:
        return "someone"
    if len(word) > _MAX_WORD_CHARS or (len(word) > 1 and _IDENTIFIER.search(word)) or _CAMEL_CASE.search(word):
        return _NO_WORD
    return word if word.isascii() else unicodedata.normalize("NFC", word).replace("\u2019", "'")
