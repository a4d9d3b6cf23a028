"""A model call, in no provider's terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from towpath.schemas.envelope import Message, Part

Stop = Literal["done", "length", "refusal"]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


@dataclass(frozen=True, slots=True)
class ChatRequest:
    system: str
    messages: Sequence[Message]  # roles user, agent and tool only; evidence is already fenced into a user message
    tools: Sequence[ToolSpec]
    max_output_tokens: int
    # The same request and evidence unrendered, for a reader that takes no prompt.
    question: str = ""
    evidence: Sequence[Part] = ()
    temperature: float | None = None


@dataclass(frozen=True, slots=True)
class ChatReply:
    parts: tuple[Part, ...]  # text, tool calls and opaque parts, in the order given
    stop: Stop = "done"
    input_tokens: int = 0  # all of them, cached ones too
    output_tokens: int = 0
    cached_tokens: int = 0  # read from the provider's prompt cache
    cache_write_tokens: int = 0


class ChatModel(Protocol):
    async def complete(self, request: ChatRequest) -> ChatReply:
        """One call, with no retries. Raises `RetryLaterError`, or `StepError` when a repeat cannot help."""

    async def close(self) -> None: ...
