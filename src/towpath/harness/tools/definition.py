"""`@tool`: a typed Python function, as something that a model can call."""

import asyncio
import contextvars
import inspect
import json
import math
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from typing import Any, Generic, get_args, overload

import docstring_parser
from pydantic import ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import ParamSpec, TypeVar

from towpath.connectors.chat import ToolSpec
from towpath.errors import ProjectError
from towpath.harness.tools.arguments import Arguments, parameters_of
from towpath.settings.fields import NAME, alternatives
from towpath.settings.mcp import DEFAULT_TIMEOUT_S, Effect, ToolSandbox

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)


class ToolError(Exception):
    """Raise it from a tool to say that the call failed and had no effect. The model reads the message."""


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Passed to a tool's parameter of this type. The model neither sees nor sets it."""

    idempotency_key: str  # the same on every attempt at one call
    run_id: str
    tenant: str
    agent: str
    conversation: str = ""
    settings: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False, hash=False)  # `tool_settings`
    trace: Mapping[str, str] = field(default_factory=dict, compare=False)  # W3C headers, to send with its own requests


class Tool(Generic[P, R]):
    """Calling it calls the function itself, so a tool is tested like any other function."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        effect: Effect = "irreversible",
        idempotent: bool | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        reveal: Iterable[str] = (),
        sandbox: bool | Mapping[str, Any] = False,
    ) -> None:
        update_wrapper(self, function, updated=())
        self.function = function
        self.name: str = getattr(function, "__name__", "")
        self.effect = effect
        self.idempotent = effect == "read" if idempotent is None else idempotent
        self.timeout_s = timeout_s
        # The arguments that get real values in place of personal-data tokens.
        self.reveal = frozenset([reveal] if isinstance(reveal, str) else reveal)
        self._check_declaration()
        self.sandbox = _sandbox_of(self.name, sandbox)

        parameters = parameters_of(function)
        self._context_names = [each.name for each in parameters if ToolContext in alternatives(each.annotation)]
        from_model = [each for each in parameters if each.name not in self._context_names]
        if unknown := sorted(self.reveal - {each.name for each in from_model}):
            raise ProjectError(f"tool `{self.name}` has no argument `{unknown[0]}`; correct `reveal`")
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        descriptions = {each.arg_name: each.description or "" for each in docstring.params}
        self._arguments = Arguments(self.name, from_model, descriptions)
        self._is_async = inspect.iscoroutinefunction(function)
        self.spec = ToolSpec(self.name, (docstring.description or "").strip(), self._arguments.schema)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def parse(self, arguments: object) -> dict[str, Any]:
        try:
            return self._arguments.validate(arguments)
        except ValidationError as error:
            raise ToolError(f"{self.name} was not run. {self._arguments.explain(error)}") from None

    async def call(self, context: ToolContext, parsed: dict[str, Any]) -> str:
        function: Callable[..., Any] = self.function
        bound = partial(function, **parsed, **dict.fromkeys(self._context_names, context))
        try:
            result = bound() if self._is_async else await _on_own_thread(bound, self.name)
            if inspect.isawaitable(result):  # also from a plain decorator around an async function
                result = await result
        except SystemExit as error:  # as from a command-line library; it would stop the worker
            raise RuntimeError(f"tool `{self.name}` tried to exit the process") from error
        return _as_text(result).encode(errors="replace").decode()  # a lone surrogate cannot cross a topic

    def _check_declaration(self) -> None:
        if not re.fullmatch(NAME, self.name):
            raise ProjectError("a tool's name is 1 to 64 ASCII letters, digits or `_`, a letter first; rename it")
        if self.effect not in get_args(Effect):
            raise ProjectError(f"tool `{self.name}` has an unknown effect; use one of {', '.join(get_args(Effect))}")
        if not isinstance(self.idempotent, bool):
            raise ProjectError(f"`idempotent` of tool `{self.name}` is not valid; write True or False")
        if not isinstance(self.timeout_s, int | float) or not 0 < self.timeout_s < math.inf:
            raise ProjectError(f"`timeout_s` of tool `{self.name}` is not valid; write a number of seconds above 0")
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise ProjectError(f"tool `{self.name}` yields; return its whole result")


def _as_text(result: object) -> str:
    """The effect has happened by now, so an odd value must not fail the call."""
    if isinstance(result, str):
        return result
    try:
        plain = to_jsonable_python(result, fallback=str, bytes_mode="base64", inf_nan_mode="null")
    except ValueError:  # it holds itself, or a key has a lone surrogate
        return repr(result)
    return json.dumps(plain, ensure_ascii=False, separators=(",", ":"))


def _sandbox_of(name: str, given: bool | Mapping[str, Any]) -> ToolSandbox | None:
    if isinstance(given, bool):
        return ToolSandbox() if given else None
    try:
        return ToolSandbox.model_validate(given)
    except ValidationError:
        remedy = f"write True, or a dict with any of {', '.join(ToolSandbox.model_fields)}"
        raise ProjectError(f"`sandbox` of tool `{name}` is not valid; {remedy}") from None


def _on_own_thread(work: Callable[[], Any], name: str) -> asyncio.Future[Any]:
    """Not in a pool: hung calls would fill it, and the interpreter waits for a pool's threads when it exits."""
    outcome: Future[Any] = Future()

    def run() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(work())
        except StopIteration:  # an asyncio future refuses it, and would never finish
            outcome.set_exception(RuntimeError(f"tool `{name}` raised StopIteration"))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), name=f"tool-{name}", daemon=True).start()
    return asyncio.wrap_future(outcome)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...


@overload
def tool(
    *,
    effect: Effect = ...,
    idempotent: bool | None = ...,
    timeout_s: float = ...,
    reveal: Iterable[str] = ...,
    sandbox: bool | Mapping[str, Any] = ...,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...


def tool(function: Callable[..., Any] | None = None, /, **declared: Any) -> Any:
    """Offer a function to agents. Its name, docstring and type hints are what the model sees.

    Args:
        effect: read, write or irreversible. The default is the most careful one.
        idempotent: Whether running a call twice is harmless. The default is true only for a read.
        timeout_s: How long a call may take.
        reveal: The arguments that get real values in place of personal-data tokens.
        sandbox: True to run it in a confined process of its own, or what that may reach, as in {"network": True}.
    """
    if function is None:
        return partial(tool, **declared)
    if not callable(function):
        raise ProjectError('@tool takes keywords only; write @tool(effect="read")')
    known = list(inspect.signature(Tool).parameters)[1:]
    if unknown := sorted(declared.keys() - known):
        raise ProjectError(f"@tool has no option `{unknown[0]}`; use one of {', '.join(known)}")
    return Tool(function, **declared)
