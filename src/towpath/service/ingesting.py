"""Sending changes to a tenant's topic of documents, and waiting until a worker has applied them."""

import asyncio
import contextlib
import math
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from towpath.backend import Backend
from towpath.connectors.log import MAX_RECORD_BYTES, Record
from towpath.errors import StepError, TowpathError
from towpath.harness.knowledge.changes import (
    Change,
    blob_purpose,
    change_id,
    change_key,
    change_purpose,
    objection,
)
from towpath.harness.knowledge.files import SourceDocument, Unreadable
from towpath.harness.knowledge.history import Version, read_history
from towpath.harness.knowledge.ingest import MAX_PROBLEMS_KEPT, Counts
from towpath.harness.knowledge.ledger import Ledger, Receipt, id_digest
from towpath.harness.knowledge.origins import Places, with_paths
from towpath.service.callers import RefusedError
from towpath.settings.fields import NAME
from towpath.settings.problems import suggestion
from towpath.settings.project import Settings

BATCH_CHARS = 200_000
BATCH_DOCUMENTS = 256
WINDOW_BYTES = 800_000  # sent and not yet applied; an interrupted command leaves no more than this to the workers
WINDOW_CHANGES = 1000
INLINE_BYTES = MAX_RECORD_BYTES * 9 // 10
POLL_S = 0.1
BLOB_REUSE_MS = 3 * 86_400_000  # so that a change still has most of its blob's life ahead

Pause = Callable[[], Awaitable[object]]


class NotYetAppliedError(TowpathError):
    """The change is not lost."""


@dataclass(frozen=True, kw_only=True)
class Options:
    public: bool = False
    retire_missing: bool = False
    effective_from: int = 0  # for documents with no such date of their own
    effective_until: int = 0


def check_names(settings: Settings, tenant: str, base: str) -> None:
    if not re.fullmatch(NAME, base):
        raise RefusedError("invalid", f"`{base}` cannot name a base; use up to 64 letters, digits, `_` and `-`")
    if tenant not in settings.tenants:
        remedy = suggestion(tenant, settings.tenants, "name it under `sources` or `documents` in towpath.yaml")
        raise RefusedError("invalid", f"the tenant `{tenant}` has no topic of documents; {remedy}")
    source = settings.all_documents[settings.documents_topic(tenant)]
    if source.tenant != tenant or source.base not in (None, base):
        raise RefusedError(
            "invalid", f"`documents` in towpath.yaml binds {source.topic} elsewhere; give that source another topic"
        )


async def load(
    backend: Backend,
    paths: Iterable[Path],
    root: Path,
    tenant: str,
    base: str,
    options: Options | None = None,
    *,
    advance: Callable[[int], object] = lambda _: None,
    pause: Pause | None = None,
) -> Counts:
    """Returns once every document is on the knowledge topic. `pause` is awaited while none has moved."""
    check_names(backend.settings, tenant, base)
    options, paths = options or Options(), list(paths)
    sender, places = _Sender(backend, tenant, advance, pause), Places(backend.keys, root)
    source = with_paths(paths, root)
    while batch := await asyncio.to_thread(_next_batch, source):
        for path, item in batch:
            if isinstance(item, SourceDocument):
                change = Change(
                    base=base,
                    id=item.id,
                    text=item.text,
                    title=item.title,
                    markdown=item.markdown,
                    public=options.public,
                    origin=places.origin(path),
                    effective_from=item.effective_from or options.effective_from,
                    effective_until=item.effective_until or options.effective_until,
                )
                if not (problem := objection(change)):
                    await sender.send(change, path)
                    continue
                item = Unreadable(path, problem)
            sender.counts.note(item)
            places.doubt(item.path, None if item.skipped else path)
        await sender.flush()
    await sender.finish()
    if options.retire_missing:
        await sender.retire_missing(base, paths, places)
    return sender.counts


async def retire(
    backend: Backend, tenant: str, base: str, document_id: str, effective_from: int = 0, *, wait_s: float | None = None
) -> bool:
    """False if it had been retired already."""
    await history(backend, tenant, base, document_id)
    change = Change(base=base, id=document_id, retire=True, effective_from=effective_from)
    return bool((await _apply(backend, tenant, change, wait_s, seal=False)).retired)


async def add(backend: Backend, tenant: str, change: Change, *, wait_s: float | None = None) -> Counts:
    """Returns once a worker has applied it. The whole change is encrypted, so none of it is raw on a topic."""
    check_names(backend.settings, tenant, change.base)
    if problem := objection(change):
        raise RefusedError("invalid", problem)
    return await _apply(backend, tenant, change, wait_s, seal=True)


async def _apply(backend: Backend, tenant: str, change: Change, wait_s: float | None, *, seal: bool) -> Counts:
    sender = _Sender(backend, tenant, lambda _: None, None)
    await sender.send(change, Path("the document"), seal=seal)
    await sender.finish(wait_s)
    if sender.counts.failed:
        raise RefusedError("invalid", str(sender.counts.problems[0]))
    return sender.counts


async def catalogue(backend: Backend, tenant: str, base: str) -> list[list[Version]]:
    """The versions of each document in a base, in order of id."""
    check_names(backend.settings, tenant, base)
    found = await read_history(backend.log, backend.codec, backend.topology.knowledge, tenant, base)
    if not found:
        remedy = f"fill it with `towpath ingest PATH --into {base}`"
        raise RefusedError("not_found", f"the knowledge base `{base}` is empty; {remedy}")
    return [found[name] for name in sorted(found)]


