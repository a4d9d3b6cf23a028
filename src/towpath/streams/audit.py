"""audit: claim the run's one ending, make its audit records durable, and only then publish its result."""

import contextlib

import msgspec
from msgspec.structs import replace

from towpath.errors import StepError
from towpath.harness.audit.chain import hash_of, write_chain
from towpath.harness.audit.results import RUN_HEADER, encode_public
from towpath.harness.delivery.journal import Reply
from towpath.harness.delivery.status import moment, status_key, status_of
from towpath.harness.grounding.marks import MARK
from towpath.schemas.envelope import Ending, Envelope, Message, Part, Role
from towpath.schemas.public import Result, Status
from towpath.streams.dead_letters import letter_for
from towpath.streams.moves import cancellation, with_stage
from towpath.streams.services import Services
from towpath.streams.waiting import until_free
from towpath.topology.routes import AUDIT

REMEMBERED_CHARS = 4000


class Outgoing(msgspec.Struct, frozen=True, array_like=True):
    topic: str
    partition: int
    key: bytes
    value: bytes


class Publication(msgspec.Struct, frozen=True):
    """An ending as the journal keeps it, so that whoever finishes it publishes the same bytes."""

    before: list[Outgoing]
    result: Outgoing
    floor: int  # if the result was ever published, it is at this offset or later
    status: Outgoing
    turn: bytes
    dead_letter: bool


async def audit(envelope: Envelope, services: Services) -> Envelope | None:
    """Returns an envelope only where the run has moved on since this one, and that should be sent again."""
    assert envelope.ending is not None
    publication = await _prepare(envelope, envelope.ending, services)
    data, packed = services.codec.encode(envelope, ""), msgspec.msgpack.encode(publication)
    is_cancellation = envelope.ending.status == Status.CANCELLED

    async def claim() -> Reply:
        return await services.journal.end(envelope, data, packed, is_cancellation=is_cancellation)

    reply = await until_free(claim)
    if reply.verdict == "stored":
        return await services.codec.decode(reply.data, Envelope)
    if reply.verdict == "cancelled":
        return await audit(replace(envelope, ending=cancellation(envelope)), services)
    if reply.verdict == "go":
        await _publish(envelope, publication, services, already_at=None)
    elif reply.verdict == "unfinished":
        publication = msgspec.msgpack.decode(reply.data, type=Publication)
        await _publish(envelope, publication, services, already_at=await _find(envelope, publication, services))
    return None


async def _prepare(envelope: Envelope, ending: Ending, services: Services) -> Publication:
    task, topology, codec, log = envelope.task, services.topology, services.codec, services.log
    now = services.now_ms()
    passed = replace(envelope, trail=with_stage(envelope.trail, AUDIT))
    chain = write_chain(passed, moment(now), codec, topology.audit_log)
    partition = log.partition_for(topology.audit_log, task.run_id.encode())
    before = [
        Outgoing(topology.audit_log, partition, f"{task.run_id}/{sequence}".encode(), record)
        for sequence, record in enumerate(chain)
    ]

    def outgoing(topic: str, key: bytes, value: bytes) -> Outgoing:
        return Outgoing(topic, log.partition_for(topic, key), key, value)

    if ending.dead_letter:
        letter = letter_for(envelope, ending, services)
        topic = topology.dead_letters[letter.stage]
        before.append(outgoing(topic, letter.id.encode(), codec.encode(letter, topic)))
    result = Result(
        id=task.request_id,
        run_id=task.run_id,
        status=ending.status,
        text=ending.text,
        citations=ending.citations,
        confidence=ending.confidence,
        usage=envelope.usage,
        audit_hash=hash_of(chain[-1]),
        metadata=msgspec.json.decode(task.metadata),
        tenant=task.tenant,
        agent=task.agent,
        conversation=task.conversation or None,
        attempt=task.attempt,
        finished_at=moment(now),
        error=ending.error,
    )
    to = topology.results.get(task.source)
    if to is None:  # another source's topic could belong to another tenant
        raise StepError("unknown_source", f"this worker has no source `{task.source}`; deploy it, then redrive")
    published = outgoing(to.topic, task.request_id.encode(), encode_public(result, to.topic, to.format, codec))
    status = status_of(passed, now, ended=True)
    return Publication(
        before,
        published,
        await log.floor(published.topic, published.partition),
        outgoing(topology.status, status_key(status), codec.encode(status, topology.status)),
        await _turn(envelope, ending, services) if task.conversation else b"",
        ending.dead_letter,
    )


async def _turn(envelope: Envelope, ending: Ending, services: Services) -> bytes:
    """What the conversation's next request will see of this one."""
    with contextlib.suppress(StepError):  # a run that failed on a lost blob must still end
        messages = await services.transcripts.load(envelope)
        spoke = ending.status in (Status.ANSWERED, Status.NEEDS_INPUT)
        texts = messages[0].text, MARK.sub("", ending.text) if spoke else f"(no answer: {ending.status})"
        parts = tuple(Part(text=t if len(t) <= REMEMBERED_CHARS else f"{t[:REMEMBERED_CHARS]} [cut]") for t in texts)
        held = {token for message in messages for token in message.tokens}
        tokens = tuple(sorted(token for token in held if token in parts[0].text or token in parts[1].text))
        return await services.transcripts.pack(Message(role=Role.MEMORY, parts=parts, tokens=tokens))
    return b""


async def _find(envelope: Envelope, publication: Publication, services: Services) -> int | None:
    result, mark = publication.result, (RUN_HEADER, envelope.task.run_id.encode())
    found = [
        record.offset
        async for records in services.log.read(result.topic, {result.partition: publication.floor})
        for record in records
        if mark in record.headers
    ]
    return found[0] if found else None


async def _publish(envelope: Envelope, publication: Publication, services: Services, already_at: int | None) -> None:
    task, log, result, status = envelope.task, services.log, publication.result, publication.status
    if already_at is None:
        for delivery in [log.send(r.topic, r.key, r.value, partition=r.partition) for r in publication.before]:
            await delivery
        headers = [(RUN_HEADER, task.run_id), ("traceparent", task.traceparent), ("tracestate", task.tracestate)]
        present = [(name, value.encode()) for name, value in headers if value]
        already_at = await log.send(result.topic, result.key, result.value, partition=result.partition, headers=present)
    # The conversation's next turn waits for what follows, so there it does not linger.
    await log.send(status.topic, status.key, status.value, partition=status.partition, linger=not task.conversation)
    place = f"{result.topic}:{result.partition}:{already_at}"
    if await services.journal.finish(task, place, publication.turn, keep_effects=publication.dead_letter):
        services.timer_due.set()
