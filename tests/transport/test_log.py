import asyncio
import contextlib

import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from towpath.connectors.kafka_admin import KafkaAdmin
from towpath.connectors.kafka_log import KafkaLog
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


def test_a_worker_refuses_to_start_where_a_stage_topic_would_refuse_its_records(pipeline, servers):
    p = pipeline(apply=False)
    admin = AdminClient({"bootstrap.servers": servers.kafka})
    topic = NewTopic(f"{p.prefix}.infer", 2, config={"max.message.bytes": "5000"})
    admin.create_topics([topic])[topic.topic].result()
    p.cli("topics", "apply", check=False)
    assert "max.message.bytes=5000" in p.cli("worker", check=False).stderr
