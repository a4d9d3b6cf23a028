"""Reciprocal rank fusion."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from towpath.schemas.envelope import Part

RRF_K = 5  # small, so that the one chunk with an exact code or token is not buried by those that all lists half like


def fuse(rankings: Iterable[tuple[float, Sequence[Part]]], top: int) -> list[Part]:
    """The best of several weighted rankings. Ties go by id, so that every worker gives the same order."""
    # Two bases may use one id. The text tells their chunks apart, and makes one of a chunk that is in both.
    scores: dict[tuple[str, str], float] = {}
    parts: dict[tuple[str, str], Part] = {}
    for weight, ranking in rankings:
        distinct = {(part.id, part.text): part for part in ranking}
        parts |= distinct
        for rank, key in enumerate(distinct):
            scores[key] = scores.get(key, 0) + weight / (RRF_K + rank)
    best = sorted(scores, key=lambda key: (-scores[key], key))[:top]
    return [replace(parts[key], score=scores[key]) for key in best]
