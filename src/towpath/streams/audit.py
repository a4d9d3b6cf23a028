"""audit: claim the run's one ending, make its audit records durable, and only then publish its result."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from towpath.errors import StepError
from towpath.harness.audit.chain import hash_of, key_of_record
from towpath.harness.audit.results import RUN_HEADER, encode_public
from towpath.harness.audit.run_records import records_of
from towpath.harness.context.transcripts import held_in
from towpath.harness.delivery.journal import ConversationUpdate
from towpath.harness.delivery.status import moment, status_key, status_of
from towpath.harness.memory.subjects import key_of
from towpath.harness.models.reasoning import has_opaque_parts
from towpath.harness.review.decisions import cases_in
from towpath.harness.teams.reports import report_of
from towpath.harness.telemetry.traces import onward
from towpath.schemas.envelope import Ending, Envelope, Message
from towpath.schemas.public import Result, Status
from towpath.streams.dead_letters import letter_for
from towpath.streams.moves import cancellation, with_stage
from towpath.streams.remembering import what_to_remember
from towpath.streams.services import Services
from towpath.streams.waiting import until_free
from towpath.topology.routes import AUDIT


class Outgoing(msgspec.Struct, frozen=True, array_like=True):
    topic: str
    partition: int
    key: bytes
    value: bytes


class Publication(msgspec.Struct, frozen=True):
    """An ending as the journal keeps it, so that whoever finishes it publishes the same bytes."""

    before: list[Outgoing]
    result: Outgoing | None  # a run of the consolidator has none
    floor: int  # if the result was ever published, it is at this offset or later
    status: Outgoing
    conversation: ConversationUpdate
    recollection: bytes
    continuation: bytes
    report: bytes  # a child has this in place of a result
    dead_letter: bool
    has_reasoning: bool


async def audit(envelope: Envelope, services: Services) -> Envelope | None:
    """Returns an envelope only where the run has moved on since this one, and that should be sent again."""
    assert envelope.ending is not None
    messages = await _messages(envelope, services)
    publication = await _prepare(envelope, envelope.ending, messages, services)
    data, packed = services.codec.encode(envelope, ""), msgspec.msgpack.encode(publication)
    is_cancellation = envelope.ending.status == Status.CANCELLED
    reply = await until_free(lambda: services.journal.end(envelope, data, packed, is_cancellation=is_cancellation))
    if reply.verdict == "stored":
        return await services.codec.decode(reply.data, Envelope)
    if reply.verdict == "cancelled":
        return await audit(replace(envelope, ending=cancellation(envelope)), services)
    whole = replace(envelope, messages=messages, earlier="") if envelope.earlier else envelope
    if reply.verdict == "go":
        await _publish(whole, publication, services, already_at=None)
    elif reply.verdict == "unfinished":
        publication = msgspec.msgpack.decode(reply.data, type=Publication)
        await _publish(whole, publication, services, already_at=await _find(envelope, publication, services))
    return None


async def _prepare(envelope: Envelope, ending: Ending, messages: Sequence[Message], services: Services) -> Publication:
    task, topology, codec, log = envelope.task, services.topology, services.codec, services.log
    now = services.now_ms()
    passed = replace(envelope, trail=with_stage(envelope.trail, AUDIT))
    has_schema = services.project.shapes.get(task.agent) is not None
    chain = services.audit_log.chained(records_of(passed, messages, moment(now), has_schema=has_schema))
    partition = services.audit_log.partition_of(task.run_id)
    before = [
        Outgoing(topology.audit_log, partition, key_of_record(task.run_id, sequence), record)
        for sequence, record in enumerate(chain)
    ]

    def outgoing(topic: str, key: bytes, value: bytes) -> Outgoing:
        return Outgoing(topic, log.partition_for(topic, key), key, value)

    # A child is not redriven: its parent has been told that it failed, and has gone on.
    is_dead_letter = ending.dead_letter and not task.ancestors
    if is_dead_letter:
        letter = letter_for(envelope, ending, services)
        topic = topology.dead_letters[letter.stage]
        before.append(outgoing(topic, letter.id.encode(), codec.encode(letter, topic)))
    # Where a lost blob hides the messages, there may be a key all the same.
    has_reasoning = has_opaque_parts(messages) if messages else bool(envelope.earlier)
    if has_reasoning:
        before += [outgoing(topology.reasoning, *one) for one in await services.reasoning.to_keep(task, messages)]
    cases = cases_in(envelope, messages, now)
    before += [outgoing(topology.cases, one.id.encode(), codec.encode(one, topology.cases)) for one in cases]
    remembered = await what_to_remember(envelope, ending, messages, services, now)
    recollection = codec.encode(remembered.recollection, topology.memories) if remembered.recollection else b""
    if remembered.recollection:
        before.append(outgoing(topology.memories, key_of(remembered.recollection), recollection))
    result = None
    report = report_of(envelope, ending, messages, services.project.tools, now) if task.ancestors else None
    if not (task.consolidates_to or report):
        to = topology.results.get(task.source)
        if to is None:  # another source's topic could belong to another tenant
            raise StepError("unknown_source", f"this worker has no source `{task.source}`; deploy it, then redrive")
        value = encode_public(
            result_for(envelope, ending, messages, hash_of(chain[-1]), now), to.topic, to.format, codec
        )
        result = outgoing(to.topic, task.request_id.encode(), value)
    may_continue = result and messages and ending.status == Status.NEEDS_INPUT
    status = status_of(passed, now, ended=True)
    return Publication(
        before,
        result,
        await log.floor(result.topic, result.partition) if result else 0,
        outgoing(topology.status, status_key(status), codec.encode(status, topology.status)),
        remembered.conversation,
        recollection,
        await services.continuations.packed(task, messages, ending.text) if may_continue else b"",
        await services.transcripts.pack(report) if report else b"",
        is_dead_letter,
        has_reasoning,
    )


async def _messages(envelope: Envelope, services: Services) -> tuple[Message, ...]:
    try:
        return await services.transcripts.load(envelope)
    except StepError:  # a run that failed on a lost blob must still end
        return ()


def result_for(envelope: Envelope, ending: Ending, messages: Sequence[Message], audit_hash: str, now_ms: int) -> Result:
    task = envelope.task
    return Result(
        id=task.request_id,
        run_id=task.run_id,
        status=ending.status,
        text=ending.text,
        data=ending.data,
        citations=ending.citations,
        confidence=ending.confidence,
        reviewed=ending.reviewed,
        tokens=tuple(dict.fromkeys((*held_in(messages, ending), *task.tokens))),
        usage=envelope.usage,
        audit_hash=audit_hash,
        metadata=msgspec.json.decode(task.metadata),
        tenant=task.tenant,
        agent=task.agent,
        conversation=task.conversation or None,
        attempt=task.attempt,
        finished_at=moment(now_ms),
        error=ending.error,
    )


async def _find(envelope: Envelope, publication: Publication, services: Services) -> int | None:
    result, mark = publication.result, (RUN_HEADER, envelope.task.run_id.encode())
    if result is None:
        return None
    found = [
        record.offset
        async for records in services.log.read(result.topic, {result.partition: publication.floor})
        for record in records
        if mark in record.headers
    ]
    return found[0] if found else None


async def _publish(envelope: Envelope, publication: Publication, services: Services, already_at: int | None) -> None:
    """`envelope` holds all of its messages."""
    task, log, result, status = envelope.task, services.log, publication.result, publication.status
    if already_at is None:
        for delivery in [log.send(r.topic, r.key, r.value, partition=r.partition) for r in publication.before]:
            await delivery
        if publication.has_reasoning:
            await services.reasoning.destroy(task)
        if publication.recollection:  # before the result, so that a request which it prompts is shown it
            await services.subjects.keep(publication.recollection)
        if publication.continuation:
            await services.continuations.keep(task, publication.continuation)
    if already_at is None and result:
        headers = [(name, value.encode()) for name, value in ({RUN_HEADER: task.run_id} | onward(task)).items()]
        already_at = await log.send(result.topic, result.key, result.value, partition=result.partition, headers=headers)
    if publication.report and await services.journal.report(task, publication.report):
        services.timer_due.set()
    if task.canary and envelope.ending:
        await services.canaries.observe(envelope, envelope.ending)
    # The conversation's next turn waits for what follows, so there it does not linger.
    await log.send(status.topic, status.key, status.value, partition=status.partition, linger=not task.conversation)
    place = f"{result.topic}:{result.partition}:{already_at}" if result else ""
    if await services.journal.finish(task, place, publication.conversation, keep_effects=publication.dead_letter):
        services.timer_due.set()
    for watcher in services.watchers:
        watcher.ended(envelope)
