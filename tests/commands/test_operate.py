"""`runs`, `dlq`, `topics`, `topology`, `sources` and `schemas`."""

import json
import os
import signal
import subprocess
import sys

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from tests.commands.terminal import Command, ended, rows, run
from tests.pipeline import eventually
from tests.schemas.shapes import body
from towpath.topology.routes import STAGES

HEAVY = {"pydantic", "confluent_kafka", "redis", "faust", "fastavro", "numpy", "openai", "anthropic", "rich", "asyncio"}


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "towpath", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & HEAVY
    assert "..." not in done.stdout.partition("Commands:")[2]


def test_runs_are_listed_by_filter_and_found_by_either_id_past_a_stray_record(shared):
    shared.producer.produce(f"{shared.prefix}.status", b"stray", "stray")
    shared.producer.produce(f"{shared.prefix}.status", None, "gone")
    shared.send("listed", "look")
    result = ended(shared, "listed")

    [newest] = rows(shared.folder, "runs", "list", "--status", "answered", "--agent", "clerk", "--limit", 1)
    assert newest["run_id"] == result["run_id"]
    assert rows(shared.folder, "runs", "list", "--tenant", "other") == []
    assert rows(shared.folder, "runs", "show", "listed") == [{"run": newest, "result": result, "in_doubt": []}]
    shown = run(shared.folder, "runs", "show", result["run_id"][:8]).stdout
    assert "sanitize > assemble > infer > tool > assemble > infer > validate > audit" in shown
    assert "done listed" in shown
    assert "there is no run `absent`" in run(shared.folder, "runs", "show", "absent", status=1).stderr


def test_a_dead_letter_is_listed_left_alone_by_a_dry_run_and_redriven_once(shared):
    shared.model.status = 401
    try:
        shared.send("locked")
        assert ended(shared, "locked")["error"]["code"] == "model_key_refused"
    finally:
        shared.model.status = 200
    folder, chosen = shared.folder, ["--stage", "infer", "--code", "model_key_refused", "--agent", "clerk"]

    [letter] = rows(folder, "dlq", "list", *chosen, "--since", "2020-01-01")
    assert rows(folder, "dlq", "list", *chosen, "--since", "2999-01-01") == []
    assert json.loads(rows(folder, "dlq", "show", "locked", "--raw")[0]["value"])["stage"] == "infer"
    assert "give a filter or --all" in run(folder, "dlq", "redrive", status=2).stderr
    assert rows(folder, "dlq", "redrive", *chosen, "--dry-run") == [letter]
    assert "no dead letter `typo`" in run(folder, "dlq", "redrive", "locked", "typo", status=1).stderr
    assert shared.records("redrives") == []

    run(folder, "dlq", "redrive", letter["id"][:12])
    assert ended(shared, "locked", attempt=2)["text"] == "done locked"
    assert "already been sent back" in run(folder, "dlq", "redrive", "locked", status=1).stderr
    assert rows(folder, "dlq", "list", *chosen, "--redriven") == [letter | {"redriven": True}]


def test_an_ingress_record_is_shown_only_when_asked_for(shared):
    shared.producer.produce(shared.requests, b"\xff mail customer@example.com")
    shared.producer.flush(30)
    [letter] = eventually(lambda: rows(shared.folder, "dlq", "list", "--code", "undecodable"))
    assert "customer" not in run(shared.folder, "dlq", "show", letter["id"]).output
    assert r"\xff mail customer@example.com" in run(shared.folder, "dlq", "show", letter["id"], "--raw").stdout
    run(shared.folder, "dlq", "redrive", "", status=1)  # its request id is blank too


def test_apply_creates_what_is_missing_and_only_reports_a_mismatch(pipeline, servers):
    p = pipeline(apply=False, partitions=1)
    admin, audit_log = AdminClient({"bootstrap.servers": servers.kafka}), f"{p.prefix}.audit-log"
    admin.create_topics([NewTopic(audit_log, 3, config={"cleanup.policy": "delete"})])[audit_log].result()
    eventually(lambda: audit_log in admin.list_topics(timeout=30).topics)
    mismatches = [
        {"topic": audit_log, "kind": "differs", "detail": "has 3 partitions, not 1"},
        {"topic": audit_log, "kind": "unsafe", "detail": "has cleanup.policy=delete, not compact"},
    ]

    planned = rows(p.folder, "topics", "plan", status=1)
    assert [one for one in planned if one["kind"] != "missing"] == mismatches
    assert "run `towpath topics apply`" in run(p.folder, "runs", "list", status=1).stderr
    assert rows(p.folder, "topics", "apply", status=1) == planned
    assert rows(p.folder, "topics", "plan", status=1) == mismatches
    [config] = admin.describe_configs([ConfigResource("topic", audit_log)]).values()
    assert config.result()["cleanup.policy"].value == "delete"


