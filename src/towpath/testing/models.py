"""Models whose replies a test controls."""

import inspect
import json
from collections import deque
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from towpath.connectors.chat import ChatReply, ChatRequest
from towpath.schemas.envelope import Kind, Part

Reply = ChatReply | str


def say(text: str) -> ChatReply:
    return ChatReply((Part(text=text),))


def call(tool: str, /, **arguments: object) -> ChatReply:
    return ChatReply((Part(kind=Kind.TOOL_CALL, id="call-1", name=tool, text=json.dumps(arguments)),))


def calls(*replies: ChatReply) -> ChatReply:
    """Several calls in one turn."""
    parts = (part for reply in replies for part in reply.parts)
    return ChatReply(tuple(replace(part, id=f"call-{number}") for number, part in enumerate(parts, 1)))


class FunctionModel:
    """Replies with what a function, sync or async, makes of each request."""

    def __init__(self, function: Callable[[ChatRequest], Reply | Awaitable[Reply]]) -> None:
        self.requests: list[ChatRequest] = []
        # The harness raises these again, since the pipeline would only dead-letter them.
        self.failures: list[AssertionError] = []
        self._function = function

    async def complete(self, request: ChatRequest) -> ChatReply:
        self.requests.append(request)
        try:
            reply = self._function(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        except AssertionError as failure:
            self.failures.append(failure)
            raise
        return say(reply) if isinstance(reply, str) else reply

    async def close(self) -> None:
        """It holds nothing."""


class ScriptedModel(FunctionModel):
    """Gives its replies in order, and raises those that are exceptions. One call too many fails the test."""

    def __init__(self, *replies: Reply | Exception) -> None:
        super().__init__(self._next)
        self.unused = deque(replies)

    def _next(self, _: ChatRequest) -> Reply:
        if not self.unused:
            raise AssertionError(f"the model was called {len(self.requests)} times, which is more than its script has")
        reply = self.unused.popleft()
        if isinstance(reply, Exception):
            raise reply
        return reply
