import codecs
import json
import random

import pytest

from towpath.connectors.codec import Codec
from towpath.connectors.log import Record
from towpath.connectors.memory_log import MemoryLog
from towpath.errors import BadRecordError
from towpath.harness.sources.reader import SourceReader
from towpath.schemas.public import Request
from towpath.settings.pii import Pii
from towpath.settings.sources import Source

POSITION = "in:2:7"
PARENT = b"00-" + b"a1" * 16 + b"-" + b"b2" * 8 + b"-01"
ORDER = {"order": {"id": 1182, "note": "{{ secret }}", "paid": False, "lines": [{"n": "é"}]}, "secret": "s"}


async def read(value, key=None, headers=(), format="json", **settings):
    codec = await Codec.open(MemoryLog({"schemas": 1}), "schemas", {"in": [Request]})
    if isinstance(value, Request):
        value = codec.encode(value, "in")
    elif isinstance(value, dict | list):
        value = json.dumps(value).encode()
    reader = SourceReader("shop", Source(topic="in", format=format, **settings), codec, Pii().regions)
    return await reader.read(Record("in", 2, 7, key, value, headers))


async def refusal(value, **settings):
    with pytest.raises(BadRecordError) as raised:
        await read(value, **settings)
    return raised.value


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


# A filter takes a request off the single-decode path; both paths must agree.
both_paths = pytest.mark.parametrize("path", [{}, {"filter": "`true`"}], ids=["direct", "filtered"])


@both_paths
async def test_every_field_is_read_and_others_are_ignored(path):
    fields = {"id": "r", "text": "Hi", "agent": "a", "conversation": "c", "continues": "q", "ttl_s": 5}
    fields["metadata"] = {"n": 2**70, "deep": [{"x": None}, 1.5, True]}
    incoming = await read(fields | {"tenant": "other", "unknown": {"x": 1}}, **path)
    assert incoming.request == Request(**fields)


@both_paths
@pytest.mark.parametrize(
    "value",
    [
        b'{"id": 12, "text": "Hi"}',
        b'{"id": 12.0, "text": "Hi", "conversation": ""}\r\n',
        b'{"id": "12", "text": "Hi", "agent": null, "conversation": null, "ttl_s": null, "metadata": null}',
        codecs.BOM_UTF8 + b'{"id": "12", "text": "Hi"}',
        b'\0\0\0\0\x07{"id": "12", "text": "Hi"}',
    ],
)
async def test_the_ways_that_producers_write_one_request(value, path):
    assert (await read(value, **path)).request == Request(id="12", text="Hi")


async def test_avro_requests():
    request = Request(id="r", text="Hi", ttl_s=2.5, metadata={"a": "b"})
    assert (await read(request, format="avro")).request == request
    error = await refusal(Request(id="r", text="x" * 1_000_001), format="avro")
    assert (error.code, error.request_id) == ("too_large", "r")
    assert (await refusal({"id": "r", "text": "Hi"}, format="avro")).code == "undecodable"


@both_paths
async def test_a_request_without_an_id_takes_its_position_since_keys_repeat(path):
    assert (await read({"text": "Hi"}, key=b"k", **path)).request.id == POSITION


async def test_text_and_events_are_identified_by_position_since_keys_repeat():
    assert (await read("\ufeffHé".encode(), key=b"k", format="text")).request == Request(id=POSITION, text="Hé")
    assert (await read({"id": "x"}, key=b"k", template="{{ id }}")).request.id == POSITION
    assert (await refusal(b"caf\xe9", format="text")).request_id == POSITION


@pytest.mark.parametrize("format", ["json", "avro", "text"])
async def test_a_tombstone_is_skipped_but_an_empty_value_is_not(format):
    assert await read(None, format=format) is None
    await refusal(b"", format=format)


@both_paths
@pytest.mark.parametrize(
    ("fields", "code", "named"),
    [
        ({"text": " \n"}, "invalid_request", "text"),
        ({"text": None}, "invalid_request", "text"),
        ({"text": ["PRIVATE"]}, "invalid_request", "text"),
        ({"text": "x" * 200_001}, "too_large", "200,000"),
        ({"padding": "x" * 1_000_000}, "too_large", "1,000,000"),
        ({"ttl_s": 0}, "invalid_request", "ttl_s"),
        ({"ttl_s": 1e300}, "invalid_request", "ttl_s"),
        ({"ttl_s": "PRIVATE"}, "invalid_request", "ttl_s"),
        ({"ttl_s": True}, "invalid_request", "ttl_s"),
        ({"conversation": "PRIVATE" * 40}, "too_large", "conversation"),
        ({"conversation": 1.5}, "invalid_request", "conversation"),
        ({"metadata": ["PRIVATE"]}, "invalid_request", "metadata"),
        ({"metadata": {"PRIVATE": "x" * 16_384}}, "too_large", "metadata"),
        ({"metadata": nested(17)}, "too_large", "metadata"),
        ({"text": "PRIVATE \ud800"}, "undecodable", "JSON"),
        ({"metadata": {"PRIVATE": "\udc00 "}}, "undecodable", "JSON"),
    ],
)
async def test_a_refusal_names_the_field_and_keeps_the_id(fields, code, named, path):
    error = await refusal({"id": "r", "text": "PRIVATE"} | fields, **path)
    assert (error.code, error.request_id) == (code, "r")
    assert named in str(error)
    assert "PRIVATE" not in str(error)


async def test_values_at_the_limits_pass():
    fields = {"id": "i" * 256, "text": "é" * 150_000 + "x" * 50_000, "metadata": nested(16)}
    assert (await read(fields)).request == Request(**fields)


