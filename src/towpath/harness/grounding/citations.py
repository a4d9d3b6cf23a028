"""Does each claim of an answer cite evidence that the model was shown, and that bears on it?

This is a check of form and of wording. It catches an invented source, an invented number and an unrelated passage;
it does not judge whether a passage implies a claim.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from towpath.harness.grounding.figures import Figure, readings_in, split_figures
from towpath.harness.grounding.marks import MARK, labels_in
from towpath.harness.grounding.words import terms_in
from towpath.harness.knowledge.sentences import sentences
from towpath.schemas.envelope import Citation

LEAST_OVERLAP = 0.4  # of a claim's words and figures, found in what it cites
MAX_QUOTE_CHARS = 600
MAX_CITATIONS = 100
OPENING_CHARS = 40  # of a sentence, by which the model is told which one is meant

_MARKS_AFTER_STOP = re.compile(rf"([.!?\u3002\uff01\uff1f][\"'\u201d)]?)((?:{MARK.pattern}){{1,20}})")
_LIST_NUMBER = re.compile(r"^[ \t>#*_(-]{0,12}(?:step )?\d\d?[.):][*_]{0,2} ++(?!\[)", re.IGNORECASE | re.MULTILINE)
_COUNTED = re.compile(r"\b(?:two|three|four|five|six) (?=(?:\w+ )?(?:options|ways|steps|things|choices)\b)", re.I)
_VERDICT = re.compile(r"\W*+(?:yes|no)\W*+", re.IGNORECASE)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|\\[nt]")  # and JSON's escapes, which would join the next word


@dataclass(frozen=True)
class Passage:
    document_id: str
    chunk_id: str
    text: str

    @cached_property
    def terms(self) -> set[str]:
        spellings = {self.text, _CAMEL_HUMP.sub(" ", self.text)}
        return set[str]().union(*(terms_in(split_figures(text)[1]) for text in spellings))

    @cached_property
    def readings(self) -> set[str]:
        return readings_in(self.text)

    @cached_property
    def quotes(self) -> list[tuple[str, set[str]]]:
        pieces = (
            sentence[start : start + MAX_QUOTE_CHARS]
            for sentence in sentences(self.text)
            for start in range(0, len(sentence), MAX_QUOTE_CHARS)
        )
        return [(piece, _Claim.of(piece).content) for piece in pieces]


@dataclass(frozen=True, slots=True)
class Finding:
    problems: tuple[str, ...]  # each must be repaired
    gaps: tuple[str, ...]  # each lowers the confidence
    citations: tuple[Citation, ...]
    confidence: float  # the share of the claims' words that are in supported claims
    only_asks: bool = False  # it puts a question, and claims nothing


@dataclass(frozen=True, slots=True)
class _Claim:
    text: str
    labels: Sequence[str]
    figures: set[Figure]
    terms: set[str]

    @classmethod
    def of(cls, text: str, labels: Sequence[str] = ()) -> "_Claim":
        figures, rest = split_figures(_COUNTED.sub("", text))
        return cls(text, labels, figures, terms_in(rest))

    @property
    def content(self) -> set[str]:
        return self.terms.union(*self.figures)

    @property
    def name(self) -> str:
        return f'The sentence that begins "{self.text[:OPENING_CHARS].strip()}"'

    def has_figure_beyond(self, *sources: Passage) -> bool:
        return any(all(figure.isdisjoint(source.readings) for source in sources) for figure in self.figures)

    def follows(self, sources: Sequence[Passage], request: Passage) -> bool:
        """A word that only repeats the request counts neither way."""
        found = {term for term in self.terms if any(term in source.terms for source in sources)}
        shared = len(found) + sum(any(figure & source.readings for source in sources) for figure in self.figures)
        others = self.terms - found
        return shared > 0 and shared >= LEAST_OVERLAP * (shared + len(others and others - request.terms))


def check_citations(answer: str, passages: Mapping[str, Passage], question: str) -> Finding:
    """`answer` has plain marks. A sentence without one may rest on any source that the answer cites."""
    request = Passage("", "", question)
    used = [label for label in labels_in(answer) if label in passages]
    everything_cited = [passages[used[0]] if len(used) == 1 else _joined(passages[label] for label in used)]
    everything_shown = _joined(passages.values())
    problems, gaps, upheld, claimed, supported, asks = [], [], [], 0, 0, False
    for claim in _claims(answer, question):
        sources = [passages[label] for label in claim.labels if label in passages] or everything_cited
        weight = len(claim.terms) + len(claim.figures)
        if invented := [label for label in claim.labels if label not in passages]:
            problems.append(f"{claim.name} cites {', '.join(invented[:5])}, which is not among the evidence.")
        elif not claim.labels and claim.text.rstrip("*_").endswith(("?", "\uff1f", "\u061f")):
            asks, weight = True, 0
            if claim.has_figure_beyond(request, everything_shown):
                problems.append(f"{claim.name} has a number, link or address that no source has.")
        elif not weight:
            continue
        elif not used:
            gaps.append(f"{claim.name} cites nothing.")
        elif claim.has_figure_beyond(*sources, request):
            problems.append(f"{claim.name} has a number, link or address that no source cited for it has.")
        elif claim.follows(sources, request):
            supported += weight
            upheld.append(claim)
        elif claim.labels:
            gaps.append(f"{claim.name} says little that its source says; keep to the source's words and language.")
        else:
            gaps.append(f"{claim.name} cites nothing.")
        claimed += weight
    only_asks = asks and not claimed and not problems
    if not upheld and not problems:
        problems.append("The answer rests on no source.")
    citations = _citations(upheld, passages, used)
    # Rounded down, so that a confidence of 1 means every claim.
    return Finding(tuple(problems), tuple(gaps), citations, supported * 1000 // max(1, claimed) / 1000, only_asks)


def invents(text: str, passages: Mapping[str, Passage], question: str) -> bool:
    """Whether a reply that is no answer has a label or a figure all the same, which the model was not shown."""
    if any(label not in passages for label in labels_in(text)):
        return True
    claim = _Claim.of(MARK.sub("", _LIST_NUMBER.sub("", text)))
    return claim.has_figure_beyond(Passage("", "", question), _joined(passages.values()))


def _joined(passages: Iterable[Passage]) -> Passage:
    return Passage("", "", "\n".join(passage.text for passage in passages))


def _claims(answer: str, question: str) -> Iterator[_Claim]:
    text = _MARKS_AFTER_STOP.sub(r"\2\1", _LIST_NUMBER.sub("- ", answer))
    asked = None
    for sentence in sentences(text):
        said, labels = MARK.sub("", sentence), labels_in(sentence)
        if labels and _VERDICT.fullmatch(said) and asked is None:  # "Yes [E1]" claims what was asked
            asked = _Claim.of(question)
            yield _Claim(said, labels, set(), asked.terms)
        else:
            yield _Claim.of(said, labels)


def _citations(claims: Sequence[_Claim], passages: Mapping[str, Passage], used: Sequence[str]) -> tuple[Citation, ...]:
    """For each claim, the closest sentence of each source that it names. Only so many are looked up."""
    found: dict[tuple[str, str], Citation] = {}
    for claim in claims[:MAX_CITATIONS]:
        wanted = claim.content
        for label in claim.labels or [max(used, key=lambda label: len(wanted & passages[label].terms))]:
            passage = passages[label]
            quote = max(passage.quotes, key=lambda quote: len(quote[1] & wanted), default=("",))[0]
            found[label, quote] = Citation(
                document_id=passage.document_id, chunk_id=passage.chunk_id, quote=quote, label=label
            )
    return tuple(found.values())[:MAX_CITATIONS]
