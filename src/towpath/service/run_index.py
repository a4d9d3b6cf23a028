"""A searchable view of the status topic, and of where audit chains lie.

It is a temporary file that any replica can make again. It reads only when it is asked, and only what is new.
"""

import asyncio
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from towpath.backend import Backend, wall_clock_ms
from towpath.connectors.log import Record
from towpath.schemas.public import RunStatus, Status
from towpath.service import runs
from towpath.service.callers import RefusedError
from towpath.service.reading import unread, value_in
from towpath.topology.topics import DAY_MS, STATUS_DAYS

_ENDED = 2**40  # outranks any version
_TABLES = """
PRAGMA journal_mode = MEMORY;
PRAGMA cache_size = -32000;
CREATE TABLE runs (run_id TEXT UNIQUE, tenant, id, agent, status, top, at, rank, words, record);
CREATE INDEX by_time ON runs (tenant, at, run_id);
CREATE INDEX by_status ON runs (tenant, status, top, at);
CREATE INDEX by_id ON runs (id);
CREATE INDEX by_top ON runs (top) WHERE top != '';
CREATE TABLE chains (id BLOB, part, first, last, PRIMARY KEY (id, part)) WITHOUT ROWID;
"""
_UPSERT = """
INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (run_id) DO UPDATE
SET status = excluded.status, rank = excluded.rank, words = excluded.words, record = excluded.record
WHERE excluded.rank >= rank
"""


@dataclass(frozen=True, kw_only=True)
class Search:
    text: str = ""  # part of a run's or request's id, agent, conversation or note, in any case
    statuses: Collection[str] = ()
    agent: str = ""
    children: bool = False  # those in review always show
    before: str = ""  # the last run of the page before
    limit: int = 50  # -1 for all


class RunIndex:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript(_TABLES)
        self._offsets: defaultdict[str, dict[int, int]] = defaultdict(dict)
        self._reading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._asked = self._answered = 0

    def close(self) -> None:
        self._db.close()

    async def search(self, tenant: str, search: Search) -> list[RunStatus]:
        """Newest first."""
        await self._catch_up()
        terms: dict[str, Sequence[object]] = {"tenant = ?": [tenant]}
        if search.text.strip():
            terms["instr(words, ?)"] = [search.text.strip().casefold()]
        if search.statuses:
            terms[f"status IN ({','.join('?' * len(search.statuses))})"] = list(search.statuses)
        if search.agent:
            terms["agent = ?"] = [search.agent]
        if not search.children:
            terms["(top = '' OR status = ?)"] = [Status.IN_REVIEW]
        if search.before:
            place = "SELECT at, run_id FROM runs WHERE tenant = ? AND run_id = ?"
            if not (last := self._db.execute(place, (tenant, search.before)).fetchone()):
                raise RefusedError("invalid", "`before` must be the `next` of an earlier page")
            terms["(at, run_id) < (?, ?)"] = last
        given = [value for values in terms.values() for value in values]
        return await self._where(f"{' AND '.join(terms)} ORDER BY at DESC, run_id DESC LIMIT ?", *given, search.limit)

    def counts(self, tenant: str) -> Counter[str]:
        """Of the runs that requests began, by status, as of the last search."""
        query = "SELECT status, count(*) FROM runs WHERE tenant = ? AND top = '' GROUP BY status"
        return Counter(dict(self._db.execute(query, (tenant,))))

    async def find(self, tenant: str, name: str) -> RunStatus | None:
        """By run id, or else by request id; of a request's attempts, the last that was accepted."""
        await self._catch_up()
        found = await self._where("+tenant = ? AND run_id = ?", tenant, name) or await self._where(
            "+tenant = ? AND id = ?", tenant, name
        )
        return max(
            found,
            key=lambda run: (not run.ancestors, bool(run.content_hash), run.admitted_at, run.attempt),
            default=None,
        )

    async def tree(self, run: RunStatus) -> list[RunStatus]:
        """The run and all below it, as of the last search."""
        team = await self._where("top = ? AND top != ''", (*run.ancestors, run.run_id)[0])
        return runs.in_tree_order(run, team)

    async def audit_chain(self, run_id: str) -> list[bytes]:
        topic = self._backend.topology.audit_log
        note = "INSERT INTO chains VALUES (?1, ?2, ?3, ?3) ON CONFLICT DO UPDATE SET last = ?3"
        async with self._reading[topic]:
            async for records in unread(self._backend.log, topic, self._offsets[topic]):
                self._write(note, [((r.key or b"").rpartition(b"/")[0], r.partition, r.offset) for r in records])
        span = self._db.execute("SELECT part, first, last FROM chains WHERE id = ?", (run_id.encode(),)).fetchone()
        return await runs.audit_chain_at(self._backend, run_id, *span) if span else []

    async def _catch_up(self) -> None:
        topic = self._backend.topology.status
        ticket = self._asked = self._asked + 1
        async with self._reading[topic]:
            if self._answered >= ticket:  # a reading that began after this call has served it too
                return
            asked = self._asked
            async for records in unread(self._backend.log, topic, self._offsets[topic]):
                self._write(_UPSERT, [row for record in records if (row := await self._row(record))])
            oldest = wall_clock_ms() - STATUS_DAYS * DAY_MS
            gone = f"DELETE FROM runs WHERE tenant = ? AND at < ? AND rank = {_ENDED}"
            self._write(gone, [(tenant, oldest) for tenant in self._backend.settings.tenants])
            self._answered = asked

    async def _row(self, record: Record) -> tuple[object, ...] | None:
        if (run := await value_in(record, RunStatus, self._backend.codec)) is None:
            return None
        words = "\n".join((run.run_id, run.id, run.agent, run.conversation, run.note)).casefold()
        top, at = "".join(run.ancestors[:1]), int(run.admitted_at.timestamp() * 1000)
        rank = _ENDED if run.ended else run.version
        return run.run_id, run.tenant, run.id, run.agent, run.status, top, at, rank, words, record.value

    def _write(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        self._db.execute("BEGIN")
        with self._db:
            self._db.executemany(statement, rows)

    async def _where(self, condition: str, *given: object) -> list[RunStatus]:
        rows = self._db.execute(f"SELECT record FROM runs WHERE {condition}", given).fetchall()
        return [await self._backend.codec.decode(record, RunStatus) for (record,) in rows]
