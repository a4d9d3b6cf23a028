"""Writes whose outcome is unknown."""

import pytest

from towpath.service import runs
from towpath.testing import ScriptedModel, call, calls

DAY_S = 86400


async def parked(o):
    o.submit("clerk", "hi", id="a")
    await o.settle()
    return await runs.find(o.backend, "a")


@pytest.mark.parametrize("error", ["TimeoutError", "ConnectionError"])
async def test_a_write_that_fails_unclearly_waits_for_a_person_with_its_clock_stopped(office, error):
    model = ScriptedModel(call("pay"), "paid")
    o = await office(model)
    o.break_tool("pay", error)
    run = await parked(o)
    await o.advance(3 * DAY_S)
    assert (run.status, await o.results(), len(o.tool_calls())) == ("in_review", [], 1)

    await runs.resolve(o.backend, run.run_id, "receipt 7, sent to customer@example.com")
    await o.settle()
    assert (await o.statuses(), len(o.tool_calls())) == ({"a": "answered"}, 1)
    assert "receipt 7, sent to <EMAIL_" in model.requests[-1].messages[-1].parts[0].text


async def test_an_unattended_review_expires_and_its_audit_tells_what_is_known(office):
    o = await office(ScriptedModel(calls(call("pay"), call("notify"))))
    o.break_tool("pay", "OSError")
    await parked(o)
    await o.advance(7 * DAY_S + 1)
    [result] = await o.results()
    assert (result.status, result.error.retryable) == ("expired", False)
    assert "pay raised OSError; its outcome is unknown" in result.text
    pay, notify = (await o.decision(result)).messages[-1].parts
    assert ("unknown" in pay.text, notify.text) == (True, "notify is done")
    assert sorted(name for name, _ in o.tool_calls()) == ["notify", "pay"]


async def test_running_one_call_again_does_not_repeat_its_neighbour(office):
    o = await office(ScriptedModel(calls(call("pay"), call("notify")), "paid"))
    o.break_tool("pay", "OSError")
    run = await parked(o)
    o.mend_tool("pay")
    await runs.resolve(o.backend, run.run_id, None)
    await o.settle()
    assert await o.statuses() == {"a": "answered"}
    assert sorted(name for name, _ in o.tool_calls()) == ["notify", "pay", "pay"]
    assert len(set(o.tool_calls())) == 2


async def test_an_idempotent_write_is_repeated_under_one_key_and_never_left_to_the_model(office):
    o = await office(ScriptedModel(call("upsert"), "stored"))
    o.break_tool("upsert", "TimeoutError")
    assert (await parked(o)).status == "retrying"
    for _ in range(5):
        await o.advance(30)
    run = await runs.find(o.backend, "a")
    assert (run.status, len(o.tool_calls()), len(set(o.tool_calls()))) == ("in_review", 4, 1)

    await runs.resolve(o.backend, run.run_id, "it is there")
    await o.settle()
    assert (await o.statuses(), len(o.tool_calls())) == ({"a": "answered"}, 4)
