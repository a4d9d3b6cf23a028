"""Each kind of tampering, at seeded random places, on the topic and in both formats of an export."""

import random
import shutil
from dataclasses import replace

import msgspec
import pytest
from msgspec.structs import replace as changed

from tests.audit.rig import CHECKPOINTS, LOG, GappedLog, cover, echo, filled, told, verdict_on, with_secret
from towpath.connectors.blobs import Blobs
from towpath.errors import ProjectError
from towpath.harness.audit.archive import Archive
from towpath.harness.audit.checkpoints import Checkpoint
from towpath.harness.audit.columns import Row, file_of, rows_in
from towpath.harness.delivery.status import moment
from towpath.service.exporting import export
from towpath.service.verifying import verify_export

TRIES = 12


def flipped(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]


# Each changes the records of one partition, and gives the key that the verdict must name.
def edit(records, at, chance, forger):
    records[at] = changed(records[at], value=flipped(records[at].value, chance))
    return records[at].key


def remove(records, at, chance, forger):
    return records.pop(at).key


def remove_run(records, at, chance, forger):
    run = records[at].key.split(b"/")[0]
    records[:] = [record for record in records if not record.key.startswith(run)]
    return run


def cut_tail(records, at, chance, forger):
    key = records[at].key
    del records[at:]
    return key


def reorder(records, at, chance, forger):
    other = chance.choice([one for one in range(len(records)) if one != at])
    one, two = records[at], records[other]
    records[at], records[other] = changed(two, offset=one.offset), changed(one, offset=two.offset)
    return one.key


def forge_over(records, at, chance, forger):
    [value] = forger.event(records[at].key.decode().split("/")[0], "decision", moment(0), [b"{}"])
    records[at] = changed(records[at], value=value)
    return records[at].key


def forge_new(records, at, chance, forger):
    [value] = forger.event("made-up", "decision", moment(0), [b"{}"])
    records.append(changed(records[-1], offset=records[-1].offset + 1, key=b"made-up/0", value=value))
    return b"made-up/0"


def copy_under_another_key(records, at, chance, forger):
    records.append(changed(records[at], offset=records[-1].offset + 1, key=b"other/0"))
    return b"other/0"


def delete_by_tombstone(records, at, chance, forger):
    records.append(changed(records[at], offset=records[-1].offset + 1, value=None))
    return records[at].key


KINDS = edit, remove, remove_run, cut_tail, reorder, forge_over, forge_new, copy_under_another_key, delete_by_tombstone


def tampered(backend, kind, chance):
    log = GappedLog(backend.log)
    records = chance.choice([records for records in log.topics[LOG] if len(records) > 1])
    key = kind(records, chance.randrange(len(records)), chance, with_secret(backend, "f").audit_log())
    return replace(backend, log=log), key.decode()


async def test_tampering_with_the_topic_is_caught_and_placed(start):
    backend, chance = (await filled(start)).backend, random.Random(1)
    assert told(await verdict_on(backend)) == ""
    for kind in KINDS * TRIES:
        victim, key = tampered(backend, kind, chance)
        assert key in told(await verdict_on(victim)), kind.__name__


async def test_a_checkpoint_cannot_be_edited_or_removed(start):
    backend, chance = (await filled(start)).backend, random.Random(2)
    kept = await cover(backend)
    for kind in (edit, remove, cut_tail) * TRIES:
        log = GappedLog(backend.log)
        [records] = log.topics[CHECKPOINTS]
        kind(records, chance.randrange(len(records)), chance, None)
        assert "checkpoint" in told(await verdict_on(replace(backend, log=log), kept)), kind.__name__


@pytest.mark.parametrize("numbers", [{"entries": [(0, 2**63, "key", "hash")]}, {"ends": {2**63: 0}}])
async def test_a_forged_checkpoint_is_named_whatever_its_numbers(start, numbers):
    backend = (await start(echo())).backend
    forged = changed(Checkpoint(at=0, previous="", starts={}, ends={}, entries=[]), **numbers)
    backend.log.send(CHECKPOINTS, b"forged", with_secret(backend, "f").signer().document(forged)[0])
    assert "this checkpoint was edited or forged" in told(await verdict_on(backend))


