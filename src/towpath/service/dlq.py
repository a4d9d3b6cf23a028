"""Reading dead letters, and sending them back."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from towpath.app import Backend
from towpath.schemas.records import DeadLetter

REDRIVES_AT_ONCE = 500


@dataclass(frozen=True, slots=True)
class Selection:
    ids: Sequence[str] = ()  # letters' ids or their starts, or request ids
    stage: str | None = None
    code: str | None = None
    agent: str | None = None
    tenant: str | None = None
    since: datetime | None = None
    redriven: bool = False  # include those that were already sent back

    def takes(self, letter: DeadLetter) -> bool:
        return (
            (not self.ids or letter.request_id in self.ids or letter.id.startswith(tuple(i for i in self.ids if i[5:])))
            and self.code in (None, letter.code)
            and self.agent in (None, letter.agent)
            and self.tenant in (None, letter.tenant)
            and (self.since is None or letter.at >= self.since)
        )


async def letters(backend: Backend, selection: Selection) -> list[DeadLetter]:
    """Oldest first. A letter is written again on a redelivery, and once more when it is redriven."""
    found: dict[str, DeadLetter] = {}

    async def read(topic: str) -> None:
        async for records in backend.log.read(topic):
            for record in records:
                letter = await backend.codec.decode(record.value or b"", DeadLetter)
                if selection.takes(letter) and (letter.redriven or letter.id not in found):
                    found[letter.id] = letter

    topics = backend.topology.dead_letters
    await asyncio.gather(*(read(topic) for stage, topic in topics.items() if selection.stage in (None, stage)))
    return sorted((one for one in found.values() if selection.redriven or not one.redriven), key=lambda one: one.at)


async def redrive(backend: Backend, chosen: Sequence[DeadLetter]) -> None:
    """Safe to repeat: a letter always leads to the same next attempt."""

    async def send_back(letter: DeadLetter) -> None:
        topology, key = backend.topology, letter.id.encode()
        await backend.log.send(topology.redrives, key, backend.codec.encode(letter, topology.redrives))
        topic = topology.dead_letters[letter.stage]
        await backend.log.send(topic, key, backend.codec.encode(replace(letter, redriven=True), topic))

    for start in range(0, len(chosen), REDRIVES_AT_ONCE):
        await asyncio.gather(*map(send_back, chosen[start : start + REDRIVES_AT_ONCE]))
