"""Stopping a call in flight when its run is cancelled or runs out of time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from towpath.schemas.envelope import Task


class Interrupts:
    def __init__(self) -> None:
        self._cancelled: set[str] = set()
        self._calls: dict[asyncio.Timeout, Task] = {}

    def is_cancelled(self, task: Task) -> bool:
        return task.run_id in self._cancelled or not self._cancelled.isdisjoint(task.ancestors)

    def note(self, run_id: str) -> None:
        self._cancelled.add(run_id)

    def update(self, cancelled: set[str]) -> None:
        self._cancelled = cancelled
        for timeout, task in self._calls.items() if cancelled else ():
            if self.is_cancelled(task) and not timeout.expired():
                timeout.reschedule(0)

    @contextlib.asynccontextmanager
    async def within(self, task: Task, limit_s: float) -> AsyncIterator[None]:
        """Raises TimeoutError at the limit, or sooner on a cancel."""
        async with asyncio.timeout(limit_s) as timeout:
            self._calls[timeout] = task
            try:
                yield
            finally:
                del self._calls[timeout]
