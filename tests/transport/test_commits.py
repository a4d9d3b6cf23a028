"""What a group member commits, and when it pauses."""

import time

import pytest

from tests.pipeline import eventually
from towpath.connectors import kafka_group
from towpath.connectors.kafka_group import MAX_HELD_BYTES, MAX_SPAN_RECORDS, WAITING_RECORDS
from towpath.connectors.kafka_log import BATCH_RECORDS

LONG_ENOUGH_TO_PAUSE_S = 3 * kafka_group.PAUSE_AFTER_S


def everything(record):
    return True


@pytest.mark.parametrize("slow", [5, 0], ids=["one in the middle", "the first of a new group"])
def test_the_commit_stops_at_a_slow_record_and_the_next_member_begins_there(broker, member, slow):
    topic = broker.create()
    broker.fill(topic, range(12))
    first = member(topic, lambda record: record.offset == slow)
    eventually(lambda: len(first.seen) == 12)
    first.leave()
    assert broker.committed(topic, topic) == [slow]

    second = member(topic)
    eventually(lambda: broker.committed(topic, topic) == [12])
    assert second.offsets() == list(range(slow, 12))


def test_the_commit_stops_at_a_slow_record_after_an_offset_gap(broker, member):
    topic = broker.create()
    broker.transactions(topic, ("commit", range(5)), ("commit", range(5, 12)))
    first = member(topic, lambda record: record.value == b"5")
    eventually(lambda: len(first.seen) == 12)
    first.leave()
    assert first.offsets()[4:6] == [4, 6]
    assert broker.committed(topic, topic) == [6]


def test_commits_reach_the_end_of_a_transactional_topic_and_aborted_records_never_run(broker, member):
    topic = broker.create()
    pairs = [(("commit", [f"kept {n}"]), ("abort", ["aborted"] * 3)) for n in range(8)]
    broker.transactions(topic, *(batch for pair in pairs for batch in pair))
    reader = member(topic)
    eventually(lambda: broker.committed(topic, topic) == [8 * (1 + 1 + 3 + 1)])
    assert [record.value.decode() for record in reader.seen] == [f"kept {n}" for n in range(8)]


@pytest.mark.heavy
def test_commits_cross_the_gaps_of_a_compacted_topic(broker, member):
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "max.compaction.lag.ms": "100"}
    topic, producer = broker.create(config={"cleanup.policy": "compact"} | eager), broker.producer()
    for key in ["first", *["repeated"] * 20, "slow"]:
        producer.produce(topic, key, key)
    producer.flush(30)
    time.sleep(0.3)
    producer.produce(topic, "rolls the segment", "last")
    producer.flush(30)

    def compacted():
        reader = member(topic, everything)
        eventually(lambda: 22 in reader.offsets())
        reader.leave()
        return reader.offsets() == [0, 20, 21, 22]

    eventually(compacted, 90)
    reader = member(topic, lambda record: record.key == b"slow")
    eventually(lambda: broker.committed(topic, topic) == [21])
    reader.release()
    eventually(lambda: broker.committed(topic, topic) == [23])


def test_a_full_member_pauses_and_loses_nothing(broker, member):
    topic, total = broker.create(), 3000
    broker.fill(topic, range(total))
    reader = member(topic, everything, concurrency=1)
    for _ in range(2):
        eventually(lambda: len(reader.held) > WAITING_RECORDS)
        time.sleep(LONG_ENOUGH_TO_PAUSE_S)
        assert len(reader.held) <= 1 + WAITING_RECORDS + BATCH_RECORDS
        held, reader.held = reader.held, []
        assert broker.committed(topic, topic)[0] <= held[0][1].offset
        for tenure, record in held:
            tenure.finish(record.offset)
    eventually(lambda: reader.release() or broker.committed(topic, topic) == [total])
    assert reader.offsets() == list(range(total))


@pytest.mark.parametrize("part", ["value", "headers"])
def test_the_byte_bound_pauses_and_resumes(broker, member, part):
    topic, producer, large = broker.create(), broker.producer(), bytes(900_000)
    total = 2 * MAX_HELD_BYTES // len(large)
    for _ in range(total):
        producer.produce(topic, **{"value": {"value": large}, "headers": {"headers": [("large", large)]}}[part])
    assert producer.flush(60) == 0
    reader = member(topic, everything)
    eventually(lambda: len(reader.seen) * len(large) >= MAX_HELD_BYTES)
    time.sleep(LONG_ENOUGH_TO_PAUSE_S)
    assert len(reader.seen) < total
    eventually(lambda: reader.release() or broker.committed(topic, topic) == [total])
    assert reader.offsets() == list(range(total))
    broker.delete(topic)


def test_the_span_bound_pauses_only_the_partition_that_ran_ahead_and_resumes_it(broker, member):
    topic, ahead = broker.create(2), MAX_SPAN_RECORDS + 2
    broker.fill(topic, range(ahead))
    reader = member(topic, lambda record: (record.partition, record.offset) == (0, 0))
    eventually(lambda: reader.held and reader.held[0][0].paused)
    broker.fill(topic, ["waits"])
    broker.fill(topic, ["flows"], partition=1)
    eventually(lambda: broker.committed(topic, topic) == [0, 1])
    assert ahead not in reader.offsets()
    reader.release()
    eventually(lambda: broker.committed(topic, topic) == [ahead + 1, 1])
    assert reader.offsets() == list(range(ahead + 1))


def test_a_rebalance_keeps_the_work_on_partitions_that_stay_and_ignores_late_finishes_on_others(broker, member):
    topic = broker.create(2)
    for partition in (0, 1):
        broker.fill(topic, range(12), partition)
    first = member(topic, lambda record: record.offset == 5)
    eventually(lambda: broker.committed(topic, topic) == [5, 5] and len(first.seen) == 24)
    second = member(topic, everything)
    eventually(lambda: len(second.seen) == 7)
    [stayed], [moved] = first.owned, second.owned
    assert second.offsets(moved) == list(range(5, 12))

    first.release()
    eventually(lambda: broker.committed(topic, topic)[stayed] == 12)
    first.leave()
    assert broker.committed(topic, topic)[moved] == 5
    assert len(first.seen) == 24


@pytest.mark.heavy
def test_a_partition_that_was_taken_away_while_paused_flows_when_it_comes_back(broker, member):
    topic = broker.create(2)
    for partition in (0, 1):
        broker.fill(topic, range(1200), partition)
    first = member(topic, everything, concurrency=1)
    eventually(lambda: first.held and first.held[0][0].paused)
    second = member(topic, everything)
    eventually(lambda: second.seen)
    second.leave()
    eventually(lambda: first.release() or broker.committed(topic, topic) == [1200, 1200])
