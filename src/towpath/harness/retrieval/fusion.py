"""Reciprocal rank fusion."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from towpath.schemas.envelope import Part

RRF_K = 5  # small, so that the one chunk with an exact code or token is not buried by those that all lists half like
REPEAT_SHARE = 0.5  # of its score, for a chunk whose section has a better one


def fuse(rankings: Iterable[tuple[float, Sequence[Part]]]) -> list[Part]:
    """One ranking from several weighted ones. Ties go by id, so that every worker gives the same order."""
    # Two bases may use one id. The text tells their chunks apart, and makes one of a chunk that is in both.
    scores: dict[tuple[str, str], float] = {}
    parts: dict[tuple[str, str], Part] = {}
    for weight, ranking in rankings:
        distinct = {(part.id, part.text): part for part in ranking}
        parts |= distinct
        for rank, key in enumerate(distinct):
            scores[key] = scores.get(key, 0) + weight / (RRF_K + rank)
    best = sorted(scores, key=lambda key: (-scores[key], key))
    return [replace(parts[key], score=scores[key]) for key in best]


def spread(ranking: Iterable[Part]) -> list[Part]:
    """Neighbouring chunks overlap and rank alike, so one section would otherwise take the places of several."""
    seen = set()
    parts = []
    for part in ranking:
        section = (part.name, part.text.partition("\n")[0] if part.text.startswith("# ") else "")
        parts.append(replace(part, score=part.score * REPEAT_SHARE) if section in seen else part)
        seen.add(section)
    return sorted(parts, key=lambda part: -part.score)
