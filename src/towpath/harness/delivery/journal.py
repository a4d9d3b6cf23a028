"""The journal's operations. Each is one atomic step of journal.lua, which says what is stored."""

from collections.abc import Sequence
from importlib import resources
from typing import Literal, NamedTuple

from towpath.connectors.store import Argument, Store
from towpath.schemas.envelope import Envelope, Task
from towpath.settings.project import Delivery

LEASE_S = 6  # as in journal.lua
MAX_QUEUED_TURNS = 10_000
REMEMBERED_TURNS = 10
OVERDUE_AFTER_MS = 60_000  # a run still open this long after its deadline has lost its record, and is sent again
TIMERS_AT_ONCE = 200
_ENDED_RUN_MS = 8 * 86_400_000  # longer than any copy of its envelopes stays on a topic

SCRIPT = resources.files(__package__).joinpath("journal.lua").read_text("utf-8")

Verdict = Literal[
    "go",
    "stored",  # `data` is what was recorded first
    "done",  # the run's result is published
    "busy",  # a live worker has it
    "unfinished",  # `data` is an ending that its worker may not have published
    "cancelled",
    "unknown",
    "fenced",  # another worker has taken the step over
    "repeat",
    "conflict",  # `data` is the run that took the id
    "crowded",
    "full",
]
Admission = Literal["request", "rejected", "redrive"]


class Reply(NamedTuple):
    verdict: Verdict
    data: bytes = b""


class Due(NamedTuple):
    run_id: str
    envelope: bytes


class Claim(NamedTuple):
    content_hash: str
    run_id: str


class Journal:
    def __init__(self, store: Store, worker: str, settings: Delivery) -> None:
        self.worker = worker
        self._store = store
        self._settings = settings
        self._window_ms = int(settings.id_window * 1000)
        self._keep_ms = max(self._window_ms, _ENDED_RUN_MS)

    async def admit(self, envelope: Envelope, data: bytes, kind: Admission, id_key: str, conversation: str) -> Reply:
        """Take the request's id, and its place in its conversation. A rejected record leaves the id free."""
        task = envelope.task
        limits = self._window_ms, self._settings.max_active_runs, MAX_QUEUED_TURNS, _overdue_at(envelope)
        return await self._ask("admit", task.run_id, kind, id_key, task.content_hash, data, conversation, *limits)

    async def begin(self, envelope: Envelope) -> Reply:
        """Record the intent to run a paid step, under this worker's lease."""
        return await self._ask("begin", envelope.task.run_id, envelope.version)

    async def record(self, output: Envelope, data: bytes) -> Reply:
        parking = output.waits_for, output.wake_at, _overdue_at(output)
        return await self._ask("record", output.task.run_id, output.version, data, *parking)

    async def end(self, envelope: Envelope, data: bytes, publication: bytes, *, is_cancellation: bool) -> Reply:
        return await self._ask("end", envelope.task.run_id, envelope.version, data, publication, int(is_cancellation))

    async def finish(self, task: Task, result_at: str, turn: bytes, *, keep_effects: bool) -> bool:
        """Forget all of a published run but that it is over. Says whether another turn is now due."""
        spent = "" if keep_effects else task.first_run_id
        reply = await self._ask("finish", task.run_id, result_at, self._keep_ms, spent, turn, REMEMBERED_TURNS)
        return reply.verdict == "go"

    async def intend(self, envelope: Envelope, call: str, nonce: str, *, may_start: bool) -> Reply:
        task = envelope.task
        return await self._ask("intend", task.run_id, task.first_run_id, call, nonce, envelope.version, int(may_start))

    async def settle(self, task: Task, call: str, result: bytes | None) -> Reply:
        """Record what came of a call. None says that it had no effect, and may run again."""
        outcome = b"cleared" if result is None else b"r" + result
        return await self._ask("settle", task.run_id, task.first_run_id, call, outcome)

    async def due(self, now_ms: int) -> list[Due]:
        """Runs whose timers have passed. Each comes due again unless `woken` follows."""
        found = await self._store.run(SCRIPT, "due", self.worker, "", now_ms, TIMERS_AT_ONCE)
        return [Due(run_id.decode(), envelope) for run_id, envelope in found]

    async def woken(self, run_id: str) -> None:
        await self._ask("woken", run_id)

    async def renew(self) -> set[str]:
        """Extend this worker's lease. Returns the open runs that have been cancelled."""
        return {run_id.decode() for run_id in await self._store.run(SCRIPT, "renew", self.worker, "")}

    async def release(self) -> None:
        await self._store.command("DEL", f"{self._store.prefix}lease:{self.worker}")

    async def cancel(self, run_id: str) -> Reply:
        return await self._ask("cancel", run_id)

    async def restore(
        self, run_id: str, id_key: str, content_hash: str, *, ended: bool, conversation: str, parked: Sequence[Argument]
    ) -> None:
        """`parked` is a version, an envelope, what it waits for and until when."""
        parked = parked or (0, "", "", 0)
        await self._ask("restore", run_id, id_key, content_hash, self._window_ms, int(ended), conversation, *parked)

    async def room(self) -> int:
        return self._settings.max_active_runs - int(await self._store.command("ZCARD", f"{self._store.prefix}active"))

    async def memory(self, conversation: str) -> list[bytes]:
        return list(await self._store.command("LRANGE", f"{self._store.prefix}memory:{conversation}", 0, -1))

    async def claim_on(self, id_key: str) -> Claim | None:
        found = await self._store.command("GET", f"{self._store.prefix}id:{id_key}")
        return Claim(*found.decode().split(" ")) if found else None

    async def envelope_of(self, run_id: str) -> bytes | None:
        """The last one recorded for an open run."""
        found: bytes | None = await self._store.command("HGET", f"{self._store.prefix}run:{run_id}", "envelope")
        return found

    async def result_at(self, run_id: str) -> str | None:
        """topic:partition:offset, at or before the result. None while the run is open; empty if it is not known."""
        found = await self._store.command("HGET", f"{self._store.prefix}run:{run_id}", "done")
        return None if found is None else str(found.decode())

    async def _ask(self, operation: str, run_id: str, *arguments: Argument) -> Reply:
        verdict, *data = await self._store.run(SCRIPT, operation, self.worker, run_id, *arguments)
        return Reply(verdict.decode(), *data)


def _overdue_at(envelope: Envelope) -> int:
    return envelope.deadline + OVERDUE_AFTER_MS
