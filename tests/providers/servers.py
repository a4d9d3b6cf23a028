"""Loopback servers that refuse what the providers refuse, and otherwise send the replies that a test queues."""

import asyncio
import hashlib
import hmac
import json
import re
from collections import namedtuple
from contextlib import asynccontextmanager
from urllib.parse import quote

from aiohttp import web
from anthropic._constants import ANTHROPIC_API_VERSION

from towpath.connectors.chat import ChatRequest, ToolSpec
from towpath.connectors.provider_vertex import VertexChat, VertexClaude
from towpath.connectors.providers import open_provider
from towpath.schemas.envelope import Kind, Message, Part, Role
from towpath.settings.models import ModelSettings

NAME = r"[A-Za-z0-9_-]{1,64}"
KEY = "own-key"
AWS_KEYS = {"id": "AKIDTEST", "secret": "not/a+secret"}
BLOCK_FIELDS = {
    "text": "type text cache_control",
    "tool_use": "type id name input cache_control",
    "tool_result": "type tool_use_id content is_error cache_control",
    "thinking": "type thinking signature newer_field",
    "redacted_thinking": "type data",
}
FIND = ToolSpec("find", "Find an order.", {"type": "object", "properties": {"order": {"type": "string"}}})


def user(text):
    return Message(role=Role.USER, parts=(Part(text=text),))


def agent(*parts):
    return Message(role=Role.AGENT, parts=parts)


def call(id, arguments='{"order":"7"}'):
    return Part(kind=Kind.TOOL_CALL, id=id, name="find", text=arguments)


def result(id, text="shipped", failed=False):
    return Message(role=Role.TOOL, parts=(Part(kind=Kind.TOOL_RESULT, id=id, name="find", text=text, failed=failed),))


def request(*messages, tools=(FIND,)):
    return ChatRequest("Be brief.", messages or [user("Where is order 7?")], tools, max_output_tokens=64)


def only(fields, known):
    assert set(fields) <= set(known.split()), f"unknown field among {sorted(fields)}"


def check_openai(body, call_fields="id type function"):
    only(body, "model messages tools max_tokens max_completion_tokens prompt_cache_key")
    assert body.get("tools") != [], "empty tools"
    waiting, last = set(), None
    for message in body["messages"]:
        only(message, "role content tool_calls tool_call_id")
        role = message["role"]
        if role == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting, "a call has no result"
            assert role != last, "roles must alternate"
        for each in message.get("tool_calls", ()):
            only(each, call_fields)
            assert re.fullmatch(NAME, each["function"]["name"])
            assert each["id"] not in waiting and len(each["id"]) <= 40
            assert isinstance(json.loads(each["function"]["arguments"]), dict)
            waiting.add(each["id"])
        assert message["content"] or message.get("tool_calls") or role == "tool"
        last = role
    assert not waiting


def check_anthropic(body):
    only(body, "model max_tokens system tools messages")
    assert body["max_tokens"] > 0
    assert sum("cache_control" in block for block in blocks_of(body)) <= 4, "too many cache breakpoints"
    assert body["messages"][-1]["role"] == "user", "no prefill"
    waiting, seen = [], set()
    for index, message in enumerate(body["messages"]):
        assert message["role"] == ("assistant" if index % 2 else "user"), "roles must alternate"
        blocks = message["content"]
        assert blocks
        assert {block.get("tool_use_id") for block in blocks[: len(waiting)]} == set(waiting), "results come first"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            only(block, BLOCK_FIELDS[block["type"]])
            if block["type"] == "thinking":
                assert block["signature"] == signature(body, index, block["thinking"]), "signed for another prefix"
            assert block["type"] != "text" or block["text"].strip(), "blank text"
            assert not block.get("is_error") or block["content"], "an error with no content"
            if block["type"] == "tool_use":
                assert isinstance(block["input"], dict) and re.fullmatch(r"[\w-]+", block["id"])
                assert block["id"] not in seen and re.fullmatch(NAME, block["name"])
                seen.add(block["id"])
    assert not waiting


def blocks_of(body, turns=None):
    """In the order of the provider's prefix."""
    said = (block for message in body["messages"][:turns] for block in message["content"])
    return [*body.get("tools", ()), *body.get("system", ()), *said]


def unmarked(blocks):
    return json.dumps([{key: block[key] for key in block if key != "cache_control"} for block in blocks])


def signature(body, turns, thought):
    return hashlib.sha256(f"{body['model']} {unmarked(blocks_of(body, turns))} {thought}".encode()).hexdigest()


def check_sigv4(incoming, raw):
    form = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\d+/us-east-1/bedrock/aws4_request), SignedHeaders=(.+), Signature=(.+)"
    id, scope, names, given = re.fullmatch(form, incoming.headers["Authorization"]).groups()
    headers = "".join(f"{name}:{incoming.headers[name]}\n" for name in names.split(";"))
    path = quote(incoming.rel_url.raw_path_qs)
    canonical = "\n".join(["POST", path, "", headers, names, hashlib.sha256(raw).hexdigest()])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = f"AWS4{AWS_KEYS['secret']}".encode()
    for step in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{incoming.headers['X-Amz-Date']}\n{scope}\n{digest}"]:
        key = hmac.digest(key, step.encode(), "sha256")
    assert (id, given) == (AWS_KEYS["id"], key.hex()), "the signature does not match"


def at_openai(incoming, body, raw):
    assert "prompt_cache_key" not in body, "only OpenAI's own hosts know it"
    check_openai(body)


