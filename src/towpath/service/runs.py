"""Looking at runs, and what an operator can do to one."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from dataclasses import dataclass

from towpath.backend import Backend
from towpath.errors import ProjectError
from towpath.harness.audit.results import RUN_HEADER, decode_result
from towpath.harness.context.transcripts import last_calls
from towpath.harness.delivery import identity
from towpath.harness.guards.reading import TOKEN
from towpath.harness.tools.calls import call_name, result_of
from towpath.schemas.envelope import Envelope, Part, Wait
from towpath.schemas.public import Result, RunStatus
from towpath.service.reading import values

SHORTEST_PREFIX = 6


@dataclass(frozen=True, slots=True)
class CallInDoubt:
    number: int
    call: Part
    idempotency_key: str


async def latest(backend: Backend, wanted: Callable[[RunStatus], bool] = lambda _: True) -> list[RunStatus]:
    """Where each run stands, oldest first. `wanted` may test only what stays the same over a run."""
    found: dict[str, RunStatus] = {}
    async for status in values(backend, backend.topology.status, RunStatus):
        known = found.get(status.run_id)
        if wanted(status) and (known is None or (status.ended, status.version) >= (known.ended, known.version)):
            found[status.run_id] = status
    return sorted(found.values(), key=lambda status: (status.admitted_at, status.attempt, status.run_id))


async def find(backend: Backend, name: str) -> RunStatus:
    """By run id, the start of one, or request id; of a request's attempts, the last."""
    long_enough = len(name) >= SHORTEST_PREFIX
    found = await latest(backend, lambda run: run.id == name or (long_enough and run.run_id.startswith(name)))
    named = [run for run in found if run.id == name]
    found = [run for run in named if not run.ancestors] or named or found
    if not found:
        short = "" if long_enough else f"give {SHORTEST_PREFIX} or more characters of its id, or "
        raise ProjectError(f"there is no run `{name}`; {short}see `towpath runs list`")
    if len({(run.tenant, run.id) for run in found}) > 1:
        raise ProjectError(f"`{name}` could mean {', '.join(run.run_id for run in found[:5])}; give one of those")
    return ([run for run in found if run.content_hash] or found)[-1]


def top_request_id(run: RunStatus) -> str:
    """A child's is its parent's, a slash, and the name of its assignment."""
    return run.id.rsplit("/", len(run.ancestors))[0]


async def tree(backend: Backend, top: RunStatus) -> list[RunStatus]:
    """The run and all below it, each parent followed by its children in the order in which they began."""
    return in_tree_order(top, await latest(backend, lambda run: top.run_id in run.ancestors))


def in_tree_order(top: RunStatus, below: Iterable[RunStatus]) -> list[RunStatus]:
    children: defaultdict[str, list[RunStatus]] = defaultdict(list)
    for run in below:
        children[run.ancestors[-1]].append(run)

    def branch(run: RunStatus) -> list[RunStatus]:
        in_order = sorted(children[run.run_id], key=lambda child: (child.admitted_at, child.id))
        return [run, *(below for child in in_order for below in branch(child))]

    return branch(top)


async def held_for_person(backend: Backend, run_id: str) -> Envelope | None:
    """The run, or one below it, that waits for a person."""
    envelope = await recorded(backend, run_id)
    if envelope and envelope.waits_for == Wait.CHILDREN:
        children = await backend.journal().children(run_id)
        return next(filter(None, await asyncio.gather(*(held_for_person(backend, one) for one in children))), None)
    return envelope if envelope and envelope.waits_for == Wait.REVIEW else None


async def result(backend: Backend, run: RunStatus) -> Result | None:
    to = backend.topology.results.get(run.source)
    if not run.ended or to is None or run.ancestors:
        return None
    place = await backend.journal().result_at(run.run_id)
    found = [one async for one in results_of(backend, {run.run_id: place or ""}, to.topic)]
    return found[0] if found else None


