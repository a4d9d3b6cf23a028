"""A remote agent, at its registered address and nowhere else."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import httpx2
import msgspec
from a2a.types import Part, SendMessageResponse, Task, TaskState
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from towpath.connectors.a2a_cards import CARD_HEADER, LIMITS, as_header, verified
from towpath.connectors.outbound import tls
from towpath.settings.a2a import RemoteAgent

MAX_REPLY_BYTES = 1_000_000
CONNECT_S = 10
FIRST_POLL_S, LONGEST_POLL_S = 0.05, 2.0
_OPEN = ("submitted", "working")
# JSON-RPC's errors for a request that was not understood, and A2A's for one that is not supported.
_REFUSALS = (-32700, -32600, -32601, -32602, -32004, -32005, -32008, -32009)

M = TypeVar("M", SendMessageResponse, Task)


class NotTakenError(Exception):
    """The agent has not acted on this request. The words are ours."""


class NoReplyError(Exception):
    """It may have."""


class Standing(NamedTuple):
    task_id: str  # empty where it replied with a message
    state: str  # as in `input_required`
    text: str


class Remote:
    """Not the SDK's transport, which reads a reply of any size."""

    def __init__(self, settings: RemoteAgent, http: httpx2.AsyncClient, own_card: bytes) -> None:
        self._settings, self._http = settings, http
        self._headers = {"A2A-Version": "1.0", "A2A-Extensions": LIMITS, CARD_HEADER: as_header(own_card)}
        if settings.api_key:
            self._headers["Authorization"] = f"Bearer {settings.api_key.get_secret_value()}"

    async def check_card(self) -> None:
        base = self._settings.url.rstrip("/")
        try:
            card = verified(await self._read("GET", f"{base}/.well-known/agent-card.json"), self._settings.key)
        except NoReplyError as error:
            raise NotTakenError(str(error)) from None
        if card is None:
            raise NotTakenError("its card is not signed by the key in towpath.yaml")
        # Otherwise any card of the same signer would do.
        if not any(
            one.url.rstrip("/") == base and one.protocol_binding == "JSONRPC" and one.protocol_version.startswith("1.")
            for one in card.supported_interfaces
        ):
            raise NotTakenError("its card does not offer A2A 1.0 over JSON-RPC at the `url` in towpath.yaml")

    async def start(self, message_id: str, text: str, depth_left: int, ms_left: int) -> Standing:
        message = {
            "messageId": message_id,
            "role": "ROLE_USER",
            "parts": [{"text": text}],
            "extensions": [LIMITS],
            "metadata": {LIMITS: {"depthLeft": depth_left, "msLeft": ms_left}},
        }
        params = {"message": message, "configuration": {"returnImmediately": True}}
        reply = await self._call("SendMessage", params, SendMessageResponse())
        if reply.HasField("message"):
            return Standing("", "completed", _text_of(reply.message.parts))
        if not reply.task.id:
            raise NoReplyError("its reply has neither a task nor a message")
        return _standing(reply.task)

    async def outcome(self, now: Standing) -> Standing:
        """Once the task no longer works. The caller limits the time, and until then a look-up is safe to repeat."""
        pause = FIRST_POLL_S
        while now.state in _OPEN:
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, LONGEST_POLL_S)
            with contextlib.suppress(NotTakenError, _LostError):
                now = _standing(await self._call("GetTask", {"id": now.task_id, "historyLength": 0}, Task()))
        return now

    async def cancel(self, task_id: str, within_s: float) -> None:
        with contextlib.suppress(NotTakenError, NoReplyError, TimeoutError):
            async with asyncio.timeout(within_s):
                await self._call("CancelTask", {"id": task_id}, Task())

    async def _call(self, method: str, params: dict[str, Any], into: M) -> M:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        body = await self._read("POST", self._settings.url, json=request, headers=self._headers)
        try:
            reply = msgspec.json.decode(body, type=_Reply)
            if reply.error:
                kind = NotTakenError if reply.error.code in _REFUSALS else NoReplyError
                raise kind(f"it replied with the JSON-RPC error {reply.error.code}")
            return ParseDict(reply.result, into, ignore_unknown_fields=True)
        except (ValueError, ParseError, OverflowError, RecursionError):
            raise NoReplyError("its reply is not A2A") from None

    async def _read(self, method: str, url: str, **options: Any) -> bytes:
        body = bytearray()
        try:
            async with self._http.stream(method, url, **options) as reply:
                if not reply.is_success:
                    kind = _LostError if reply.is_server_error else NotTakenError
                    raise kind(f"it replied with HTTP {reply.status_code}")
                async for chunk in reply.aiter_raw():  # never decompressed, so the limit holds for memory too
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise NoReplyError(f"its reply is over {MAX_REPLY_BYTES:,} bytes")
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            raise NotTakenError("it cannot be reached") from None
        except httpx2.HTTPError:
            raise _LostError("the connection broke") from None
        return bytes(body)


class _LostError(NoReplyError):
    """Asking again may get the reply."""


class _Fault(msgspec.Struct):
    code: int


class _Reply(msgspec.Struct):
    result: dict[str, Any] = {}
    error: _Fault | None = None


@contextlib.asynccontextmanager
async def reach(settings: RemoteAgent, own_card: bytes, trace: Mapping[str, str]) -> AsyncIterator[Remote]:
    timeout, headers = httpx2.Timeout(None, connect=CONNECT_S), {"Accept-Encoding": "identity", **trace}
    async with httpx2.AsyncClient(
        timeout=timeout, headers=headers, verify=tls(), follow_redirects=False, trust_env=False
    ) as http:
        yield Remote(settings, http, own_card)


def _standing(task: Task) -> Standing:
    known = task.status.state in TaskState.values()
    state = TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower() if known else "unspecified"
    made = [part for artifact in task.artifacts for part in artifact.parts]
    return Standing(task.id, state, _text_of([*made, *task.status.message.parts]))


def _text_of(parts: Iterable[Part]) -> str:
    def shown(part: Part) -> str:
        if part.HasField("data"):
            return msgspec.json.encode(MessageToDict(part.data)).decode()
        return part.text if part.HasField("text") else "[Not shown: a file]"

    return "\n".join(map(shown, parts))
