import asyncio
import dataclasses
from types import SimpleNamespace

import pytest

from tests.gateway.rig import REFUND, echo, refunding
from towpath.errors import ProjectError, StepError
from towpath.gateway.routes import knowledge
from towpath.service import api_keys, ingesting, privacy, rebuilding
from towpath.service.knowledge import Searching
from towpath.testing import FunctionModel, ScriptedModel, call, say


async def decide(served, key, verdict, text=""):
    (review,) = (await served.get("/v1/reviews", key)).json()["reviews"]
    return await served.post(f"/v1/reviews/{review['id']}/decision", key, verdict=verdict, text=text)


async def lose_redis(served):
    await served.pause()
    backend = served.harness.backend
    await backend.store.command("FLUSHALL")
    await rebuilding.rebuild(backend)
    for name in ("all", "colleague"):
        _, served.keys[name] = await api_keys.create(backend, name, "default", ["review"], "tests")


async def test_nobody_approves_or_corrects_their_own_request(serve):
    served = await serve(refunding(), **REFUND)
    await served.ask("Refund it", id="t-1")
    assert (await decide(served, "all", "approved")).status_code == 403
    assert (await decide(served, "all", "corrected", '{"cents": 1}')).status_code == 403
    assert (await decide(served, "colleague", "corrected", '{"cents": "many"}')).status_code == 422
    assert (await decide(served, "colleague", "approved")).json()["by"] == "colleague"
    assert (await served.get("/v1/runs/t-1", wait_s=10)).json()["status"] == "answered"


@pytest.mark.parametrize(("allowed", "status"), [(False, 403), (True, 200)])
async def test_that_holds_for_a_run_below_it_unless_the_project_allows_it(serve, allowed, status):
    def model(request):
        tool = request.tools[0].name
        return call(tool, cents=5) if tool == "refund" else call(tool, task="Refund it")

    shared = {"authority": "supervised", "answer": {"citations": "none"}}
    agents = [{"name": "shop", "delegates": ["till"], **shared}, {"name": "till", "tools": ["refund"], **shared}]
    served = await serve(FunctionModel(model), tools=REFUND["tools"], agents=agents, gateway={"self_approval": allowed})
    assert (await served.ask("Refund it", agent="shop", id="t-1"))["status"] == "in_review"
    await served.pause()
    assert [one["agent"] for one in (await served.get("/v1/runs/t-1/detail")).json()["tree"]] == ["shop", "till"]
    await lose_redis(served)
    assert (await decide(served, "all", "approved")).status_code == status


async def test_the_ban_outlasts_redis_and_no_authors_name_is_stored(serve):
    served = await serve(refunding(), **REFUND)
    store = served.harness.backend.store
    await served.ask("Refund it", "colleague", id="t-1")
    (receipt,) = await store.command("KEYS", "*gateway:1:request:*")
    assert "colleague" not in repr(await store.command("HGETALL", receipt))
    await lose_redis(served)
    assert [(await decide(served, key, "approved")).status_code for key in ("colleague", "all")] == [403, 200]


async def test_the_ban_follows_a_request_that_is_continued_straight_from_kafka(serve):
    model = FunctionModel(lambda request: call("refund", cents=5) if "1182" in repr(request) else say(""))
    served = await serve(model, **REFUND)
    assert (await served.ask("Refund it", id="t-1"))["status"] == "needs_input"
    await served.pause()
    served.harness.submit("shop", "Order 1182", id="t-2", continues="t-1")
    await served.harness.settle()
    assert [(await decide(served, key, "approved")).status_code for key in ("all", "colleague")] == [403, 200]


async def test_a_reader_does_not_get_a_draft_from_the_task_of_a_run_below(serve):
    agent = {"critic": True}
    served = await serve(FunctionModel(lambda _: say("Unreleased.")), agent=agent)
    assert "Unreleased" not in repr(await served.ask("Hello", id="t-1"))
    critic = (await served.get("/v1/runs/t-1/detail")).json()["tree"][1]["run_id"]
    assert "Unreleased" in (await served.get(f"/v1/runs/{critic}/detail")).json()["request"]
    shown = await served.get(f"/v1/runs/{critic}/detail", "read")
    assert shown.is_success and "Unreleased" not in shown.text


async def test_a_reader_does_not_get_a_corrected_answer_from_the_timeline(serve):
    served = await serve(echo(), agent={"answer": {"citations": "none", "always_review": True}})
    await served.ask("Hello", id="t-1")
    await decide(served, "review", "corrected", "Amended.")
    await served.get("/v1/runs/t-1", wait_s=10)
    whole, released = [(await served.get("/v1/runs/t-1/detail", key)).json()["timeline"] for key in ("all", "read")]
    assert "Amended" in repr(whole) and "Amended" not in repr(released)


async def test_a_document_is_pending_only_once_kafka_has_it_and_none_of_it_is_raw(serve, monkeypatch):
    served, send = await serve(echo()), ingesting._Sender.send
    await served.pause()

    async def slowly(*given, **options):
        await asyncio.sleep(0.1)
        await send(*given, **options)

    monkeypatch.setattr(ingesting._Sender, "send", slowly)
    monkeypatch.setattr(knowledge, "APPLIED_WITHIN_S", 0.01)
    document = dict.fromkeys(("id", "title", "text"), "marie@example.org")
    reply = await served.post("/v1/knowledge/policies/documents", **document)
    (record,) = served.harness.log.records("towpath.documents")
    assert reply.json() == {"outcome": "pending"} and "marie" not in repr(record)
    assert not await served.harness.backend.store.command("KEYS", "*documents:1:blob:*")


