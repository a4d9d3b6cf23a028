import contextlib

import pytest

from tests.knowledge.conftest import WordEmbedder, eventually, found
from tests.transport.groups import Broker
from towpath.connectors.codec import Codec
from towpath.connectors.kafka_admin import KafkaAdmin
from towpath.connectors.kafka_log import KafkaLog
from towpath.connectors.store import Store
from towpath.harness.knowledge.opening import open_library
from towpath.schemas.knowledge import Chunk, Document, chunk_hash, document_key
from towpath.settings.project import Settings


@pytest.mark.heavy
async def test_a_running_library_follows_records_dates_and_a_rebuild_on_real_servers(servers, tmp_path):
    broker, embedder, clock = Broker(servers.kafka), WordEmbedder(), [1000]
    topic, schemas, config = broker.create(), broker.create(), broker.config()
    async with contextlib.AsyncExitStack() as stack:
        log = stack.enter_context(contextlib.closing(KafkaLog(config, KafkaAdmin(config), {topic: 1, schemas: 1})))
        codec, store = await Codec.open(log, schemas, {topic: [Document]}), Store.at(servers.redis, topic)
        stack.push_async_callback(store.close)

        def opened():
            return open_library(Settings(), log, codec, store, topic, tmp_path, embedder, lambda: clock[0])

        async def put(name, text, version=1, **more):
            chunks = (Chunk(id=name, text=text, hash=chunk_hash(text)),)
            document = Document(
                tenant="acme", base="kb", id=name, version=version, content_hash=text, chunks=chunks, **more
            )
            await log.send(topic, document_key("acme", "kb", name, version), codec.encode(document, topic))

        worker = await stack.enter_async_context(opened())
        await put("a", "first")
        await put("a", "second", 2, effective_from=2000)
        await put("b", "other")
        await eventually(lambda: found(worker), ["first", "other"])
        clock[0] = 2000
        assert await found(worker) == ["other", "second"]
        before = worker.stamp("acme")
        async with opened() as command:
            await command.rebuild()

        async def swapped():
            assert await found(worker) == ["other", "second"]
            return worker.stamp("acme") != before

        await eventually(swapped, True)
        await put("b", "changed", 2)
        await eventually(lambda: found(worker), ["changed", "second"])
        assert await worker.quarantined() == []
