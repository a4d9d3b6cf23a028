"""A project on the in-process runner."""

import contextlib
import itertools
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import fakeredis

from towpath.app import open_services
from towpath.backend import Backend, open_codec
from towpath.connectors.blobs import Blobs
from towpath.connectors.chat import ChatModel
from towpath.connectors.embedder import Embedder
from towpath.connectors.memory_log import MemoryLog
from towpath.connectors.store import Store
from towpath.errors import ProjectError
from towpath.harness.audit.results import decode_result, encode_public
from towpath.harness.context.briefs import LOW_TIER
from towpath.harness.delivery.epoch import check_epoch
from towpath.harness.guards.finder import Finder
from towpath.harness.guards.keys import Keys
from towpath.harness.knowledge.ingest import Counts
from towpath.project import Project, load_project
from towpath.schemas.public import Request, Result
from towpath.schemas.records import AuditRecord, DeadLetter
from towpath.service import dlq, ingesting, runs
from towpath.service.asking import ordering_key, revealed, source_for
from towpath.settings.graph import Neo4jSettings
from towpath.settings.project import Settings
from towpath.settings.sources import DEFAULT_TENANT
from towpath.streams.memory_runner import MemoryRunner, MovableClock
from towpath.streams.worker import Worker
from towpath.testing.models import FunctionModel
from towpath.topology.topics import Topology

_EMBEDDER = Embedder()  # loaded on first use, and then once for all tests


async def memory_backend(
    settings: Settings, server: fakeredis.FakeServer | None = None, root: Path = Path()
) -> Backend:
    topology = Topology(settings)
    log = MemoryLog({name: topic.partitions for name, topic in topology.topics.items()})
    store = Store(fakeredis.FakeAsyncRedis(server=server or fakeredis.FakeServer(), protocol=2), settings.prefix)
    keys = Keys(secrets.token_hex(32))
    await check_epoch(store, log, topology.schemas, keys)
    codec = await open_codec(log, topology)
    finder = Finder(settings.pii, root)
    return Backend(settings, topology, log, store, codec, Blobs("memory://"), keys, finder, embedder=_EMBEDDER)


class Harness:
    """`model` answers for every configured model, so no test pays a provider. Only the extractive one needs none.

    To tell the models of a tier apart, give a mapping from their names in towpath.yaml.
    """

    backend: Backend
    log: MemoryLog

    def __init__(
        self,
        project: Path | str | Project,
        *,
        model: ChatModel | Mapping[str, ChatModel] | None = None,
        neo4j: Neo4jSettings | None = None,
    ) -> None:
        self.project = project if isinstance(project, Project) else load_project(Path(project), offline=True)
        if model is None and any(one.provider != "extractive" for one in self.project.settings.models.values()):
            raise ProjectError("this project calls a provider; give the harness `model=ScriptedModel(...)`")
        # Never the project's own servers: a test's documents would replace what they hold.
        self._settings = self.project.settings.model_copy(update={"qdrant": None, "neo4j": neo4j})
        self.clock = MovableClock()
        used = [name for agent in self.project.agents.values() for name, _ in self.project.models_for(agent)]
        used += self.project.settings.tiers.get(LOW_TIER, ())
        if isinstance(model, Mapping) and not set(used) <= set(model):
            raise ProjectError(f"`model` must have each model that an agent uses: {', '.join(dict.fromkeys(used))}")
        self._models = dict(model) if isinstance(model, Mapping) else dict.fromkeys(used, model) if model else {}
        self._model = model
        self._numbers = itertools.count(1)
        self._cleanup = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as cleanup:
            self.backend = await memory_backend(self._settings, root=self.project.root)
            assert isinstance(self.backend.log, MemoryLog)
            self.log = self.backend.log
            cleanup.push_async_callback(self.backend.store.close)
            consumers = self.backend.topology.consumers
            self.services = await cleanup.enter_async_context(
                open_services(self.project, self.backend, consumers, model=self._model, now_ms=self.clock.now_ms)
            )
            worker = Worker(self.services, consumers)
            await worker.start(timers=False)
            cleanup.push_async_callback(worker.stop)
            self._runner = MemoryRunner(worker, self.log)
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    async def ingest(
        self, *paths: Path | str, into: str, tenant: str = DEFAULT_TENANT, public: bool = False, **options: Any
    ) -> Counts:
        """Paths are taken from the project's folder. `options` are `retire_missing` and the dates, in milliseconds."""
        root, chosen = self.project.root, ingesting.Options(public=public, **options)
        places = [root / path for path in paths]
        counts = await ingesting.load(self.backend, places, root, tenant, into, chosen, pause=self._runner.settle)
        if counts.unreadable or counts.failed:
            raise ProjectError("\n".join(map(str, counts.problems)))
        if self.services.library:
            await self.services.library.catch_up()
        async with self.backend.graph():  # opening it catches it up
            pass
        return counts

    async def ask(self, agent: str, text: str, **fields: Any) -> Result:
        """`fields` are those of a request, and `source`."""
        request_id = self.submit(agent, text, **fields)
        await self.settle()
        sources = self.backend.topology.sources
        tenant = sources[source_for(agent, sources, fields.get("source"))].tenant
        if found := [result for result in await self.results() if (result.tenant, result.id) == (tenant, request_id)]:
            return found[-1]
        run = await runs.find(self.backend, request_id)
        raise AssertionError(f"the run has no result: it is {run.status}. {run.note} Use submit() and advance().")

    def submit(self, agent: str, text: str, *, id: str | None = None, source: str | None = None, **fields: Any) -> str:
        sources = self.backend.topology.sources
        to = sources[source_for(agent, sources, source)]
        request = Request(id=id or f"request-{next(self._numbers)}", text=text, agent=agent, **fields)
        value = encode_public(request, to.topic, to.format, self.backend.codec)
        self.produce(to.topic, value, key=ordering_key(request))
        return request.id

    def produce(self, topic: str, value: bytes | None, *, key: bytes = b"") -> None:
        """A record exactly as an upstream system would write it."""
        self.log.send(topic, key, value)

    async def settle(self) -> None:
        """Run until every run has ended or is parked."""
        await self._runner.settle()
        for model in self._models.values():
            if isinstance(model, FunctionModel) and model.failures:
                raise model.failures.pop(0)

    async def advance(self, seconds: float) -> None:
        """Move the clock, and run what is then due."""
        self.clock.advance(seconds)
        await self.settle()

    async def results(self) -> list[Result]:
        topics = dict.fromkeys(to.topic for to in self.backend.topology.results.values())
        values = [record.value for topic in topics for record in self.log.records(topic) if record.value]
        return sorted([await decode_result(value, self.backend.codec) for value in values], key=lambda r: r.finished_at)

    async def revealed(self, result: Result) -> Result:
        """With real values in place of tokens, as a caller with that right gets it."""
        return await revealed(self.backend, result)

    async def dead_letters(self) -> list[DeadLetter]:
        return await dlq.letters(self.backend, dlq.Selection())

    async def decision(self, result: Result) -> AuditRecord:
        """The run's last audit record: its messages, the stages that it passed, and its ending."""
        return await self.backend.codec.decode((await runs.audit_chain(self.backend, result.run_id))[-1], AuditRecord)