async def test_a_dead_letter_is_redriven_once_and_the_id_then_names_the_new_attempt(serve):
    served = await serve(ScriptedModel(StepError("model_bad_reply", "no reply"), say("Mended.")))
    assert (await served.ask("Hello", id="t-1"))["status"] == "failed"
    (letter,) = (await served.get("/v1/dead-letters")).json()["dead_letters"]
    statuses = [(await served.post(f"/v1/dead-letters/{letter['id']}/redrive")).status_code for _ in range(2)]
    await served.harness.settle()
    result = (await served.get("/v1/runs/t-1")).json()["result"]
    assert (statuses, result["attempt"], result["text"]) == ([202, 409], 2, "Mended.")


async def test_a_fault_in_the_gateways_own_set_up_is_logged_and_not_blamed_on_the_caller(serve, monkeypatch, caplog):
    served = await serve(echo())
    await served.pause()

    def denied(*_, **__):
        raise ProjectError("the Kafka user `gateway` may not use that topic")

    for call_of_kafka, path, body in [
        ("send", "/v1/runs", {"text": "Hello"}),
        ("send", "/v1/knowledge/policies/documents", {"id": "refunds", "text": "Five days."}),
        ("read", "/v1/knowledge/policies/retire", {"id": "refunds"}),
    ]:
        with monkeypatch.context() as without_acl:
            without_acl.setattr(served.harness.log, call_of_kafka, denied)
            reply = await served.post(path, **body)
        assert (reply.status_code, "Kafka user" in reply.text) == (503, False), path
    assert caplog.text.count("may not use that topic") == 3


async def test_a_reason_for_pausing_a_source_goes_to_the_vault_of_that_sources_tenant(serve):
    served = await serve(echo())
    await served.post("/v1/pauses/source/other", "other", reason="Asked for by marie@example.org")
    backend, given = served.harness.backend, ["marie@example.org"]
    found = [await privacy.forget(backend, tenant, given, "ann") for tenant in ("default", "other")]
    assert [len(one.erasure.erased) for one in found] == [0, 1]


@pytest.mark.heavy
async def test_searches_that_overlap_share_one_copy_of_the_index(serve, tmp_path):
    served = await serve(echo(), documents={"refunds": "Refunds take five days."})
    backend = dataclasses.replace(served.harness.backend, index_folder=tmp_path / "index")
    served.desk.searching = Searching(backend)
    replies = await asyncio.gather(*(served.post("/v1/knowledge/policies/search", text="refunds") for _ in range(4)))
    assert [reply.json()["hits"][0]["document_id"] for reply in replies] == ["refunds"] * 4
    assert len(list(backend.index_folder.iterdir())) == 1


async def test_a_search_sees_a_change_that_its_open_index_has_not_followed(serve):
    served, base = await serve(echo(), documents={"refunds": "Refunds take five days."}), "/v1/knowledge/policies"
    log, read = served.harness.log, served.harness.log.read

    async def never_following(topic, start=None, *, follow=False):
        if follow:
            await asyncio.Event().wait()
        async for records in read(topic, start):
            yield records

    stalled = SimpleNamespace(read=never_following, ends=log.ends)
    served.desk.searching = Searching(dataclasses.replace(served.harness.backend, log=stalled))
    assert (await served.post(f"{base}/search", text="refunds")).json()["hits"][0]["text"].endswith("five days.")
    await served.post(f"{base}/documents", id="refunds", text="Refunds take nine days.")
    assert (await served.post(f"{base}/search", text="refunds")).json()["hits"][0]["text"].endswith("nine days.")


async def test_spend_is_the_tenants_own(serve):
    served = await serve(echo())
    await served.ask("Hello")
    await served.harness.advance(60)
    assert [row["calls"] for row in (await served.get("/v1/spend")).json()["totals"]] == [1]
    assert (await served.get("/v1/spend", "other")).json()["totals"] == []


@pytest.mark.heavy
async def test_a_document_is_added_found_and_retired_by_its_tenant_alone(serve):
    served, base = await serve(echo()), "/v1/knowledge/policies"
    document = {"id": "refunds", "text": "Refunds take five days. Ask marie@example.org."}
    outcomes = [(await served.post(f"{base}/documents", **document)).json()["outcome"] for _ in range(2)]
    assert outcomes == ["added", "unchanged"]
    assert "marie@" not in repr(served.harness.log.topics)
    (hit,) = (await served.post(f"{base}/search", text="How long do refunds take?")).json()["hits"]
    assert hit["document_id"] == "refunds" and "marie@" not in hit["text"]
    assert (await served.post(f"{base}/search", "other", text="refunds")).status_code == 404
    assert (await served.post(f"{base}/retire", "other", id="refunds")).status_code == 404
    assert (await served.post(f"{base}/retire", id="refunds")).json() == {"outcome": "retired"}
    assert not (await served.post(f"{base}/search", text="refunds")).json().get("hits")
