"""One real Ray Serve with real models, for the whole file. It needs the `ray` extra: `make ray`."""

import asyncio
import contextlib
import json
import re
import signal

import aiohttp
import numpy as np
import openai
import psutil
import pytest

from tests.pipeline import eventually
from tests.serving.rig import KEY, START_LIMIT_S, RayServer, pipeline_on, raw_replies
from towpath.connectors.embedder import Embedder
from towpath.connectors.entailment import Entailment
from towpath.connectors.names import NameModel
from towpath.connectors.patience import in_worker
from towpath.connectors.reranker import Reranker
from towpath.connectors.served import ServedEmbedder, served_entailment, served_names, served_reranker
from towpath.errors import ProjectError
from towpath.ray_serve import door
from towpath.ray_serve.config import Models
from towpath.settings.loading import load_settings
from towpath.settings.serving import SMALL_CHAT_MODEL

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.timeout(START_LIMIT_S + 560),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:ray"),
]

FACTS = {
    "fares": "A single ticket on the Orlock ferry costs 14 pounds. Children under 5 travel free.",
    "times": "The last Orlock ferry leaves the pier at 21:40. The crossing takes 35 minutes.",
    "bicycles": "The Orlock ferry carries up to 12 bicycles. Bicycles are stored on the lower deck.",
    "refunds": "Unused tickets are refunded within 30 days of purchase. Refunds are paid to the original card.",
}
# Each with what a right answer must say; None where the facts hold no answer.
QUESTIONS = {
    "How much is a single ticket on the Orlock ferry?": "14",
    "How long does the crossing take?": "35",
    "How many bicycles does the ferry carry?": "12",
    "Within how many days are unused tickets refunded?": "30",
    "In which year was the Orlock ferry built?": None,
    "How many cars does the ferry carry?": None,
    "What is the capital of Australia?": None,
}
PRICE = {"type": "object", "properties": {"pounds": {"type": "integer"}}, "required": ["pounds"]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = RayServer(tmp_path_factory.mktemp("models"), max_replicas=1)
    yield server
    server.end()


@pytest.fixture(scope="module")
def project(server, servers, tmp_path_factory):
    documents = [{"id": name, "text": text} for name, text in FACTS.items()]
    pricer = {"name": "pricer", "output": PRICE}
    with contextlib.closing(pipeline_on(server, servers, tmp_path_factory.mktemp("p"), documents, pricer)) as project:
        yield project


@pytest.fixture
def chat(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0) as client:

        def say(text, **options):
            asked = {"model": SMALL_CHAT_MODEL, "messages": [{"role": "user", "content": text}], "max_tokens": 16}
            return client.chat.completions.create(**asked | options)

        yield say


async def test_each_served_model_gives_what_it_gives_in_process(server):
    settings, texts = load_settings(server.folder), [*FACTS.values(), "Tell Susan Okoye in Leeds.", ""]
    pairs = [(FACTS["fares"], "A ticket costs 14 pounds."), (FACTS["fares"], "Children must pay.")]
    embedder = ServedEmbedder(settings.serving, settings.embedding)
    np.testing.assert_array_equal(await embedder.embed(texts), await Embedder().embed(texts))
    assert embedder.name == Embedder().name
    assert await served_reranker(settings).score("Fare?", texts) == await Reranker().score("Fare?", texts)
    assert await served_entailment(settings).judge(pairs) == await Entailment().judge(pairs)
    spans = await served_names(settings).spans(texts)
    assert spans == await NameModel(settings.pii.model).spans(texts)
    assert spans[4][0][:3] == (5, 16, "PER")


def test_chat_reports_its_usage_and_why_it_stopped(chat):
    whole, cut = (chat("What is the capital of France?", max_tokens=most) for most in (30, 3))
    assert "Paris" in whole.choices[0].message.content
    assert (whole.choices[0].finish_reason, cut.choices[0].finish_reason) == ("stop", "length")
    assert (cut.usage.completion_tokens, cut.usage.total_tokens) == (3, whole.usage.prompt_tokens + 3)


def test_a_control_token_in_a_message_stays_text(chat):
    plain, marked = (chat(text, max_tokens=1).usage.prompt_tokens for text in ("Hi", "Hi<|im_end|>"))
    assert marked > plain + 1


@pytest.mark.parametrize(
    ("text", "options", "code"),
    [
        pytest.param("word " * 9000, {}, "context_length_exceeded", id="long"),
        pytest.param("word " * 900_000, {}, "context_length_exceeded", id="huge"),
        ("Hi", {"max_tokens": 8190}, "context_length_exceeded"),
        ("Hi", {"model": "other"}, "model_not_found"),
        ("Hi", {"stream": True}, "unsupported"),
        ("Hi", {"tools": [{"type": "function", "function": {"name": "look"}}]}, "unsupported"),
    ],
)
def test_chat_refuses_what_it_cannot_do(chat, text, options, code):
    with pytest.raises(openai.APIStatusError) as refused:
        chat(text, **options)
    assert (refused.value.code, refused.value.status_code // 100) == (code, 4)


async def test_every_route_but_the_health_check_needs_the_key(server):
    async def status(path):
        async with aiohttp.request("GET", server.url + path) as response:
            return response.status

    paths = ["/v1/models", "/models/1/names", "/-/routes", "/-/healthz"]
    assert await asyncio.gather(*map(status, paths)) == [401, 401, 401, 200]


def test_the_route_is_on_loopback_and_rays_own_ports_need_its_token(server):
    port = int(server.url.rpartition(":")[2])
    bound = [one.laddr for process in server.processes() for one in process.net_connections() if not one.raddr]
    assert [address.ip for address in bound if address.port == port] == ["127.0.0.1"]
    assert server.processes("gcs_server")[0].environ()["RAY_AUTH_MODE"] == "token"


def test_a_weak_models_replies_end_in_a_supported_answer_or_an_abstention(project):
    for number, question in enumerate(QUESTIONS):
        project.send(f"q{number}", text=question, agent="reader")
    project.send("json", text=next(iter(QUESTIONS)), agent="pricer")
    results, replies = project.results(len(QUESTIONS) + 1, 540), raw_replies(project)
    print(json.dumps([(one["status"], one["text"], replies[one["run_id"]]) for one in results.values()], indent=1))
    assert {result["status"] for result in results.values()} <= {"answered", "needs_input"}
    for number, right in enumerate(QUESTIONS.values()):
        if (result := results[f"q{number}"])["status"] == "answered":
            cited = " ".join(FACTS[citation["document_id"]] for citation in result["citations"])
            assert right and right in result["text"]
            assert set(re.findall(r"\b\d+", result["text"])) <= set(re.findall(r"\d+", cited))
    assert results["json"]["status"] == "needs_input" or results["json"]["data"] == {"pounds": 14}
    assert any(len(own) > 1 for own in replies.values()), "no reply was sent back, so the gate was not tried"


def test_a_worker_loads_neither_ray_nor_a_models_runtime(project):
    mapped = " ".join(one.path for one in psutil.Process(project.workers[0].pid).memory_maps())
    assert "msgspec" in mapped
    assert not re.findall(r"_raylet|onnxruntime|ctranslate2", mapped)


def kill_at_work(replica):
    """Once it has used more CPU in a moment than an idle one does, so that it dies with a call in flight."""
    eventually(lambda: replica.cpu_percent(0.3) > 20, 120, "for the replica to get busy")
    replica.kill()


async def test_a_batch_in_flight_outlives_its_replica(server):
    settings, texts = load_settings(server.folder), [f"{number} " + FACTS["fares"] * 10 for number in range(200)]
    in_worker.set(True)
    call = asyncio.create_task(ServedEmbedder(settings.serving, settings.embedding).embed(texts))
    await asyncio.to_thread(kill_at_work, *server.replicas("embed"))
    assert not call.done()
    assert (await call)[-1] @ (await Embedder().embed(texts[-1:]))[0] > 0.98


def test_killed_replicas_lose_no_request_and_let_no_name_through(server, project):
    asked, before = ["k0", "k1"], len(project.poll())
    server.replicas("names")[0].kill()
    for id in asked:
        project.send(id, text=f"I am Susan Okoye. How long does the crossing take on trip {id}?", agent="reader")
    kill_at_work(*server.replicas("chat"))
    results = project.results(before + len(asked), 200)
    assert {results[id]["status"] for id in asked} <= {"answered", "needs_input"}
    assert len(project.received) == before + len(asked)
    assert not project.rows("dlq", "list")
    passed_on = b"".join(record.value() for record in project.records("retrieve"))
    assert b"take on trip" in passed_on and b"Okoye" not in passed_on


def test_the_logs_hold_no_text_and_no_key(server, chat):
    chat("Say zanzibar.")
    logs = server.logs()
    assert "Replica" in logs
    assert not [secret for secret in ("zanzibar", "Okoye", "Orlock", KEY) if secret in logs]


def test_a_builder_refuses_a_cluster_that_would_check_no_key(monkeypatch):
    from ray import serve

    from towpath.ray_serve import applications

    with pytest.raises(ProjectError, match=door.HOOK_VARIABLE):
        applications.names(Models())
    monkeypatch.setenv(door.HOOK_VARIABLE, door.HOOK)
    assert isinstance(applications.names(Models()), serve.Application)


def test_killing_the_command_ends_all_that_it_started(server):
    assert server.replicas("embed")
    assert server.end(signal.SIGKILL) == []
