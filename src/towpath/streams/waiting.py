"""Waiting for another worker: for its result, or for its lease to end."""

import asyncio
from collections.abc import Awaitable, Callable

from towpath.harness.delivery.journal import Reply

FIRST_LOOK_S = 0.05
SLOWEST_LOOK_S = 0.8


async def until_free(claim: Callable[[], Awaitable[Reply]]) -> Reply:
    pause_s = FIRST_LOOK_S
    while (reply := await claim()).verdict == "busy":
        await asyncio.sleep(pause_s)
        pause_s = min(SLOWEST_LOOK_S, pause_s * 2)
    return reply
