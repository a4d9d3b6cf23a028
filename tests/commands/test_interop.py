"""Producers and consumers that share no code with Towpath."""

import io
import json
import os
import subprocess
import time
from pathlib import Path

import fastavro
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.commands.terminal import rows, run
from tests.pipeline import eventually
from tests.registry_server import RegistryServer
from towpath.local.cache import cached
from towpath.local.downloads import Jar, fetch_jars

AVRO_JARS = """
org.apache.avro avro 1.12.0 1f5fbfff9b7427d6832cc3031a3c81413d3e21d9e2551847d9231c28493f9492
com.fasterxml.jackson.core jackson-core 2.17.2 721a189241dab0525d9e858e5cb604d3ecc0ede081e2de77d6f34fa5779a5b46
com.fasterxml.jackson.core jackson-databind 2.17.2 c04993f33c0f845342653784f14f38373d005280e6359db5f808701cfae73c0c
com.fasterxml.jackson.core jackson-annotations 2.17.2 873a606e23507969f9bbbea939d5e19274a88775ea5a169ba7e2d795aa5156e1
org.slf4j slf4j-api 2.0.13 e7c2a48e8515ba1f49fa637d57b4e2f590b3f5bd97407ac699c3aa5efb1204a9
"""
MONEY = {"type": "record", "name": "shop.Money", "fields": [{"name": "cents", "type": "long"}]}
ORDER = {
    "type": "record",
    "name": "shop.Order",
    "fields": [{"name": "number", "type": "string"}, {"name": "total", "type": "shop.Money"}],
}


def exported(project, folder):
    """Each schema's frame, by name."""
    lines = run(project.folder, "schemas", "export", folder).stdout.splitlines()
    return {Path(file).stem: bytes.fromhex(frame) for file, frame in (line.rsplit(None, 1) for line in lines)}


def record_for(project, topic, id):
    found = eventually(lambda: [r for r in project.records(topic) if r.key() == id.encode()], 45, project.logs)
    assert len(found) == 1
    return found[0]


def test_a_plain_client_writes_a_request_and_reads_its_result_with_the_exported_schemas(shared, tmp_path):
    frames = exported(shared, tmp_path)
    request, result = (fastavro.schema.load_schema(str(tmp_path / f"{name}.avsc")) for name in ("Request", "Result"))
    body, trace = io.BytesIO(), f"00-{'1' * 32}-{'2' * 16}-01".encode()
    fastavro.schemaless_writer(body, request, {"id": "plain", "text": "plain", "metadata": {"shop": "eu"}})
    value = frames["Request"] + body.getvalue()
    shared.producer.produce(f"{shared.prefix}.requests", value, headers={"traceparent": trace})
    shared.producer.flush(30)

    record = record_for(shared, "results", "plain")
    assert record.value()[:10] == frames["Result"]
    read = fastavro.schemaless_reader(io.BytesIO(record.value()[10:]), result)
    assert (read["status"], read["text"], read["metadata"]) == ("answered", "done plain", {"shop": "eu"})
    assert dict(record.headers()) == {"towpath-run": read["run_id"].encode(), "traceparent": trace}


@pytest.mark.heavy
def test_kcat_writes_a_request_and_reads_its_result(shared):
    def kcat(*words, **options):
        command = ["kcat", "-q", "-b", shared.servers.kafka, *words]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60, **options).stdout

    def results():
        lines = kcat("-C", "-t", shared.results_topic, "-o", "beginning", "-e", "-f", "%k %s\n").splitlines()
        return [json.loads(line.removeprefix("kcat ")) for line in lines if line.startswith("kcat ")]

    kcat("-P", "-t", shared.requests, input='{"id": "kcat", "text": "meow"}\n')
    assert [result["text"] for result in eventually(results)] == ["done meow"]


@pytest.mark.heavy
def test_apache_avros_java_library_reads_real_results(shared, tmp_path):
    """It needs a JDK: the runtime that starts the local Kafka has no compiler."""
    jars = [Jar(*line.split()) for line in AVRO_JARS.strip().splitlines()]
    library = cached("avro-1.12.0", lambda folder: fetch_jars(jars, folder))
    exported(shared, tmp_path)
    (tmp_path / "rows.jsonl").write_text('{"id": "java", "text": "café"}\n{"id": "java-bad", "text": ""}\n', "utf-8")
    expected = {row["id"]: row for row in rows(shared.folder, "ask", "clerk", "--file", tmp_path / "rows.jsonl")}
    for id in expected:
        (tmp_path / id).write_bytes(record_for(shared, "results", id).value())

    path = os.pathsep.join(str(library / jar.filename) for jar in jars)
    command = ["java", "-cp", path, Path(__file__).with_name("ReadResults.java"), "Result.avsc", *expected]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stderr
    read = {row["id"]: row | {"finished_at": None} for row in map(json.loads, done.stdout.splitlines())}
    assert read == {id: row | {"finished_at": None} for id, row in expected.items()}
    assert (read["java"]["text"], read["java-bad"]["error"]["code"]) == ("done café", "invalid_request")


@pytest.mark.parametrize("outage_s", [1, pytest.param(60, marks=pytest.mark.heavy)])
def test_confluents_serializers_work_with_references_and_a_registry_outage_only_delays(pipeline, outage_s):
    with RegistryServer() as registry:
        source = {"format": "avro", "template": "{{ number }} of {{ total.cents }}", "id": "number", "results": {}}
        p = pipeline(source=source, schema_registry={"url": registry.url}, partitions=1)
        p.start_worker()
        client = SchemaRegistryClient({"url": registry.url})
        client.register_schema("money", Schema(json.dumps(MONEY), "AVRO"))
        order = Schema(json.dumps(ORDER), "AVRO", [SchemaReference("shop.Money", "money", 1)])
        event = {"number": "A1", "total": {"cents": 700}}
        value = AvroSerializer(client, order)(event, SerializationContext(p.requests, MessageField.VALUE))

        registry.stop()
        p.producer.produce(p.requests, value)
        p.producer.flush(30)
        eventually(lambda: "holding work: the schema registry" in p.logs(), 45, p.logs)
        time.sleep(outage_s)
        assert p.records("results") == []
        registry.start()

        record = record_for(p, "results", "A1")
        result = AvroDeserializer(client)(record.value(), SerializationContext(record.topic(), MessageField.VALUE))
        assert (result["status"], result["text"]) == ("answered", "done A1 of 700")
        assert p.records("dlq.sanitize") == []
