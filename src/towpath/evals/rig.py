"""The real stages on topics in memory, with the project's real models and nobody to wait for."""

import asyncio
import contextlib
import itertools
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace

from towpath.app import open_services
from towpath.backend import Backend
from towpath.connectors.memory_log import MemoryLog
from towpath.errors import ProjectError
from towpath.evals.canned import CannedTool, Script
from towpath.evals.cases import Case
from towpath.evals.knowledge import Borrowing, files_for
from towpath.evals.scoring import ending_of
from towpath.evals.variants import with_answer_rules
from towpath.harness.audit.results import encode_public
from towpath.harness.guards.reading import TOKEN
from towpath.harness.knowledge.opening import embedder_for
from towpath.harness.models.registry import StandIns
from towpath.project import Project
from towpath.schemas.envelope import Envelope, Kind, Segment, Task
from towpath.schemas.public import Request, RunStatus, Status
from towpath.schemas.records import AuditRecord
from towpath.service import ingesting, reviews
from towpath.service.reading import values
from towpath.service.recordings import Recording
from towpath.settings.healing import Isolation
from towpath.settings.sources import DEFAULT_TENANT, Source
from towpath.settings.spending import ResponseCache
from towpath.streams.memory_runner import MemoryRunner
from towpath.streams.services import Services
from towpath.streams.worker import Worker
from towpath.testing.harness import memory_backend
from towpath.topology.routes import CONSUMERS

IDLE_POLL_S = 0.01
REVIEWER = "towpath eval"

log = logging.getLogger("towpath")


