"""Pausing and resuming agents and sources, and finding out whether a pause holds a run."""

import asyncio
from typing import NamedTuple

import msgspec

from towpath.backend import Backend, wall_clock_ms
from towpath.harness.delivery import pauses
from towpath.harness.delivery.pauses import INCIDENT, PAUSE, Change, Kind, Pause
from towpath.schemas.envelope import Wait
from towpath.schemas.records import Case
from towpath.service.reading import values
from towpath.service.runs import recorded

MAX_REASON_CHARS = 500


class Past(NamedTuple):
    at_ms: int
    change: Change


async def pause(
    backend: Backend, kind: Kind, name: str, by: str, *, reason: str = "", tenant: str = "", now_ms: int = 0
) -> bool:
    """False if it was paused already. It holds from the moment that Redis has it, and is audited on return."""
    now_ms = now_ms or wall_clock_ms()
    source = backend.topology.sources.get(name) if kind == "source" else None
    owner = source.tenant if source else tenant or "default"  # whose `forget` must reach what the reason holds
    clean = (await backend.vault().tokenise(owner, reason)).text if reason else ""
    wanted = Pause(kind=kind, name=name, tenant=tenant, reason=clean, by=by, since_ms=now_ms)
    is_new = await pauses.apply(backend.store, Change("paused", by, wanted), now_ms)
    await write_changes(backend)
    return is_new


async def resume(backend: Backend, kind: Kind, name: str, by: str, *, tenant: str = "", now_ms: int = 0) -> list[Pause]:
    """Gives the pauses that it ended: with no tenant, all of that agent's."""
    found = await pauses.read_pauses(backend.store)
    ended = [one for one in found if (one.kind, one.name) == (kind, name) and tenant in ("", one.tenant)]
    for one in ended:
        await pauses.apply(backend.store, Change("resumed", by, one), now_ms or wall_clock_ms())
    await write_changes(backend)
    return ended


async def write_changes(backend: Backend) -> None:
    await pauses.write_changes(backend.store, backend.audit_log(), backend.log, backend.codec, backend.topology.cases)
    await backend.store.mark()


async def history(backend: Backend) -> list[Past]:
    """Every pause, isolation and resumption, oldest first."""
    found = {
        case.id: Past(round(case.at.timestamp() * 1000), msgspec.json.decode(case.proposed, type=Change))
        async for case in values(backend, backend.topology.cases, Case)
        if case.kind in (PAUSE, INCIDENT)
    }
    return sorted(found.values(), key=lambda past: past.at_ms)


async def restore_pauses(backend: Backend) -> None:
    """For a rebuild, before it restores any run."""
    await write_changes(backend)  # after which Kafka knows all that this Redis does
    for at_ms, change in {past.change.pause.scope: past for past in await history(backend)}.values():
        await pauses.apply(backend.store, change, at_ms, is_restored=True)


async def notice_for(backend: Backend, run_id: str) -> str:
    """Which pause holds the run, a run below it, or the turn that it waits behind. Empty if none does."""
    standing = {one.scope: one for one in await pauses.read_pauses(backend.store)}
    journal = backend.journal()

    async def holding(run_id: str) -> str:
        envelope = await recorded(backend, run_id)
        if envelope is None or envelope.waits_for not in (Wait.PAUSE, Wait.TURN, Wait.CHILDREN):
            return ""
        if own := [standing[scope] for scope in pauses.scopes_of(envelope.task).split() if scope in standing]:
            return own[0].notice
        if envelope.waits_for == Wait.CHILDREN:
            return max(await asyncio.gather(*map(holding, await journal.children(run_id))), default="")
        first = await journal.first_turn(envelope.task.conversation_key) if envelope.waits_for == Wait.TURN else ""
        return await holding(first) if first not in ("", run_id) else ""

    return await holding(run_id) if standing else ""
