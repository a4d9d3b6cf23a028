"""Writes documents straight to a knowledge topic, for tests and benchmarks that run no worker.

The versions are those that the `index` consumer would make, but they are neither audited nor entered in its ledger.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from towpath.connectors.codec import Codec
from towpath.connectors.log import Log
from towpath.harness.knowledge.changes import Change
from towpath.harness.knowledge.drafts import Clean, Draft, Drafter, state_of, volumes_of
from towpath.harness.knowledge.files import SourceDocument, Unreadable
from towpath.harness.knowledge.history import read_history
from towpath.harness.knowledge.ledger import Head, Receipt, changes_nothing, head_of
from towpath.schemas.knowledge import document_key

if TYPE_CHECKING:
    from towpath.connectors.embedder import Embedder

BATCH_CHARS = 200_000
BATCH_DOCUMENTS = 256
MAX_PROBLEMS_KEPT = 1000


@dataclass
class Counts:
    added: int = 0  # new versions, acknowledged by the broker
    unchanged: int = 0
    retired: int = 0
    chunks: int = 0  # of those added
    unreadable: int = 0  # files and rows
    skipped: int = 0  # files of other kinds, in a folder
    failed: int = 0  # changes that became dead letters
    problems: list[Unreadable] = field(default_factory=list)  # the first of each of those three

    @property
    def documents(self) -> int:
        return self.added + self.unchanged

    def count(self, receipt: Receipt) -> None:
        setattr(self, receipt.outcome, getattr(self, receipt.outcome) + 1)
        self.chunks += receipt.chunks

    def note(self, problem: Unreadable) -> None:
        self.skipped += problem.skipped
        self.unreadable += not problem.skipped
        if (self.skipped if problem.skipped else self.unreadable) <= MAX_PROBLEMS_KEPT:
            self.problems.append(problem)


def change_for(document: SourceDocument, base: str) -> Change:
    return Change(
        base=base,
        id=document.id,
        text=document.text,
        title=document.title,
        markdown=document.markdown,
        effective_from=document.effective_from,
        effective_until=document.effective_until,
    )


async def ingest(
    documents: Iterable[SourceDocument | Unreadable],
    *,
    log: Log,
    codec: Codec,
    topic: str,
    embedder: "Embedder",
    tenant: str,
    base: str,
    clean: Clean | None,
    progress: Callable[[Counts], None] | None = None,
    clock: Callable[[], float] = time.time,
) -> Counts:
    """Write the next version of each document that has changed. `clean` tokenises personal data."""
    counts, drafter, source = Counts(), Drafter(embedder), iter(documents)
    history = await read_history(log, codec, topic, tenant, base)
    heads = {name[2]: head_of(versions) for name, versions in history.items()}
    while batch := await asyncio.to_thread(_next_batch, source, counts):
        drafts = []
        for given in batch:
            document, passages = await drafter.draft(tenant, change_for(given, base), clean)
            head = heads.get(document.id)
            if changes_nothing(head, document):
                counts.count(Receipt("unchanged"))
                continue
            head = heads[document.id] = Head(head.version + 1 if head else 1, state_of(document))
            drafts.append(Draft(replace(document, version=head.version, ingested_at=int(clock() * 1000)), passages))
        deliveries = []
        for whole in await asyncio.gather(*map(drafter.embedded, drafts)):
            partition = log.partition_for(topic, document_key(tenant, base, whole.id))
            for volume in volumes_of(whole):
                key = document_key(tenant, base, whole.id, whole.version, volume.volume)
                deliveries.append(log.send(topic, key, codec.encode(volume, topic), partition=partition))
            counts.count(Receipt("added", chunks=len(whole.chunks)))
        await asyncio.gather(*deliveries)
        if progress:
            progress(counts)
    return counts


def _next_batch(source: Iterator[SourceDocument | Unreadable], counts: Counts) -> list[SourceDocument]:
    batch, chars = [], 0
    for item in source:
        if isinstance(item, Unreadable):
            counts.note(item)
            continue
        batch.append(item)
        chars += len(item.text)
        if chars >= BATCH_CHARS or len(batch) >= BATCH_DOCUMENTS:
            break
    return batch
