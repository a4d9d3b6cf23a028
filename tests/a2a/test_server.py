"""The official SDK's client, against the gateway."""

import asyncio
import json
import math
import uuid

import httpx2
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.utils import errors

from tests.a2a.partners import key_in
from towpath.connectors.a2a_cards import CARD_HEADER, LIMITS, as_header, signed_card, verified
from towpath.harness.guards.reading import TOKEN
from towpath.testing import FunctionModel, ScriptedModel, call

State = types.TaskState
UNSURE = "I don't know: which order?"


async def rpc(served, method, key="all", agent="shop", headers=None, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    reply = await served.request("POST", f"/a2a/{agent}", key, {"A2A-Version": "1.0"} | (headers or {}), json=body)
    if not reply.is_success:
        return reply.status_code
    return reply.json()["result"] if "result" in reply.json() else reply.json()["error"]["code"]


def message(text, **fields):
    return {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]} | fields


async def sent(served, text, key="all", **fields):
    reply = await rpc(served, "SendMessage", key, message=message(text, **fields))
    return reply["task"] if isinstance(reply, dict) else reply


async def test_the_sdks_client_streams_a_task_and_its_reply_continues_it(serve):
    model = ScriptedModel(UNSURE, "It has shipped.")
    served = await serve(model)

    def request(text, **fields):
        said = types.Message(message_id=text, role=types.Role.ROLE_USER, parts=[types.Part(text=text)], **fields)
        return types.SendMessageRequest(message=said)

    async with httpx2.AsyncClient(headers=served.headers("submit"), trust_env=False, verify=False) as http:
        client = await create_client(f"{served.url}/a2a/shop", ClientConfig(httpx_client=http))
        first, *_, asked = [one async for one in client.send_message(request("Where is my parcel?"))]
        assert asked.status_update.status.state == State.TASK_STATE_INPUT_REQUIRED
        assert asked.status_update.status.message.parts[0].text == UNSURE
        task = first.task.id
        *before, answer, last = [one async for one in client.send_message(request("Order 1182.", task_id=task))]
        assert "shipped" not in str(before)
        assert answer.artifact_update.artifact.parts[0].text == "It has shipped."
        assert (last.status_update.task_id, last.status_update.status.state) == (task, State.TASK_STATE_COMPLETED)
        assert (await client.get_task(types.GetTaskRequest(id=task))).artifacts == [answer.artifact_update.artifact]
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=task))
    second = (await served.harness.results())[-1]
    assert "Where is my parcel?" in repr(model.requests[1]) and second.status == "answered"


async def test_a_task_is_its_callers_and_tenants_and_only_reveal_shows_personal_data(serve):
    served = await serve(model := FunctionModel(lambda request: f"Write to {TOKEN.findall(repr(request))[-1]}."))
    task = await sent(served, "I am ann@example.com", messageId="m")
    assert task["artifacts"][0]["parts"] == [{"text": "Write to ann@example.com."}]
    assert (await sent(served, "I am ann@example.com", messageId="m"))["id"] == task["id"]
    assert len(model.requests) == 1
    read = await rpc(served, "GetTask", "read", id=task["id"])
    assert read["status"]["state"] == "TASK_STATE_COMPLETED" and "ann@" not in str(read)
    for key in ("other", "submit"):
        for method in ("GetTask", "CancelTask", "SubscribeToTask"):
            assert await rpc(served, method, key, id=task["id"]) == -32001
        assert await sent(served, "More.", key, taskId=task["id"]) == -32001
        assert (await rpc(served, "ListTasks", key))["tasks"] == []
    assert [await sent(served, "Hello.", key) for key in ("", "read", "review")] == [401, 403, 403]

    later = await sent(served, "I am bob@example.com")
    page = await rpc(served, "ListTasks", pageSize=1)
    rest = await rpc(served, "ListTasks", pageSize=1, pageToken=page["nextPageToken"])
    assert {page["tasks"][0]["id"], rest["tasks"][0]["id"]} == {task["id"], later["id"]}
    assert (rest["nextPageToken"], rest["totalSize"]) == ("", 2)


