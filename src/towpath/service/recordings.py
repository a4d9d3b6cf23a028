"""Ended runs, read back whole from the audit log, and the way to put an event of one's own on it."""

import contextlib
import hashlib
import logging
import secrets
import sqlite3
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeAlias

import msgspec

from towpath.backend import Backend
from towpath.connectors.blobs import Blobs
from towpath.connectors.codec import Codec
from towpath.connectors.log import Record
from towpath.errors import StepError
from towpath.harness.audit.archive import Archive
from towpath.harness.context.transcripts import Transcripts
from towpath.harness.delivery.status import moment
from towpath.schemas.envelope import Message, Segment, Task
from towpath.schemas.records import AuditRecord
from towpath.service.reading import value_in

SHORT_ID_CHARS = 12  # as commands print a run's id
FACTS_IN_A_RECORD = 2000  # small ones, such as a token with its run: far below a record's limit

Origin: TypeAlias = Backend | Path | str  # the audit topic, without Redis; or an export's folder or bucket

log = logging.getLogger("towpath")


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A run must meet every condition that is given."""

    ids: Collection[str] = frozenset()  # of runs or of requests
    since: datetime | None = None  # admitted then or later; with a time zone
    until: datetime | None = None  # admitted before then
    offsets: range | None = None  # of the request, on its ingress topic
    partition: int | None = None  # likewise
    agent: str = ""
    tenant: str = ""
    sample: float = 1.0  # the share to take. One seed takes the same runs from any origin, and a team together
    seed: int = 0
    children: bool = False  # also the runs that worked for others. One that is named in `ids` always counts

    def takes(self, task: Task) -> bool:
        names = task.run_id, task.run_id[:SHORT_ID_CHARS]
        if task.ancestors and not (self.children or any(name in self.ids for name in names)):
            return False
        if self.ids and not any(name in self.ids for name in (*names, task.request_id, *task.ancestors)):
            return False
        if self.agent not in ("", task.agent, *task.path) or self.tenant not in ("", task.tenant):
            return False
        admitted = moment(task.admitted_at)
        if (self.since and admitted < self.since) or (self.until and admitted >= self.until):
            return False
        return self._has_position(task.position) and self._draws((*task.ancestors, task.run_id)[0])

    def _has_position(self, position: str) -> bool:
        if self.offsets is None and self.partition is None:
            return True
        partition, _, offset = position.partition(":")[2].partition(":")
        if not (partition.isdecimal() and offset.isdecimal()):  # no request began it
            return False
        return self.partition in (None, int(partition)) and (self.offsets is None or int(offset) in self.offsets)

    def _draws(self, run_id: str) -> bool:
        return int.from_bytes(hashlib.sha256(f"{self.seed} {run_id}".encode()).digest()[:6]) < self.sample * 2**48


@dataclass(frozen=True, slots=True)
class Recording:
    task: Task  # without `content_hash`, `conversation_key` and `subject_key`, which the log never holds
    decision: AuditRecord
    messages: tuple[Message, ...]  # all of them, those in blobs too


def blobs_of(origin: Origin) -> Blobs:
    """Where `Task.setup` is found."""
    return origin.blobs if isinstance(origin, Backend) else Archive(str(origin)).blobs


def _name_it(task: Task, error: StepError) -> None:
    log.warning("run %s is left out: %s", task.run_id, error)


async def recordings(
    origin: Origin, selection: Selection, unreadable: Callable[[Task, StepError], None] = _name_it
) -> AsyncIterator[Recording]:
    """Each run once, in the order in which its partition has it. A run that cannot be read is left out."""
    batches: AsyncIterator[Sequence[Record]]
    if isinstance(origin, Backend):
        batches, codec = origin.log.read(origin.topology.audit_log), origin.codec
    else:
        archive = Archive(str(origin))
        manifest, _ = await archive.manifest()
        batches, codec = archive.records(manifest), manifest.codec()
    transcripts = Transcripts(blobs_of(origin), codec)
    with contextlib.closing(sqlite3.connect("")) as seen:  # a temporary file, so that memory stays flat
        seen.execute("CREATE TABLE runs (id TEXT PRIMARY KEY) WITHOUT ROWID")
        async for task, record in _decisions(batches, codec, selection):
            if not seen.execute("INSERT OR IGNORE INTO runs VALUES (?)", (task.run_id,)).rowcount:
                continue
            try:
                decision = await codec.decode(record.value or b"", AuditRecord)
                messages = await transcripts.load(Segment(earlier=decision.earlier, messages=decision.messages))
            except StepError as error:
                unreadable(task, error)
            else:
                yield Recording(task, decision, messages)


async def _decisions(
    batches: AsyncIterator[Sequence[Record]], codec: Codec, selection: Selection
) -> AsyncIterator[tuple[Task, Record]]:
    """A run's two records lie close together, though compaction after a crash can leave the second one first."""
    tasks: dict[bytes, Task] = {}
    decisions: dict[bytes, Record] = {}
    async for records in batches:
        for record in records:
            run, _, sequence = (record.key or b"").rpartition(b"/")
            if sequence == b"1" and run in tasks:  # not decoded yet, since the run may not be selected
                decisions[run] = record
            elif sequence in (b"0", b"1") and (one := await value_in(record, AuditRecord, codec)):
                if one.task:
                    tasks[run] = one.task
                elif one.kind == "decision":
                    decisions[run] = record
            if run in tasks and run in decisions:
                task, decision = tasks.pop(run), decisions.pop(run)
                if selection.takes(task):
                    yield task, decision


async def record_event(backend: Backend, kind: str, by: str, facts: Sequence[object]) -> str:
    """Durable on return. Gives the id of the chain, which has no record if there are no facts."""
    chain, audit_log, starts = secrets.token_hex(16), backend.audit_log(), range(0, len(facts), FACTS_IN_A_RECORD)
    pages = [msgspec.json.encode({"by": by, "facts": facts[start : start + FACTS_IN_A_RECORD]}) for start in starts]
    await audit_log.append(chain, audit_log.event(chain, kind, datetime.now(UTC), pages))
    return chain
