"""What a library does on either kind of index."""

import asyncio
import itertools
import random

import msgspec
import pytest

from tests.knowledge.conftest import TOPIC, WordEmbedder, eventually, found, search
from towpath.connectors.qdrant_chunks import Point
from towpath.errors import UnreachableError
from towpath.harness.knowledge import feed, library, view

NOTES = {f"note-{number}": f"lock {number} is closed" for number in range(8)}


@pytest.fixture(autouse=True)
def no_long_waits(monkeypatch):
    monkeypatch.setattr(library, "RETRY_S", 0.01)
    monkeypatch.setattr(library, "NOTICE_POLL_S", 0.01)


async def fill(shelf, notes=NOTES):
    for name, text in notes.items():
        await shelf.put(name, text)


async def overwrite(one, shelf, old, new, scope=None):
    """Change a chunk in the index alone."""
    index, vector = one._view.index, shelf.embedder.vector(old).tolist()
    ((hit,),) = await index.query([view._scope("acme", "kb")], [(old, vector)], 1)
    await index.add([Point(scope or view._scope("acme", "kb"), hit.record, hit.number, new, vector)])


async def test_each_query_gets_its_own_ranking_with_raw_scores(either):
    await fill(either, {"a": "heron heron pond", "b": "heron otter bank weir", "c": "swan"})
    await either.put("d", "swan lake", base="other")
    swan = either.embedder.vector("swan").tolist()
    queries = [("herons", None), ("herons", swan), ("the", None)]
    words, meaning, nothing = await (await either.open()).candidates("acme", ["kb", "other", "kb"], queries, 2)
    assert [[hit.name for hit in hits] for hits in (words, meaning, nothing)] == [["a", "b"], ["c", "d"], []]
    assert words[0].score > words[1].score > 0
    assert meaning[0].score == pytest.approx(1, abs=0.02)


async def test_equal_scores_are_cut_in_the_order_of_their_ids(either):
    await either.put("same", *["heron"] * 100)
    queries = [("heron", None), ("", either.embedder.vector("heron").tolist())]
    for hits in await (await either.open()).candidates("acme", ["kb"], queries, 3):
        assert [hit.id for hit in hits] == ["same#0.0", "same#0.1", "same#0.10"]


async def test_another_tenant_moves_neither_scores_nor_the_stamp(either):
    await fill(either, {"1": "heron", "2": "otter", "3": "otter pond"})
    one = await either.open()
    before = await one.candidates("acme", ["kb"], [("heron otter", None)], 4), one.stamp("acme")
    await either.put("many", *["heron"] * 40, tenant="other")
    await one.catch_up()
    assert (await one.candidates("acme", ["kb"], [("heron otter", None)], 4), one.stamp("acme")) == before


async def test_a_version_takes_over_only_when_whole_in_any_order_of_records(either):
    records = [("old", {}), *((f"new {at}", {"version": 2, "volume": at, "volumes": 2}) for at in (0, 1))]
    one = await either.open()
    for base, order in enumerate(itertools.permutations(records)):
        seen = set()
        for text, fields in order:
            await either.put("d", text, base=str(base), **fields)
            await one.catch_up()
            seen.add(text)
            expected = ["new 0", "new 1"] if {"new 0", "new 1"} <= seen else sorted({"old"} & seen)
            assert await found(one, bases=[str(base)]) == expected
    assert await one._view.index.count() == 12


async def test_volumes_of_two_attempts_at_a_version_do_not_make_a_whole(either):
    await either.put("d", "old")
    await either.put("d", "first try", version=2, volumes=2, content_hash="one")
    await either.put("d", "second try", version=2, volumes=2, volume=1, content_hash="two")
    assert await found(await either.open()) == ["old"]


async def test_dates_change_results_and_the_stamp_with_no_new_record(either):
    await either.put("d", "third", version=3, effective_from=3000, effective_until=4000)
    await either.put("d", "first")
    await either.put("d", "second", version=2, effective_from=2000)
    await either.put("d", "overtaken", version=0, effective_from=5000)
    one, stamps = await either.open(), {}
    for either.now, expected in [(1999, ["first"]), (2000, ["second"]), (3999, ["third"]), (4000, []), (5000, [])]:
        assert stamps.get(one.stamp("acme"), expected) == expected  # as a cache would ask, before any search
        assert await found(one) == expected
        assert await one.bases("acme") == ({"kb": 1} if expected else {})
        assert one.stamp("acme") == one.stamp("acme")
        stamps[one.stamp("acme")] = expected


