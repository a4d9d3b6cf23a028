"""The model that tags people, places and organisations in short texts."""

import asyncio
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from towpath.connectors.encoder import encoder
from towpath.connectors.name_words import WORD, Lexicon, Word
from towpath.connectors.rounds import Rounds
from towpath.errors import ProjectError

if TYPE_CHECKING:
    from towpath.connectors.encoder import Logits

Place = tuple[int, int]
Span = tuple[int, int, str, float]  # start, end, label, score

PERSON = "PER"
REVISIONS = {"dslim/distilbert-NER": "dfa2838a127384aabb82ed7719e16dab84c42a2a"}
MAX_ROUND_TEXTS = 32
_MAX_ROW_TOKENS = 256
_PERSON_LABELS = frozenset(["PER", "PERSON"])
_PERSON_ENOUGH = 0.25  # a missed name costs more than a place taken for one
_PERSON_LIKELY = 0.8  # needed of an everyday word with no name beside it
_PERSON_SURE = 0.95  # and of one that the model never met with a capital, which it takes for a name too readily


class NameModel:
    """`model` is a folder, or as text a name on Hugging Face. It loads on first use."""

    def __init__(self, model: str | Path) -> None:
        self._model = model
        self._rounds: Rounds[str, list[list[Span]]] = Rounds(self._round, MAX_ROUND_TEXTS)

    async def spans(self, texts: Sequence[str]) -> list[list[Span]]:
        """The entities of each text, which should be about a sentence long. A person's label is PER."""
        return await self._rounds.submit(texts)

    async def candidates(self, texts: Sequence[str]) -> list[list[Place]]:
        """The only words of each text that `spans` could tag. This costs next to nothing."""
        return await asyncio.to_thread(lambda: [_tagger(self._model).candidates(text) for text in texts])

    async def _round(self, texts: list[str]) -> list[list[Span]]:
        return await asyncio.to_thread(lambda: _tagger(self._model).spans(texts))


class _Tagger:
    def __init__(self, model: str | Path) -> None:
        import numpy as np

        self._encoder = encoder(model, REVISIONS.get(str(model)))
        tokenizer = self._encoder.tokenizer
        self._lexicon = Lexicon(lambda word: tuple(tokenizer.encode(word, add_special_tokens=False).ids))
        bare = [label.upper().rpartition("-")[2] for label in self._encoder.labels]
        bare = [PERSON if label in _PERSON_LABELS else label for label in bare]
        if PERSON not in bare:
            raise ProjectError(f"pii.model: {model} has no label PER or PERSON; choose a model that finds names")
        self._opening, self._closing = tokenizer.encode("").ids
        self._labels = sorted(set(bare))
        self._person = self._labels.index(PERSON)
        self._merged = np.array([[one == label for label in self._labels] for one in bare], np.float32)

    def candidates(self, text: str) -> list[Place]:
        matches = list(WORD.finditer(text))
        words = self._lexicon.read([match[0] for match in matches])
        return [match.span() for match, word in zip(matches, words, strict=False) if word.may_be_a_name]

    def spans(self, texts: list[str]) -> list[list[Span]]:
        matches = [list(WORD.finditer(text)) for text in texts]
        read = [self._lexicon.read([match[0] for match in one]) for one in matches]
        rows = [list(self._rows(words)) for words in read]
        distinct = list(dict.fromkeys(itertools.chain.from_iterable(rows)))
        logits = dict(zip(distinct, self._encoder.tag(distinct), strict=True))
        found: list[list[Span]] = [[] for _ in texts]
        for spans, places, words, own in zip(found, matches, read, rows, strict=True):
            last = None
            for at, label, score in self._labelled(words, [logits[row] for row in own]):
                start, end = places[at].span()
                if last == (at - 1, label):
                    start, _, _, before = spans.pop()
                    score = max(score, before)
                spans.append((start, end, label, score))
                last = at, label
        return found

    def _rows(self, words: list[Word]) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        """A word is tagged by its first token."""
        ids = [id for word in words for id in word.ids]
        starts = itertools.accumulate((len(word.ids) for word in words), initial=0)
        firsts = [start for word, start in zip(words, starts, strict=False) if word.may_be_a_name]
        for number, own in itertools.groupby(firsts, lambda first: first // _MAX_ROW_TOKENS):
            at = number * _MAX_ROW_TOKENS
            yield (self._opening, *ids[at : at + _MAX_ROW_TOKENS], self._closing), tuple(1 + one - at for one in own)

    def _labelled(self, words: list[Word], logits: list["Logits"]) -> Iterator[tuple[int, str, float]]:
        import numpy as np

        if not logits:
            return
        odds = np.exp(np.concatenate(logits)) @ self._merged
        tagged = [(at, word) for at, word in enumerate(words) if word.may_be_a_name]
        for (at, word), chance in zip(tagged, odds / odds.sum(axis=1, keepdims=True), strict=True):
            best = self._person if chance[self._person] >= _PERSON_ENOUGH else int(chance.argmax())
            needed = _PERSON_SURE if len(word.ids) > 1 else _PERSON_LIKELY
            is_doubtful = best == self._person and word.is_lone_common_word and chance[best] < needed
            if self._labels[best] != "O" and not is_doubtful:
                yield at, self._labels[best], float(chance[best])


_tagger = functools.cache(_Tagger)
