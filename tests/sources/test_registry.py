import asyncio
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.registry_server import RegistryServer
from towpath.connectors.codec import Codec
from towpath.connectors.log import Record
from towpath.connectors.memory_log import MemoryLog
from towpath.connectors.patience import in_worker
from towpath.connectors.registry import Registry
from towpath.errors import BadRecordError, ProjectError, StepError, UnreachableError
from towpath.harness.sources.reader import SourceReader
from towpath.settings.pii import Pii
from towpath.settings.servers import RegistrySettings
from towpath.settings.sources import Source


def record_schema(title, **fields):
    fields = [{"name": name, "type": type} for name, type in fields.items()]
    return json.dumps({"type": "record", "name": title, "namespace": "shop", "fields": fields})


@pytest.fixture
def server():
    with RegistryServer() as server:
        yield server


@pytest.fixture
def upstream(server):
    with SchemaRegistryClient({"url": server.url}) as client:
        yield client


@pytest.fixture
async def registry(server):
    registry = Registry(RegistrySettings(url=server.url))
    yield registry
    await registry.close()


def serialise(upstream, schema, value):
    return AvroSerializer(upstream, schema)(value, SerializationContext("orders", MessageField.VALUE))


async def read(registry, value, **settings):
    codec = await Codec.open(MemoryLog({"schemas": 1}), "schemas", {}, registry)
    reader = SourceReader("orders", Source(topic="orders", **settings), codec, Pii().regions)
    return await reader.read(Record("orders", 0, 7, None, value))


def references(*names):
    return [SchemaReference(f"shop.{name}", f"shop/{name}", 1) for name in names]


def register_parts(upstream):
    """Item and Order both refer to Money."""
    upstream.register_schema("shop/Money", Schema(record_schema("Money", cents="long")))
    item = record_schema("Item", name="string", price="shop.Money")
    upstream.register_schema("shop/Item", Schema(item, "AVRO", references("Money")))


async def test_references_from_confluents_serializer_decode_even_once_soft_deleted(server, upstream, registry):
    register_parts(upstream)
    order = record_schema("Order", total="Money", items={"type": "array", "items": "shop.Item"}, next=["null", "Order"])
    event = {"total": {"cents": 700}, "items": [{"name": "rope", "price": {"cents": 350}}], "next": None}
    value = serialise(upstream, Schema(order, "AVRO", references("Item", "Money")), event)
    server.deleted.add("shop/Money")
    incoming = await read(registry, value, template="{{ items[0].name }} {{ items[0].price.cents }}/{{ total.cents }}")
    assert incoming.request.text == "rope 350/700"


async def test_a_topic_of_several_event_types_is_a_union_of_references(upstream, registry):
    register_parts(upstream)
    union = Schema(json.dumps(["shop.Item", "shop.Money"]), "AVRO", references("Item", "Money"))
    id = upstream.register_schema("orders-value", union)
    second_branch_with_cents_5 = b"\x02\x0a"
    incoming = await read(registry, b"\0" + id.to_bytes(4) + second_branch_with_cents_5, template="{{ cents }}")
    assert incoming.request.text == "5"


async def test_logical_types_read_as_people_write_them(upstream, registry):
    schema = record_schema(
        "Payment",
        total={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-millis"},
        due={"type": "int", "logicalType": "date"},
        ref={"type": "string", "logicalType": "uuid"},
    )
    event = {"total": Decimal("19.90"), "at": datetime(2026, 3, 1, 9, tzinfo=UTC), "due": date(2026, 4, 1)}
    value = serialise(upstream, schema, event | {"ref": UUID(int=1)})
    settings = {"template": "{{total}} {{at}} {{due}}", "id": "ref", "metadata": {"due": "due"}}
    request = (await read(registry, value, filter="total == `19.9` && due > '2026-03-31'", **settings)).request
    assert request.text == "19.90 2026-03-01T09:00:00Z 2026-04-01"
    assert (request.id, request.metadata) == (str(UUID(int=1)), {"due": "2026-04-01"})
    assert await read(registry, value, filter="total > `100`", **settings) is None


async def test_a_producers_own_request_schema_is_read_by_field_name(upstream, registry):
    value = serialise(upstream, record_schema("Ask", text="string", id="long"), {"text": "Hello", "id": 9})
    request = (await read(registry, value)).request
    assert (request.id, request.text) == ("9", "Hello")


async def test_callers_share_one_fetch_that_outlives_a_cancelled_one(server, registry):
    id = await registry.register("orders-value", record_schema("Money", cents="long"))
    other = Registry(RegistrySettings(url=server.url))
    callers = [asyncio.create_task(other.schema(id)) for _ in range(20)]
    await asyncio.sleep(0)
    callers.pop(0).cancel()
    assert {schema["name"] for schema in [*await asyncio.gather(*callers), await other.schema(id)]} == {"shop.Money"}
    assert server.requests.count(f"GET /schemas/ids/{id}") == 1
    await other.close()


async def test_a_worker_waits_out_an_outage(server, upstream, registry):
    value = serialise(upstream, record_schema("Ask", text="string"), {"text": "Hello"})
    server.stop()
    in_worker.set(True)
    reading = asyncio.create_task(read(registry, value))
    await asyncio.sleep(0.5)
    assert not reading.done()
    server.start()
    assert (await reading).request.text == "Hello"


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503])
async def test_no_refusal_but_an_unknown_schema_is_the_records_fault(server, upstream, registry, status):
    value = serialise(upstream, record_schema("Ask", text="string"), {"text": "Hello"})
    server.fail_with = status
    with pytest.raises(UnreachableError, match=f"HTTP {status}"):
        await read(registry, value)
    server.fail_with = None
    assert await read(registry, value)


async def test_credentials_are_sent_and_never_shown(server):
    server.credentials = "towpath:right"
    right = Registry(RegistrySettings(url=server.url, username="towpath", password="right"))
    wrong = Registry(RegistrySettings(url=server.url.replace("//", "//towpath:hunter2@")))
    assert await right.register("a", '"string"') == 1
    with pytest.raises(UnreachableError, match="password") as raised:
        await wrong.schema(1)
    assert "hunter2" not in str(raised.value)
    await asyncio.gather(right.close(), wrong.close())


async def test_an_unknown_id_is_a_bad_record_until_it_is_registered(upstream, registry):
    with pytest.raises(BadRecordError) as raised:
        await read(registry, b"\0\0\0\0\x01\x04Hi", template="{{ @ }}")
    assert raised.value.code == "unknown_schema"
    upstream.register_schema("orders-value", Schema('"string"'))
    assert (await read(registry, b"\0\0\0\0\x01\x04Hi", template="{{ @ }}")).request.text == "Hi"


@pytest.mark.parametrize(
    ("schema", "code"),
    [
        (Schema('syntax = "proto3";', "PROTOBUF"), "not_avro"),
        (Schema(record_schema("Order", total="Missing")), "bad_schema"),
        (Schema(record_schema("Order", total="Money"), "AVRO", references("Money")), "unknown_schema"),
    ],
)
async def test_a_schema_that_cannot_be_used(upstream, registry, schema, code):
    with pytest.raises(StepError) as raised:
        await registry.schema(upstream.register_schema("orders-value", schema))
    assert raised.value.code == code


async def test_an_incompatible_schema_or_a_bad_url_is_for_a_person_to_fix(server, registry):
    server.fail_with = 409
    with pytest.raises(ProjectError, match="orders-value"):
        await registry.register("orders-value", '"string"')
    with pytest.raises(ProjectError, match="hold no password"):
        Registry(RegistrySettings(url=server.url.replace("//", "//a:b@"), username="a"))