async def history(backend: Backend, tenant: str, base: str, document_id: str) -> list[Version]:
    """The id may be given with its personal data, or with the tokens."""
    known = {versions[0].document.id: versions for versions in await catalogue(backend, tenant, base)}
    found = known.get(document_id) or known.get(
        (await backend.vault().tokenise_document(tenant, document_id, "", ""))[0]
    )
    if not found:
        raise RefusedError("not_found", f"`{base}` has no document with that id; see `towpath documents list {base}`")
    return found


class _Sender:
    def __init__(self, backend: Backend, tenant: str, advance: Callable[[int], object], pause: Pause | None) -> None:
        self.counts = Counts()
        self._ledger = Ledger(backend.store, backend.log, backend.codec, backend.topology.knowledge)
        self._present: set[int] = set()  # hashes of each receipt's `document`, to keep a long run small
        self._failed_paths: set[Path] = set()
        self._backend, self._tenant, self._advance = backend, tenant, advance
        self._pause = pause or partial(asyncio.sleep, POLL_S)
        self._topic = backend.settings.documents_topic(tenant)
        self._headers = [("towpath-load", secrets.token_hex(8).encode())]  # no earlier run's receipt can match
        self._queued: list[tuple[Awaitable[int], Record, Path, int]] = []
        self._open: dict[str, tuple[Path, int]] = {}  # by change id
        self._bytes = 0

    async def send(self, change: Change, path: Path, *, seal: bool = False) -> None:
        while self._bytes >= WINDOW_BYTES or len(self._open) + len(self._queued) >= WINDOW_CHANGES:
            await self._collect()
        log, key, value = self._backend.log, change_key(change.base, change.id), msgspec.json.encode(change)
        if (size := len(value)) > INLINE_BYTES:
            value = msgspec.json.encode(replace(change, text="", text_blob=await self._sealed(change.text.encode())))
        partition, keys = log.partition_for(self._topic, key), self._backend.keys
        if seal:
            key, value = keys.digest("document key", key).encode(), keys.seal(change_purpose(self._tenant), value)
        record = Record(self._topic, partition, 0, key, value, self._headers)
        delivery = log.send(self._topic, key, value, partition=record.partition, headers=self._headers)
        self._queued.append((delivery, record, path, size))
        self._bytes += size

    async def flush(self) -> None:
        queued, self._queued = self._queued, []
        offsets = await asyncio.gather(*(delivery for delivery, *_ in queued))
        for (_, record, path, size), offset in zip(queued, offsets, strict=True):
            self._open[change_id(replace(record, offset=offset), self._backend.keys)] = path, size

    async def finish(self, wait_s: float | None = None) -> None:
        """`wait_s` runs from when Kafka has every change."""
        await self.flush()
        give_up_at = math.inf if wait_s is None else time.monotonic() + wait_s
        while self._open:
            if time.monotonic() > give_up_at:
                raise NotYetAppliedError("Kafka has the change, but no worker has applied it; see that one runs")
            await self._collect()

    async def retire_missing(self, base: str, paths: Iterable[Path], places: Places) -> None:
        """The documents that once came from these paths, and were surely not among those sent."""
        for path in self._failed_paths:
            places.doubt(path, path)
        backend, tenant, given = self._backend, self._tenant, {places.origin(path)[0] for path in paths}
        missing = {
            digest
            async for digest, head in self._ledger.heads(tenant, base)
            if given.intersection(head.origin)
            and not (head.retired or hash(digest) in self._present or places.in_doubt(head.origin))
        }
        topic = backend.topology.knowledge
        for _, _, document_id in await read_history(backend.log, backend.codec, topic, tenant, base) if missing else ():
            if id_digest(document_id) in missing:
                await self.send(Change(base=base, id=document_id, retire=True), Path(document_id))
        await self.finish()

    async def _collect(self) -> None:
        await self.flush()
        changes = list(self._open)
        receipts = zip(changes, await self._ledger.receipts(changes), strict=True)
        ended = [(self._open.pop(change), receipt) for change, receipt in receipts if receipt]
        for (path, size), receipt in ended:
            self._bytes -= size
            self._count(path, receipt)
        if ended:
            self._advance(len(ended))
        else:
            await self._pause()

    def _count(self, path: Path, receipt: Receipt) -> None:
        self.counts.count(receipt)
        self._present.add(hash(receipt.document))
        if receipt.outcome == "failed":
            self._failed_paths.add(path)
            if self.counts.failed <= MAX_PROBLEMS_KEPT:
                self.counts.problems.append(Unreadable(path, f"{receipt.cause}; see `towpath dlq list --stage index`"))

    async def _sealed(self, text: bytes) -> str:
        """Encryption never gives the same bytes twice, so each run over an unchanged book would add a blob."""
        backend, purpose = self._backend, blob_purpose(self._tenant)
        key = f"{backend.store.prefix}documents:1:blob:{backend.keys.digest(purpose, text)}"
        if known := await backend.store.command("GET", key):
            with contextlib.suppress(StepError):
                await backend.blobs.raw.get(known.decode())
                return str(known.decode())
        blob = await backend.blobs.raw.put(backend.keys.seal(purpose, text))
        await backend.store.command("SET", key, blob, "PX", BLOB_REUSE_MS)
        return blob


def _next_batch(
    source: Iterator[tuple[Path, SourceDocument | Unreadable]],
) -> list[tuple[Path, SourceDocument | Unreadable]]:
    batch, chars = [], 0
    for path, item in source:
        batch.append((path, item))
        chars += len(item.text) if isinstance(item, SourceDocument) else 0
        if chars >= BATCH_CHARS or len(batch) >= BATCH_DOCUMENTS:
            break
    return batch
