"""Chat Completions, as served by OpenAI, vLLM, Ollama and llama.cpp."""

import zlib
from collections.abc import Iterator
from typing import Any

import httpx2
import msgspec
import openai

from towpath.connectors import provider_http
from towpath.connectors.chat import ChatReply, ChatRequest, Stop
from towpath.connectors.provider_call import Client, SdkChat
from towpath.errors import RetryLaterError
from towpath.schemas.envelope import Kind, Message, Part, Role
from towpath.settings.models import ModelSettings

_STOPS: dict[str | None, Stop] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")  # sent with HTTP 200 and half a reply
# Gemini refuses a past call that has no signature. This is what Google says to give one that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class _Function(msgspec.Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class _Call(msgspec.Struct):
    function: _Function
    id: str | None = None
    extra_content: dict[str, Any] | None = None  # Gemini's signature


class _Piece(msgspec.Struct):
    type: str = "text"
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Piece] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    finish_reason: str | None = None


class _Cache(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _Cache | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


_COMPLETION = msgspec.json.Decoder(_Completion)


class CompletionsChat(SdkChat[Client]):
    _refused, _lost = openai.APIStatusError, openai.APIConnectionError

    def __init__(self, settings: ModelSettings, client: Client, url: str, options: Any) -> None:
        super().__init__(settings, client, url, options)
        host = f".{httpx2.URL(url).host}"
        at_openai = host.endswith(".api.openai.com")
        at_azure = settings.provider == "azure" or host.endswith(".openai.azure.com")
        at_google = settings.provider == "vertex" or host.endswith(".googleapis.com")
        # OpenAI's reasoning models refuse `max_tokens`, and other servers may silently ignore its successor.
        self._limit_key = "max_completion_tokens" if at_openai or at_azure else "max_tokens"
        self._names_cache = at_openai and settings.prompt_cache  # some of Azure's deployments refuse the field
        self._is_gemini = at_google and "gemini" in settings.model

    def body(self, request: ChatRequest) -> dict[str, Any]:
        messages: list[dict[str, Any]] = [{"role": "system", "content": request.system}] if request.system else []
        for message in request.messages:
            for entry in _entries(message):
                if entry["role"] == "user" and messages and messages[-1]["role"] == "user":
                    # Many open models' chat templates refuse two user turns in a row.
                    messages[-1]["content"] += "\n\n" + entry["content"]
                else:
                    messages.append(entry)
        body = {"model": self._model, "messages": messages, self._limit_key: request.max_output_tokens}
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {"name": spec.name, "description": spec.description, "parameters": spec.parameters},
                }
                for spec in request.tools
            ]
        if self._names_cache:  # the calls of one agent share a beginning
            body["prompt_cache_key"] = f"{zlib.crc32(provider_http.encode(request.system)):08x}"
        if self._is_gemini:
            self._sign_calls(messages, request)
        return body

    def reply(self, request: ChatRequest, raw: bytes) -> ChatReply:
        completion = provider_http.decode(raw, _COMPLETION, self._model)
        choice = completion.choices[0] if completion.choices else _Choice()
        if choice.finish_reason in _BROKEN_OFF:
            raise RetryLaterError(f"model {self._model} broke off its reply: it is busy or down", reason="overloaded")
        if choice.message is None and choice.finish_reason is None:
            raise provider_http.bad_reply(self._model)
        message = choice.message or _Message()  # Gemini sends none when it is filtered, or cut off while thinking
        text = _answer(message)
        parts = [Part(text=text)] if text else []
        if message.tool_calls:
            ids = provider_http.CallIds(request.messages)
            for call in message.tool_calls:
                id = ids.claim(call.id)
                parts.append(Part(kind=Kind.TOOL_CALL, id=id, name=call.function.name, text=_json(call.function)))
                if self._is_gemini and call.extra_content:
                    signature = msgspec.json.encode(call.extra_content).decode()
                    parts.append(Part(kind=Kind.OPAQUE, id=id, name=self._signer, text=signature))
        stop = "refusal" if message.refusal else _STOPS.get(choice.finish_reason, "done")
        return ChatReply(tuple(parts), stop, *_tokens(completion.usage or _Usage()))

    @staticmethod
    def _http_client(base: str) -> httpx2.AsyncClient:
        return openai.DefaultAioHttpClient(**provider_http.client_options(base))

    def _sign_calls(self, entries: list[dict[str, Any]], request: ChatRequest) -> None:
        opaque = (part for message in request.messages for part in message.of(Kind.OPAQUE))
        signatures = {part.id: msgspec.json.decode(part.text) for part in opaque if part.name == self._signer}
        for entry in entries:
            if calls := entry.get("tool_calls"):
                entry["content"] = entry["content"] or None  # an empty text is refused
                calls[0]["extra_content"] = _UNSIGNED
                for call in calls:
                    if call["id"] in signatures:
                        call["extra_content"] = signatures[call["id"]]


class OpenAIChat(CompletionsChat[openai.AsyncOpenAI]):
    def __init__(self, settings: ModelSettings) -> None:
        key, base = provider_http.api_key(settings), provider_http.base_url(settings)
        client = openai.AsyncOpenAI(api_key=key, base_url=base, http_client=self._http_client(base))
        url = provider_http.endpoint(base, "chat/completions")
        options = provider_http.call_options(settings, key, client.default_headers, openai.Omit())
        super().__init__(settings, client, url, options)


def _answer(message: _Message) -> str:
    """Without the reasoning that an open model writes in tags, where its server does not take that out."""
    text = message.refusal or message.content or ""
    if isinstance(text, list):
        text = "".join(piece.text for piece in text if piece.type == "text")
    if "think>" not in text:
        return text
    *closed, rest = text.split("</think>")
    kept: list[str] = []
    for stretch in closed:
        before, opened, _ = stretch.partition("<think>")
        if opened:
            kept.append(before)
        else:  # a chat template opened it, so all so far was reasoning
            kept.clear()
    never_closed = rest.lstrip().startswith("<think>")
    return "".join(kept if never_closed else [*kept, rest]).strip()


def _tokens(usage: _Usage) -> tuple[int, int, int, int]:
    read, cache = usage.prompt_tokens or 0, usage.prompt_tokens_details or _Cache()
    # Gemini's reasoning is paid for as output, but is counted only in the total.
    written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read if read else 0)
    return read, written, cache.cached_tokens or 0, cache.cache_write_tokens or 0


def _json(function: _Function) -> str:
    given = function.arguments
    return msgspec.json.encode(given).decode() if isinstance(given, dict) else (given or "").strip() or "{}"


def _entries(message: Message) -> Iterator[dict[str, Any]]:
    text = message.text
    if message.role != Role.AGENT:
        for result in message.of(Kind.TOOL_RESULT):
            content = f"Error: {result.text}" if result.failed else provider_http.output_of(result)
            yield {"role": "tool", "tool_call_id": result.id, "content": content}
        if text or message.role == Role.USER:
            yield {"role": "user", "content": text}
    elif calls := message.of(Kind.TOOL_CALL):
        yield {"role": "assistant", "content": text, "tool_calls": [_call(call) for call in calls]}
    elif text:
        yield {"role": "assistant", "content": text}


def _call(call: Part) -> dict[str, Any]:
    # vLLM, Ollama and llama.cpp parse the arguments of past calls, and refuse a history with broken ones.
    arguments = call.text if provider_http.arguments_of(call) else "{}"
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": provider_http.name_of(call), "arguments": arguments},
    }
