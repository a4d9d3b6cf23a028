"""Reading dead letters, and sending them back."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec
from msgspec.structs import replace

from towpath.backend import Backend
from towpath.errors import ProjectError, StepError
from towpath.schemas.records import DeadLetter
from towpath.service.reading import values
from towpath.service.runs import SHORTEST_PREFIX
from towpath.settings.fields import owner_of
from towpath.streams.dead_letters import opened

REDRIVES_AT_ONCE = 500


@dataclass(frozen=True, slots=True)
class Selection:
    ids: Sequence[str] = ()  # letters' ids or their starts, or run or request ids
    stage: str | None = None
    code: str | None = None
    agent: str | None = None
    tenant: str | None = None
    since: datetime | None = None
    redriven: bool = False  # include those that were already sent back

    def takes(self, letter: DeadLetter) -> bool:
        return (
            (not self.ids or any(_names(name, letter) for name in self.ids))
            and self.code in (None, letter.code)
            and self.agent in (None, letter.agent, owner_of(letter.agent))
            and self.tenant in (None, letter.tenant)
            and (self.since is None or letter.at >= self.since)
        )


def _names(name: str, letter: DeadLetter) -> bool:
    if len(name) >= SHORTEST_PREFIX and (letter.id.startswith(name) or letter.run_id.startswith(name)):
        return True
    return bool(name) and name == letter.request_id


async def letters(backend: Backend, selection: Selection) -> list[DeadLetter]:
    """Oldest first. A letter is written again on a redelivery, and once more when it is redriven."""
    found: dict[str, DeadLetter] = {}

    async def read(topic: str) -> None:
        async for letter in values(backend, topic, DeadLetter):
            if selection.takes(letter) and (letter.redriven or letter.id not in found):
                found[letter.id] = letter

    topics = backend.topology.dead_letters
    await asyncio.gather(*(read(topic) for stage, topic in topics.items() if selection.stage in (None, stage)))
    chosen = [letter for letter in found.values() if selection.redriven or not letter.redriven]
    for name in selection.ids:
        if not any(_names(name, letter) for letter in chosen):
            was_sent = any(_names(name, letter) for letter in found.values())
            problem = f"`{name}` has already been sent back" if was_sent else f"there is no dead letter `{name}`"
            raise ProjectError(f"{problem}; see `towpath dlq list --redriven`")
    return sorted(chosen, key=lambda letter: letter.at)


async def contents(backend: Backend, letter: DeadLetter) -> str:
    """The record that failed, decrypted. Avro that can be read is given as JSON, and anything else as it is."""
    value = (await opened(letter, backend.keys, backend.blobs)).value or b"" if letter.sealed else letter.payload
    with contextlib.suppress(StepError, RecursionError):
        return msgspec.json.encode(await backend.codec.read(value)).decode()
    return value.decode(errors="backslashreplace")


async def redrive(backend: Backend, chosen: Sequence[DeadLetter]) -> None:
    """Safe to repeat: a letter always leads to the same next attempt."""

    async def send_back(letter: DeadLetter) -> None:
        topology, key = backend.topology, letter.id.encode()
        await backend.log.send(topology.redrives, key, backend.codec.encode(letter, topology.redrives))
        topic = topology.dead_letters[letter.stage]
        await backend.log.send(topic, key, backend.codec.encode(replace(letter, redriven=True), topic))

    for start in range(0, len(chosen), REDRIVES_AT_ONCE):
        await asyncio.gather(*map(send_back, chosen[start : start + REDRIVES_AT_ONCE]))
