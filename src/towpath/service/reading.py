"""Reading one of the project's topics."""

import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import TypeVar

import msgspec

from towpath.backend import Backend
from towpath.connectors.codec import Codec
from towpath.connectors.log import Log, Record
from towpath.errors import StepError
from towpath.harness.audit.results import decode_result
from towpath.schemas.public import Result
from towpath.schemas.wire import Wire

W = TypeVar("W", bound=Wire)

logger = logging.getLogger("towpath")


async def value_in(record: Record, kind: type[W], codec: Codec) -> W | None:
    """A stray record is named and passed over, since it would otherwise block its reader until it expired."""
    try:
        return None if record.value is None else await codec.decode(record.value, kind)
    except StepError as error:
        logger.warning("%s is left out: %s", record.position, error)
        return None


async def result_in(record: Record, codec: Codec) -> Result | None:
    """Likewise, on a topic of results, which may be JSON and have other producers."""
    try:
        return await decode_result(record.value, codec) if record.value else None
    except (StepError, msgspec.DecodeError, RecursionError):
        logger.warning("%s is not a result, and is left out", record.position)
        return None


async def values(
    backend: Backend, topic: str, kind: type[W], start: Mapping[int, int] | None = None, *, follow: bool = False
) -> AsyncIterator[W]:
    async for records in backend.log.read(topic, start, follow=follow):
        for record in records:
            if (value := await value_in(record, kind, backend.codec)) is not None:
                yield value


async def unread(log: Log, topic: str, offsets: dict[int, int]) -> AsyncIterator[Sequence[Record]]:
    """Up to the topic's end. `offsets` moves past each batch once the caller has dealt with it."""
    async for records in log.read(topic, dict.fromkeys(await log.ends(topic), 0) | offsets):
        yield records
        offsets |= {record.partition: record.offset + 1 for record in records}