def test_the_topology_names_each_stage_and_source_in_both_forms(shared):
    text = run(shared.folder, "topology").stdout
    assert [line for line in text.splitlines() if line.isalpha()] == [*STAGES, "index"]
    assert f"{shared.requests}," in text and f"{shared.prefix}.dlq.infer" in text
    drawn = run(shared.folder, "topology", "--format", "mermaid").stdout
    assert f'[("{shared.requests}")] --> sanitize' in drawn and "infer -->|calls| tool" in drawn


def test_a_source_is_tried_on_real_records_without_running_them(pipeline):
    mapping = {"template": "Order {{ order }}: {{ note }}", "filter": "state == 'failed'", "id": "order"}
    p = pipeline(source=mapping, partitions=1, apply=False)
    assert "Kafka has no topic" in run(p.folder, "sources", "test", "jobs", status=1).stderr
    run(p.folder, "topics", "apply")
    for event in ({"state": "failed"}, {"state": "paid"}, {"state": "failed", "note": "ask customer@example.com"}):
        p.producer.produce(p.requests, json.dumps(event | {"order": 5}))
    p.producer.flush(30)

    broken, skipped, sound = rows(p.folder, "sources", "test", "jobs", status=1)
    assert [one["fate"] for one in (broken, skipped, sound)] == ["dead_letter", "skipped", "request"]
    assert "`note`" in broken["cause"]
    assert run(p.folder, "sources", "test", "jobs", "--count", 1).stdout == (
        f"{p.requests}:0:2  for clerk, id 5\n  Order 5: ask <EMAIL>\n"
    )
    assert "did you mean `jobs`" in run(p.folder, "sources", "test", "job", status=1).stderr


def test_a_producers_own_schema_is_read_once_it_is_registered(shared, tmp_path):
    fields = [{"name": "text", "type": "string"}, {"name": "id", "type": "long"}]
    schema = {"type": "record", "name": "Ticket", "fields": fields}
    (file := tmp_path / "Ticket.avsc").write_text(json.dumps(schema))
    assert "is not an Avro schema" in run(shared.folder, "schemas", "register", "tools.py", status=1).stderr
    frame = bytes.fromhex(run(shared.folder, "schemas", "register", file).stdout.split()[-1])
    shared.producer.produce(f"{shared.prefix}.requests", frame + body(schema, {"text": "ticket", "id": 9041}))
    shared.producer.flush(30)
    assert eventually(lambda: [r for r in shared.records("results") if r.key() == b"9041" and b"done" in r.value()])


def test_a_command_that_only_reads_loads_no_stage_agent_or_model(shared):
    code = (
        "import sys, towpath.cli\n"
        "for words in ('spend', 'status', 'runs list', 'dlq list', 'review list'):\n"
        "    towpath.cli.towpath(words.split(), standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=shared.folder, capture_output=True, text=True, check=True)
    loaded = set(done.stdout.split())
    assert "towpath.backend" in loaded
    assert not loaded & {"towpath.streams.services", "towpath.project", "towpath.local.stack", "phonenumbers"}
    assert not loaded & {"jsonschema", "markdown_it", "numpy", "onnxruntime"}


def test_reveal_ends_on_a_signal_while_its_pipe_is_silent(shared, tmp_path):
    with Command(shared.folder, tmp_path, "reveal", stdin=subprocess.PIPE) as reveal, reveal.process.stdin as pipe:
        pipe.write(b"{}\n")
        pipe.flush()
        reveal.wait_for("not a whole result")
        reveal.process.terminate()
        assert reveal.process.wait(10) == 128 + signal.SIGTERM


def test_a_user_with_no_name_is_audited_by_number(shared, monkeypatch):
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 1_000_620_000)  # as a container is given one
    run(shared.folder, "pause", "source", "default")
    run(shared.folder, "resume", "source", "default")
    assert {one["by"] for one in rows(shared.folder, "pauses", "--history")} == {"uid 1000620000"}


@pytest.mark.parametrize(
    "words",
    [
        ["dlq", "list", "--since", "0001-01-01"],
        ["cases", "--reviews", "--since", "0001-01-01"],
        ["drift", "--at", "0001-01-03"],
        ["alerts", "--host", "", "--token-file", __file__],
        ["review", "approve", "a", "--note", "\udcff"],
        ["review", "correct", "a", "\udcff"],
        ["runs", "resolve", "a", "--acted", "\udcff"],
        ["topics", "acls", "--user", "\udcff"],
    ],
)
def test_an_unusable_value_is_refused_before_anything_is_done(tmp_path, words):
    assert "Invalid value" in run(tmp_path, *words, status=2).stderr


def test_the_gateway_refuses_to_start_with_an_unset_secret(pipeline, tmp_path):
    slack = {"kind": "slack", "agent": "clerk", "workspace": "T1", "bot_token": "b", "api_url": "http://127.0.0.1:9"}
    p = pipeline(partitions=1)
    p.rewrite(channels={"chat": slack | {"signing_secret": "${UNSET_SIGNING_SECRET}"}})
    with Command(p.folder, tmp_path, "gateway", "--port", "0") as gateway:
        assert "${UNSET_SIGNING_SECRET} is not set" in eventually(lambda: gateway.stderr, 60)
        assert gateway.end() == 1