async def test_a_blob_that_a_record_names_cannot_be_edited_or_removed(start, tmp_path):
    backend = (await filled(start)).backend
    await export(backend, str(tmp_path / "x"))
    blobs = [path for path in (tmp_path / "x/blobs").rglob("*") if path.is_file()]
    assert len(blobs) == 2, "a set-up and a long transcript"
    for path in blobs:
        whole = path.read_bytes()
        for damage, fate in ((lambda p: p.write_bytes(b"other"), "edited"), (lambda p: p.unlink(), "removed")):
            damage(path)
            on_topic = await verdict_on(replace(backend, blobs=Blobs(str(tmp_path / "x/blobs"))))
            for verdict in (on_topic, await verify_export(str(tmp_path / "x"), [backend.signer().public])):
                assert f"its blob {path.name} was {fate}" in told(verdict)
        path.write_bytes(whole)


def rows_from(records, originals):
    known = {row.record: row for row in originals}
    return [
        changed(
            known.get(one.value, originals[0]),
            partition=one.partition,
            offset=one.offset,
            key=one.key.decode(),
            record=one.value or b"",
        )
        for one in records
    ]


@pytest.mark.heavy
@pytest.mark.parametrize("format", ["parquet", "jsonl"])
async def test_tampering_with_an_exports_rows_or_columns_is_caught_and_placed(start, tmp_path, format):
    backend, chance, folder = (await filled(start)).backend, random.Random(3), str(tmp_path / "x")
    await export(backend, folder, format)
    path, keys = tmp_path / f"x/records/00000001.{format}", [backend.signer().public]
    rows = rows_in(path.read_bytes(), format)
    assert told(await verify_export(folder, keys, trust_columns=False)) == ""

    for kind in KINDS * (TRIES // 2):
        victim, key = tampered(backend, kind, chance)
        path.write_bytes(file_of(rows_from(victim.log.records(LOG), rows), format))
        assert key in told(await verify_export(folder, keys)), kind.__name__

    for field in msgspec.structs.fields(Row)[4:]:
        at = chance.randrange(len(rows))
        other = {"at": moment(5), "confidence": 0.123}.get(field.name, 77 if field.type is int else "other")
        path.write_bytes(file_of([*rows[:at], changed(rows[at], **{field.name: other}), *rows[at + 1 :]], format))
        first = (await verify_export(folder, keys)).findings[0]
        assert (first.place.split()[0], first.problem.split()[-1]) == (f"records/{path.name}:{at + 1}", field.name)

    path.write_bytes(file_of(rows[::-1], format))
    assert "out of order" in told(await verify_export(folder, keys))


async def is_refused(folder, key):
    try:
        return (await verify_export(str(folder), [key])).problems > 0
    except ProjectError as error:
        return "manifest.json" in str(error)


@pytest.mark.parametrize("format", ["parquet", "jsonl"])
async def test_no_file_of_an_export_can_be_changed_cut_removed_or_added(start, tmp_path, format):
    harness, chance, folder = await filled(start), random.Random(4), tmp_path / "x"
    await export(harness.backend, str(folder), format)
    await harness.ask("shop", "One more")
    key = (await export(harness.backend, str(folder))).key
    for path in [path for path in sorted(folder.rglob("*")) if path.is_file()]:
        whole = path.read_bytes()
        for data in (*(flipped(whole.rstrip(), chance) for _ in range(4)), whole[: len(whole) // 2], b""):
            path.write_bytes(data)
            assert await is_refused(folder, key), path
        path.unlink()
        assert await is_refused(folder, key), path
        path.write_bytes(whole)
    assert not await is_refused(folder, key)
    shutil.copy(folder / f"records/00000001.{format}", folder / f"records/00000003.{format}")
    assert await is_refused(folder, key)


async def test_a_forger_cannot_sign_the_manifest_anew_nor_have_an_export_do_it(start, tmp_path):
    backend, folder = (await filled(start)).backend, str(tmp_path / "x")
    await export(backend, folder)
    manifest, _ = await Archive(folder).manifest()
    (tmp_path / "x/manifest.json").write_bytes(with_secret(backend, "f").signer().document(manifest)[0] + b"\n")

    assert "manifest.json: it is signed by" in told(await verify_export(folder, [backend.signer().public]))
    with pytest.raises(ProjectError, match="signed by another key"):
        await export(backend, folder)
