"""Submitting requests through a source, as any producer would, and waiting for their results."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from towpath.backend import Backend
from towpath.connectors.log import MAX_RECORD_BYTES
from towpath.errors import BadRecordError, ProjectError
from towpath.harness.audit.results import encode_public
from towpath.harness.delivery import identity
from towpath.harness.delivery.journal import Claim
from towpath.harness.delivery.pauses import read_pauses
from towpath.harness.guards.vault import with_values
from towpath.harness.sources.request import identifier
from towpath.schemas.public import Request, Result, RunStatus, Status
from towpath.service import pausing, runs
from towpath.service.reading import result_in, values
from towpath.settings.sources import Source
from towpath.topology.routes import AUDIT

REPEAT_POLL_S = 1.0
CHECK_SERVERS_AFTER_S = 5.0  # of silence
ID_TAKEN = "Another request, with other content, has this id; choose a new one."


@dataclass(frozen=True, slots=True)
class NoResult:
    """A request that will get no result of its own, or none until a person acts."""

    id: str
    text: str
    status: str = "rejected"
    run_id: str = ""


Outcome = Result | NoResult


def source_for(agent: str, sources: Mapping[str, Source], name: str | None = None) -> str:
    """A source that takes requests as they are, and reaches the agent."""
    fit = [key for key, source in sources.items() if source.agent in (None, agent) and source.takes_plain_requests]
    if not fit:
        raise ProjectError(f"no source takes plain requests for `{agent}`; add one to towpath.yaml")
    if name and name not in fit:
        raise ProjectError(f"source `{name}` takes no plain requests for `{agent}`; use {' or '.join(fit)}")
    return name or fit[0]


def ordering_key(request: Request) -> bytes:
    """One key for a conversation puts its requests on one partition, which is what orders them."""
    return (request.conversation or request.id).encode()


async def revealed(backend: Backend, result: Result) -> Result:
    """For a caller that holds the project's secret. Only the tokens that were issued to the run are resolved."""
    entries = await backend.vault().entries.read(result.tenant, result.tokens)

    def reveal(value: Any) -> Any:
        if isinstance(value, dict):
            return {reveal(key): reveal(item) for key, item in value.items()}
        if isinstance(value, list):
            return [reveal(item) for item in value]
        return with_values(value, entries) if isinstance(value, str) else value

    def revealed_in(holder: Any, *names: str) -> dict[str, Any]:
        return {name: reveal(getattr(holder, name)) for name in names}

    cited = [replace(one, **revealed_in(one, "quote", "document_id", "chunk_id")) for one in result.citations]
    data = result.data and msgspec.json.encode(reveal(msgspec.json.decode(result.data))).decode()
    rest = revealed_in(result, "text", "conversation", "metadata")
    return replace(result, citations=tuple(cited), data=data, **rest)


