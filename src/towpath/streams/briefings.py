"""Each run's briefs, from the set-up that it began with and the registry as it is now."""

import asyncio

import msgspec
from cachetools import LRUCache

from towpath.connectors.blobs import Blobs
from towpath.connectors.token_counts import token_counter
from towpath.errors import StepError
from towpath.harness.context.briefs import Brief, briefs_for
from towpath.harness.context.setups import Setup
from towpath.harness.context.slots import Count
from towpath.harness.memory.notes import tools_of
from towpath.harness.models.registry import KEYLESS, ModelRegistry
from towpath.project import Project
from towpath.schemas.envelope import Task
from towpath.settings.models import ModelSettings

CACHED_SETUPS = 256

Briefs = dict[str, Brief]  # the agent's and its helpers', by name


class Briefings:
    def __init__(self, blobs: Blobs, models: ModelRegistry, *, counts_tokens: bool) -> None:
        self._blobs, self._models, self._counts_tokens = blobs, models, counts_tokens
        self.latest: Briefs = {}
        self.current: dict[str, str] = {}  # the set-up that each agent's new runs get
        self._counters: dict[str, Count] = {}
        self._known: LRUCache[str, Briefs] = LRUCache(CACHED_SETUPS)

    async def load(self, project: Project) -> None:
        """At start, and on each reload. Nothing changes unless all of it succeeds."""
        models = project.settings.models or KEYLESS
        counters = {
            name: await asyncio.to_thread(token_counter, model.tokenizer, project.root)
            for name, model in models.items()
            if model.tokenizer and self._counts_tokens
        }
        setups = {name: project.setup_of(agent) for name, agent in project.agents.items()}
        current = {name: await self._blobs.put(setup.encoded()) for name, setup in setups.items()}
        known = {current[name]: _briefs(project, counters, name, setup) for name, setup in setups.items()}
        self.project, self.current, self._counters, self._models.models = project, current, counters, models
        self.latest = {name: brief for briefs in known.values() for name, brief in briefs.items()}
        self._known.clear()
        self._known.update(known)

    async def of(self, task: Task) -> Briefs:
        briefs = self._known.get(task.setup)
        if briefs is None:
            agent = task.set_up_as
            if agent not in self.current:
                raise unknown_agent(agent)
            setup = msgspec.json.decode(await self._blobs.get(task.setup or self.current[agent]), type=Setup)
            briefs = _briefs(self.project, self._counters, agent, setup)
            if task.setup:
                self._known[task.setup] = briefs
        return briefs


def _briefs(project: Project, counters: dict[str, Count], name: str, setup: Setup) -> Briefs:
    """A model that has left the registry, or no longer serves the agent, is passed over."""
    models = project.settings.models or KEYLESS
    agent = project.agents[name]

    def listed(names: tuple[str, ...]) -> dict[str, ModelSettings]:
        return {one: models[one] for one in names if one in models and models[one].serves(name)}

    ladder = {rung.tier: tier for rung in setup.ladder if (tier := listed(rung.models))}
    ladder = ladder or {rung.tier: listed(rung.models) for rung in project.setup_of(agent).ladder}
    tools = tuple(tool.spec for tool in tools_of(agent, project.tools).values())
    return briefs_for(agent, setup.prompt, project.shapes.get(name), tools, ladder, listed(setup.low), counters)


def unknown_agent(name: str) -> StepError:
    return StepError("unknown_agent", f"this worker has no agent `{name}`; deploy it, then redrive")
