"""One text, read for what the gate compares: its words, figures, names and negations."""

import re
import string
from functools import cached_property
from itertools import pairwise

from towpath.harness.grounding.figures import (
    Figure,
    currencies_in,
    days_in,
    money_and_shares_in,
    readings_in,
    split_figures,
    with_dates_in_words,
)
from towpath.harness.grounding.words import stems_in
from towpath.harness.guards.reading import TOKEN, kind_of

NAME_CHARS = 4

RECORD_KINDS = "order|ticket|invoice|account|booking"
PRONOUN = re.compile(r"\W*+(?:it|its|they|their|this|these|that|he|she|his|her)\b", re.IGNORECASE)

_WORD = re.compile(r"[^\W_]++")
_LAYOUT = re.compile(r"^[\s>#*+\u2022-]*+(?:(?i:step )?\d{1,3}[.):]\*{0,2} )?(?<![^\s*#])|[\s*_`|]++")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|\\[nt]")  # and JSON's escapes, which would join the next word
_LINK = re.compile(rf"{TOKEN.pattern}|(?:https?://|www\.)\S++")
_COMPOUND = re.compile(
    r"(?<![\w-])(?!(?:mid|under|over|top|pre|post|early|late)-\d)[a-z][a-z\d]*+(?:-[a-z\d]++)*+", re.I
)
_NUMBERED = re.compile(rf"({RECORD_KINDS})[\W_]{{0,3}}(?:id|number)?\W{{0,4}}[a-z-]{{0,8}}\d", re.IGNORECASE)
_DIGIT = re.compile(r"\d")
_NAME = re.compile(r"(?<=[a-z,;] )[A-Z][^\W\d_]{2,}+|\b[A-Z][a-z]*+[A-Z][A-Za-z]++")
_CAPITALISED = re.compile(r"\b[A-Z][a-z]++(?: (?:of |and )?[A-Z][a-z]++)++|\b(?:[A-Z]\.){2,}+")
_UNITS = frozenset(("fahrenheit", "celsius"))
_NEGATOR = re.compile(
    r"\b(?:not(?! only)|no(?![,.])|never|cannot|none|neither|nor"
    r"|without|unable|non|rather than|instead of)\b|n['\u2019]t\b"
)
_CLAUSE_END = re.compile(r"[,;:(]|\b(?:but|if|unless|because|and|while|when|until|so)\b")
_ENGLISH_WORDS = """the and of is are were be been with for you your it that this from can not has have by or at our
    we they"""
_ENGLISH = frozenset(_ENGLISH_WORDS.split())
_FOREIGN_WORDS = """der das und ist sind nicht kein keine ein eine ihr ihre wird wurde werden von mit für les une est
    sont pas vous votre pour dans que été el los las una por para con es está su não uma foi il che è di het een niet
    och inte är nie jest się bir değil yang tidak"""
_FOREIGN = frozenset(_FOREIGN_WORDS.split())
_OTHER_SCRIPT = re.compile(r"[^\W\d_a-z\u00c0-\u024f]")


