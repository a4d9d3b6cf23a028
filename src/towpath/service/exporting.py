"""Adding to an export whatever the audit topic has gained since the last time."""

import contextlib
import hashlib
import json
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cachetools import LRUCache
from msgspec.structs import replace

from towpath.backend import Backend, wall_clock_ms
from towpath.connectors.codec import CONFLUENT, frame_of
from towpath.connectors.log import Record
from towpath.errors import ProjectError, StepError
from towpath.harness.audit.archive import CHECKPOINTS, MANIFEST, RECORDS, Archive, File, Manifest
from towpath.harness.audit.chain import Parts
from towpath.harness.audit.checkpoints import Offsets
from towpath.harness.audit.columns import Format, Row, file_of, row_of
from towpath.harness.audit.verifier import BLOBS_REMEMBERED, blob_before
from towpath.schemas.catalog import SINGLE_OBJECT
from towpath.service.reading import unread
from towpath.service.verifying import Advance, Topics, unwatched, verify_export, with_checkpoints

if TYPE_CHECKING:
    from towpath.connectors.registry import Registry

FILE_BYTES = 16 * 2**20  # before compression; a reader holds one file at a time

log = logging.getLogger("towpath")


@dataclass(frozen=True)
class Exported:
    records: int  # added this time
    checkpoint: str
    key: str


async def export(
    backend: Backend,
    location: str,
    format: Format | None = None,
    registry: "Registry | None" = None,
    advance: Advance = unwatched,
) -> Exported:
    """`format` is by default the export's own, and Parquet for a new one."""
    archive, topology = Archive(location), backend.topology
    stored = await archive.place.read(MANIFEST)
    if stored is None and await archive.place.keys(RECORDS):
        raise ProjectError(f"{location} has {RECORDS}/ but no {MANIFEST}; restore that, or export to a new folder")
    manifest = (
        await _resumed(backend, archive) if stored else Manifest(topic=topology.audit_log, format=format or "parquet")
    )
    if format not in (None, manifest.format):
        raise ProjectError(f"{location} holds {manifest.format}; leave out --format, or export to a new folder")
    await backend.checkpoints(wall_clock_ms).cover()
    # A checkpoint goes in after the records that it lists, so that an export verifies wherever it is cut short.
    [listed_to] = (await backend.log.ends(topology.checkpoints)).values()
    writer = _Writer(backend, archive, manifest, stored, registry)
    added = await writer.add_records(advance)
    await writer.add_checkpoints(listed_to)
    await writer.commit(replace(writer.manifest, unfinished=False))
    return Exported(added, writer.manifest.checkpoint, backend.signer().public)


async def _resumed(backend: Backend, archive: Archive) -> Manifest:
    """Its manifest will be signed anew, so what that vouches for must be beyond doubt."""
    (manifest, signed), own = await archive.manifest(), backend.signer().public
    async with with_checkpoints(Topics.of(backend), [own], ()) as verifier:
        if not verifier.trusts(signed.key):
            raise ProjectError(
                f"{archive.location} is signed by another key, {signed.key[:16]}…; "
                "if that was yours, run `towpath audit retire` first, and otherwise export to a new folder"
            )
        if manifest.checkpoint and not verifier.has_checkpoint(manifest.checkpoint):
            raise ProjectError(
                f"the topic has lost checkpoint {manifest.checkpoint[:12]}, which {archive.location} has; "
                "keep that export as evidence, and export to a new folder"
            )
        keys = [own, *verifier.retired]
    if signed.key != own and (await verify_export(archive.location, keys, trust_columns=False)).problems:
        raise ProjectError(f"{archive.location} was changed under its old key; keep it, and export to a new folder")
    if manifest.unfinished and await archive.place.read(manifest.files[-1].name) is None:
        return replace(manifest, files=manifest.files[:-1])
    return manifest


