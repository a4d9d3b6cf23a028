"""What changes under an open run: the project in a rollout, and Redis when it is lost."""

import asyncio

import pytest

from towpath import ToolError, tool
from towpath.connectors.chat import ChatReply
from towpath.errors import RetryLaterError
from towpath.schemas.envelope import Kind, Part
from towpath.service import dlq, rebuilding, runs
from towpath.testing import FunctionModel, ScriptedModel, call, calls

DAY_S = 86400


async def submitted(o, text="hi", **fields):
    o.submit("clerk", text, **{"id": "a"} | fields)
    await o.settle()
    return await runs.find(o.backend, fields.get("id", "a"))


async def lose_redis(o):
    await o.backend.store.command("FLUSHALL")
    await rebuilding.rebuild(o.backend)
    await o.services.journal.renew()


async def test_a_call_that_ran_keeps_its_outcome_when_a_rollout_would_refuse_it(office):
    @tool(effect="write")
    async def pay(currency: str):
        raise AssertionError

    model = ScriptedModel(call("pay"), "paid")
    o = await office(model)
    o.break_tool("pay", "OSError")
    run = await submitted(o)
    o.services.project.tools["pay"] = pay
    await runs.resolve(o.backend, run.run_id, "receipt 7")
    await o.settle()
    assert "receipt 7" in model.requests[-1].messages[-1].parts[0].text


async def test_a_worker_that_lacks_the_source_holds_the_run_for_its_successor(office):
    o = await office(ScriptedModel(RetryLaterError("down")))
    await submitted(o)
    del o.backend.topology.sources["default"]
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(o.advance(5), 0.5)
    assert await o.dead_letters() == []


async def test_a_clear_failure_of_a_repeat_does_not_settle_the_try_before_it(office):
    errors = [TimeoutError(), ToolError("503")]

    @tool(effect="write", idempotent=True)
    async def upsert():
        if errors:
            raise errors.pop(0)
        return "stored"

    model = ScriptedModel(call("upsert"), "stored")
    o = await office(model)
    o.services.project.tools["upsert"] = upsert
    await submitted(o)
    for _ in range(3):
        await o.advance(30)
    assert model.requests[-1].messages[-1].parts[0].text == "<result>\nstored\n</result>"


async def test_two_calls_in_doubt_are_settled_one_after_the_other(office):
    o = await office(ScriptedModel(calls(call("upsert"), call("pay")), "stored"))
    o.break_tool("upsert", "OSError")
    o.break_tool("pay", "OSError")
    run = await submitted(o)
    for _ in range(4):
        await o.advance(30)
    for number in (1, 2):
        await runs.resolve(o.backend, run.run_id, "it is there", number)
        await o.settle()
    assert await o.statuses() == {"a": "answered"}


async def test_text_that_cannot_be_written_stops_no_worker(office):
    @tool(effect="read")
    async def upsert():
        raise ToolError("cut in half: \ud83d")

    unwritable = ChatReply((Part(kind=Kind.TOOL_CALL, id="\ud83d", name="upsert", text="{}"),))
    o = await office(ScriptedModel(call("upsert"), "fine", unwritable))
    o.services.project.tools["upsert"] = upsert
    assert (await o.ask("clerk", "hi")).status == "answered"
    assert (await o.ask("clerk", "hi")).error.code == "internal"


async def test_a_turn_that_has_queued_for_two_weeks_expires_and_frees_its_conversation(office):
    o = await office(ScriptedModel(call("pay"), call("pay"), call("pay"), "fine"))
    o.break_tool("pay", "OSError")
    for id in "abcd":
        await submitted(o, id=id, conversation="c")
        await o.advance(0.1)
    for days in (7, 6.5, 0.51):
        await o.advance(days * DAY_S + 1)
    assert (await o.statuses())["d"] == "expired"


async def test_waiting_turns_are_bounded_over_all_conversations(office):
    def down(_):
        raise RetryLaterError("down")

    o = await office(FunctionModel(down), delivery={"max_active_runs": 2})
    for number in range(40):
        o.submit("clerk", "hi", conversation=f"c{number % 2}")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(o.settle(), 1)
    assert 2 < len(await runs.latest(o.backend)) <= 12


async def test_a_redrive_after_a_rebuild_asks_a_person_before_it_writes_again(office):
    o = await office(ScriptedModel(call("pay")))
    with o.failing_after_tools():
        await submitted(o)
    await lose_redis(o)
    await dlq.redrive(o.backend, await o.dead_letters())
    await o.advance(1)
    assert ((await runs.find(o.backend, "a")).status, len(o.tool_calls())) == ("in_review", 1)


async def test_a_late_tombstone_does_not_hide_the_next_wait_from_a_rebuild(office):
    o = await office(ScriptedModel(RetryLaterError("down"), RetryLaterError("down"), "fine"))
    await submitted(o)
    await o.advance(2)
    [tombstone] = [record for record in o.log.records("towpath.parked") if record.value is None]
    o.produce("towpath.parked", None, key=tombstone.key)
    await lose_redis(o)
    await o.advance(30)
    assert await o.statuses() == {"a": "answered"}


async def test_without_the_vault_a_conversation_keeps_its_order_and_no_tool_gets_a_token_for_a_value(office):
    sent = []

    @tool(effect="write", reveal=["to"])
    async def notify(to: str):
        sent.append(to)
        raise OSError

    def reply(request):
        return call("notify", to=request.question) if "EMAIL" in request.question and not request.messages[1:] else "ok"

    o = await office(FunctionModel(reply))
    o.services.project.tools["notify"] = notify
    run = await submitted(o, "customer@example.com", conversation="customer@example.com")
    await lose_redis(o)
    assert (await submitted(o, id="b", conversation="customer@example.com")).status == "queued"
    await runs.resolve(o.backend, run.run_id, None)
    await o.settle()
    assert (sent, await o.statuses()) == (["customer@example.com"], {"a": "answered", "b": "answered"})