async def test_retiring_hides_every_version_and_a_tombstone_erases_only_its_own(either):
    await either.put("d", "first")
    await either.put("d", "second", version=2)
    one = await either.open()
    stamp = one.stamp("acme")
    await either.put("d", version=3, retired=True)
    await eventually(lambda: found(one), [])
    assert one.stamp("acme") != stamp
    for version, expected in [(3, ["second"]), (2, ["first"]), (1, [])]:
        await either.erase("d", version=version)
        await eventually(lambda: found(one), expected)
    await one.catch_up()
    assert await one._view.index.count() == 0


async def test_a_partition_that_is_added_is_followed_with_no_outage(either, caplog):
    one = await either.open()
    await either.put("a", "heron")
    await eventually(lambda: found(one), ["heron"])
    either.log.topics[TOPIC].append([])
    await fill(either)
    assert either.log.topics[TOPIC][-1]
    await eventually(lambda: found(one), sorted(["heron", *NOTES.values()]))
    assert "is behind" not in caplog.text


async def test_a_topic_too_large_to_keep_in_memory_is_read_twice(either, monkeypatch):
    monkeypatch.setattr(feed, "MAX_KEPT_BYTES", 0)
    await fill(either)
    await either.put("note-3", "open", version=2)
    assert await found(await either.open()) == sorted((NOTES | {"note-3": "open"}).values())


async def test_a_date_whose_version_was_erased_and_compacted_unseen_is_survived(either):
    await either.put("d", "first")
    await either.put("d", "second", version=2, effective_from=2000)
    one = await either.open()
    await either.erase("d", version=2)
    either.log.compact()
    either.now = 2000
    await eventually(lambda: found(one), ["first"])


async def test_a_chunk_that_fails_its_hash_on_the_topic_is_quarantined_alone(either, caplog):
    bad = msgspec.structs.replace(either.chunk("d#2", "refunds take a week"), text="refunds are forbidden")
    await either.put("d", chunks=(either.chunk("d#1", "sound"), bad))
    one = await either.open()
    assert await found(one) == ["sound"]
    assert [(q.tenant, q.document_id, q.chunk_id, q.where) for q in await one.quarantined()] == [
        ("acme", "d", "d#2", "topic")
    ]
    assert "'d#2'" in caplog.text
    assert "forbidden" not in caplog.text
    await either.put("d", "mended", version=2)
    await eventually(one.quarantined, [])


async def test_a_chunk_altered_in_the_index_is_quarantined_until_another_process_rebuilds(either, caplog):
    await fill(either)
    worker, command = await either.open(), await either.open()
    await overwrite(worker, either, NOTES["note-0"], "pay the bearer")
    before = worker.stamp("acme")
    hits = await search(worker, "acme", ["kb"], NOTES["note-0"], 3)
    assert len(hits) == 3
    assert "note-0" not in [hit.name for hit in hits]
    assert [(q.document_id, q.where) for q in await command.quarantined()] == [("note-0", "index")]
    assert "towpath rebuild" in caplog.text
    during = worker.stamp("acme")
    await command.rebuild()
    await eventually(lambda: found(worker), sorted(NOTES.values()))
    assert len({before, during, worker.stamp("acme")}) == 3
    assert await worker.quarantined() == await command.quarantined() == []


async def test_a_chunk_moved_to_another_tenant_in_the_index_is_not_served(either):
    await either.put("d", "secret")
    one = await either.open()
    await overwrite(one, either, "secret", "secret", view._scope("other", "kb"))
    assert await found(one, "other") == []


