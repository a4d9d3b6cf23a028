"""What a view of the knowledge topic needs of Qdrant. `EdgeIndex` is embedded; `ServerIndex` is on a server.

An index is a plain container. It knows nothing of tenants, versions or dates, and what it returns is checked.
"""

import hashlib
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

from towpath.errors import TowpathError

LAYOUT = 2  # raise it when the payload, the vectors or the BM25 settings change
LISTING_POINTS = 2000  # in one page

Query = tuple[str, list[float] | None]  # by the vector, or without one by BM25 on the text


class DamagedIndexError(TowpathError):
    """The index is lost or unreadable, and must be filled again."""


class Point(NamedTuple):
    scope: str  # tenant and base in one value: Qdrant Edge takes eight times as long over a filter of two conditions
    record: str
    number: int  # its place in the record
    text: str
    vector: Sequence[float]

    @property
    def id(self) -> uuid.UUID:
        """The same for every writer, so that writing a record twice changes nothing."""
        return uuid.UUID(digest(f"{self.record}:{self.number}".encode()))

    @property
    def payload(self) -> dict[str, Any]:
        return {"scope": self.scope, "record": self.record, "number": self.number, "text": self.text}


class Hit(NamedTuple):
    score: float
    record: str
    number: int
    text: str

    @classmethod
    def of(cls, score: float, payload: Mapping[str, Any] | None) -> Self:
        """A payload of the wrong shape gives a hit that fails its check."""
        fields = payload or {}
        number = fields.get("number")
        return cls(score, str(fields.get("record")), number if isinstance(number, int) else -1, str(fields.get("text")))


class ChunkIndex(Protocol):
    shared: bool  # other processes write to it too

    async def open(self) -> None:
        """Take up what is there. What is missing or cannot be trusted starts empty."""

    async def add(self, points: Sequence[Point]) -> None: ...

    async def remove(self, records: Sequence[str]) -> None: ...

    async def query(self, scopes: Sequence[str], queries: Sequence[Query], limit: int) -> list[list[Hit]]:
        """The best first. Term rarity is counted within the scopes, or one tenant would move another's ranking."""

    async def holdings(self) -> Counter[str]:
        """The number of points of each record."""

    async def count(self) -> int: ...

    async def flush(self) -> None: ...

    async def aside(self) -> Self:
        """An empty index that nobody searches yet. It ends in `take_over` or in `discard`."""

    async def take_over(self, old: Self) -> None: ...

    async def discard(self) -> None: ...

    async def close(self) -> None: ...


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def layout_of(embedder: str, dimensions: int) -> str:
    """Equal for two indexes only if either could stand in for the other."""
    return digest(f"{LAYOUT}:{dimensions}:{embedder}".encode())[:12]
