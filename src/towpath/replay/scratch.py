"""Services that are joined to nothing live: their topics, Redis, vault and blobs last as long as the replay."""

import contextlib
import dataclasses
import secrets
from collections.abc import AsyncIterator, Awaitable

import fakeredis
import msgspec
from cachetools import LRUCache
from msgspec.structs import replace

from towpath.agents.definition import Agent
from towpath.agents.teams import members_of
from towpath.app import open_services
from towpath.backend import Backend, open_codec
from towpath.connectors.blobs import Blobs
from towpath.connectors.log import Headers
from towpath.connectors.memory_log import MemoryLog
from towpath.connectors.store import Store
from towpath.errors import ProjectError
from towpath.harness.context.setups import Setup
from towpath.harness.context.transcripts import Transcripts
from towpath.harness.grounding.shapes import load_shape
from towpath.harness.guards.finder import Finder
from towpath.harness.guards.keys import Keys
from towpath.harness.memory.notes import tools_of
from towpath.harness.models.registry import KEYLESS, ModelRegistry, StandIns
from towpath.project import Project
from towpath.schemas.envelope import Envelope, Message
from towpath.settings.fields import owner_of
from towpath.settings.models import ModelSettings
from towpath.settings.spending import ResponseCache
from towpath.streams.briefings import CACHED_SETUPS, Briefings
from towpath.streams.services import Services
from towpath.topology.topics import Topology

# With no server named, the small models run in this process.
_APART: dict[str, object] = {"serving": None, "budgets": {}, "response_cache": ResponseCache()}


class InMemory(Transcripts):
    """No envelope crosses a topic here, so none has to stay small."""

    @staticmethod
    def packed(message: Message) -> bytes:
        return msgspec.msgpack.encode(message)

    async def extended(self, envelope: Envelope, *added: Message) -> Envelope:
        return replace(envelope, messages=(*envelope.messages, *added))

    async def pack(self, message: Message) -> bytes:
        return self.packed(message)

    async def unpack(self, data: bytes) -> Message:
        return msgspec.msgpack.decode(data, type=Message)


class _Unread(MemoryLog):
    """It keeps no content, since nothing reads it."""

    def send(
        self,
        topic: str,
        key: bytes,
        value: bytes | None,
        *,
        partition: int | None = None,
        headers: Headers = (),
        linger: bool = False,
    ) -> Awaitable[int]:
        self.topics[topic][0].clear()
        return super().send(topic, b"", None, partition=0)


class Scratch:
    def __init__(self, services: Services, *, calls_models: bool) -> None:
        self.services, self._calls_models = services, calls_models
        self._known: LRUCache[tuple[str, bytes], tuple[Services, str]] = LRUCache(CACHED_SETUPS)

    async def under(self, name: str, setup: Setup) -> tuple[Services, str]:
        """Services in which this agent has this set-up, and the set-up's hash."""
        services, key = self.services, (name, setup.encoded())
        if key not in self._known:
            project = self._project_with(name, setup)
            briefings = Briefings(services.blobs, ModelRegistry({}, services.embedder), counts_tokens=True)
            await briefings.load(project)
            varied = dataclasses.replace(services, project=project, briefings=briefings)
            self._known[key] = varied, await services.blobs.put(key[1])
        return self._known[key]

    def _project_with(self, name: str, setup: Setup) -> Project:
        project, agent = self.services.project, agent_in(setup)
        models = project.settings.models or KEYLESS
        named = [model for rung in setup.ladder for model in rung.models]
        if not self._calls_models:  # only a model's sizes matter then, and one that has gone gets the usual ones
            gone = {model: ModelSettings(provider="openai") for model in (*named, *setup.low)}
            models = {n: one.model_copy(update={"agents": None}) for n, one in (gone | KEYLESS | models).items()}
        usable = tuple(model for model in named if model in models and models[model].serves(name))
        if not usable:
            raise ProjectError(f"towpath.yaml no longer has `{named[0]}`, the model of `{name}`; give --model")
        try:
            tools_of(agent, project.tools)
        except KeyError as error:
            raise ProjectError(f"the project no longer has `{error.args[0]}`, a tool of `{name}`; restore it") from None
        for ref in (ref for ref in (agent.rules, agent.check) if ref and ref not in project.functions):
            raise ProjectError(f"no agent of the project names `{ref}`, which `{name}` needs here; add it to one")
        tiers = project.settings.tiers
        # Its team counts only for names and limits: a member that is run has the project's own prompt.
        members = {one.name: one for one in members_of(agent, tiers)} if owner_of(name) == name else {}
        agents = members | project.agents | {name: agent}
        shapes = {other: shape for other, shape in project.shapes.items() if other != name}
        return dataclasses.replace(
            project,
            settings=project.settings.model_copy(
                update={
                    "models": models,
                    "tiers": {tier: usable for one in agents.values() for tier in one.model} | tiers,
                }
            ),
            agents=agents,
            prompts=dict.fromkeys(members, setup.prompt) | project.prompts | {name: setup.prompt},
            shapes=shapes if agent.output is None else shapes | {name: load_shape(agent.output, project.root)},
        )


def agent_in(setup: Setup) -> Agent:
    """A team's member has a name that no file may give."""
    return Agent.model_validate(setup.agent | {"name": "agent"}).model_copy(update={"name": setup.agent["name"]})


@contextlib.asynccontextmanager
async def open_scratch(project: Project, *, calls_models: bool, stand_in: StandIns = None) -> AsyncIterator[Scratch]:
    settings = project.settings.model_copy(update=_APART)
    topology, project = Topology(settings), dataclasses.replace(project, settings=settings)
    log = _Unread(dict.fromkeys(topology.topics, 1))
    store = Store(fakeredis.FakeAsyncRedis(server=fakeredis.FakeServer(), protocol=2), settings.prefix)
    codec, blobs, keys = await open_codec(log, topology), Blobs("memory://"), Keys(secrets.token_hex(32))
    backend = Backend(settings, topology, log, store, codec, blobs, keys, Finder(settings.pii, project.root))
    # With no stage named, no tool's process is started and no index is opened.
    async with contextlib.AsyncExitStack() as cleanup:
        cleanup.push_async_callback(store.close)
        services = await cleanup.enter_async_context(open_services(project, backend, (), model=stand_in))
        if calls_models:
            await backend.finder.prepare()
        yield Scratch(dataclasses.replace(services, transcripts=InMemory(blobs, codec)), calls_models=calls_models)
