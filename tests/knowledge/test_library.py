import shutil

import msgspec
import pytest

from tests.knowledge.conftest import TOPIC, eventually, search
from towpath.errors import UnreachableError
from towpath.harness.knowledge.files import SourceDocument

TOKEN = "<EMAIL_3fa91c0b7e2d4a55>"
NOTES = {f"note-{number}": f"Lock {number} is closed for repairs." for number in range(12)}


async def everything(library, tenant="acme", bases=("kb",)):
    return {hit.name: hit.text for hit in await search(library, tenant, bases, "anything", 1000)}


async def test_search_finds_by_meaning_and_by_exact_code(shelf):
    await shelf.add({**NOTES, "pets": "Dogs are welcome aboard.", "part": "Order the valve XK4471 from the yard."})
    library = await shelf.open()
    (hit,) = await search(library, "acme", ["kb"], "may I bring my puppy", 1)
    assert (hit.kind, hit.id, hit.name, hit.text) == ("evidence", "pets#1", "pets", "Dogs are welcome aboard.")
    assert (await search(library, "acme", ["kb"], "xk4471", 1))[0].name == "part"
    assert await search(library, "acme", [], "puppy", 5) == []


@pytest.mark.heavy
async def test_a_document_over_one_record_is_found_whole_and_replaced_whole(shelf):
    text = "".join(f"# Part {number}\nBerth {number}.\n" for number in range(700))
    await shelf.add([SourceDocument("big", text, markdown=True)])
    assert len(shelf.log.kept()) == 2
    library = await shelf.open()
    assert await library.bases("acme") == {"kb": 700}
    await shelf.add({"big": "Now short."})
    await eventually(lambda: everything(library), {"big": "Now short."})
    assert await library.bases("acme") == {"kb": 1}


async def test_cleaned_values_stay_off_the_topic_and_their_tokens_are_searchable(shelf):
    async def clean(*texts):
        return [text.replace("kim@example.com", TOKEN) for text in texts]

    others = {f"other-{number}": f"Write to <EMAIL_{number:016x}> about keys." for number in range(20)}
    await shelf.add(others)
    await shelf.add([SourceDocument("kim@example.com", "Moored: kim@example.com", "For kim@example.com")], clean=clean)
    assert not any(b"example.com" in record.key + record.value for record in shelf.log.kept())
    library = await shelf.open()
    assert TOKEN in [hit.name for hit in await search(library, "acme", ["kb"], TOKEN, 3)]


async def test_processes_take_separate_slots_and_a_restart_reads_only_what_is_new(shelf, tmp_path):
    await shelf.add(NOTES)
    first, second = await shelf.open(tmp_path), await shelf.open(tmp_path)
    assert await everything(first) == await everything(second) == NOTES
    await first.close()
    await second.close()
    await shelf.add({"new": "New."})
    shelf.log.delivered = 0
    assert await everything(await shelf.open(tmp_path)) == NOTES | {"new": "New."}
    assert shelf.log.delivered == 3  # the new record, and one that identifies each partition
    assert sorted(slot.name for slot in tmp_path.iterdir()) == ["0", "1"]


@pytest.mark.heavy
@pytest.mark.parametrize("harm", ["no bookmark", "torn bookmark", "old format", "no seal", "no shard", "garbled shard"])
async def test_a_harmed_slot_is_filled_again(shelf, tmp_path, harm):
    await shelf.add(NOTES)
    await (await shelf.open(tmp_path)).close()
    bookmark, (shard,) = tmp_path / "0/bookmark.json", tmp_path.glob("0/shard*")
    match harm:
        case "no bookmark":
            bookmark.unlink()
        case "torn bookmark":
            bookmark.write_text(bookmark.read_text()[:30])
        case "old format":
            bookmark.write_bytes(msgspec.json.encode(msgspec.json.decode(bookmark.read_bytes()) | {"format": 0}))
        case "no seal":
            (tmp_path / "0/seal.json").unlink()
        case "no shard":
            shutil.rmtree(shard)
        case "garbled shard":
            for file in shard.rglob("*.json"):
                file.write_text("garbage")
    shelf.log.delivered = 0
    assert await everything(await shelf.open(tmp_path)) == NOTES
    assert shelf.log.delivered >= len(NOTES)
    assert len(list(tmp_path.glob("0/shard*"))) == 1


async def test_an_index_that_fails_while_open_is_filled_again(shelf):
    await shelf.add(NOTES)
    library = await shelf.open()
    library._view.index._shard.close()
    with pytest.raises(UnreachableError, match="cannot be used"):
        await everything(library)
    await eventually(lambda: everything(library), NOTES)


@pytest.mark.parametrize("refill", [NOTES | {"note-0": "Edited."}, {"only": "One."}, {}])
async def test_a_recreated_topic_replaces_saved_and_running_views(shelf, tmp_path, refill):
    await shelf.add(NOTES)
    running = await shelf.open()
    await (await shelf.open(tmp_path)).close()
    shelf.log.recreate()
    await shelf.add(refill)
    await running.catch_up()
    assert await everything(running) == await everything(await shelf.open(tmp_path)) == refill
    await shelf.add({"later": "Later."})
    await eventually(lambda: everything(running), refill | {"later": "Later."})


async def test_a_removal_whose_tombstone_has_expired_is_not_missed(shelf, tmp_path):
    await shelf.add(NOTES)
    await (await shelf.open(tmp_path)).close()
    await shelf.erase("note-0")
    shelf.log.compact()
    assert await everything(await shelf.open(tmp_path)) == {name: NOTES[name] for name in list(NOTES)[1:]}


@pytest.mark.parametrize("fault", [UnreachableError("Kafka is down"), KeyError("a bug")])
async def test_a_failed_follower_refuses_searches_until_it_recovers(shelf, fault, caplog):
    library = await shelf.open()
    await shelf.add({"a": "First."})
    await eventually(lambda: everything(library), {"a": "First."})
    shelf.log.fault = fault
    await shelf.erase("a")
    with pytest.raises(UnreachableError, match="behind knowledge"):
        for _ in range(100):
            await everything(library)
    assert "behind knowledge" in caplog.text
    shelf.log.fault = None
    await eventually(lambda: everything(library), {})


async def test_a_record_that_cannot_be_decoded_holds_up_nothing(shelf, caplog):
    await shelf.log.send(TOPIC, b"junk", b"not avro", partition=0)
    await shelf.add({"a": "Swans nest here."})
    assert await everything(await shelf.open()) == {"a": "Swans nest here."}
    assert "knowledge:0:0" in caplog.text
