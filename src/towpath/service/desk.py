"""Submitting and following runs on a caller's behalf, whatever the transport.

Each method checks the caller's roles, sees only the caller's tenant, and raises `RefusedError`, or `UnreachableError`
while a server is down. A run is named by its request's id, or by its own.
"""

import asyncio
import contextlib
import re
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, replace

from towpath.agents.definition import Agent
from towpath.backend import Backend, wall_clock_ms
from towpath.connectors.log import Headers
from towpath.harness.delivery import identity
from towpath.harness.delivery.journal import Claim
from towpath.harness.delivery.status import status_of
from towpath.project import Project
from towpath.schemas.envelope import Wait
from towpath.schemas.public import Request, Result, RunStatus, Status
from towpath.service import pausing, privacy, runs
from towpath.service.asking import ID_TAKEN
from towpath.service.callers import Caller, RefusedError, not_found
from towpath.service.knowledge import Searching
from towpath.service.receipts import Receipts
from towpath.service.run_index import RunIndex
from towpath.service.submitting import Submitting
from towpath.service.watching import Watch, Watching
from towpath.settings.gateway import Role

ACCEPTED = "accepted"  # Kafka has the request, and no worker has admitted it yet
RECHECK_S = 10  # of silence, after which a follower asks Redis, and so notices an outage
ADMISSION_WAIT_S, ADMISSION_POLL_S = 5, 0.05  # of a cancel, which needs a run to act on
PUBLISHING_POLLS, PUBLISHING_POLL_S = 40, 0.025
RESULT_READS_AT_ONCE = 8  # each is a Kafka consumer

_RUN_ID = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True, slots=True)
class Run:
    """Where a request stands."""

    id: str  # the request's
    run_id: str
    agent: str
    status: str  # `accepted`, or a `Status`. It is `in_review` or `paused` while a run below it is
    ended: bool = False
    note: str = ""
    conversation: str = ""  # with tokens
    version: int = 0
    depth: int = 0  # how many runs it works for
    content_hash: str = ""  # while it is only accepted
    result: Result | None = None  # as published; a run that worked for another has none

    @property
    def event_id(self) -> str:
        """The same at any replica."""
        return f"{self.run_id}.{'end' if self.ended else self.version}.{self.status}"

    @classmethod
    def of(cls, run: RunStatus) -> "Run":
        standing = run.status, run.ended, run.note, run.conversation, run.version
        return cls(run.id, run.run_id, run.agent, *standing, len(run.ancestors))

    def with_result(self, result: Result) -> "Run":
        note, conversation = result.error.code if result.error else "", result.conversation or ""
        return Run(result.id, result.run_id, result.agent, result.status, True, note, conversation, result=result)