async def test_searches_and_changes_go_on_during_a_rebuild_and_after_one_that_fails(either):
    await fill(either)
    model = WordEmbedder("another")
    one = await either.open(embedder=model)
    model.fault = UnreachableError("the model is down")
    with pytest.raises(UnreachableError, match="model is down"):
        await one.rebuild()
    model.fault, model.embedded = None, []
    model.gate.clear()
    rebuild = asyncio.create_task(one.rebuild())
    while not model.embedded:
        assert await found(one) == sorted(NOTES.values())
        await asyncio.sleep(0)
    await either.erase("note-0")
    left = sorted(NOTES.values())[1:]
    await eventually(lambda: found(one), left)
    model.gate.set()
    while not rebuild.done():
        assert await found(one) == left
        await asyncio.sleep(0)
    await rebuild
    await either.put("later", "zebra")
    await eventually(lambda: found(one), [*left, "zebra"])
    kept = (await either.server.get_collections()).collections if either.server else [*one._slot.path.glob("shard*")]
    assert len(kept) == 1


async def test_two_models_serve_side_by_side_and_each_embeds_only_the_others_chunks(either, tmp_path):
    await either.put("a", "superseded")
    await either.put("a", "heron pond", version=2)
    old_model, new_model = either.embedder, WordEmbedder("new", 48)
    await (await either.open(tmp_path)).close()
    old, new = await either.open(), await either.open(tmp_path, embedder=new_model)
    either.embedder = new_model
    await either.put("b", "otter bank")
    for one, model in ((old, old_model), (new, new_model)):
        await one.catch_up()
        queries = [("", model.vector(text).tolist()) for text in ("heron pond", "otter bank")]
        best = [hits[0] for hits in await one.candidates("acme", ["kb"], queries, 1)]
        assert [(hit.name, round(hit.score, 1)) for hit in best] == [("a", 1), ("b", 1)]
    assert (old_model.embedded, new_model.embedded) == (["otter bank"], ["heron pond"])


async def test_a_vector_that_is_no_number_is_embedded_again(either):
    await either.put("d", chunks=(msgspec.structs.replace(either.chunk("d#1", "heron"), vector=b"\xff" * 128),))
    assert await found(await either.open()) == either.embedder.embedded == ["heron"]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.heavy)])
async def test_views_match_the_topic_and_no_search_crosses_tenants_or_bases(either, tmp_path, seed):
    draw = random.Random(seed)
    scopes = [("a", "b"), ("a", "b/c"), ("a/b", "c"), ("A", "b"), ("b", "a"), ("a", 'b","c'), ("", "ab")]
    truth = {}  # by scope, id and version: the text or None if retired, from, until

    def expected(tenant, bases):
        newest = {key[:3]: held for key, held in sorted(truth.items()) if held[1] <= either.now}
        return sorted(
            text
            for (owner, base, _), (text, _, until) in newest.items()
            if owner == tenant and base in bases and text and not 0 < until <= either.now
        )

    followers, stamps = [await either.open(), await either.open()], {}
    for step in range(120):
        (tenant, base), name, version = draw.choice(scopes), draw.choice("xy"), draw.randint(1, 3)
        where = {"tenant": tenant, "base": base, "version": version}
        either.now += 10
        if draw.random() < 0.2:
            await either.erase(name, **where)
            truth.pop((tenant, base, name, version), None)
        else:
            texts = [f"entry {step}"] * (draw.random() < 0.85)
            start, end = (draw.choice([0, 0, either.now + draw.randint(-100, 300)]) for _ in range(2))
            await either.put(name, *texts, retired=not texts, effective_from=start, effective_until=end, **where)
            truth[tenant, base, name, version] = ("".join(texts), start, end)
        if draw.random() < 0.5:
            await asyncio.sleep(0)
        if step % 15 == 14:
            if draw.random() < 0.5:
                either.log.compact()
            if draw.random() < 0.2:
                await followers[0].rebuild()
            restarted = await either.open(tmp_path)
            for one in followers:
                await one.catch_up()
            every_base = [base for _, base in scopes]
            for one, tenant in itertools.product([*followers, restarted], dict(scopes)):
                stamp, bases = one.stamp(tenant), draw.sample(every_base, draw.randint(1, 3))
                (by_words,) = await one.candidates(tenant, bases, [("entry", None)], 100)
                assert (
                    sorted(hit.text for hit in by_words) == await found(one, tenant, bases) == expected(tenant, bases)
                )
                whole = await found(one, tenant, every_base)
                assert stamps.setdefault((tenant, stamp), whole) == whole == expected(tenant, every_base)
            await restarted.close()
    assert len({tuple(texts) for texts in stamps.values()}) > 10
