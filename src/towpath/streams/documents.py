"""index: a change to a document, from its ingress topic to the audit log and then the knowledge topic.

docs/documents.md says what follows from a crash at each point.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from datetime import datetime
from functools import partial

import msgspec
from msgspec.structs import replace

from towpath.connectors.log import Record
from towpath.connectors.patience import patiently
from towpath.errors import ProjectError, StepError
from towpath.harness.audit.chain import hash_of
from towpath.harness.delivery.status import moment
from towpath.harness.guards.finder import find
from towpath.harness.guards.keys import Keys
from towpath.harness.knowledge.changes import Change, blob_purpose, change_id, change_purpose, read_change
from towpath.harness.knowledge.drafts import Draft, Drafter, state_of, volumes_of
from towpath.harness.knowledge.history import STAMP_HEADER, Name, Stamp
from towpath.harness.knowledge.ledger import Head, Ledger, Receipt, Unsent, changes_nothing, id_digest
from towpath.schemas.knowledge import Document, document_key
from towpath.streams import dead_letters
from towpath.streams.services import Services
from towpath.streams.turnstiles import Order
from towpath.topology.routes import INDEX

WORKING_CHARS = 600_000  # of the documents between tokenising and the broker; enough to keep the model busy
LEAST_CHARS = 1000  # what the shortest counts for: a vector costs the same whatever its text
MOST_CHARS = WORKING_CHARS * 3 // 5  # and the longest: one book at a time, with room for others beside it
AUDIT_KIND = "document"
REDRIVE_HEADER = "towpath-redrive"

logger = logging.getLogger("towpath")


async def redrive_change(record: Record, failed_at: datetime, services: Services) -> None:
    """Sends a failed change again, with its first position and time, so that it gives way to those that came after."""
    stamp = msgspec.json.encode(_stamp_of(record, services.keys, round(failed_at.timestamp() * 1000))[0])
    headers = [(REDRIVE_HEADER, services.keys.seal(REDRIVE_HEADER, stamp))]  # sealed: any producer can write headers
    await services.log.send(record.topic, record.key or b"", record.value, partition=record.partition, headers=headers)


def _stamp_of(record: Record, keys: Keys, at: int) -> tuple[Stamp, bool]:
    """With whether the record is a redrive."""
    if sealed := dict(record.headers).get(REDRIVE_HEADER):
        with contextlib.suppress(StepError, ProjectError):
            return msgspec.json.decode(keys.unseal(REDRIVE_HEADER, sealed), type=Stamp), True
    return Stamp(change_id(record, keys), record.topic, record.partition, record.offset, at), False


class DocumentIntake:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._ledger = Ledger(services.store, services.log, services.codec, services.topology.knowledge)
        self._drafter = Drafter(services.embedder)
        self._documents = Order()
        self._room = _Room(WORKING_CHARS)
        self._looking_back = asyncio.Lock()

    async def apply(self, record: Record) -> None:
        services = self._services
        stamp, redriven = _stamp_of(record, services.keys, services.now_ms())
        async with self._failing_for_good(stamp):
            source = services.topology.documents[record.topic]
            own = record.topic == services.project.settings.documents_topic(source.tenant)
            if own and record.value and services.keys.has_sealed(record.value):
                record = replace(record, value=services.keys.unseal(change_purpose(source.tenant), record.value))
            change = read_change(record, source, own=own)
        size = MOST_CHARS if change.text_blob else min(max(len(change.text), LEAST_CHARS), MOST_CHARS)
        # Steps start in offset order and nothing above has waited, so a document's changes join in that order.
        place = self._documents.join((source.tenant, change.base, change.id))
        async with place, self._room.taken(size), self._failing_for_good(stamp):
            if redriven:
                await self._ledger.reopen(stamp.change)
            # The embedder may be out of reach. All of this is safe to repeat.
            await patiently(partial(self._apply, source.tenant, change, replace(stamp, origin=change.origin), redriven))

    @contextlib.asynccontextmanager
    async def _failing_for_good(self, stamp: Stamp) -> AsyncIterator[None]:
        """A redelivery must fail too. If it succeeded, it would undo the changes that came after it."""
        try:
            yield
        except Exception as error:
            mistake = StepError("misconfigured", str(error)) if isinstance(error, ProjectError) else None
            fault = mistake or dead_letters.as_step_error(error, INDEX)
            await self._ledger.fail(stamp.change, fault.code, str(fault))
            raise fault from None

    async def _apply(self, tenant: str, change: Change, stamp: Stamp, redriven: bool) -> None:
        draft = await self._draft(tenant, change)
        name = tenant, change.base, draft.document.id
        digest = id_digest(draft.document.id)
        whole: Document | None = None
        while True:  # each further round follows a step forward, by this writer or another
            entry = await self._ledger.look(name, stamp.change)
            head = entry.head
            applied = (head.applied if head else {}) | {
                f"{stamp.topic}:{stamp.partition}": (stamp.offset, stamp.change, stamp.at)
            }
            if entry.unsent:
                await self._send(name, entry.unsent)
                if entry.unsent.change == stamp.change:
                    return
            elif entry.receipt:
                if entry.receipt.outcome == "failed":
                    raise StepError(entry.receipt.code, entry.receipt.cause)
                return
            elif (overtaken := await self._is_overtaken(stamp, head, redriven)) or changes_nothing(
                head, draft.document
            ):
                # Even a change with no effect is noted: an older one that is redriven must not undo it.
                moved = (
                    None if overtaken else replace(head or Head(retired=True), origin=change.origin, applied=applied)
                )
                if await self._ledger.claim(name, stamp.change, entry, moved, Receipt("unchanged", digest)):
                    return
            else:
                whole = whole or await self._drafter.embedded(draft)
                head = head or Head()
                moved = Head(head.version + 1, state_of(whole), change.retire, change.origin, applied)
                unsent = self._records(replace(whole, version=moved.version), stamp)
                receipt = Receipt("retired" if change.retire else "added", digest, len(whole.chunks))
                if await self._ledger.claim(name, stamp.change, entry, moved, receipt, unsent):
                    await self._send(name, unsent)
                    return

    async def _draft(self, tenant: str, change: Change) -> Draft:
        services = self._services
        if change.text_blob:
            text = services.keys.unseal(blob_purpose(tenant), await services.blobs.raw.get(change.text_blob))
            change = replace(change, text=text.decode())
        as_it_is = change.public
        if change.retire:  # a tombstone cannot say whether its document's id was tokenised
            head = (await self._ledger.look((tenant, change.base, change.id))).head
            as_it_is = head is not None and head.version > 0
        return await self._drafter.draft(
            tenant, change, None if as_it_is else partial(services.vault.tokenise_document, tenant)
        )

    async def _is_overtaken(self, stamp: Stamp, head: Head | None, redriven: bool) -> bool:
        """Whether this change or a later one was applied. It is asked where no receipt says so."""
        elsewhere = dict(head.applied if head else {})
        offset, applied, _ = elsewhere.pop(f"{stamp.topic}:{stamp.partition}", (-1, "", 0))
        # Offsets order one partition; between two, only the time can. A dead letter outlasts the ingress records.
        if redriven and (offset > stamp.offset or any(at > stamp.at for *_, at in elsewhere.values())):
            logger.warning(
                "the change from %s:%d:%d is left out: a later one replaced it",
                stamp.topic,
                stamp.partition,
                stamp.offset,
            )
            return True
        if offset <= stamp.offset:
            return applied == stamp.change
        # A higher offset proves nothing if the ingress topic has been made anew, so the record itself must be there.
        log = self._services.log
        async with self._looking_back:
            batches = log.read(stamp.topic, {stamp.partition: offset})
            async with contextlib.aclosing(batches):
                async for records in batches:
                    return change_id(records[0], self._services.keys) == applied
        return False

    def _records(self, whole: Document, stamp: Stamp) -> Unsent:
        codec, topology = self._services.codec, self._services.topology
        whole = replace(whole, ingested_at=self._services.now_ms())
        shown = whole.id
        # The audit log is kept for good, so it gets no e-mail address or the like even from a public id.
        for one in reversed(find(shown, self._services.project.settings.pii.regions) if whole.public else []):
            shown = f"{shown[: one.start]}[{one.kind}]{shown[one.end :]}"
        facts = _audit_facts(replace(whole, id=shown), stamp)
        [audit] = self._services.audit_log.event(stamp.change, AUDIT_KIND, moment(whole.ingested_at), [facts])
        volumes = [
            (
                document_key(whole.tenant, whole.base, whole.id, whole.version, volume.volume),
                codec.encode(volume, topology.knowledge),
            )
            for volume in volumes_of(whole)
        ]
        return Unsent(stamp.change, audit, msgspec.json.encode(replace(stamp, audit_hash=hash_of(audit))), volumes)

    async def _send(self, name: Name, unsent: Unsent) -> None:
        log, topology = self._services.log, self._services.topology
        await self._services.audit_log.append(unsent.change, [unsent.audit])
        partition, headers = log.partition_for(topology.knowledge, document_key(*name)), [(STAMP_HEADER, unsent.stamp)]
        offset = 0
        for key, value in unsent.volumes:
            offset = await log.send(topology.knowledge, key, value, partition=partition, headers=headers)
        await self._ledger.sent(name, unsent.change, offset)


def _audit_facts(whole: Document, stamp: Stamp) -> bytes:
    """For a chain of one record, whose hash the version carries."""
    kept = "tenant base id version effective_from effective_until retired public content_hash embedder"
    facts = {field: getattr(whole, field) for field in kept.split()}
    facts |= {"chunks": len(whole.chunks), "position": f"{stamp.topic}:{stamp.partition}:{stamp.offset}"}
    return msgspec.json.encode(facts)


class _Room:
    """A fair semaphore whose holders differ in size."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._door = asyncio.Lock()
        self._freed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def taken(self, size: int) -> AsyncIterator[None]:
        async with self._door:
            while self._free < size:
                self._freed.clear()
                await self._freed.wait()
            self._free -= size
        try:
            yield
        finally:
            self._free += size
            self._freed.set()
