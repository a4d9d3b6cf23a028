"""An old worker among newer ones."""

import json

import pytest

from tests.projects import write_project
from tests.schemas.shapes import NAMES, body, widened
from towpath.connectors.codec import Codec
from towpath.schemas.catalog import Schema
from towpath.testing import Harness, ScriptedModel

NEWER = {name: Schema.parse(json.dumps(widened(name))) for name in NAMES}


@pytest.fixture
async def old(tmp_path):
    write_project(tmp_path, agents=[{"name": "clerk", "answer": {"citations": "none"}}])
    async with Harness(tmp_path, model=ScriptedModel("done")) as harness:
        await Codec(harness.log, harness.backend.topology.schemas).publish(NEWER.values())
        yield harness


def send_newer_envelope(old, text):
    now = old.clock.now_ms()
    task = {"later": "task", "run_id": "r" * 32, "request_id": "a", "tenant": "default", "agent": "clerk"}
    task |= {"source": "default", "position": "t:0:0", "max_turns": 8, "max_tokens": 40_000, "admitted_at": now}
    message = {"later": "message", "role": "user", "parts": [{"later": "part", "text": text}]}
    envelope = {"later": "top", "task": task, "stage": "assemble", "deadline": now + 600_000, "messages": [message]}
    schema = NEWER["Envelope"]
    old.produce("towpath.assemble", schema.frame + body(schema.parsed, envelope), key=b"k")


async def written(old, topic):
    return [await old.backend.codec.read(record.value) for record in old.log.records(f"towpath.{topic}")]


async def test_fields_that_it_does_not_know_pass_through_every_stage_and_into_the_audit_log(old):
    send_newer_envelope(old, "hello")
    await old.settle()

    assert [result.text for result in await old.results()] == ["done"]
    for stage in ("infer", "validate", "audit"):
        [envelope] = await written(old, stage)
        asked = envelope["messages"][0]
        holders = envelope, envelope["task"], asked, asked["parts"][0]
        assert [holder["later"] for holder in holders] == ["top", "task", "message", "part"]
    request, decision = await written(old, "audit-log")
    assert (request["task"]["later"], decision["messages"][0]["parts"][0]["later"]) == ("task", "part")


async def test_they_are_kept_when_their_message_moves_to_a_blob(old):
    send_newer_envelope(old, "word " * 5000)
    await old.settle()

    [envelope] = await written(old, "audit")
    segment = await old.backend.codec.read(await old.backend.blobs.get(envelope["earlier"]))
    assert (segment["messages"][0]["later"], segment["messages"][0]["parts"][0]["later"]) == ("message", "part")


async def test_a_stray_record_on_the_schemas_topic_hides_no_schema(old):
    old.produce("towpath.schemas", b"not a schema", key=b"0123456789abcdef")
    send_newer_envelope(old, "hello")
    await old.settle()
    assert [result.status for result in await old.results()] == ["answered"]
