"""Does each claim of an answer cite evidence that the model was shown, and that bears on it?

This is a check of form and of wording. It catches an invented source, an invented number and an unrelated passage;
it does not judge whether a passage implies a claim.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from towpath.harness.guards.vault import TOKEN
from towpath.harness.knowledge.sentences import sentences
from towpath.schemas.envelope import Citation

LEAST_OVERLAP = 0.4  # of a claim's words, found in what it cites
MAX_QUOTE_CHARS = 600
MAX_CITATIONS = 100
STEM_CHARS = 5

_LABELS = r"[ET]\d{1,4}(?: ?[,;] ?[ET]\d{1,4}){0,20}"
MARK = re.compile(rf" ?\[({_LABELS})\]")
_MARKS_AFTER_STOP = re.compile(rf"([.!?。][\"'”)]?)((?: ?\[{_LABELS}\]){{1,20}})")
_LIST_NUMBER = re.compile(r"^\W{0,4}\d{1,3}[.)] ")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\d_]{3,}")
_SPELLED = dict(zip("two three four five six seven eight nine ten eleven twelve".split(), range(2, 13), strict=True))  # noqa: SIM905
_PLAIN_WORDS = frozenset(
    """the and for are was were been being has have had you your yours our ours its this that these those with from
    into will would can could may might shall should does did they them their there here also about which what when
    where who how but any all each according based evidence says said yes please thanks thank hello sure""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Passage:
    document_id: str
    chunk_id: str
    text: str

    @cached_property
    def terms(self) -> set[str]:
        return _terms(self.text)

    @cached_property
    def numbers(self) -> set[str]:
        return _numbers(self.text) | set(re.findall(r"[1-9]\d*", self.text))  # the parts of a date or a list too

    @cached_property
    def quotes(self) -> list[tuple[str, set[str]]]:
        pieces = (
            sentence[start : start + MAX_QUOTE_CHARS]
            for sentence in sentences(self.text)
            for start in range(0, len(sentence), MAX_QUOTE_CHARS)
        )
        return [(piece, _terms(piece) | _numbers(piece)) for piece in pieces]


@dataclass(frozen=True, slots=True)
class Finding:
    problems: tuple[str, ...]  # each must be repaired
    gaps: tuple[str, ...]  # each lowers the confidence
    citations: tuple[Citation, ...]
    confidence: float  # the share of the claims' words that are in supported claims


def check_citations(answer: str, passages: Mapping[str, Passage], question: str) -> Finding:
    problems, gaps, citations, claimed, supported = [], [], {}, 0, 0
    asked = _numbers(question)
    for number, (claim, labels) in enumerate(_claims(answer), 1):
        terms, figures = _terms(claim), _numbers(claim)
        weight = len(terms) + len(figures)
        claimed += weight
        cited = {label: passages[label] for label in labels if label in passages}
        if invented := [label for label in labels if label not in passages]:
            problems.append(f"Sentence {number} cites {', '.join(invented)}, which is not among the evidence.")
        elif not weight:
            continue
        elif figures.difference(asked, *(passage.numbers for passage in cited.values())):
            problems.append(f"Sentence {number} has a number that no source cited there has.")
        elif not cited:
            gaps.append(f"Sentence {number} cites nothing.")
        elif len(terms.difference(*(passage.terms for passage in cited.values()))) > (1 - LEAST_OVERLAP) * len(terms):
            gaps.append(f"Sentence {number} says little that its source says; keep to the source's words.")
        else:
            supported += weight
            for label, passage in cited.items():
                quote = _closest(passage, terms | figures)
                citations[label, quote] = Citation(
                    document_id=passage.document_id, chunk_id=passage.chunk_id, quote=quote, label=label
                )
    if not citations and not problems:
        problems.append("The answer rests on no source.")
    return Finding(
        tuple(problems), tuple(gaps), tuple(citations.values())[:MAX_CITATIONS], round(supported / max(1, claimed), 3)
    )


def _claims(answer: str) -> Iterator[tuple[str, list[str]]]:
    """Each sentence with its labels. One that has none shares those of the next in its paragraph."""
    for paragraph in _MARKS_AFTER_STOP.sub(r"\2\1", answer).split("\n\n"):
        waiting: list[str] = []
        for sentence in sentences(paragraph):
            labels = re.findall(r"[ET]\d+", " ".join(MARK.findall(sentence)))
            claim = _LIST_NUMBER.sub("", MARK.sub("", sentence))
            if labels or not claim.endswith("?"):
                waiting.append(claim)
            if labels:
                yield from ((claim, list(dict.fromkeys(labels))) for claim in waiting)
                waiting = []
        yield from ((claim, []) for claim in waiting)


def _closest(passage: Passage, wanted: set[str]) -> str:
    return max(passage.quotes, key=lambda quote: len(quote[1] & wanted), default=("",))[0]


def _words(text: str) -> list[str]:
    return _WORD.findall(TOKEN.sub(" ", text).casefold())


def _terms(text: str) -> set[str]:
    words = (word for word in _words(text) if word not in _PLAIN_WORDS and word not in _SPELLED)
    return {word.removesuffix("s")[:STEM_CHARS] for word in words}


def _numbers(text: str) -> set[str]:
    written = (figure.replace(",", "") for figure in _NUMBER.findall(TOKEN.sub(" ", text)))
    plain = {(figure.rstrip("0").rstrip(".") if "." in figure else figure).lstrip("0") or "0" for figure in written}
    return plain | {str(_SPELLED[word]) for word in _words(text) if word in _SPELLED}