class _Writer:
    def __init__(
        self, backend: Backend, archive: Archive, manifest: Manifest, stored: bytes | None, registry: "Registry | None"
    ) -> None:
        self.manifest = manifest
        self._backend, self._archive, self._stored, self._registry = backend, archive, stored, registry
        self._frames: set[bytes] = set()
        self._copied: LRUCache[str, bool] = LRUCache(BLOBS_REMEMBERED)

    async def add_records(self, advance: Advance) -> int:
        backend, transcripts = self._backend, self._backend.transcripts()
        rows: list[Row] = []
        ends, size, added = dict(self.manifest.ends(RECORDS)), 0, 0
        async for records in unread(backend.log, backend.topology.audit_log, ends):
            for record in records:
                await self._copy_blobs(record)
                rows.append(row := await row_of(record, backend.codec, transcripts))
                ends[record.partition] = record.offset + 1
                if (size := size + len(row.record) + len(row.detail)) >= FILE_BYTES:
                    await self._add(RECORDS, self.manifest.format, file_of(rows, self.manifest.format), ends)
                    rows, size = [], 0
            added += len(records)
            advance(len(records))
        if rows:
            await self._add(RECORDS, self.manifest.format, file_of(rows, self.manifest.format), ends)
        return added

    async def add_checkpoints(self, until: int) -> None:
        backend, lines, last = self._backend, bytearray(), None
        async for records in unread(backend.log, backend.topology.checkpoints, dict(self.manifest.ends(CHECKPOINTS))):
            for last in (record for record in records if record.offset < until):
                lines += (last.value or b"") + b"\n"
                if len(lines) >= FILE_BYTES:
                    await self._add(CHECKPOINTS, "jsonl", bytes(lines), {0: last.offset + 1})
                    lines.clear()
        if last and lines:
            await self._add(CHECKPOINTS, "jsonl", bytes(lines), {0: last.offset + 1})
        if last:
            self.manifest = replace(self.manifest, checkpoint=(last.key or b"").decode(errors="replace"))

    async def commit(self, manifest: Manifest) -> None:
        place = self._archive.place
        if await place.read(MANIFEST) != self._stored:
            raise ProjectError(f"another export is writing to {self._archive.location}; run one at a time")
        self.manifest = replace(manifest, schemas=manifest.schemas | await self._new_schemas())
        self._stored = self._backend.signer().document(self.manifest)[0] + b"\n"
        await place.write(MANIFEST, self._stored)

    async def _add(self, folder: str, suffix: str, data: bytes, ends: Offsets) -> None:
        name = f"{folder}/{1 + sum(file.is_in(folder) for file in self.manifest.files):08}.{suffix}"
        files = *self.manifest.files, File(name, hashlib.sha256(data).hexdigest(), dict(ends))
        await self.commit(replace(self.manifest, files=files, unfinished=True))
        await self._archive.place.write(name, data)

    async def _copy_blobs(self, record: Record) -> None:
        try:
            parts = Parts.of(record.value or b"")
            self._frames.add(parts.frame)
            for hash in parts.head().blobs:
                while hash and not self._copied.get(hash):
                    blob = await self._backend.blobs.get(hash)
                    self._copied[await self._archive.blobs.put(blob)] = True
                    with contextlib.suppress(StepError):  # a set-up has no frame
                        self._frames.add(frame_of(blob))
                    hash = await blob_before(blob, self._backend.codec)
        except StepError as error:
            log.warning("%s will not verify: %s", record.position, error)

    async def _new_schemas(self) -> dict[str, str]:
        wanted = {frame for frame in self._frames if frame.hex() not in self.manifest.schemas}
        texts = {}
        if wanted:
            async for records in self._backend.log.read(self._backend.topology.schemas):
                for record in records:
                    name = SINGLE_OBJECT.hex() + (record.key or b"").decode(errors="replace")
                    if record.value and any(name == frame.hex() for frame in wanted):
                        texts[name] = record.value.decode()
        for frame in (frame for frame in wanted if frame.startswith(CONFLUENT)):
            with contextlib.suppress(StepError):
                if self._registry:
                    parsed = await self._registry.schema(int.from_bytes(frame[1:]))
                    texts[frame.hex()] = json.dumps({k: v for k, v in parsed.items() if not k.startswith("__")})
        return texts
