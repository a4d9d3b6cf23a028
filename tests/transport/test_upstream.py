"""Records and topics as other teams' producers leave them."""

import json
import socket
import struct
import time
from datetime import UTC, datetime

import pytest
from aiokafka.record.util import calc_crc32c

from tests.pipeline import eventually

TRACEPARENT = b"00-5c0ffee5c0ffee5c0ffee5c0ffee5c0f-0123456789abcdef-01"
CODECS = ("gzip", "snappy", "lz4", "zstd")
HOUR_MS = 3_600_000


def request(job, padding=0):
    return json.dumps({"id": job, "text": job}).encode() + b" " * padding


def produce_raw(bootstrap, topic, value, headers):
    """One record to partition 0, as bytes on a socket: client libraries take a header's name only as text."""

    def varint(number):
        number <<= 1
        return bytes([number] if number < 128 else [number & 127 | 128, number >> 7])

    def sized(data):
        return varint(len(data)) + data

    pairs = b"".join(sized(name) + sized(content) for name, content in headers)
    record = sized(b"\0\0\0\1" + sized(value) + varint(len(headers)) + pairs)
    now = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhii", 0, 0, now, now, -1, -1, -1, 1) + record
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, calc_crc32c(checked)) + checked
    body = struct.pack(">hhihhhiih", 0, 3, 1, -1, -1, -1, 30_000, 1, len(topic)) + topic.encode()
    body += struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = bootstrap.rpartition("/")[2].split(":")
    with socket.create_connection((host, int(port)), 30) as connection:
        connection.sendall(struct.pack(">i", len(body)) + body)
        assert connection.recv(4)


def test_every_codec_null_keys_tombstones_and_odd_headers_are_read(pipeline, servers, broker):
    p = pipeline(partitions=1)
    for codec in CODECS:
        producer = broker.producer({"compression.type": codec})
        producer.produce(p.requests, request(codec, padding=5000))  # librdkafka compresses only where it pays
        producer.flush(30)
    traced = [("traceparent", TRACEPARENT)]
    p.producer.produce(p.requests, None, b"tombstone")
    p.producer.produce(p.requests, None, None)
    p.producer.produce(p.requests, request("odd-key"), b"\xff\x00")
    p.producer.produce(p.requests, request("odd-values"), headers=[("a", b"\xff\x00"), ("b", None), ("", b""), *traced])
    p.producer.flush(30)
    for job, name in {"odd-name": b"\xff\xfe", "raw": b"sound"}.items():
        produce_raw(servers.kafka, p.requests, request(job), [(name, b"x"), (b"traceparent", TRACEPARENT)])
    p.start_worker()

    jobs = [*CODECS, "odd-key", "odd-values", "odd-name", "raw"]
    assert {job: result["text"] for job, result in p.results(len(jobs)).items()} == {j: f"done {j}" for j in jobs}
    eventually(lambda: p.committed("sanitize") == {0: len(jobs) + 2})
    parents = {record.key(): dict(record.headers()).get("traceparent") for record in p.records(p.results_topic)}
    assert {job for job in jobs if parents[job.encode()] == TRACEPARENT} == {"odd-values", "odd-name", "raw"}
    assert p.records("dlq.sanitize") == []


def test_a_header_name_that_is_not_text_is_dropped_however_warm_the_interpreter(servers, broker, member):
    topic = broker.create()
    for _ in range(40):
        produce_raw(servers.kafka, topic, b"value", [(b"before", b"w"), (b"\xff", b"x"), (b"after", b"y")])
    reader = member(topic)
    eventually(lambda: len(reader.seen) == 40 or reader.exits)
    assert [record.headers for record in reader.seen] == [[("before", b"w"), ("after", b"y")]] * 40


@pytest.mark.heavy
def test_from_says_where_an_existing_topic_begins_and_nothing_after_that_is_skipped(pipeline, servers, broker):
    now_ms, producer = int(time.time() * 1000), broker.producer()
    between, future = (datetime.fromtimestamp(now_ms / 1000 + hours * 3600, UTC).isoformat() for hours in (-2, 2))
    starts = {"unset": {}, "earliest": {"from": "earliest"}, "time": {"from": between}, "past-end": {"from": future}}
    topics = {name: broker.create(2) for name in starts}

    def produce(label, partition=0, age_ms=0):
        for name, topic in topics.items():
            producer.produce(topic, request(f"{name}:{label}"), partition=partition, timestamp=now_ms - age_ms)
        assert producer.flush(30) == 0

    produce("old", age_ms=3 * HOUR_MS)
    produce("recent", age_ms=HOUR_MS)
    produce("idle-old", partition=1, age_ms=3 * HOUR_MS)
    p = pipeline(apply=False, partitions=1)
    shared = p.settings["sources"]["jobs"]
    p.rewrite(
        sources={name: shared | {"topic": topic} | starts[name] for name, topic in topics.items()},
        kafka={"bootstrap": servers.kafka, "options": {"topic.metadata.refresh.interval.ms": 1000}},
    )
    p.cli("topics", "apply")
    produce("before-any-worker")
    worker = p.start_worker()
    history = {"earliest:old", "earliest:recent", "earliest:idle-old", "time:recent"}
    p.results(len(history) + len(topics))
    assert worker.stop() == 0

    produce("while-down", partition=1)
    p.cli("topics", "apply")
    p.start_worker()
    for topic in topics.values():
        broker.grow(topic, 3)
    producer = broker.producer()
    produce("new-partition", partition=2)
    later = {f"{name}:{label}" for name in topics for label in ("before-any-worker", "while-down", "new-partition")}
    p.results(len(history | later))
    eventually(lambda: all(broker.committed(f"{p.prefix}.sanitize", t) == [3, 2, 1] for t in topics.values()))
    assert {result["id"] for result in p.poll()} == history | later
