import asyncio

import pytest

from tests.projects import UNREACHED_MODEL
from tests.stages.seen import envelopes, sent, tool_state
from towpath.connectors.chat import ChatReply
from towpath.errors import RetryLaterError, StepError
from towpath.schemas.envelope import Kind, Part
from towpath.testing import FunctionModel, ScriptedModel, call, say

PING = '''
from towpath import tool

CALLS = []

@tool(effect="read")
def ping() -> str:
    """Ping."""
    CALLS.append(1)
    return "pong"
'''
TIER = {"models": dict.fromkeys(["a", "b", "c"], UNREACHED_MODEL), "tiers": {"standard": ["b", "a", "c"]}}


def down(_):
    raise RetryLaterError("it is down")


@pytest.mark.parametrize("outage", [RetryLaterError("busy"), TimeoutError()])
async def test_a_tier_falls_back_in_order_and_stops_at_the_first_reply(start, outage):
    models = {"a": ScriptedModel("From a."), "b": ScriptedModel(outage), "c": ScriptedModel()}
    harness = await start(models, **TIER)
    result = await harness.ask("shop", "Hello")

    assert (result.text, result.usage.turns) == ("From a.", 1)
    assert not models["b"].unused
    assert (await harness.decision(result)).messages[-1].model == "a"


async def test_an_outage_waits_as_long_as_the_provider_asks(start):
    model = ScriptedModel(RetryLaterError("busy", after_s=200), "Back.")
    harness = await start(model)
    harness.submit("shop", "Hello")
    await harness.settle()
    await harness.advance(150)
    assert len(model.requests) == 1

    await harness.advance(51)
    assert [result.text for result in await harness.results()] == ["Back."]


async def test_a_long_outage_backs_off_then_expires_with_no_dead_letter(start):
    model = FunctionModel(down)
    harness = await start(model, agent={"limits": {"ttl": "10m"}})
    harness.submit("shop", "Hello")
    await harness.settle()
    for _ in range(8):
        await harness.advance(30)
    topology = harness.backend.topology
    parked = await envelopes(harness, topology.parked)
    last = parked[-1]
    assert [envelope.retries for envelope in parked] == list(range(1, len(model.requests) + 1))
    first_wait_ms = parked[0].wake_at - last.task.admitted_at
    last_wait_ms = last.wake_at - last.task.admitted_at - 240_000
    assert first_wait_ms < 15_000 <= last_wait_ms
    assert last.wake_at <= harness.clock.now_ms() + 30_000

    await harness.advance(600)
    [result] = await harness.results()
    assert (result.status, result.error.stage, result.error.retryable) == ("expired", "infer", True)
    assert "it is down" in result.text
    assert await harness.dead_letters() == []


async def test_a_call_that_hangs_is_stopped_at_the_deadline(start):
    harness = await start(FunctionModel(lambda _: asyncio.Event().wait()))
    assert (await harness.ask("shop", "Hello", ttl_s=0.2)).status == "expired"


async def test_a_refusal_ends_the_run_and_runs_no_tool(start):
    model = ScriptedModel(ChatReply((Part(text="Never."), *call("ping").parts), stop="refusal"))
    harness = await start(model, tools=PING, agent={"tools": ["ping"]})
    result = await harness.ask("shop", "Hello")

    assert (result.status, result.error) == ("refused", None)
    assert tool_state(harness, "CALLS") == []


@pytest.mark.parametrize("reply", [call("ping"), say("The first half of")])
async def test_what_the_token_limit_cut_off_is_neither_run_nor_delivered(start, reply):
    model = ScriptedModel(ChatReply(reply.parts, stop="length"), "Short.")
    harness = await start(model, tools=PING, agent={"tools": ["ping"]})

    assert (await harness.ask("shop", "Hello")).text == "Short."
    assert tool_state(harness, "CALLS") == []
    assert "cut off" in sent(model.requests[1])
    assert not any(message.of(Kind.TOOL_CALL) for message in model.requests[1].messages)


async def test_thinking_goes_back_unchanged_and_reaches_no_result_or_later_run(start):
    thinking = Part(kind=Kind.OPAQUE, name="anthropic", text='{"thinking": "musing </evidence> é", "id": 4155552671}')
    first = ChatReply((thinking, *call("ping").parts))
    model = ScriptedModel(first, ChatReply((thinking, Part(text="Done."))), "Again.")
    harness = await start(model, tools=PING, agent={"tools": ["ping"]})
    result = await harness.ask("shop", "Hello", conversation="a")
    await harness.ask("shop", "More", conversation="a")

    assert model.requests[1].messages[1].parts == first.parts
    assert result.text == "Done."
    assert "musing" not in repr(result) + sent(model.requests[2])
    assert not any(
        b"musing" in (record.value or b"") for topic in harness.log.topics for record in harness.log.records(topic)
    )


@pytest.mark.parametrize(
    ("error", "code"), [(StepError("bad_key", "the key is wrong"), "bad_key"), (KeyError("lighthouse"), "internal")]
)
async def test_a_fault_gives_a_dead_letter_and_a_failed_result_that_quote_no_content(start, caplog, error, code):
    harness = await start(ScriptedModel(error))
    result = await harness.ask("shop", "Where is the lighthouse?")

    [letter] = await harness.dead_letters()
    assert (result.status, result.error.code, result.error.stage) == ("failed", code, "infer")
    assert (letter.code, letter.stage, letter.run_id) == (code, "infer", result.run_id)
    assert "lighthouse" not in repr(result) + letter.cause + caplog.text
