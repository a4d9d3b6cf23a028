"""Batching: across callers, and then by length."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Rows = TypeVar("Rows")


def batches_by_length(lengths: Sequence[int], most_tokens: int) -> Iterator[list[int]]:
    """The places of the rows, the longest first, since like lengths waste less padding. Padding counts as tokens."""
    order, start = sorted(range(len(lengths)), key=lambda at: -lengths[at]), 0
    while start < len(order):
        batch = order[start : start + max(1, most_tokens // lengths[order[start]])]
        yield batch
        start += len(batch)


class Rounds(Generic[Item, Rows]):
    """Calls that arrive while `work` is busy share its next round. It gives one row for each item, in order."""

    def __init__(self, work: Callable[[list[Item]], Awaitable[Rows]], most_items: int, at_once: int = 1) -> None:
        self._work, self._most_items, self._at_once = work, most_items, at_once
        self._waiting: deque[tuple[Sequence[Item], asyncio.Future[Rows]]] = deque()
        self._runners: list[asyncio.Task[None]] = []

    async def submit(self, items: Sequence[Item]) -> Rows:
        reply: asyncio.Future[Rows] = asyncio.get_running_loop().create_future()
        self._waiting.append((items, reply))
        self._runners = [runner for runner in self._runners if not runner.done()]
        if len(self._runners) < self._at_once:
            self._runners.append(asyncio.create_task(self._run()))
        return await reply

    async def _run(self) -> None:
        while self._waiting:
            pool: list[Item] = []
            replies = []
            while self._waiting and len(pool) < self._most_items:
                items, reply = self._waiting.popleft()
                if not reply.done():
                    replies.append((reply, slice(len(pool), len(pool) + len(items))))
                    pool += items
            try:
                rows: Any = await self._work(pool) if replies else None
            except Exception as error:
                for reply, _ in replies:
                    if not reply.done():
                        reply.set_exception(error)
            else:
                for reply, own in replies:
                    if not reply.done():
                        reply.set_result(rows[own])