class Asking:
    """One batch of requests, each of which names its agent."""

    def __init__(
        self, backend: Backend, source: str, on_status: Callable[[RunStatus], object] = lambda _: None
    ) -> None:
        self._backend = backend
        self._source = backend.topology.sources[source]
        self._results = backend.topology.results[source].topic
        self._journal = backend.journal()
        self._on_status = on_status
        self._source_name = source
        self._agents: dict[str, str] = {}  # by id
        self._waiting: dict[str, str] = {}  # id to content hash
        self.repeats: dict[str, str] = {}  # run id to id, for requests that had been made before

    async def outcomes(self, requests: Sequence[Request]) -> AsyncGenerator[Outcome, None]:
        """One for each distinct request, as they come. A repeat of an earlier request gets that one's result."""
        log = self._backend.log
        results_from, statuses_from = await asyncio.gather(
            log.ends(self._results), log.ends(self._backend.topology.status)
        )
        for refusal in await self._submit(requests):
            yield refusal
        found: asyncio.Queue[Outcome | Exception] = asyncio.Queue()

        async def watch(feed: AsyncIterator[Outcome]) -> None:
            try:
                async for outcome in feed:
                    found.put_nowait(outcome)
            except Exception as error:
                found.put_nowait(error)

        feeds = self._new_results(results_from), self._statuses(statuses_from), self._earlier_results()
        watchers = [asyncio.create_task(watch(feed)) for feed in feeds]
        try:
            while self._waiting:
                try:
                    outcome = await asyncio.wait_for(found.get(), CHECK_SERVERS_AFTER_S)
                except TimeoutError:  # a consumer whose broker has gone waits in silence, where this raises
                    await log.ends(self._results)
                    for held in await self._held(list(self._waiting)):  # a turn behind a held one has no new status
                        found.put_nowait(held)
                    continue
                if isinstance(outcome, Exception):
                    raise outcome
                if self._waiting.pop(outcome.id, None) is not None:
                    yield outcome
        finally:
            for watcher in watchers:
                watcher.cancel()
            await asyncio.wait(watchers)

    async def _submit(self, requests: Sequence[Request]) -> list[NoResult]:
        backend, source = self._backend, self._source
        refusals, deliveries = [], []
        claims = await asyncio.gather(*(self._claim_on(request.id) for request in requests))
        for request, claim in zip(requests, claims, strict=True):
            content = identity.content_hash(backend.keys, request.agent or "", request)
            value = encode_public(request, source.topic, source.format, backend.codec)
            if problem := _unanswerable(request, value):
                refusals.append(NoResult(request.id, problem))
            elif self._waiting.get(request.id, claim.content_hash if claim else content) != content:
                refusals.append(_conflict(request.id))
            elif request.id not in self._waiting:
                self._waiting[request.id], self._agents[request.id] = content, request.agent or ""
                if claim:
                    self.repeats[claim.run_id] = request.id
                else:
                    deliveries.append(backend.log.send(source.topic, ordering_key(request), value))
        await asyncio.gather(*deliveries)
        return refusals

    async def _claim_on(self, request_id: str) -> Claim | None:
        return await self._journal.claim_on(identity.id_key(self._backend.keys, self._source.tenant, request_id))

    async def _taken_by_another(self, request_id: str) -> bool:
        claim = await self._claim_on(request_id)
        return claim is not None and claim.content_hash != self._waiting.get(request_id)

    async def _new_results(self, start: Mapping[int, int]) -> AsyncIterator[Outcome]:
        async for records in self._backend.log.read(self._results, start, follow=True):
            awaited = [one for one in records if (one.key or b"").decode(errors="replace") in self._waiting]
            results = [await result_in(record, self._backend.codec) for record in awaited]
            ours = [result for result in results if result and result.tenant == self._source.tenant]
            taken = await asyncio.gather(*(self._taken_by_another(result.id) for result in ours))
            for result, is_anothers in zip(ours, taken, strict=True):
                yield _conflict(result.id) if is_anothers else result

    async def _statuses(self, start: Mapping[int, int]) -> AsyncIterator[Outcome]:
        async for run in values(self._backend, self._backend.topology.status, RunStatus, start, follow=True):
            request_id = runs.top_request_id(run)
            if request_id not in self._waiting or run.tenant != self._source.tenant:
                continue
            self._on_status(run)
            if run.status == Status.PAUSED:
                for held in await self._held([request_id]):
                    yield held
            elif run.ancestors:
                claim = await self._claim_on(request_id) if run.status == Status.IN_REVIEW else None
                if claim == (self._waiting.get(request_id), run.ancestors[0]):
                    yield _in_review(request_id, run.run_id, run.note)
            elif run.status == Status.IN_REVIEW:
                yield _in_review(run.id, run.run_id, run.note)
            elif run.ended and not run.trail.endswith(AUDIT):  # it ended without a result
                if await self._taken_by_another(run.id):
                    yield _conflict(run.id)
                elif run.content_hash:
                    yield NoResult(run.id, "Its result could not be published; see `towpath dlq list`.", Status.FAILED)

    async def _held(self, request_ids: Sequence[str]) -> list[NoResult]:
        """Those that a pause holds, or keeps on their topic."""
        standing = {one.scope: one.notice for one in await read_pauses(self._backend.store)}

        async def held(id: str) -> NoResult | None:
            if claim := await self._claim_on(id):
                is_ours = claim.content_hash == self._waiting.get(id)
                notice = await pausing.notice_for(self._backend, claim.run_id) if is_ours else ""
            else:
                agent = f"agent:{self._agents[id]}"
                scopes = f"{agent}@{self._source.tenant}", agent, f"source:{self._source_name}"
                notice = next(filter(None, map(standing.get, scopes)), "")
            text = f"{notice} The request is kept, and goes on after `towpath resume`; see `towpath pauses`."
            return NoResult(id, text, Status.PAUSED, claim.run_id if claim else "") if notice else None

        return [one for one in await asyncio.gather(*map(held, request_ids if standing else ())) if one]

    async def _earlier_results(self) -> AsyncIterator[Outcome]:
        """A repeat gets no second result, so the first is looked up."""
        open_runs = dict(self.repeats)
        while open_runs := {run: id for run, id in open_runs.items() if id in self._waiting}:
            places = await asyncio.gather(*map(self._journal.result_at, open_runs))
            ended = {run: place for run, place in zip(open_runs, places, strict=True) if place is not None}
            async for result in runs.results_of(self._backend, dict(ended), self._results):
                del ended[result.run_id], open_runs[result.run_id]
                yield result
            for run in ended:
                yield NoResult(open_runs.pop(run), "It repeats a run whose result is not on its topic.", run_id=run)
            for run, id in open_runs.items():
                if envelope := await runs.held_for_person(self._backend, run):
                    yield _in_review(id, envelope.task.run_id, envelope.note)
            await asyncio.sleep(REPEAT_POLL_S)


def _unanswerable(request: Request, value: bytes) -> str:
    """What the pipeline could not tell the caller itself."""
    try:
        if identifier("id", request.id) is None:
            return "Its id is blank."
    except BadRecordError as error:
        return f"{error}."
    return f"It is over the limit of {MAX_RECORD_BYTES:,} bytes." if len(value) > MAX_RECORD_BYTES else ""


def _conflict(request_id: str) -> NoResult:
    return NoResult(request_id, ID_TAKEN)


def _in_review(request_id: str, run_id: str, note: str) -> NoResult:
    return NoResult(request_id, f"{note} See `towpath review list`.", Status.IN_REVIEW, run_id)