class Desk:
    """It reads no topic and loads no model until it is used."""

    def __init__(self, project: Project, backend: Backend) -> None:
        self.project, self.backend = project, backend
        self.index, self.receipts = RunIndex(backend), Receipts(backend)
        self.searching = Searching(backend)
        self._journal = backend.journal()
        self._submitting, self._watching = Submitting(project, backend, self.receipts), Watching(backend)
        self._result_reads = asyncio.Semaphore(RESULT_READS_AT_ONCE)
        self._waiting: Counter[tuple[str, str]] = Counter()

    async def close(self) -> None:
        self._watching.stop()
        self.index.close()
        await self.searching.aclose()

    def agents(self, tenant: str) -> dict[str, Agent]:
        """Those that the tenant can submit to."""
        return self._submitting.agents(tenant)

    async def submit(self, caller: Caller, request: Request, headers: Headers = ()) -> Run:
        """Returns once Kafka has it. A repeat gives the first one's run. `headers` may carry a trace's context."""
        caller.require("submit")
        sent = await self._submitting.submit(caller, request, headers)
        run = Run(sent.id, sent.run_id, sent.agent, ACCEPTED, content_hash=sent.content_hash)
        return await self._refreshed(caller, run) if sent.is_repeat else run

    async def look_up(self, caller: Caller, name: str, role: Role = "read") -> Run:
        """With `role`, any of the tenant's runs; with `submit`, the caller's own."""
        return await self._refreshed(caller, await self._located(caller, name, role))

    async def wait(self, caller: Caller, name: str, timeout_s: float, *, through_review: bool = False) -> Run:
        """Where it stands once it has ended or waits for a person, or when the time is up."""
        async with contextlib.aclosing(self.events(caller, name)) as events:
            latest = await anext(events)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    while not latest.ended and (through_review or latest.status != Status.IN_REVIEW):
                        latest = await anext(events)
        return latest

    async def events(self, caller: Caller, name: str) -> AsyncGenerator[Run, None]:
        """Where it stands now, and then each change, up to its ending.

        Each event replaces those before it, so a state that has already passed is left out.
        """
        run = await self._located(caller, name, "read")
        top, shown = run.id.rsplit("/", run.depth)[0], None
        with self._counted(caller):
            async with self._watching.on(caller.tenant, top) as watch:
                while True:
                    watch.moved.clear()
                    run = await self._refreshed(caller, run, watch)
                    state = run.run_id, run.status, run.note, run.ended
                    if state != shown:
                        yield run
                    if run.ended:
                        return
                    shown = state
                    try:
                        async with asyncio.timeout(RECHECK_S):
                            await watch.moved.wait()
                    except TimeoutError:
                        await self._watching.keep_reading()

    async def cancel(self, caller: Caller, name: str) -> Run:
        """With `operate`, any of the tenant's runs; with `submit`, the caller's own. It ends within about a second."""
        run = await self.look_up(caller, name, "operate")
        if run.status == ACCEPTED:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ADMISSION_WAIT_S):
                    while (run := await self._refreshed(caller, run)).status == ACCEPTED:
                        await asyncio.sleep(ADMISSION_POLL_S)
        if run.status == ACCEPTED:
            raise RefusedError("conflict", "no worker has admitted the request yet; cancel it once one has")
        if run.status != Status.CANCELLED and (run.ended or not await runs.cancel(self.backend, run.run_id)):
            raise RefusedError("conflict", "the run has already ended")
        return run

    async def delivered(self, caller: Caller, run: Run, reveal: bool | None = None) -> Run:
        """With real values for the result's own tokens, which is audited. By default, if the caller has that right."""
        if reveal:
            caller.require("reveal")
        if reveal is False or "reveal" not in caller.roles or not run.result or not run.result.tokens:
            return run
        (result,) = await privacy.reveal(self.backend, [run.result], caller.name)
        return run.with_result(result)

    async def _located(self, caller: Caller, name: str, role: Role) -> Run:
        """Redis knows recent requests, so following one never waits for the index."""
        caller.require(role, "submit")
        is_run = bool(_RUN_ID.fullmatch(name)) and await self._is_known(name)  # which a request's id cannot shadow
        found = await self.index.find(caller.tenant, name) if is_run else None
        if found is None:
            receipt, claim = await self.receipts.read(caller, name), await self._claim_on(caller, name)
            if claim and receipt.run_id and receipt.callers_content == receipt.content_hash != claim.content_hash:
                raise RefusedError("conflict", ID_TAKEN)  # by a producer of raw records, before the caller's was read
            content, run_id = claim or (receipt.content_hash, receipt.run_id)
            if run_id and (role in caller.roles or (content and receipt.callers_content == content)):
                return Run(name, run_id, receipt.agent, ACCEPTED, content_hash=content)
            found = await self.index.find(caller.tenant, name)
        if found is None and is_run and (envelope := await runs.recorded(self.backend, name)):
            # Its status is on its way.
            found = status_of(envelope, wall_clock_ms()) if envelope.task.tenant == caller.tenant else None
        if found is None or not (role in caller.roles or await self._is_own(caller, found)):
            raise not_found("run")
        return Run.of(found)

    async def _is_own(self, caller: Caller, run: RunStatus) -> bool:
        if run.ancestors:
            return False
        receipt = await self.receipts.read(caller, run.id)
        content = receipt.content_hash if receipt.run_id == run.run_id else run.content_hash  # a rejected run has none
        return bool(content) and receipt.callers_content == content

    async def _refreshed(self, caller: Caller, run: Run, watch: Watch | None = None) -> Run:
        if run.status == ACCEPTED and (claim := await self._claim_on(caller, run.id)):
            if claim.content_hash != run.content_hash:  # a producer of raw records got there first
                raise RefusedError("conflict", ID_TAKEN)
            run = replace(run, run_id=claim.run_id)  # of two copies that were produced together, either is admitted
        for _ in range(PUBLISHING_POLLS):
            if watch and (result := watch.results.get(run.run_id)):
                return run.with_result(result)
            envelope, place = await asyncio.gather(
                runs.recorded(self.backend, run.run_id), self._journal.result_at(run.run_id)
            )
            if place is not None or run.ended:
                return await self._ended(caller, run, place or "")
            # Its result may be out already. Nothing of the ending is shown but from that.
            if envelope is None or not envelope.ending:
                break
            await asyncio.sleep(PUBLISHING_POLL_S)
        if envelope is None:
            return run
        run = Run.of(status_of(envelope, wall_clock_ms()))
        below = await runs.held_for_person(self.backend, run.run_id) if envelope.waits_for == Wait.CHILDREN else None
        if below:
            return replace(run, status=Status.IN_REVIEW, note=below.note)
        if envelope.waits_for not in (Wait.PAUSE, Wait.TURN, Wait.CHILDREN):
            return run
        if notice := await pausing.notice_for(self.backend, run.run_id):
            return replace(run, status=Status.PAUSED, note=notice)
        return replace(run, status=Status.QUEUED, note="") if run.status == Status.PAUSED else run

    async def _ended(self, caller: Caller, run: Run, place: str) -> Run:
        async with self._result_reads:
            found = None if place else await self.index.find(caller.tenant, run.run_id)
            if found:
                result = await runs.result(self.backend, found)
                return run.with_result(result) if result else Run.of(found)
            results = [one async for one in runs.results_of(self.backend, {run.run_id: place}, "")] if place else []
        if results:
            return run.with_result(results[0])
        found = await self.index.find(caller.tenant, run.run_id)  # the results topic no longer has it
        return Run.of(found) if found else run

    async def _claim_on(self, caller: Caller, request_id: str) -> Claim | None:
        return await self._journal.claim_on(identity.id_key(self.backend.keys, caller.tenant, request_id))

    async def _is_known(self, run_id: str) -> bool:
        return bool(await self._journal.envelope_of(run_id)) or await self._journal.result_at(run_id) is not None

    @contextlib.contextmanager
    def _counted(self, caller: Caller) -> Iterator[None]:
        key, most = (caller.tenant, caller.name), self.project.settings.gateway.max_waiting
        if self._waiting[key] >= most:
            raise RefusedError("rate_limited", f"this caller already waits on {most:,} runs; close some streams")
        self._waiting[key] += 1
        try:
            yield
        finally:
            self._waiting[key] -= 1
            if not self._waiting[key]:
                del self._waiting[key]