def at_azure(incoming, body, raw):
    headers = incoming.headers
    assert (headers.get("api-key"), headers.get("Authorization")) in ((KEY, None), (None, f"Bearer {KEY}"))
    dated = "/deployments/" in incoming.path
    assert re.fullmatch(r"\d{4}-\d\d-\d\d(-preview)?" if dated else "v1|preview", incoming.query["api-version"])
    assert "max_tokens" not in body
    at_openai(incoming, body, raw)


def at_gemini(incoming, body, raw):
    assert incoming.headers["Authorization"] == f"Bearer {KEY}" and "/" in body["model"]
    for message in body["messages"]:
        assert message["content"] != "", "an empty text"
        for first in message.get("tool_calls", ())[:1]:
            assert first["extra_content"]["google"]["thought_signature"] in ("c2ln", "skip_thought_signature_validator")
    check_openai(body, "id type function extra_content")


def at_anthropic(incoming, body, raw):
    assert incoming.headers["anthropic-version"]
    check_anthropic(body)


def at_a_cloud(incoming, body):
    assert body.pop("anthropic_version") == ANTHROPIC_API_VERSION and "model" not in body
    body["model"] = incoming.match_info["model"]
    check_anthropic(body)


def at_vertex(incoming, body, raw):
    assert incoming.headers["Authorization"] == f"Bearer {KEY}"
    at_a_cloud(incoming, body)


def at_bedrock(incoming, body, raw):
    if incoming.headers["Authorization"] != f"Bearer {KEY}":
        check_sigv4(incoming, raw)
    at_a_cloud(incoming, body)


def completion(message, finish="stop", **rest):
    return {"choices": [{"message": {"role": "assistant", **message}, "finish_reason": finish}], **rest}


Provider = namedtuple("Provider", "base path check default settings")
COMPLETED = completion({"content": "Shipped."})
ANSWERED = {"content": [{"type": "text", "text": "Shipped."}], "stop_reason": "end_turn"}
PLACE = "/v1/projects/shop/locations/global"
VERTEX = {"provider": "vertex", "project": "shop", "region": "global", "workload_identity": True}
PROVIDERS = {
    "openai": Provider("/v1", "/v1/chat/completions", at_openai, COMPLETED, {}),
    "anthropic": Provider("", "/v1/messages", at_anthropic, ANSWERED, {}),
    "azure": Provider("", "/openai/{at:v1|deployments/small}/chat/completions", at_azure, COMPLETED, {"api_key": KEY}),
    "vertex": Provider(
        "/v1",
        PLACE + "/publishers/anthropic/models/{model}:rawPredict",
        at_vertex,
        ANSWERED,
        VERTEX | {"model": "claude@1"},
    ),
    "gemini": Provider(
        "/v1", PLACE + "/endpoints/openapi/chat/completions", at_gemini, COMPLETED, VERTEX | {"model": "google/gemini"}
    ),
    "bedrock": Provider(
        "",
        "/model/{model}/invoke",
        at_bedrock,
        ANSWERED,
        {"model": "us.claude:0", "region": "us-east-1", "aws_keys": AWS_KEYS},
    ),
}


def lasting_token():
    return KEY, float("inf")


class Server:
    def __init__(self, provider):
        self.provider = provider
        self._base, self.path, self._check, self.default, self._settings = PROVIDERS[provider]
        self.replies = []  # JSON, a response, or an async function of the request
        self.bodies, self.requests, self.models, self.objections = [], [], [], []
        self.stopping = asyncio.Event()
        self.url = ""

    def settings(self, **given):
        return {"provider": self.provider, "model": "small", "base_url": self.url + self._base} | self._settings | given

    def model(self, connector=None, fetch=lasting_token, **given):
        """Workload identity always gets a stand-in, so that no test asks a metadata address."""
        settings = ModelSettings(**self.settings(**given))
        if settings.workload_identity:
            connector = connector or {"vertex": VertexClaude, "gemini": VertexChat}[self.provider]
            self.models.append(connector(settings, fetch))
        else:
            self.models.append(open_provider(settings))
        return self.models[-1]

    def thinks(self, thought, *blocks):
        """A reply that begins with thinking, signed for the model and all that it was sent."""

        async def reply(_incoming):
            signed = {"type": "thinking", "thinking": thought, "signature": signature(self.bodies[-1], None, thought)}
            return web.json_response({"content": [signed | {"newer_field": [1.5]}, *blocks], "stop_reason": "end_turn"})

        return reply

    async def handle(self, incoming):
        self.requests.append(incoming)
        raw = await incoming.read()
        try:
            assert incoming.content_type == "application/json"
            body = json.loads(raw)
            json.dumps(body, ensure_ascii=False).encode()  # fails on a lone surrogate, as the providers do
            self._check(incoming, body, raw)
        except Exception as objection:
            self.objections.append(objection)
            return web.Response(status=400)
        self.bodies.append(body)
        reply = self.replies.pop(0) if self.replies else self.default
        if callable(reply):
            return await reply(incoming)
        return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply)


@asynccontextmanager
async def serving(provider, *routes):
    server = Server(provider)
    app = web.Application()
    app.add_routes([web.post(server.path, server.handle), *routes])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    try:
        yield server
    finally:
        server.stopping.set()
        for model in server.models:
            await model.close()
        await runner.cleanup()
    if server.objections:
        raise server.objections[0]
