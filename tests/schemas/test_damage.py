"""Damaged Avro is a `StepError`. The time limit is what fails a reader that believes a huge count."""

import contextlib
import json
import random

import pytest

from tests.schemas.shapes import body, load, sample
from towpath.connectors.codec import Codec
from towpath.connectors.memory_log import MemoryLog
from towpath.errors import StepError
from towpath.schemas.catalog import Schema, shipped
from towpath.schemas.envelope import Envelope, Segment

pytestmark = pytest.mark.timeout(30)

HUGE = body("long", 2**62)
ENVELOPE = shipped("Envelope").frame + body(load("Envelope"), sample(load("Envelope"), full=True))
EMPTY = {"type": "record", "name": "Empty", "fields": [{"name": "nothing", "type": "null"}]}


@pytest.fixture
async def codec():
    return await Codec.open(MemoryLog({"schemas": 1}), "schemas", {"": [Envelope, Segment]})


def framed(codec, schema, data):
    codec.learn(parsed := Schema.parse(json.dumps(schema)))
    return parsed.frame + data


async def test_a_value_that_is_cut_short_or_runs_on_is_refused(codec):
    for data in [*(ENVELOPE[:length] for length in range(len(ENVELOPE))), ENVELOPE + b"\0"]:
        with pytest.raises(StepError):
            await codec.decode(data, Envelope)


async def test_damage_at_any_byte_raises_nothing_else(codec):
    chance = random.Random(1)
    for at in range(len(ENVELOPE)):
        for damage in (HUGE, body("long", -(2**62)), b"\xff" * 12, chance.randbytes(1)):
            with contextlib.suppress(StepError):  # some damage gives another valid value
                await codec.decode(ENVELOPE[:at] + damage + ENVELOPE[at + 1 :], Envelope)


@pytest.mark.parametrize("items", ["string", "boolean", "null", EMPTY])
async def test_an_array_that_claims_more_items_than_could_exist_is_refused(codec, items):
    with pytest.raises(StepError):
        await codec.read(framed(codec, {"type": "array", "items": items}, HUGE + b"\0"))


async def test_a_value_nested_without_end_is_refused(codec):
    chain = {"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}
    assert await codec.read(framed(codec, chain, b"\2\0")) == {"next": {"next": None}}
    with pytest.raises(StepError):
        await codec.read(framed(codec, chain, b"\2" * 900_000))


async def test_a_value_of_another_type_is_not_taken_for_one_with_defaults(codec):
    for data in (ENVELOPE, framed(codec, {"type": "array", "items": "long"}, b"\2\x0a\0")):
        with pytest.raises(StepError, match="not a Segment"):
            await codec.decode(data, Segment)
