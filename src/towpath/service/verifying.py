"""Verifying the audit topic or an export with public keys alone, and retiring a key."""

import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from towpath.backend import Backend, open_blobs, wall_clock_ms
from towpath.connectors.blobs import Blobs
from towpath.connectors.codec import Codec
from towpath.connectors.kafka_admin import KafkaAdmin
from towpath.connectors.kafka_config import ClientConfig
from towpath.connectors.kafka_log import KafkaLog
from towpath.connectors.log import Log, Record
from towpath.errors import ProjectError
from towpath.harness.audit.archive import CHECKPOINTS, MANIFEST, RECORDS, Archive, File, Manifest
from towpath.harness.audit.columns import Row, row_of, rows_in, stored_in
from towpath.harness.audit.verifier import Verdict, Verifier
from towpath.harness.context.transcripts import Transcripts
from towpath.service.reading import unread
from towpath.service.recordings import record_event
from towpath.settings.project import Settings
from towpath.topology.topics import Topology

Advance = Callable[[int], None]


@dataclass(frozen=True)
class Topics:
    """The part of a backend that needs no secret and no Redis. Nothing is written to it."""

    log: Log
    topology: Topology
    blobs: Blobs

    @classmethod
    def of(cls, backend: Backend) -> "Topics":
        return cls(backend.log, backend.topology, backend.blobs)


@contextlib.asynccontextmanager
async def open_topics(settings: Settings, root: Path, state: Path) -> AsyncIterator[Topics]:
    assert settings.kafka
    config, topology = ClientConfig(settings.kafka), Topology(settings)
    partitions = await (admin := KafkaAdmin(config)).partitions()
    if missing := [name for name in (topology.audit_log, topology.checkpoints) if name not in partitions]:
        raise ProjectError(f"Kafka lacks the topic {missing[0]}; check `prefix`, and that you may read it")
    with contextlib.closing(KafkaLog(config, admin, partitions, topology.unpartitioned)) as log:
        yield Topics(log, topology, open_blobs(settings, root, state))


def unwatched(_count: int) -> None:
    """In place of a progress bar."""


@contextlib.asynccontextmanager
async def with_checkpoints(topics: Topics, keys: Collection[str], kept: Collection[str]) -> AsyncIterator[Verifier]:
    topology = topics.topology
    codec = Codec(topics.log, topology.schemas)
    with contextlib.closing(Verifier(topology.audit_log, keys, topics.blobs, codec)) as verifier:
        async for records in topics.log.read(topology.checkpoints):
            for record in records:
                verifier.take_checkpoint(record.position, record.value or b"")
        verifier.check_checkpoints(kept)
        yield verifier


async def verify_topic(
    topics: Topics, keys: Collection[str], kept: Collection[str] = (), advance: Advance = unwatched
) -> Verdict:
    offsets: dict[int, int] = {}
    async with with_checkpoints(topics, keys, kept) as verifier:
        for _ in range(2):  # a record may have been compacted meanwhile, in favour of a copy past the end that was read
            async for records in unread(topics.log, topics.topology.audit_log, offsets):
                await verifier.take_records(records)
                advance(len(records))
            if not verifier.lacks_records():
                break
        return verifier.finish()


async def verify_export(
    location: str,
    keys: Collection[str],
    kept: Collection[str] = (),
    advance: Advance = unwatched,
    *,
    trust_columns: bool = True,
) -> Verdict:
    """A file that matches the signed manifest has the columns that its signer derived, so none is derived again."""
    archive = Archive(location)
    names = {name for folder in (RECORDS, CHECKPOINTS) for name in await archive.place.keys(folder)}
    names -= {f"{folder}/.DS_Store" for folder in (RECORDS, CHECKPOINTS)}  # macOS leaves one where a person looks
    manifest, signed = await archive.manifest()  # after the listing, since an export may be adding to both
    with contextlib.closing(Verifier(manifest.topic, keys, archive.blobs, manifest.codec())) as verifier:
        for name in sorted(names - {file.name for file in manifest.files}):
            verifier.report(name, "the manifest does not have this file: it was added")
        async for file, data, is_intact in _files(archive, manifest, CHECKPOINTS, verifier):
            if not is_intact:
                verifier.report(file.name, "this file was changed")
            for line, document in enumerate(data.splitlines(), 1):
                verifier.take_checkpoint(f"{file.name}:{line}", document)
        verifier.check_checkpoints(kept)
        if not verifier.trusts(signed.key) or signed.key in verifier.retired:
            verifier.report(
                MANIFEST, f"it is signed by {signed.key[:16]}…, which is retired or is not the key you gave"
            )
        async for file, data, is_intact in _files(archive, manifest, RECORDS, verifier):
            if is_intact and trust_columns:
                records = [row.as_record(file.name) for row in stored_in(data, manifest.format)]
            else:
                records = await _inspected(archive, manifest, file, data, verifier)
            await verifier.take_records(records)
            advance(len(records))
            if not is_intact:
                verifier.report(file.name, "this file was changed")
        verifier.verdict.unfinished = manifest.unfinished
        return verifier.finish()


async def _files(
    archive: Archive, manifest: Manifest, folder: str, verifier: Verifier
) -> AsyncIterator[tuple[File, bytes, bool]]:
    for file in (file for file in manifest.files if file.is_in(folder)):
        if (data := await archive.place.read(file.name)) is not None:
            yield file, data, file.matches(data)
        elif not manifest.may_lack(file):
            verifier.report(file.name, "this file was removed")


async def _inspected(archive: Archive, manifest: Manifest, file: File, data: bytes, verifier: Verifier) -> list[Record]:
    """Its records, having named each row that is not as an export would write it."""
    codec, records, reached = manifest.codec(), [], dict[int, int]()
    transcripts = Transcripts(archive.blobs, codec)
    for number, row in enumerate(rows_in(data, manifest.format), 1):
        if row is None or not 0 <= row.partition < 2**31 or not 0 <= row.offset < 2**63:
            verifier.report(f"{file.name}:{number}", "this is not a row of an export")
            continue
        place, record = f"{file.name}:{number} ({row.key[:80]})", row.as_record(file.name)
        if columns := _differences(row, await row_of(record, codec, transcripts)):
            verifier.report(place, f"its signed record does not say what these columns do: {', '.join(columns)}")
        if row.offset <= reached.get(row.partition, -1):
            verifier.report(place, "this row is out of order")
        reached[row.partition] = row.offset
        records.append(record)
    return records


def _differences(row: Row, derived: Row) -> Sequence[str]:
    return [name for name in Row.__struct_fields__ if getattr(row, name) != getattr(derived, name)]


async def retire(backend: Backend, key: str, by: str) -> Verdict:
    """The present key vouches for what `key` has signed so far. Nothing is done if the verdict has problems."""
    topics, own = Topics.of(backend), backend.signer().public
    if key == own:
        raise ProjectError("that is the key in use; first give every worker a new `audit.secret`, and set it here too")
    async with with_checkpoints(topics, [own], ()) as verifier:
        if key in verifier.retired:
            raise ProjectError("that key is retired already")
    verdict = await verify_topic(topics, [own, key])
    if not verdict.problems:
        await record_event(backend, "retire_key", by, [{"key": key, "successor": own}])
        async with with_checkpoints(topics, [own, key], ()) as verifier:
            verdict.last_checkpoint = (await backend.checkpoints(wall_clock_ms).retire(key, verifier.loose_ends())).hash
    return verdict
