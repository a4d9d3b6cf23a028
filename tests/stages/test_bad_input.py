import json

import pytest

from towpath.streams.dead_letters import opened
from towpath.testing import ScriptedModel

SOURCES = {"tickets": {"topic": "tickets", "format": "json"}}


def request(**fields):
    return json.dumps({"id": "bad", "agent": "shop", "text": "lighthouse"} | fields).encode()


@pytest.mark.parametrize(
    ("topic", "value", "code", "has_id"),
    [
        ("towpath.requests", b"\xff\x00lighthouse", "undecodable", False),
        ("tickets", b"{lighthouse", "undecodable", False),
        ("tickets", request(text="lighthouse " * 20_000), "too_large", True),
        ("tickets", request(text="lighthouse " * 80_000), "too_large", True),
        ("tickets", request(text=" ", metadata={"at": "lighthouse"}), "invalid_request", True),
        ("tickets", request(text=["lighthouse"]), "invalid_request", True),
        ("tickets", request(agent="lighthouse"), "unknown_agent", True),
    ],
    ids=["avro", "json", "long", "very long", "empty", "wrong type", "agent"],
)
async def test_a_bad_record_is_sealed_in_a_dead_letter_and_holds_up_nothing(start, topic, value, code, has_id):
    harness = await start(ScriptedModel("Fine.", "Fine."), sources=SOURCES, stages={"sanitize": {"partitions": 1}})
    source = "tickets" if topic == "tickets" else "default"
    harness.submit("shop", "Hello", id="before", source=source)
    harness.produce(topic, value)
    harness.submit("shop", "Hello", id="after", source=source)
    await harness.settle()

    [letter] = await harness.dead_letters()
    assert (letter.stage, letter.code, letter.position) == ("sanitize", code, f"{topic}:0:1")
    assert letter.cause and letter.sealed
    assert "lighthouse" not in repr(letter)
    assert (await opened(letter, harness.backend.keys, harness.backend.blobs)).value == value
    endings = {result.id: result.error.code if result.error else result.status for result in await harness.results()}
    assert endings == {"before": "answered", "after": "answered"} | ({"bad": code} if has_id else {})


@pytest.mark.parametrize("stage", ["retrieve", "assemble", "infer", "tool", "validate", "audit"])
async def test_a_record_on_a_stage_topic_that_is_no_envelope_is_dead_lettered_there(start, stage):
    harness = await start(ScriptedModel("Fine."))
    harness.produce(f"towpath.{stage}", b"lighthouse")

    assert (await harness.ask("shop", "Hello")).status == "answered"
    assert [(letter.stage, letter.sealed) for letter in await harness.dead_letters()] == [(stage, True)]
