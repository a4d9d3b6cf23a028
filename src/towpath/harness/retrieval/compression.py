"""A passage without the sentences that do not bear on the request. What stays is verbatim, and each gap is marked.

Words decide, not embeddings, which would cost more than all the rest of a run. Words miss a paraphrase, so in
doubt a sentence stays.
"""

import itertools
import re
from collections.abc import Sequence

from msgspec.structs import replace

from towpath.connectors.qdrant_edge import terms
from towpath.harness.knowledge.sentences import sentence_spans
from towpath.harness.retrieval.query import key_terms
from towpath.schemas.envelope import Part

GAP = "[\u2026]"
WHOLE_PASSAGES = 2  # the best ranked: the likeliest to answer in other words than the request's
SHORT_PASSAGE_CHARS = 400

_DEPENDS = re.compile(r"\W*(?:it|its|they|their|this|that|these|those|he|she|his|her|such|then|yes|no)\b", re.I)
_QUALIFIES = re.compile(
    r"\b(?:however|but|except\w*|exclu\w+|unless|otherwise|instead|only|never|cannot|not)\b|n['\u2019]t\b", re.I
)
_ITEM = re.compile(r"(?:[-*+\u2022]|\d{1,3}[.)])\s")


def compress(passages: Sequence[Part], request: str) -> list[Part]:
    wanted = key_terms(request)
    rest = [replace(passage, text=_compressed(passage.text, wanted)) for passage in passages[WHOLE_PASSAGES:]]
    return [*passages[:WHOLE_PASSAGES], *rest]


def _compressed(text: str, wanted: frozenset[int]) -> str:
    if len(text) <= SHORT_PASSAGE_CHARS or "```" in text or "~~~" in text:  # code has no sentences
        return text
    spans = list(sentence_spans(text))
    kept = _choose([text[start:end] for start, end in spans], wanted)
    if all(kept):
        return text
    pieces = []
    for stays, group in itertools.groupby(zip(kept, spans, strict=True), key=lambda pair: pair[0]):
        run = [span for _, span in group]
        pieces.append(text[run[0][0] : run[-1][1]] if stays else GAP)
    return "\n\n".join(pieces)


def _choose(said: Sequence[str], wanted: frozenset[int]) -> list[bool]:
    headings = [sentence.startswith("#") for sentence in said]
    # A section is about its heading throughout, whether or not a sentence repeats it.
    telling = wanted.difference(*map(terms, itertools.compress(said, headings)))
    matches = [not telling.isdisjoint(terms(sentence)) for sentence in said]
    if not any(matches):  # found by its meaning or its heading, so words cannot tell which part matters
        return [True] * len(said)

    kept = list(matches)
    for at, sentence in enumerate(said):
        if at and kept[at - 1] and _belongs_with(said[at - 1], sentence):
            kept[at] = True
    for at in range(len(said) - 1, 0, -1):
        if (matches[at] and _DEPENDS.match(said[at])) or (kept[at] and _is_listed(said[at])):
            kept[at - 1] = True
    return [stays or heading for stays, heading in zip(kept, headings, strict=True)]


def _belongs_with(before: str, sentence: str) -> bool:
    """An answer goes with its question, an exception with its rule, and a list or a table stays in one piece."""
    if before.rstrip("*_").endswith(("?", ":")) or _is_listed(sentence) or _is_listed(before):
        return True
    return bool(_DEPENDS.match(sentence) or _QUALIFIES.search(sentence))


def _is_listed(sentence: str) -> bool:
    return sentence.startswith("|") or _ITEM.match(sentence) is not None