async def test_a_task_is_cancelled_while_it_works_or_waits_for_input(serve):
    started = asyncio.Event()

    async def act(request):
        if "slowly" in repr(request):
            started.set()
            await asyncio.sleep(0.3)
        return UNSURE

    served = await serve(FunctionModel(act))
    waiting = (await sent(served, "Where is it?"))["id"]
    assert await sent(served, "Mine now.", "colleague", taskId=waiting) == 403
    assert await sent(served, "Here.", taskId=waiting, contextId="another") == -32602
    assert await sent(served, " ", taskId=waiting) == -32602
    working = await rpc(served, "SendMessage", message=message("Go slowly."), configuration={"returnImmediately": True})
    await started.wait()
    for task in (working["task"]["id"], waiting):
        assert (await rpc(served, "CancelTask", id=task))["status"]["state"] == "TASK_STATE_CANCELED"
        assert await sent(served, "Order 1182.", taskId=task) == -32004


async def test_a_call_that_is_not_strict_json_is_a_parse_error_and_starts_nothing(serve):
    served = await serve(FunctionModel(lambda _: "Noted."))
    headers = {"A2A-Version": "1.0", "Content-Type": "application/json"}
    for method, id, said in [
        ("SendMessage", "\ud800", message("Hello.")),
        ("SendStreamingMessage", "\udc00", message("Hello.")),
        ("SendMessage", 1, message("SECRET \ud800")),
        ("SendMessage", 1, message("", parts=[{"data": math.nan}])),
    ]:
        body = json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": {"message": said}})
        reply = await served.request("POST", "/a2a/shop", headers=headers, content=body)
        assert (reply.status_code, reply.json()["error"]["code"], "SECRET" in reply.text) == (200, -32700, False)
    assert not served.harness.log.records("towpath.requests")


async def test_cards_are_signed_and_a_registered_caller_must_show_its_own(serve):
    theirs, strangers = (signed_card("buyer", "", "urn:buyer", bytes([n]) * 32) for n in (1, 2))
    served = await serve(FunctionModel(lambda _: "Noted."), a2a={"callers": {"submit": {"key": key_in(theirs)}}})
    card = (await served.request("GET", "/a2a/shop/.well-known/agent-card.json", "", {"Host": "else.test"})).content
    assert verified(card, key_in(card)).supported_interfaces[0].url == f"{served.url}/a2a/shop"
    assert not verified(card.replace(b"The agent", b"An agent"), key_in(card))
    assert (await served.get("/a2a/nobody/.well-known/agent-card.json", "")).status_code == 404

    async def ask(header):
        return await rpc(served, "SendMessage", "submit", headers={CARD_HEADER: header}, message=message("Hello."))

    for header in ("", "?", as_header(strangers), as_header(theirs.replace(b"buyer", b"payer"))):
        assert await ask(header) == 403
    assert (await ask(as_header(theirs)))["task"]["status"]["state"] == "TASK_STATE_COMPLETED"


async def test_a_callers_depth_and_deadline_bind_the_task(serve):
    model = ScriptedModel(call("ask_billing", task="Check it."), "Done.")
    plain = {"answer": {"citations": "none"}}
    served = await serve(
        model, agents=[plain | {"name": "shop", "delegates": ["billing"]}, plain | {"name": "billing"}]
    )
    for limits in ({"depthLeft": -1}, {"msLeft": 0}, {"msLeft": "soon"}):
        assert await sent(served, "Check.", metadata={LIMITS: limits}) == -32602
    await sent(served, "Check.", metadata={LIMITS: {"depthLeft": 0, "msLeft": 9000}})
    assert "depth limit allows no delegation" in repr(model.requests[1])
    late = await sent(served, "Check slowly.", metadata={LIMITS: {"msLeft": 0.5}})
    assert (late["status"]["state"], late["metadata"]["status"]) == ("TASK_STATE_FAILED", "expired")
