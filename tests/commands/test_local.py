"""A new project on its own local servers."""

import json
import re
import signal
import stat

import httpx2
import pytest

from tests.commands.terminal import Command, rows, run, write_rows
from tests.pipeline import eventually

QUESTION = "How long does a refund take?"


@pytest.fixture
def shop(tmp_path):
    run(tmp_path, "init", "shop")
    return tmp_path / "shop"


def test_a_new_project_is_filled_searched_and_asked_beside_dev(shop, tmp_path):
    endpoints = shop / ".towpath/endpoints.json"
    with (shop / "towpath.yaml").open("a") as settings:
        settings.write("sources: {default: {topic: tickets}}\n")  # so that no source reads PREFIX.requests
    assert "run `towpath dev`" in run(shop, "worker", status=1).stderr
    with Command(shop, tmp_path, "dev") as dev:
        dev.wait_for("Worker ready")
        announced = json.loads(endpoints.read_text())
        assert announced.keys() == {"kafka", "redis", "gateway", "api_key"}
        headers = {"Authorization": f"Bearer {announced['api_key']}"}
        me = httpx2.get(f"{announced['gateway']}/v1/me", headers=headers, timeout=60, trust_env=False)
        assert me.json()["name"] == "dev"
        assert stat.S_IMODE(endpoints.stat().st_mode) == 0o600

        assert "`policies` is empty" in run(shop, "search", "policies", QUESTION, status=1).stderr
        (shop / "nothing").mkdir()
        assert "There is no document" in run(shop, "ingest", "nothing", "--into", "policies", status=1).stderr
        assert "Loaded 5 documents" in run(shop, "ingest", "knowledge", "--into", "policies").stdout
        said = run(shop, "ingest", "knowledge/refunds.md", "--into", "policy").stderr
        assert "no agent has `policy` in its `knowledge`; did you mean `policies`?" in said
        assert "five working days" in run(shop, "search", "policies", QUESTION, "--top", 1).stdout
        file = write_rows(tmp_path / "rows.jsonl", a=QUESTION, b="warranty")
        found = rows(shop, "search", "policies", "--file", file, "--top", 2)
        assert [(row["id"], len(row["hits"]), row["hits"][0]["document_id"]) for row in found] == [
            ("a", 2, "knowledge/refunds.md"),
            ("b", 2, "knowledge/warranty.md"),
        ]
        assert found[0]["hits"][0].keys() == {"document_id", "chunk_id", "score", "text"}
        [cited] = eventually(lambda: rows(shop, "ask", "support", QUESTION)[0]["citations"])
        assert cited["document_id"] == "knowledge/refunds.md"

        assert dev.end(signal.SIGINT) == 0
    assert not endpoints.exists()


@pytest.mark.parametrize(
    ("number", "moment"),
    [
        (signal.SIGTERM, "while its servers start"),
        pytest.param(signal.SIGTERM, "in mid-request", marks=pytest.mark.heavy),
        pytest.param(signal.SIGINT, "in mid-request", marks=pytest.mark.heavy),
    ],
)
def test_a_signal_ends_the_demo_and_leaves_nothing_behind(tmp_path, number, moment):
    with Command(tmp_path, tmp_path, "demo") as demo:
        demo.wait_for("1. A question") if moment == "in mid-request" else eventually(demo.descendants, 120)
        assert demo.end(number) == 128 + number
    assert list(demo.temp.iterdir()) == []


@pytest.mark.heavy
def test_without_dev_each_command_has_servers_for_its_own_duration_and_their_data_stays(shop, tmp_path):
    run(shop, "ingest", "knowledge", "--into", "policies")
    with Command(shop, tmp_path, "ask", "support", QUESTION, "--id", "a", "--json") as ask:
        assert ask.end() == 0 and ask.descendants()
    assert json.loads(ask.stdout)["status"] == "answered"
    assert rows(shop, "runs", "show", "a")[0]["result"] == json.loads(ask.stdout)


@pytest.mark.heavy
def test_a_worker_joins_a_dev_that_has_none_and_a_waiting_ask_notices_when_dev_ends(shop, tmp_path):
    with Command(shop, tmp_path, "dev", "--workers", "0") as dev:
        dev.wait_for("Kafka is at")
        assert "already running" in Command(shop, tmp_path, "dev").said_at_end(1)
        with Command(shop, tmp_path, "worker") as worker:
            assert rows(shop, "ask", "support", QUESTION)[0]["status"] == "needs_input"
            assert worker.end(signal.SIGTERM) == 0
        with Command(shop, tmp_path, "ask", "support", QUESTION) as ask:
            ask.wait_for("No worker has taken it up")
            assert dev.end(signal.SIGTERM) == 0
            assert re.search("(Kafka|Redis) at .* cannot be", ask.said_at_end(1))
    assert not (shop / ".towpath/endpoints.json").exists()


@pytest.mark.heavy
def test_a_killed_dev_leaves_no_process(shop, tmp_path):
    with Command(shop, tmp_path, "dev") as dev:
        dev.wait_for("Worker ready")
        assert len(dev.descendants()) >= 3
        dev.end(signal.SIGKILL)
    assert "no local servers are running" in run(shop, "worker", status=1).stderr


def test_dev_takes_up_a_new_agent_and_source_and_outlasts_a_broken_edit(shop, tmp_path):
    with Command(shop, tmp_path, "dev") as dev:
        dev.wait_for("Worker ready")
        announced = json.loads((shop / ".towpath/endpoints.json").read_text())
        headers = {"Authorization": f"Bearer {announced['api_key']}"}
        with httpx2.Client(base_url=announced["gateway"], headers=headers, timeout=60, trust_env=False) as gateway:
            assert gateway.get("/v1/me").status_code == 200
            with (shop / "towpath.yaml").open("a") as settings:
                settings.write("sources: {desk: {topic: desk.in, format: json, agent: desk}}\n")
            dev.wait_for("The edited files are not in use: towpath.yaml")
            (shop / "agents/desk.yaml").write_text("name: desk\nknowledge: [policies]\n")
            dev.wait_for("desk.in (json) ->")
            assert rows(shop, "ask", "desk", QUESTION, "--source", "desk")[0]["status"] == "needs_input"
            assert gateway.get("/v1/me").status_code == 200
        assert dev.stderr.count("its workers restart") == 1
        assert dev.end(signal.SIGINT) == 0
