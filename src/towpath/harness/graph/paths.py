"""Which sentences around a question's entities are worth reading.

A path is a sentence that names an entity of the question (one hop), and perhaps a second sentence that shares another
entity with the first (two hops).
"""

import math
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from towpath.harness.graph.entities import candidates, mentions
from towpath.harness.grounding.words import terms_in
from towpath.harness.knowledge.sentences import sentences
from towpath.schemas.envelope import Kind, Part

MAX_QUESTION_CHARS = 2000
MAX_FAN_OUT = 64  # sentences; an entity that more of them name is a hub, and no path goes through it
MAX_SEEDS = 6
MAX_BRIDGES = 12
MAX_PARTS = 6
MIN_SHARE_OF_BEST = 0.3
BASE_RELEVANCE = 0.15  # of a path that has none of the question's other words


@dataclass(frozen=True)
class Sentence:
    document: str
    chunk: str
    text: str  # under its chunk's heading line
    names: Mapping[str, bool]  # with whether each is sure


@dataclass(frozen=True)
class _Path:
    sentences: tuple[Sentence, ...]
    weight: float  # falls with the number of sentences that name each entity on it
    lacking: frozenset[str]  # the question's terms that it does not hold
    score: float = 0.0


# The sentences in force that name each of these, except for hubs.
Lookup = Callable[[Collection[str]], Awaitable[Mapping[str, Sequence[Sentence]]]]


async def walk(question: str, naming: Lookup) -> list[Part]:
    question = question[:MAX_QUESTION_CHARS]
    spelled = {name for one in sentences(question) for name, sure in mentions(one).items() if sure}
    near = await naming(spelled | candidates(question))
    named = [name for name, found in near.items() if name in spelled or any(one.names[name] for one in found)]
    seeds = sorted(named, key=lambda name: (name not in spelled, len(near[name]), name))[:MAX_SEEDS]
    terms = frozenset(terms_in(question.lower()))

    def step(path: _Path, sentence: Sentence, fan_out: int) -> _Path:
        weight, lacking = path.weight * _damping(fan_out), path.lacking - terms_in(sentence.text.lower())
        relevance = BASE_RELEVANCE + 1 - len(lacking) / max(1, len(terms))
        return _Path((*path.sentences, sentence), weight, lacking, weight * relevance)

    first = _best_first(step(_Path((), 1, terms), one, len(near[seed])) for seed in seeds for one in near[seed])
    bridges: dict[str, _Path] = {}
    for path in first:
        for name in sorted(path.sentences[0].names.keys() - seeds):
            if len(bridges) < MAX_BRIDGES:
                bridges.setdefault(name, path)
    far = await naming(bridges) if bridges else {}
    second = [
        step(bridges[name], one, len(found))
        for name, found in far.items()
        if any(one.names[name] for one in found)
        for one in found
        if one.names.keys().isdisjoint(seeds)  # or it is one hop away
    ]
    return _parts(_best_first([*first, *second]))


def _damping(fan_out: int) -> float:
    """1 for an entity that links only two sentences, and a half at the edge of being a hub."""
    return 1 - 0.5 * math.log(max(fan_out, 2) / 2, MAX_FAN_OUT / 2)


def _best_first(paths: Iterable[_Path]) -> list[_Path]:
    return sorted(paths, key=lambda path: (-path.score, [(one.chunk, one.text) for one in path.sentences]))


def _parts(paths: Sequence[_Path]) -> list[Part]:
    """Whole paths only: a second sentence means nothing without the first."""
    parts: dict[tuple[str, str], Part] = {}
    for path in paths:
        if path.score < MIN_SHARE_OF_BEST * paths[0].score:
            break
        fresh = [one for one in path.sentences if (one.chunk, one.text) not in parts]
        if len(parts) + len(fresh) <= MAX_PARTS:
            for one in fresh:
                part = Part(kind=Kind.EVIDENCE, text=one.text, id=one.chunk, name=one.document, score=path.score)
                parts[one.chunk, one.text] = part
    return list(parts.values())
