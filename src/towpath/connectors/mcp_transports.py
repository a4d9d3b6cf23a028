"""The two ways to an MCP server, each with a limit on the size of a reply.

The SDK's own stdio transport has no such limit, passes on part of the environment, and lets a server outlive a worker
that is killed.
"""

import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from towpath.connectors.outbound import httpx_options
from towpath.connectors.sandbox import MAX_REPLY_BYTES, Launcher, ReplyTooLargeError
from towpath.errors import ProjectError
from towpath.settings.mcp import McpServer

CONNECT_LIMIT_S = 20.0
EXIT_GRACE_S = 1.0

Streams = tuple[Any, Any]
OnFault = Callable[[Exception], None]

for _name in ("mcp", "client"):  # the SDK's loggers, which quote what a server sent
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


def transport(
    server: McpServer, launcher: Launcher, on_fault: OnFault
) -> contextlib.AbstractAsyncContextManager[Streams]:
    """`on_fault` is told why the connection is of no more use."""
    if server.url:
        return _over_http(server, server.url, on_fault)
    if not server.command:
        raise ProjectError("it has neither `command` nor `url`; add one in towpath.yaml")
    return _over_stdio(server, launcher, on_fault)


@contextlib.asynccontextmanager
async def _over_stdio(server: McpServer, launcher: Launcher, on_fault: OnFault) -> AsyncIterator[Streams]:
    to_session, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_session = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        with to_session, contextlib.suppress(anyio.BrokenResourceError):
            try:
                while True:
                    line = (await lines.receive()).decode(errors="replace")
                    with contextlib.suppress(ValidationError):  # servers print banners among their messages
                        message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await to_session.send(SessionMessage(message))
                    await anyio.lowlevel.checkpoint()
            except (EOFError, ReplyTooLargeError) as fault:
                on_fault(fault)

    async def write() -> None:
        async for one in from_session:
            with contextlib.suppress(OSError, RuntimeError):  # a closed pipe, in asyncio and in uvloop; `read` tells
                await lines.send(one.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    env = {name: value.get_secret_value() for name, value in server.env.items()}
    with to_session, incoming, outgoing, from_session:
        async with (
            launcher.running(server.command, env, server.sandbox, grace_s=EXIT_GRACE_S) as lines,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def _over_http(server: McpServer, url: str, on_fault: OnFault) -> AsyncIterator[Streams]:
    """The SDK follows a redirect only within the URL's origin."""

    async def guard(response: httpx2.Response) -> None:
        if response.headers.get("content-encoding", "identity") != "identity":  # its size could not be known
            raise httpx2.DecodingError("a compressed reply was not asked for")
        if response.request.method == "POST" and response.status_code in (401, 403):
            on_fault(ProjectError(f"it refused the credentials (HTTP {response.status_code}); check its `headers`"))
        # A GET for events lasts as long as the session, and its events are limited one by one.
        if response.request.method != "GET" or not response.is_success:
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Limited(response.stream, on_fault)

    headers = {name: value.get_secret_value().strip() for name, value in server.headers.items()}
    async with (
        httpx2.AsyncClient(
            headers=headers | {"accept-encoding": "identity"},
            timeout=httpx2.Timeout(None, connect=CONNECT_LIMIT_S),
            limits=httpx2.Limits(max_connections=None),  # the stage's concurrency is the bound
            event_hooks={"response": [guard]},
            **httpx_options(url),
        ) as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=MAX_REPLY_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, on_fault: OnFault) -> None:
        self._stream, self._on_fault = stream, on_fault

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                self._on_fault(ReplyTooLargeError())
                raise httpx2.ReadError("the reply is too large")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
