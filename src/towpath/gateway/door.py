"""What every request passes before any route sees it: its credential, its rate, its size and its nesting."""

import asyncio
import re
import time
from typing import Any

import msgspec
from cachetools import LRUCache
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from towpath.errors import TowpathError
from towpath.gateway.credentials import Credentials
from towpath.gateway.errors import reply_to
from towpath.service.callers import Caller, RefusedError
from towpath.settings.gateway import GatewaySettings

# Methods and paths that need no bearer credential. Whatever is not here is closed, even if its route forgets to ask.
OPEN = [
    r"(GET|HEAD) /(healthz|readyz|openapi\.json)",
    r"(GET|HEAD) /a2a/[^/]+/\.well-known/agent-card\.json",
    r"(GET|HEAD) /console(/(?!api/).*)?",
]
MAX_JSON_DEPTH = 32
BODY_WITHIN_S = 60
RECHECK_S = 5  # at least, between checks of a stream's credential, which its keep-alives bring about
CALLERS_REMEMBERED = 100_000
NOT_JSON = "the body must be JSON in UTF-8, with no NaN, Infinity or lone surrogate"

_PRIVATE = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Door:
    def __init__(self, app: ASGIApp, credentials: Credentials, settings: GatewaySettings) -> None:
        self._app, self._credentials, self._settings = app, credentials, settings
        self._open = re.compile("|".join(f"(?:{one})" for one in OPEN))
        self._allowances: LRUCache[tuple[str, str], tuple[float, float]] = LRUCache(CALLERS_REMEMBERED)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers, has_begun, is_cut, checked_at = Headers(scope=scope), False, False, time.monotonic()
        is_open = self._open.fullmatch(f"{scope['method']} {scope['path']}")

        async def send_marked(message: Message) -> None:
            nonlocal has_begun, is_cut, checked_at
            if is_cut:
                return
            if message["type"] == "http.response.start":
                has_begun = True
                message["headers"] = [*message.get("headers", ()), *(() if is_open else _PRIVATE)]
            await send(message)
            if message.get("more_body") and not is_open and time.monotonic() - checked_at >= RECHECK_S:
                checked_at = time.monotonic()
                if await self._has_lapsed(headers) and not is_cut:
                    is_cut = True
                    await send({"type": "http.response.body"})  # the route then sees its client as gone

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        try:
            if not is_open:
                scope["caller"] = await self._credentials.caller(headers.get("authorization", ""))
                self._spend(scope["caller"])
            if (body := await read_body(headers, receive, self._settings.max_body_bytes)) is None:
                return None
            scope["is_json"] = _is_json(body)  # for a protocol that has its own way to refuse
            if not scope["is_json"] and scope["path"].startswith("/v1/"):
                raise RefusedError("invalid", NOT_JSON)
            unread: list[Message] = [{"type": "http.request", "body": body}]
            await self._app(scope, receive_again, send_marked)
        except Exception as error:  # the server would log its message, which may quote content
            reply = reply_to(error)
            if not has_begun:
                await reply(scope, receive, send_marked)
        return None

    def _spend(self, caller: Caller) -> None:
        """A token bucket that holds a second's worth."""
        rate, key, now = self._settings.requests_per_second, (caller.tenant, caller.name), time.monotonic()
        most = max(rate, 1)
        left, at = self._allowances.get(key, (most, now))
        left = min(most, left + (now - at) * rate)
        if left < 1:
            raise RefusedError("rate_limited", f"this caller is over {rate:,g} requests a second; slow down")
        self._allowances[key] = left - 1, now

    async def _has_lapsed(self, headers: Headers) -> bool:
        try:
            await self._credentials.caller(headers["authorization"])
        except TowpathError as error:  # in an outage a stream has nothing to send, and says so itself
            return isinstance(error, RefusedError)
        return False


async def read_body(headers: Headers, receive: Receive, most: int) -> bytes | None:
    """None if the client has gone."""
    body, size = bytearray(), int(headers.get("content-length", 0))
    try:
        async with asyncio.timeout(BODY_WITHIN_S):
            while size <= most:
                message = await receive()
                if message["type"] != "http.request":
                    return None
                body += message.get("body", b"")
                if (size := len(body)) <= most and not message.get("more_body"):
                    return bytes(body)
    except TimeoutError:
        problem = f"the body did not arrive within {BODY_WITHIN_S} s; send it again"
        raise HTTPException(408, problem, {"Connection": "close"}) from None
    raise RefusedError("too_large", f"the body is over the limit of {most:,} bytes; send less")


def _is_json(body: bytes) -> bool:
    """Or empty. Stricter than the parsers behind it, which let in NaN and lone surrogates."""
    too_deep = RefusedError("too_large", f"the body is nested more than {MAX_JSON_DEPTH} deep; flatten it")
    try:
        level: list[Any] = [msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"))] if body else []
    except RecursionError:
        raise too_deep from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False
    for _ in range(MAX_JSON_DEPTH + 1):
        holders = [one for one in level if isinstance(one, dict | list)]
        if not holders:
            return True
        level = [item for one in holders for item in (one.values() if isinstance(one, dict) else one)]
    raise too_deep
