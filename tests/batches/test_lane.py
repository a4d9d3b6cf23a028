import pytest

from tests.pipeline import AGENT
from tests.projects import write_project
from towpath.connectors.batch_api import lines_of
from towpath.harness.models import batch_book
from towpath.schemas.envelope import Task, Usage
from towpath.service import runs
from towpath.testing import Harness, ScriptedModel

HOUR = 3600
either = pytest.mark.parametrize("provider", ["openai"], indirect=True)  # where no provider's own code is at stake


async def test_calls_share_a_batch_outlast_their_ttl_cost_half_and_leave_nothing_behind(start, provider):
    rig = await start("a", "b", "c")
    charged = []
    rig.services.dispatcher.charge = lambda task, model, usage: charged.append(usage.cost_micros)
    assert not provider.created
    await rig.advance(11)
    await rig.advance(23 * HOUR)
    assert (await runs.find(rig.backend, "a")).status == "in_batch"
    provider.end()
    await rig.advance(300)

    assert await rig.texts() == {job: f"done {job}" for job in "abc"}
    assert [len(batch.bodies) for batch in provider.created] == [3]
    assert charged == [(100 * 2 + 10 * 10) // 2] * 3
    await rig.advance(61)
    assert not provider.live and not provider.holds and not await rig.kept()


async def test_each_turn_takes_a_batch(start, provider):
    rig = await start("a with look")
    for _ in range(2):
        await rig.advance(11)
        provider.end()
        await rig.advance(3)
    assert await rig.texts() == {"a": "done a"}
    assert len(provider.created) == 2 and provider.billed == {("a", 0): 1, ("a", 1): 1}


@pytest.mark.parametrize("status", ["completed", "expired", "cancelled"])
async def test_of_a_partial_batch_only_the_unanswered_go_again_and_the_refused_go_live(start, provider, status):
    rig = await start("ok", "bad", "broke", "late", "lost")
    await rig.advance(11)
    provider.end(status, ok=200, bad=400, broke=500, late="unanswered", lost="absent")
    await rig.advance(3)
    assert set(await rig.texts()) == {"ok", "bad"}
    await rig.advance(611)
    provider.end()
    await rig.advance(3)
    assert len(await rig.texts()) == 5 and set(provider.billed.values()) == {1}
    assert [len(batch.bodies) for batch in provider.created] == [5, 3]
    assert provider.live == {"bad": 1} and not provider.holds


@either
async def test_a_reply_that_was_broken_off_goes_live_and_the_rest_of_its_batch_is_still_charged(start, provider):
    rig = await start("a", "b", "c")
    charged = []
    rig.services.dispatcher.charge = lambda task, model, usage: charged.append(task.request_id)
    await rig.advance(11)
    provider.end(a="broken off", c="broken off")
    await rig.advance(3)
    assert await rig.texts() == {job: f"done {job}" for job in "abc"}
    assert sorted(charged) == ["a", "b", "c"] and provider.live == {"a": 1, "c": 1}


@either
async def test_after_three_failed_batches_the_call_is_made_live(start, provider):
    rig = await start("a")
    for _ in range(3):
        await rig.advance(HOUR + 11)
        assert not provider.live
        provider.end("failed")
        await rig.advance(3)
    assert await rig.texts() == {"a": "done a"}
    assert len(provider.created) == 3 and not provider.holds


@either
async def test_a_cancelled_run_is_not_sent_and_one_cancelled_later_is_still_charged(start, provider):
    rig = await start("early", "late")
    charged = []
    rig.services.dispatcher.charge = lambda task, model, usage: charged.append(task.request_id)
    for job in ("early", "late"):
        await rig.services.journal.cancel((await runs.find(rig.backend, job)).run_id)
        await rig.services.batches.chores[0].run()
        await rig.advance(11)
    provider.end()
    await rig.advance(3)
    await rig.advance(61)
    assert [result.status for result in await rig.results()] == ["cancelled"] * 2
    assert provider.billed == {("late", 0): 1} and charged == ["late"] and not await rig.kept()


@either
@pytest.mark.parametrize(("limit", "value", "sizes"), [("MAX_CALLS", 2, [1, 2]), ("MAX_BYTES", 1, [1, 1, 1])])
async def test_a_batch_keeps_within_its_limits(start, provider, monkeypatch, limit, value, sizes):
    monkeypatch.setattr(batch_book, limit, value)
    rig = await start("a", "b", "c")
    await rig.advance(11)
    assert sorted(len(batch.bodies) for batch in provider.created) == sizes


@either
async def test_a_steady_trickle_leaves_after_a_minute(start, provider):
    rig = await start()
    for number in range(7):
        assert not provider.created
        rig.submit("clerk", f"job{number}", source="night")
        await rig.settle()
        await rig.advance(9)
    assert [len(batch.bodies) for batch in provider.created] == [7]


async def test_models_never_share_a_batch(start, provider):
    rig = await start(
        "a",
        agents=[AGENT, AGENT | {"name": "other", "model": "high"}],
        models={"main": provider.model, "big": provider.model | {"model": "large"}},
        tiers={"standard": ["main"], "high": ["big"]},
    )
    rig.submit("other", "b", source="night")
    await rig.settle()
    await rig.advance(11)
    assert sorted([body["model"] for body in one.bodies.values()] for one in provider.created) == [["large"], ["small"]]


async def test_a_server_with_no_batch_api_is_called_live_and_not_asked_again(start, provider, caplog):
    provider.refusals = dict.fromkeys(("upload", "list", "create"), 404)
    rig = await start("a")
    await rig.advance(11)
    for job in "bc":
        assert (await rig.ask("clerk", job, source="night")).text == f"done {job}"
    assert len(await rig.texts()) == 3 and len(provider.seen) == 4
    assert caplog.text.count("has no batch API") == 1


@pytest.mark.parametrize(("status", "live"), [(400, 1), (429, 0), (500, 0)])
async def test_a_refused_batch_goes_live_and_one_that_met_an_outage_is_sent_later(start, provider, status, live):
    provider.refusals = {"create": status}
    rig = await start("a")
    await rig.advance(11)
    provider.refusals = {}
    for _ in range(3):
        await rig.advance(601)
        provider.end()
    assert await rig.texts() == {"a": "done a"}
    assert provider.live["a"] == live and provider.billed == {("a", 0): 1} and not provider.holds


@either
async def test_a_batch_that_cannot_be_read_for_a_day_is_given_up(start, provider):
    provider.refusals = {"poll": 404}
    rig = await start("a")
    for _ in range(35):
        await rig.advance(HOUR)
    assert len(provider.created) == 1
    await rig.advance(HOUR)
    assert len(provider.created) == 2


@either
async def test_redis_holds_no_plain_prompt_or_reply_and_nothing_for_ever(start, provider):
    rig = await start("zebra")
    store, fields = rig.backend.store, set()
    for _ in range(3):
        for key in await rig.kept():
            assert b":batch:1:" in key and await store.command("TTL", key) > 0
            if await store.command("TYPE", key) == b"hash":
                fields |= set(await store.command("HGETALL", key))
        provider.end()
        await rig.advance(11)
    assert {b"body", b"reply"} <= fields and not any(b"zebra" in field for field in fields)


async def test_the_environments_account_headers_do_not_reach_another_server(start, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "acme")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: acme")
    rig = await start("a")
    await rig.advance(11)
    provider.end()
    await rig.advance(3)
    assert await rig.texts() and not any("acme" in headers.values() for _, headers in provider.seen)


async def test_a_stand_in_is_called_live(tmp_path):
    folder = write_project(
        tmp_path,
        agents=[{"name": "clerk", "answer": {"citations": "none"}}],
        sources={"night": {"topic": "night", "batch": True}},
    )
    async with Harness(folder, model=ScriptedModel("Done.")) as harness:
        assert (await harness.ask("clerk", "a", source="night")).text == "Done."


@either
async def test_a_project_with_no_batch_source_has_no_chore(start, provider):
    assert (await start(sources={})).services.batches.chores == []


@pytest.mark.parametrize("size", [1, 2, 5, 100])
async def test_lines_are_whole_however_the_download_is_cut(size):
    data = '{"a":"x\u2028y"}\r\n\n{"b":2}'.encode()

    async def chunks():
        for at in range(0, len(data), size):
            yield data[at : at + size]

    assert [line.decode() async for line in lines_of(chunks())] == ['{"a":"x\u2028y"}', '{"b":2}']


async def test_a_call_whose_models_budget_is_spent_is_batched_for_the_next_model(start, provider):
    priced = provider.model | {"price": {"input": 2, "output": 10}}
    rig = await start(
        "one",
        models={"main": priced, "spare": priced},
        tiers={"standard": ["main", "spare"]},
        budgets={"top": {"dollars": 0.000001, "model": "main"}},
    )
    rig.services.dispatcher.charge(
        Task(run_id="r", request_id="r", tenant="default", agent="clerk", source="night", position=""),
        "main",
        Usage(cost_micros=1),
    )
    rig.submit("clerk", "two", id="two", source="night")
    await rig.settle()
    run = await runs.find(rig.backend, "two")
    assert (run.status, run.note) == ("in_batch", "Waiting for a batch of model `spare`.")
