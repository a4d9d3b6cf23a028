"""Restoring the journal from the compacted topics, after Redis has lost it."""

import asyncio
from collections import Counter
from datetime import UTC, datetime, timedelta

from towpath.app import Backend
from towpath.errors import ProjectError
from towpath.harness.delivery import identity
from towpath.harness.delivery.epoch import check_match, epoch_for, read_mark
from towpath.schemas.envelope import Envelope
from towpath.schemas.public import RunStatus
from towpath.service import runs

RUNS_AT_ONCE = 1000


async def rebuild(backend: Backend) -> Counter[str]:
    """Workers hold their records until the last step here. An interrupted rebuild can be run again."""
    key = f"{backend.store.prefix}epoch"
    mark = await read_mark(backend.log, backend.topology.schemas)
    if mark is None or await backend.store.command("EXISTS", key):
        raise ProjectError("the journal in Redis is whole, so there is nothing to rebuild")
    check_match(mark, backend.keys)
    parked = {record.key: record.value async for batch in backend.log.read(backend.topology.parked) for record in batch}
    oldest = datetime.now(UTC) - timedelta(seconds=backend.settings.delivery.id_window)
    known = [run for run in await runs.latest(backend) if not run.ended or run.updated_at >= oldest]
    # Admission order; within one millisecond, the order on the ingress.
    known.sort(key=lambda run: (run.admitted_at, int(run.position.rpartition(":")[2])))
    counts: Counter[str] = Counter()
    for start in range(0, len(known), RUNS_AT_ONCE):
        restoring = []
        for run in known[start : start + RUNS_AT_ONCE]:
            data = None if run.ended else parked.get(run.run_id.encode())
            envelope = await backend.codec.decode(data, Envelope) if data else None
            counts["ended" if run.ended else "parked" if data else "running"] += 1
            restoring.append(_restore(backend, run, envelope, data or b""))
        await asyncio.gather(*restoring)
    await backend.store.command("SET", key, epoch_for(backend.keys))
    return counts


async def _restore(backend: Backend, run: RunStatus, envelope: Envelope | None, data: bytes) -> None:
    await backend.journal().restore(
        run.run_id,
        identity.id_key(backend.keys, run.tenant, run.id),
        run.content_hash,
        ended=run.ended,
        conversation=identity.conversation_key(backend.keys, run.tenant, run.conversation),
        parked=(envelope.version, data, envelope.waits_for, envelope.wake_at) if envelope else (),
    )