@dataclass
class _Asking:
    script: Script
    runs: list[Recording] = field(default_factory=list)
    audited: asyncio.Event = field(default_factory=asyncio.Event)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Rig:
    def __init__(self, backend: Backend, services: Services) -> None:
        assert isinstance(backend.log, MemoryLog)
        project = services.project
        tools = {name: CannedTool(tool, self._script_for) for name, tool in project.tools.items()}
        # The chore that belongs to no stage reloads the files, which would undo the version under test.
        chores = [chore for chore in services.chores if chore.stage]
        self.backend = backend
        self.services = replace(services, project=replace(project, tools=dict(tools)), chores=chores)
        self.worker = Worker(self.services, self.services.topology.consumers)
        self.runner = MemoryRunner(self.worker, backend.log)
        self._open: dict[str, _Asking] = {}  # by request id
        self._numbers = itertools.count()

    async def ask(self, case: Case) -> list[list[Recording]]:
        """For each turn, the runs that worked for it, and last its own."""
        script, name, turns = Script(case, self.services.vault), f"case-{next(self._numbers)}", case.all_turns
        topic = self.backend.topology.sources[case.tenant].topic
        answered: list[list[Recording]] = []
        for number, turn in enumerate(turns):
            was_asked = bool(answered) and ending_of(answered[-1][-1]).status == Status.NEEDS_INPUT
            request = Request(
                id=f"{name}-{number}",
                text=turn.text,
                agent=case.agent,
                conversation=name if turns[1:] else None,
                continues=f"{name}-{number - 1}" if turn.continues and was_asked else None,
                ttl_s=self.backend.settings.evals.timeout,
            )
            asking = self._open[request.id] = _Asking(script)
            await self.backend.log.send(topic, name.encode(), encode_public(request, topic, "json", self.backend.codec))
            await asking.audited.wait()
            await asking.ended.wait()
            answered.append(self._open.pop(request.id).runs)
        return answered

    async def keep_running(self) -> None:
        """Returns only by raising."""
        tasks = [asyncio.create_task(work) for work in (self._pump(), self._follow_audit(), self._follow_status())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _pump(self) -> None:
        while True:
            await self.runner.settle()
            await asyncio.sleep(IDLE_POLL_S)

    async def _follow_audit(self) -> None:
        tasks: dict[str, Task] = {}
        children: defaultdict[str, list[Recording]] = defaultdict(list)
        async for record in values(self.backend, self.backend.topology.audit_log, AuditRecord, follow=True):
            if record.task:
                tasks[record.run_id] = record.task
            if record.ending and (task := tasks.pop(record.run_id, None)):
                segment = Segment(earlier=record.earlier, messages=record.messages)
                run = Recording(task, record, await self.services.transcripts.load(segment))
                if task.ancestors:
                    children[task.ancestors[0]].append(run)
                elif asking := self._open.get(task.request_id):
                    asking.runs = [*children.pop(task.run_id, []), run]
                    asking.audited.set()

    async def _follow_status(self) -> None:
        warned = False
        async for run in values(self.backend, self.backend.topology.status, RunStatus, follow=True):
            if run.ended and not run.ancestors and run.id in self._open:
                self._open[run.id].ended.set()
            elif run.status == Status.RETRYING and not warned:
                warned = True
                log.warning("%s", run.note)
            elif run.status == Status.IN_REVIEW:
                # An approved call gets its canned result. An answer that needs a person counts as withheld.
                for review in await reviews.of_run(self.backend, run.run_id):
                    verdict = Kind.APPROVED if review.subject.name else Kind.REJECTED
                    await reviews.decide(self.backend, review, verdict, REVIEWER)

    async def _script_for(self, run_id: str) -> Script:
        data = await self.services.journal.envelope_of(run_id)
        task = (await self.backend.codec.decode(data or b"", Envelope)).task
        return await self._script_for(task.ancestors[0]) if task.ancestors else self._open[task.request_id].script


@contextlib.asynccontextmanager
async def open_rig(
    project: Project, cases: Sequence[Case], live: Backend | None, stand_in: StandIns
) -> AsyncIterator[Rig]:
    tenants = list(dict.fromkeys(case.tenant for case in cases))
    project = _for_evaluation(project, tenants)
    async with contextlib.AsyncExitStack() as cleanup:
        backend = await memory_backend(project.settings, root=project.root)
        cleanup.push_async_callback(backend.store.close)
        if live:
            given = frozenset(token for case in cases for token in TOKEN.findall(case.model_dump_json()))
            backend = Borrowing(**vars(replace(backend, embedder=live.embedder)), live=live, given=given)
        elif "embedding" in project.settings.model_fields_set:
            backend = replace(backend, embedder=embedder_for(project.settings, project.root))
            cleanup.push_async_callback(backend.embedder.close)
        services = await cleanup.enter_async_context(open_services(project, backend, CONSUMERS, model=stand_in))
        rig = Rig(backend, services)
        await rig.worker.start(timers=False)
        cleanup.push_async_callback(rig.worker.stop)
        for tenant in tenants:
            await _fill(rig, project, [case for case in cases if case.tenant == tenant], is_live=live is not None)
        yield rig


def _for_evaluation(project: Project, tenants: Sequence[str]) -> Project:
    prefix = project.settings.prefix
    sources = {
        tenant: Source(topic=f"{prefix}.cases-of.{tenant}", format="json", tenant=tenant)
        for tenant in (DEFAULT_TENANT, *tenants)
    }
    unshared = {"response_cache": ResponseCache(), "isolation": Isolation(enabled=False)}
    apart = {"sources": sources, "documents": {}, "qdrant": None, "neo4j": None, **unshared}
    # What goes to a reviewer depends on the runs before, and no case's score may depend on another's.
    project = with_answer_rules(project, project.agents, when_unsure="ask", always_review=False)
    return replace(project, settings=project.settings.model_copy(update=apart))


async def _fill(rig: Rig, project: Project, cases: Sequence[Case], *, is_live: bool) -> None:
    library, tenant = rig.services.library, cases[0].tenant
    for base, files in files_for(project, cases).items():
        assert library
        if files and not is_live:
            paths, options = [project.root / path for path in files.paths], ingesting.Options(public=files.public)
            counts = await ingesting.load(
                rig.backend, paths, project.root, tenant, base, options, pause=rig.runner.settle
            )
            if counts.unreadable or counts.failed:
                raise ProjectError("\n".join(map(str, counts.problems)))
        await library.catch_up()
        if base not in await library.bases(tenant):
            remedy = f"put its files in knowledge/{base}/, or name them under `evals.knowledge` in towpath.yaml"
            raise ProjectError(f"the knowledge base `{base}` of tenant `{tenant}` is empty; {remedy}")
