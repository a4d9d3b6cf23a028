"""Anthropic's Messages API."""

from collections.abc import Iterator, Sequence
from typing import Any

import anthropic
import httpx2
import msgspec

from towpath.connectors import provider_http
from towpath.connectors.chat import ChatReply, ChatRequest, Stop
from towpath.connectors.provider_call import Client, SdkChat
from towpath.connectors.signed_thinking import still_signed
from towpath.schemas.envelope import Kind, Message, Part, Role
from towpath.settings.models import ModelSettings

_CACHED = {"type": "ephemeral"}
_STOPS: dict[str | None, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",  # unfinished, so none of it may run or be delivered
    "refusal": "refusal",
}


class _Block(msgspec.Struct):
    type: str
    text: str = ""
    id: str | None = None
    name: str = ""
    input: dict[str, Any] = {}


class _Usage(msgspec.Struct):
    input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens: int | None = None


class _Reply(msgspec.Struct):
    content: list[msgspec.Raw]
    stop_reason: str | None = None
    usage: _Usage | None = None


_REPLY = msgspec.json.Decoder(_Reply)
_BLOCK = msgspec.json.Decoder(_Block)


class MessagesChat(SdkChat[Client]):
    _refused, _lost = anthropic.APIStatusError, anthropic.APIConnectionError

    def body(self, request: ChatRequest) -> dict[str, Any]:
        messages = request.messages
        if any(message.of(Kind.OPAQUE) for message in messages):
            messages, _ = still_signed(request, self._signer)
        body = {"model": self._model, "max_tokens": request.max_output_tokens, "messages": _turns(messages)}
        if request.system:
            body["system"] = [{"type": "text", "text": request.system}]
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.tools:
            body["tools"] = [
                {"name": spec.name, "description": spec.description, "input_schema": spec.parameters}
                for spec in request.tools
            ]
        if self._settings.prompt_cache:
            _mark_for_caching(body)
        return body

    def reply(self, request: ChatRequest, raw: bytes) -> ChatReply:
        reply = provider_http.decode(raw, _REPLY, self._model)
        if reply.stop_reason == "schema_enforcement_failed":  # Anthropic says to discard it
            raise provider_http.bad_reply(self._model)
        ids = provider_http.CallIds(request.messages)
        parts, before = [], ""
        for raw_block in map(bytes, reply.content):
            block = provider_http.decode(raw_block, _BLOCK, self._model)
            if block.type == "text":
                parts.append(Part(text=block.text))
            elif block.type == "tool_use":
                arguments = msgspec.json.encode(block.input).decode()
                parts.append(Part(kind=Kind.TOOL_CALL, id=ids.claim(block.id), name=block.name, text=arguments))
            else:  # thinking is signed, and the next call is refused unless it comes back as it was
                before = before or still_signed(request, self._signer)[1]
                text = raw_block.decode(errors="replace")
                parts.append(Part(kind=Kind.OPAQUE, id=before, name=self._signer, text=text))
        usage = reply.usage or _Usage()
        cached, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        read = (usage.input_tokens or 0) + cached + written  # Anthropic's own count leaves both out
        stop = _STOPS.get(reply.stop_reason, "done")
        return ChatReply(tuple(parts), stop, read, usage.output_tokens or 0, cached, written)

    @staticmethod
    def _client_options(base: str) -> dict[str, Any]:
        return {
            "base_url": base,
            "open_telemetry": False,  # the environment could otherwise put prompts into the SDK's spans
            "http_client": anthropic.DefaultAioHttpClient(**provider_http.client_options(base)),
        }


class AnthropicMessages(MessagesChat[anthropic.AsyncAnthropic]):
    def __init__(self, settings: ModelSettings) -> None:
        key, base = provider_http.api_key(settings), provider_http.base_url(settings)
        client = anthropic.AsyncAnthropic(api_key=key, **self._client_options(base))
        url = provider_http.endpoint(base, "v1/messages")
        options = provider_http.call_options(settings, key, client.default_headers, anthropic.Omit())
        super().__init__(settings, client, url, options)


class CloudMessages(MessagesChat[Client]):
    """A cloud's client moves the model into its own path and adds its version, so it takes the body as a dict."""

    def __init__(self, settings: ModelSettings, client: Client) -> None:
        options = provider_http.call_options(settings, "", client.default_headers, anthropic.Omit())
        super().__init__(settings, client, "/v1/messages", options)

    async def _post(self, body: bytes) -> httpx2.Response:
        fields = msgspec.json.decode(body)
        return await self.client.post(self._url, cast_to=httpx2.Response, body=fields, options=self._options)


def _mark_for_caching(body: dict[str, Any]) -> None:
    """A write costs a quarter more than plain input, so only a prefix that a later call repeats is marked."""
    # Tools come before the system prompt in the prefix, and every run of the agent shares both.
    if shared := body.get("system") or body.get("tools"):
        shared[-1]["cache_control"] = _CACHED
    if "tools" in body:  # without tools, a run's first turn is usually its last
        # The end of the previous call too: from a mark, the provider looks back over 20 blocks and no more.
        for turn in [turn for turn in body["messages"] if turn["role"] == "user"][-2:]:
            turn["content"][-1]["cache_control"] = _CACHED


def _turns(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Roles must alternate, and the results of a turn's calls must open the one user message after it."""
    turns: list[dict[str, Any]] = []
    for message in messages:
        role = "assistant" if message.role == Role.AGENT else "user"
        for block in _blocks(message):
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"].append(block)
    for turn in turns:
        if turn["role"] == "user":
            turn["content"].sort(key=lambda block: block["type"] != "tool_result")
    return turns


def _blocks(message: Message) -> Iterator[dict[str, Any]]:
    if all(part.kind == Kind.OPAQUE for part in message.parts):  # a reply cut off in its thinking is no turn
        return
    for part in message.parts:
        if part.kind == Kind.TEXT and part.text.strip():  # a blank text block is refused
            yield {"type": "text", "text": part.text}
        elif part.kind == Kind.TOOL_CALL:
            name, arguments = provider_http.name_of(part), provider_http.arguments_of(part)
            yield {"type": "tool_use", "id": part.id, "name": name, "input": arguments}
        elif part.kind == Kind.TOOL_RESULT:
            content = provider_http.output_of(part)
            yield {"type": "tool_result", "tool_use_id": part.id, "content": content, "is_error": part.failed}
        elif part.kind == Kind.OPAQUE:
            yield msgspec.json.decode(part.text)
