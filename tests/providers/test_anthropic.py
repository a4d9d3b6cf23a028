import pytest

from tests.providers.servers import FIND, agent, call, request, result, serving, user
from towpath.schemas.envelope import Kind, Part


@pytest.fixture
async def server():
    async with serving("anthropic") as server:
        yield server


async def test_three_calls_get_one_user_message_with_the_results_first(server):
    history = user("Sent?"), agent(*map(call, "abc")), result("c"), user("Hurry"), result("b", "x", True), result("a")
    await server.model().complete(request(*history))
    body = server.bodies[0]
    assert (body["system"], body["tools"][0]["input_schema"]) == ("Be brief.", FIND.parameters)
    _, _, last = body["messages"]
    assert [(block.get("tool_use_id"), block.get("is_error")) for block in last["content"]] == [
        ("c", False),
        ("b", True),
        ("a", False),
        (None, None),
    ]


async def test_thinking_goes_back_unchanged_and_is_never_text(server):
    content = [
        {"type": "thinking", "thinking": "é\n  private ", "signature": "c2ln", "newer_field": [1.5]},
        {"type": "redacted_thinking", "data": "b3Bh"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "toolu_1", "name": "find", "input": {"order": "7"}},
    ]
    server.replies = [{"content": content, "stop_reason": "tool_use"}]
    turn = agent(*(await server.model().complete(request())).parts)
    assert turn.text == "Looking."
    await server.model().complete(request(user("Sent?"), turn, result("toolu_1")))
    assert server.bodies[1]["messages"][1]["content"] == content


async def test_another_providers_opaque_part_is_left_out(server):
    foreign = Part(kind=Kind.OPAQUE, name="other", text='{"type":"reasoning"}')
    await server.model().complete(request(user("A"), agent(foreign, Part(text="B")), user("C")))
    assert server.bodies[0]["messages"][1]["content"] == [{"type": "text", "text": "B"}]


async def test_cached_input_counts_and_stops_are_reported(server):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 40, "cache_creation_input_tokens": None, "output_tokens": 2}
    stops = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refusal", "x": "done"}
    model = server.model()
    for theirs, ours in stops.items():
        server.replies = [{"content": [], "stop_reason": theirs, "usage": usage}]
        reply = await model.complete(request())
        assert (reply.stop, reply.input_tokens, reply.output_tokens) == (ours, 43, 2)
