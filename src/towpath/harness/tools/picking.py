"""Which keys of a large result the agent sees: the question for the picker, its reply, and the memory of replies.

keys:1:DIGEST   a JSON list of paths; the digest is over the tenant, the agent, the tool, the shape and the intent
"""

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from towpath.connectors.store import Store
from towpath.harness.context.fences import fence
from towpath.harness.context.transcripts import question_of
from towpath.harness.guards.keys import Keys
from towpath.harness.guards.reading import TOKEN, kind_of
from towpath.harness.tools import key_paths
from towpath.harness.tools.structure import from_json, table_in, to_json
from towpath.schemas.envelope import Message, Part, Role, Task

KEEP_CHOICE_S = 7 * 86400
FEW_KEYS = 6
MAX_REQUEST_CHARS = 2000
MAX_PATH_CHARS = 160
LEFT_OUT_CHARS = 500  # spent on naming them

_COUNTING = re.compile(r"\s*+(?:how many|count(?: the| all)?) [\w-]+(?: (?:are there|do (?:we|i) have))?\W*+", re.I)
_WORD = re.compile(r"\w+|[<>=!]+")


@dataclass(frozen=True, slots=True)
class Large:
    """A result that has keys to choose from."""

    result: Part
    value: Any
    sizes: key_paths.Sizes

    def showing(self, chosen: Collection[str]) -> Part:
        chosen = {*chosen, *key_paths.naming(self.sizes)}
        table = table_in(self.value)
        if table and table.path and not key_paths.under([key_paths.path_of(table.path)], chosen):
            chosen |= key_paths.under([key_paths.path_of(table.path)], key_paths.cautious(self.sizes))
        lacking = key_paths.left_out(chosen, self.sizes)
        if not lacking:
            return self.result
        named = ", ".join(lacking)
        if len(named) > LEFT_OUT_CHARS:
            named = f"{named[:LEFT_OUT_CHARS].rpartition(', ')[0]} and others"
        rows = f"It has {table.total} rows. " if table else ""
        notice = f"{rows}These keys are left out: {named}. {self.result.notice}"
        return replace(self.result, text=to_json(key_paths.projected(self.value, chosen)), notice=notice)


def large(result: Part) -> Large | None:
    value = from_json(result.text)
    sizes = key_paths.paths_in(value) if value else {}
    return Large(result, value, sizes) if len(sizes) > FEW_KEYS else None


def request_in(messages: Sequence[Message]) -> str:
    """After the request before it, without which "and in staging?" means nothing."""
    before = [message.parts[-2].text for message in messages if message.role == Role.MEMORY and message.parts[1:]]
    texts, half = (*before[-1:], question_of(messages)), MAX_REQUEST_CHARS // 2
    return "\n".join(text if len(text) <= 2 * half else f"{text[:half]} … {text[-half:]}" for text in texts)


def only_counts(request: str) -> bool:
    """Not "how many are failing", which needs the keys that tell."""
    return _COUNTING.fullmatch(request) is not None


def question_for_picker(request: str, results: Sequence[Large]) -> str:
    """It holds no value, so no row can steer a choice that other runs will use."""
    listed = (fence("result", "\n".join(_listed(one)), label=one.result.label, tool=one.result.name) for one in results)
    return "\n\n".join([fence("task", request), *listed])


def picked(reply: str, results: Sequence[Large]) -> dict[str, list[str]]:
    """By label, for the results of which the reply names a key."""
    said = from_json(reply[reply.find("{") : reply.rfind("}") + 1]) or {}
    choices = {}
    for one in results:
        with contextlib.suppress(msgspec.ValidationError):
            if paths := key_paths.under(msgspec.convert(said.get(one.result.label), list[str]), one.sizes):
                choices[one.result.label] = sorted(paths)
    return choices


@dataclass(frozen=True, slots=True)
class PastChoices:
    store: Store
    keys: Keys
    task: Task
    request: str

    async def recall(self, results: Sequence[Large]) -> dict[str, list[str]]:
        stored = await self.store.command("MGET", *map(self._key, results))
        pairs = zip(results, stored, strict=True)
        return {one.result.label: msgspec.json.decode(paths) for one, paths in pairs if paths}

    async def keep(self, results: Sequence[Large], choices: Mapping[str, list[str]]) -> None:
        for one in results:
            if paths := choices.get(one.result.label):
                await self.store.command("SET", self._key(one), to_json(paths), "EX", KEEP_CHOICE_S)

    def _key(self, one: Large) -> str:
        """Requests have one intent if they differ only in case, punctuation, people, and numbers that name no key."""
        shape = "\n".join(one.sizes)
        words = _WORD.findall(TOKEN.sub(lambda token: kind_of(token[0]), self.request).casefold())
        intent = " ".join("0" if word.isdecimal() and word not in shape else word for word in words)
        parts = (self.task.tenant, self.task.agent, one.result.name, shape, intent)
        return f"{self.store.prefix}keys:1:{self.keys.digest('keys', *(part.encode() for part in parts))}"


def _listed(one: Large) -> list[str]:
    return [path for path in one.sizes if len(path) <= MAX_PATH_CHARS]