async def results_of(backend: Backend, places: Mapping[str, str], topic: str) -> AsyncIterator[Result]:
    """The results of ended runs, given where the journal says that each is. `topic` is searched where it can't say."""
    starts: dict[str, dict[int, int]] = {}
    for name, partition, offset in (place.rsplit(":", 2) for place in places.values() if place):
        lowest = starts.setdefault(name, {})
        lowest[int(partition)] = min(int(offset), lowest.get(int(partition), int(offset)))
    if not all(places.values()):
        starts[topic] = dict.fromkeys(await backend.log.ends(topic), 0)
    wanted = {run.encode() for run in places}
    for name, start in starts.items():
        async for records in backend.log.read(name, start):
            for record in records:
                run = dict(record.headers).get(RUN_HEADER)
                if run in wanted and record.value:
                    wanted.remove(run)
                    yield await decode_result(record.value, backend.codec)
            if not wanted:
                return


async def audit_chain(backend: Backend, run_id: str) -> list[bytes]:
    usual = backend.audit_log().partition_of(run_id)
    for partition in sorted(await backend.log.ends(backend.topology.audit_log), key=lambda one: one != usual):
        if chain := await audit_chain_at(backend, run_id, partition):
            return chain
    return []


async def audit_chain_at(
    backend: Backend, run_id: str, partition: int, offset: int = 0, last: int | None = None
) -> list[bytes]:
    """Where it is known, the offsets between which it lies spare reading the whole partition."""
    topic, start = backend.topology.audit_log, f"{run_id}/".encode()
    found = {}
    async for records in backend.log.read(topic, {partition: offset}):
        for record in records:
            if record.key and record.value and record.key.startswith(start):
                found[int(record.key.removeprefix(start))] = record.value
        if last is not None and records[-1].offset >= last:
            break
    return [found[sequence] for sequence in sorted(found)]


async def cancel(backend: Backend, run_id: str) -> bool:
    """False if the run had already ended."""
    reply = await backend.journal().cancel(run_id)
    await backend.store.mark()
    return reply.verdict == "go"


async def calls_in_doubt(backend: Backend, run_id: str) -> list[CallInDoubt]:
    envelope = await in_review(backend, run_id)
    return await _in_doubt(backend, envelope) if envelope else []


async def resolve(backend: Backend, run_id: str, outcome: str | None, number: int | None = None) -> None:
    """Say what a call in doubt returned, or with None that it had no effect and may run again."""
    envelope = await in_review(backend, run_id)
    if envelope is None:
        raise ProjectError(
            f"run {run_id} has no call in doubt; see `towpath review list`, or `towpath runs list --status in_review`"
        )
    doubts = [doubt for doubt in await _in_doubt(backend, envelope) if number in (None, doubt.number)]
    if len(doubts) != 1:
        numbers = ", ".join(str(index + 1) for index in envelope.in_doubt)
        raise ProjectError(f"run {run_id} has these calls in doubt: {numbers}; name one with --call")
    packed = None
    if outcome is not None:
        vault, tenant = backend.vault(), envelope.task.tenant
        given = await vault.entries.read(tenant, TOKEN.findall(doubts[0].call.text))
        clean = await vault.tokenise(tenant, f"A person confirmed that it ran: {outcome}", known=list(given.values()))
        message = result_of(doubts[0].call, clean.text, tokens=clean.tokens)
        packed = await backend.transcripts().pack(message)
    reply = await backend.journal().settle(envelope.task, call_name(envelope, doubts[0].number - 1), packed)
    if reply.verdict != "go":
        raise ProjectError(f"the call's outcome has been recorded meanwhile; see `towpath runs show {run_id}`")


async def in_review(backend: Backend, run_id: str) -> Envelope | None:
    envelope = await recorded(backend, run_id)
    return envelope if envelope and envelope.waits_for == Wait.REVIEW and envelope.in_doubt else None


async def recorded(backend: Backend, run_id: str) -> Envelope | None:
    """The last envelope of an open run."""
    data = await backend.journal().envelope_of(run_id)
    return await backend.codec.decode(data, Envelope) if data else None


async def _in_doubt(backend: Backend, envelope: Envelope) -> list[CallInDoubt]:
    calls = last_calls(await backend.transcripts().load(envelope))
    first = envelope.task.first_run_id
    return [
        CallInDoubt(index + 1, calls[index], identity.idempotency_key(backend.keys, first, call_name(envelope, index)))
        for index in envelope.in_doubt
    ]
