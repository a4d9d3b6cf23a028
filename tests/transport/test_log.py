import asyncio
import contextlib

import pytest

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
