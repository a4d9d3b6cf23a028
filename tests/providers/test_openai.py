import json

import pytest

from tests.providers.servers import FIND, agent, call, completion, request, result, serving, user
from towpath.connectors.chat import ChatReply
from towpath.connectors.openai_chat import output_limit_key
from towpath.schemas.envelope import Kind, Part


@pytest.fixture
async def server():
    async with serving("openai") as server:
        yield server


def calling(*calls, finish="tool_calls"):
    made = [{**each, "function": {"name": "find", "arguments": each.get("arguments", "{}")}} for each in calls]
    return completion({"content": None, "tool_calls": made}, finish)


async def test_a_tool_turn_and_its_answer(server):
    usage = {"prompt_tokens": 31, "completion_tokens": 5}
    server.replies = [calling({"id": "c1", "arguments": '{"order":"7"}'}), completion({"content": "Yes"}, usage=usage)]
    model = server.model()
    first = await model.complete(request(user("Sent?")))
    assert first.parts == (call("c1"),)
    second = await model.complete(request(user("Sent?"), agent(*first.parts), result("c1", "no such order", True)))
    assert second == ChatReply((Part(text="Yes"),), "done", 31, 5)
    body = server.bodies[1]
    assert (body["model"], body["max_tokens"]) == ("small", 64)
    assert body["tools"][0]["function"]["parameters"] == FIND.parameters
    assert [message["role"] for message in body["messages"]] == ["system", "user", "assistant", "tool"]
    assert body["messages"][3]["content"] == "Error: no such order"


def test_only_openais_own_hosts_get_the_newer_limit():
    assert output_limit_key("api.openai.com") == output_limit_key("eu.api.openai.com") == "max_completion_tokens"
    assert output_limit_key("localhost") == "max_tokens"


async def test_missing_repeated_and_odd_call_ids_become_unique_in_the_run(server):
    server.replies = [calling({}, {"id": ""}, {"id": "x"}, {"id": "x"}, {"id": "old"}, {"id": "functions.find:0"})]
    history = user("Sent?"), agent(call("old")), result("old")
    model = server.model()
    parts = (await model.complete(request(*history))).parts
    ids = [part.id for part in parts]
    assert len({*ids, "old"}) == 7 and all(id.isalnum() for id in ids) and ids[2] == "x"
    await model.complete(request(*history, agent(*parts), *map(result, ids)))


async def test_arguments_that_come_as_an_object_or_as_nothing_become_json(server):
    server.replies = [calling({"arguments": {"order": "7"}}, {"arguments": ""}, {"arguments": None})]
    reply = await server.model().complete(request())
    assert [json.loads(part.text) for part in reply.parts] == [{"order": "7"}, {}, {}]


async def test_a_cut_or_refused_reply_says_so(server):
    server.replies = [
        calling({"arguments": '{"order": "7'}, finish="length"),
        completion({"content": None, "refusal": "No."}),
        completion({"content": ""}, "content_filter"),
    ]
    model = server.model()
    assert [(await model.complete(request())).stop for _ in range(3)] == ["length", "refusal", "refusal"]


async def test_reasoning_is_neither_sent_nor_taken_for_the_answer(server):
    pieces = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Yes"}]
    server.replies = [completion({"content": pieces, "reasoning_content": "hmm"})]
    thought = Part(kind=Kind.OPAQUE, name="anthropic", text='{"type":"thinking","thinking":"private"}')
    reply = await server.model().complete(request(user("A"), agent(thought, Part(text="B")), user("C"), tools=()))
    assert reply.parts == (Part(text="Yes"),)
    assert "private" not in str(server.bodies[0])


async def test_a_base_url_keeps_its_query(server):
    await server.model(base_url=f"{server.url}/v1/?api-version=1").complete(request())
    assert server.requests[0].query == {"api-version": "1"}
