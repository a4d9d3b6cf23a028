import asyncio
import contextlib
import random
import threading
import time

import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from towpath.connectors.kafka_admin import KafkaAdmin
from towpath.connectors.kafka_log import POLL_S, KafkaLog
from towpath.connectors.patience import in_worker
from towpath.errors import StepError


def log_of(broker, topic):
    config = broker.config()
    return contextlib.closing(KafkaLog(config, KafkaAdmin(config), {topic: 1}))


async def test_a_topic_with_a_low_size_limit_refuses_the_large_record_and_not_its_batch(broker):
    topic = broker.create(config={"max.message.bytes": "5000"})
    with log_of(broker, topic) as log:
        large = log.send(topic, b"large", bytes(6000), linger=True)
        await asyncio.gather(*(log.send(topic, b"%d" % n, bytes(1000), linger=True) for n in range(20)))
        with pytest.raises(StepError, match="MSG_SIZE_TOO_LARGE"):
            await large
        assert [int(record.key) async for batch in log.read(topic) for record in batch] == list(range(20))


@pytest.mark.parametrize("linger", [False, True])
async def test_a_workers_records_keep_their_order_as_it_gets_busy_and_calm_again(broker, linger):
    topic, chance, deliveries = broker.create(), random.Random(1), []
    in_worker.set(True)
    with log_of(broker, topic) as log:
        for pause_s in (0, 0.001, 0.02, 0.3, 0.005, 0.2, 0, 0.6, 0):
            for _ in range(chance.choice([1, 9, 70])):
                deliveries.append(log.send(topic, b"%d" % len(deliveries), b"", linger=linger))
            await asyncio.sleep(pause_s)
        numbers = list(range(len(deliveries)))
        assert await asyncio.gather(*deliveries) == numbers
        assert [int(record.key) async for batch in log.read(topic) for record in batch] == numbers


async def test_a_record_that_the_client_rejects_strands_none_that_were_gathered_with_it(broker):
    topic = broker.create()
    in_worker.set(True)
    with log_of(broker, topic) as log:
        sent = [log.send(topic, b"", b"", headers=[("name", 1.5)] if number == 15 else ()) for number in range(20)]
        outcomes = await asyncio.gather(*sent, return_exceptions=True)
    assert isinstance(outcomes.pop(15), TypeError | ValueError) and outcomes == list(range(19))


async def test_a_follower_that_has_just_had_a_record_does_not_hold_up_the_exit(broker):
    async def lingering_s(log):
        before = set(threading.enumerate())
        async with contextlib.aclosing(log.read(topic, {0: 0}, follow=True)) as follower:
            await anext(follower)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(anext(follower), 0.01)
        [reader] = [one for one in set(threading.enumerate()) - before if one.name.startswith("kafka-read")]
        began = time.monotonic()
        reader.join()
        return time.monotonic() - began

    topic = broker.create()
    with log_of(broker, topic) as log:
        await log.send(topic, b"", b"")
        assert min([await lingering_s(log) for _ in range(3)]) < POLL_S / 2


def test_a_worker_refuses_to_start_where_a_stage_topic_would_refuse_its_records(pipeline, servers):
    p = pipeline(apply=False)
    admin = AdminClient({"bootstrap.servers": servers.kafka})
    topic = NewTopic(f"{p.prefix}.infer", 2, config={"max.message.bytes": "5000"})
    admin.create_topics([topic])[topic.topic].result()
    p.cli("topics", "apply", check=False)
    assert "max.message.bytes=5000" in p.cli("worker", check=False).stderr