class Wording:
    """Each reading is worked out when it is first wanted."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def key(self) -> str:
        """Equal for a sentence and its quotation, whatever their layout."""
        return _LAYOUT.sub("", self.text).casefold().replace("\u2019", "'").rstrip(".!\u3002\u0964")

    @cached_property
    def words(self) -> list[str]:
        return _WORD.findall(self.text.casefold())

    @cached_property
    def _parts(self) -> tuple[set[Figure], str]:
        return split_figures(self.text)

    @property
    def figures(self) -> set[Figure]:
        return self._parts[0]

    @cached_property
    def stems(self) -> list[str]:
        return stems_in(self._parts[1])

    @cached_property
    def terms(self) -> set[str]:
        return set(self.stems)

    @cached_property
    def vocabulary(self) -> set[str]:
        """The terms that it vouches for as a source: `estimatedDelivery` has two more."""
        spaced = _CAMEL_HUMP.sub(" ", self.text)
        return self.terms if spaced == self.text else self.terms | Wording(spaced).terms

    @cached_property
    def content(self) -> set[str]:
        return self.vocabulary.union(*self.figures)

    @cached_property
    def pairs(self) -> set[tuple[str, str]]:
        return set(pairwise(self.stems))

    @cached_property
    def readings(self) -> set[str]:
        return readings_in(self.text)

    @cached_property
    def days(self) -> set[Figure]:
        return days_in(self.text)

    @cached_property
    def currencies(self) -> set[str]:
        return currencies_in(self.text)

    @cached_property
    def money_and_shares(self) -> tuple[set[str], set[str]]:
        return money_and_shares_in(self.text)

    @cached_property
    def compounds(self) -> set[str]:
        """Words such as api-7f9c, X200 and billing-worker."""
        found = _COMPOUND.findall(_LINK.sub(" ", self.text).casefold())
        return {word for word in found if not word.isalpha()}

    @cached_property
    def compound_parts(self) -> set[str]:
        return {part for word in self.compounds for part in _DIGIT.sub("-", word).split("-") if part}

    @cached_property
    def identifiers(self) -> set[str]:
        return {word.replace("-", "") for word in self.compounds if _DIGIT.search(word)}

    @cached_property
    def spellings(self) -> set[str]:
        """The identifiers that it vouches for as a source: "gate 4" may be written gate-4."""
        return self.identifiers.union(self.words, (a + b for a, b in pairwise(self.words) if b[0].isdigit()))

    @cached_property
    def names(self) -> set[str]:
        """By their first letters, so that Norwegian is Norway. The capital that begins a sentence shows nothing."""
        found = {name.casefold() for name in _NAME.findall(_LINK.sub(" ", self.text))}
        return {name[:NAME_CHARS] for name in found - _UNITS if stems_in(name)}

    @cached_property
    def namings(self) -> set[str]:
        """The names that it vouches for as a source, with those of its dates' months and with initials."""
        words = Wording(_CAMEL_HUMP.sub(" ", with_dates_in_words(self.text))).words
        initials = ("".join(filter(str.isupper, run)).lower() for run in _CAPITALISED.findall(self.text))
        return {word[:length] for word in {*self.words, *words, *initials} for length in (3, NAME_CHARS)}

    @cached_property
    def negated(self) -> set[str]:
        """The first two terms after each negation, within its clause."""
        after = _NEGATOR.split(self._parts[1])[1:]
        return {stem for text in after for stem in stems_in(_CLAUSE_END.split(text, maxsplit=1)[0])[:2]}

    @cached_property
    def negates(self) -> bool:
        return _NEGATOR.search(self.text.casefold()) is not None

    @cached_property
    def numbered(self) -> set[str]:
        """The kinds of record that it gives a number for, such as "order"."""
        return {kind.casefold() for kind in _NUMBERED.findall(self.text)}

    @cached_property
    def english_words(self) -> int:
        return sum(word in _ENGLISH for word in self.words)

    @cached_property
    def foreign(self) -> bool:
        """Whether it shows signs of a language other than English. A name, such as Los Angeles or MIT, is none."""
        common = [word.casefold() for at, word in enumerate(_WORD.findall(self.text)) if not (at and word[0].isupper())]
        marked = sum(word in _FOREIGN for word in common) + sum(bool(_OTHER_SCRIPT.search(word)) for word in self.words)
        accented = not self.english_words and not all(word.isascii() for word in common)
        return accented or marked > self.english_words

    def lacks(self, *sources: "Wording") -> set[Figure]:
        """Its figures that none of them has."""
        return {figure for figure in self.figures if all(figure.isdisjoint(source.readings) for source in sources)}


def with_placeholders(*texts: str) -> list[str]:
    """Each personal-data token as "Person A" or the like, the same in every text. A model cannot compare hex."""
    seen: dict[str, str] = {}

    def placeholder(token: re.Match[str]) -> str:
        rounds, letter = divmod(len(seen), len(string.ascii_uppercase))
        kind = kind_of(token[0]).title()
        return seen.setdefault(token[0], f"{kind} {string.ascii_uppercase[letter]}{rounds or ''}")

    return [TOKEN.sub(placeholder, text) for text in texts]