@both_paths
@pytest.mark.parametrize(
    ("value", "id"),
    [
        (b'{"id": "r", "text": "cut sho', "r"),
        (b'{"id": "r", "text": "caf\xe9"}', "r"),
        (b'{"id": "r", "text": "a\nb"}', "r"),
        (b'{"id": "r", "text": "Hi",}', "r"),
        (b'{"id": "r", "text": "Hi", "metadata": {"a":' + b"[" * 100_000, "r"),
        (b'{"text": "\\ud800", "id": "r"}', "r"),
        (b'{"text": 5}', POSITION),
        (b'{"text": "cut sho', ""),
        (b'{"text": "Hi", "id": 11', ""),
        (b'{"text": "Hi", "id": "r-1', ""),
        (b'{"metadata": {"id": "inner"}, "te', ""),
        (b'{"id": "caf\xe9", "text": "Hi"}', ""),
        (b'{"id": true, "text": "Hi"}', ""),
        (b'{"id": "' + b"i" * 257 + b'", "text": "Hi"}', ""),
        (b'["id"]', ""),
    ],
    ids=lambda value: repr(value[:40]),
)
async def test_an_id_is_salvaged_only_when_it_is_certain(value, id, path):
    assert (await refusal(value, key=b"key", **path)).request_id == id


async def test_damaged_records_are_read_or_refused_and_nothing_else():
    draw = random.Random(3)
    whole = json.dumps({"id": "r", "text": "Hé", "ttl_s": 1.5, "metadata": {"a": [1, {"b": "c"}]}}).encode()
    sources = [{}, {"template": "{{ metadata.a[1].b }}", "id": "id", "filter": "ttl_s > `1`", "conversation": "text"}]
    refused = 0
    for _ in range(800):
        at = draw.randrange(len(whole))
        patch = draw.choice([draw.randbytes(1), b'"', b"[", b"\\ud800", b"e999", b"9" * 5000, b""])
        try:
            await read(whole[:at] + patch + whole[at + draw.choice([0, 1, 99]) :], **draw.choice(sources))
        except BadRecordError as error:
            refused += 1
            (str(error) + error.request_id).encode()
    assert 0 < refused < 800


async def test_a_template_renders_values_as_text_and_only_once():
    template = "{{order.id}} {{ order.note }} {{ order.paid }} {{ order.lines }} {{ order.gift || 'none' }}"
    assert (await read(ORDER, template=template)).request.text == '1182 {{ secret }} false [{"n": "é"}] none'
    assert (await read(b"disk full", format="text", template="Why: {{ @ }}")).request.text == "Why: disk full"


async def test_mappings_read_fields_the_key_and_headers():
    mappings = {"id": "order.id", "conversation": "key()"}
    metadata = {"paid": "order.paid", "region": "header('region')", "absent": "order.gift"}
    headers = [("region", b"us"), ("region", b"eu"), ("empty", None)]
    incoming = await read(ORDER, b"c-1", headers, template="{{ secret }}", metadata=metadata, **mappings)
    expected = Request(id="1182", text="s", conversation="c-1", metadata={"paid": False, "region": "eu"})
    assert incoming.request == expected


@pytest.mark.parametrize(
    ("settings", "named", "id"),
    [
        ({"template": "{{ order.total }}"}, "order.total", POSITION),
        ({"template": "{{ order.total }}", "id": "order.id"}, "order.total", "1182"),
        ({"template": "{{ secret }}", "id": "header('id')"}, "header('id')", ""),
        ({"template": "{{ secret }}", "id": "order"}, "`id`", ""),
        ({"template": "{{ abs(order.note) }}"}, "abs(order.note)", POSITION),
        ({"template": "{{ secret }}", "filter": "order.note > `1`"}, "order.note > `1`", POSITION),
        ({}, "`template`", POSITION),
    ],
)
async def test_an_event_that_does_not_fit_names_the_expression(settings, named, id):
    error = await refusal(ORDER, **settings)
    assert named in str(error)
    assert "{{ secret }}" not in str(error)
    assert error.request_id == id


@pytest.mark.parametrize(
    ("filter", "kept"),
    [("order.id > `1000`", True), ("order.paid", False), ("order.gift", False), ("`0`", True), ("key() == 'k'", True)],
)
async def test_filters(filter, kept):
    assert bool(await read(ORDER, key=b"k", template="{{ secret }}", filter=filter)) == kept


async def test_a_dropped_event_need_not_fit_the_template_or_the_limits():
    assert await read({"big": "x" * 1_000_001}, template="{{ order.id }}", filter="order") is None


@pytest.mark.parametrize(
    ("parent", "state", "expected"),
    [
        (PARENT, b"a=1 , b@c=2,", (PARENT, b"a=1,b@c=2")),
        (b"01" + PARENT[2:] + b"-more", b"", (PARENT, b"")),
        (PARENT, b"user=ada@example.com", (PARENT, b"")),
        (PARENT, b"user=ada%40example.com", (PARENT, b"")),
        (PARENT, b"user=+14155552671", (PARENT, b"")),
        (PARENT, b",".join([b"a=" + b"x" * 200] * 3), (PARENT, b"")),
        (PARENT, b"a=\xff", (PARENT, b"")),
        (PARENT.upper(), b"a=1", (b"", b"")),
        (PARENT + b"-more", b"a=1", (b"", b"")),
        (b"ff" + PARENT[2:], b"a=1", (b"", b"")),
        (PARENT.replace(b"a1", b"00"), b"a=1", (b"", b"")),
        (None, b"a=1", (b"", b"")),
    ],
)
async def test_only_valid_and_impersonal_trace_headers_go_on(parent, state, expected):
    incoming = await read({"text": "Hi"}, headers=[("traceparent", parent), ("TraceState", state)])
    assert (incoming.traceparent.encode(), incoming.tracestate.encode()) == expected
