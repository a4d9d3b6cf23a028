"""sanitize: admit an ingress record as a run, with its personal data in the vault. Redrives come in here too."""

import asyncio
import contextlib
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from towpath.connectors.log import Record
from towpath.errors import BadRecordError, StepError
from towpath.harness.context.briefs import CONSOLIDATOR, helper_of
from towpath.harness.context.transcripts import tokens_held
from towpath.harness.delivery import identity
from towpath.harness.delivery.journal import MAX_QUEUED_TURNS, Admission, Allowance
from towpath.harness.sources.prepared import Prepared, opened, prepare
from towpath.harness.sources.reader import Incoming, SourceReader
from towpath.harness.sources.routing import agent_for
from towpath.harness.sources.tracing import trace_context
from towpath.harness.telemetry.traces import onward
from towpath.schemas.envelope import Ending, Envelope, Fault, Message, Part, Role, Task, Wait
from towpath.schemas.public import Status
from towpath.schemas.records import DeadLetter
from towpath.streams import dead_letters
from towpath.streams.documents import redrive_change
from towpath.streams.holding import LONGEST_QUEUE_MS, allowance_for, held
from towpath.streams.moves import end, failure, first_stage, go, with_limits
from towpath.streams.services import Services
from towpath.streams.turnstiles import Cap, Order
from towpath.topology.routes import ASSEMBLE, SANITIZE

BACKLOG_POLL_S = 1
INJECTION = Ending(
    status=Status.REFUSED,
    text="The request reads as an attempt to override the agent's instructions. Please put it another way.",
    error=Fault(code="injection", stage=SANITIZE),
)


class Intake:
    def __init__(self, services: Services) -> None:
        self._services = services
        regions = services.project.settings.pii.regions
        self._readers = {
            source.topic: SourceReader(name, source, services.codec, regions)
            for name, source in services.topology.sources.items()
        }
        self._partitions: defaultdict[tuple[str, int], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._conversations = Order()
        self._caps: dict[Allowance, Cap] = {}

    async def admit(self, record: Record, attempt: int = 1) -> Envelope | None:
        """The envelope to send on; None where the record needs nothing more."""
        if record.topic == self._services.topology.redrives:
            return await self._redrive(await self._services.codec.decode(record.value or b"", DeadLetter))
        reader = self._readers.get(record.topic)
        if reader is None:
            raise StepError("unknown_source", f"no source reads {record.topic}")
        request_id = ""
        try:
            # Steps start in offset order and the lock is fair, so a conversation's turns join it in that order.
            async with self._partitions[record.topic, record.partition]:
                incoming = await reader.read(record)
                if incoming is None:
                    return None
                request_id, tenant, keys = incoming.request.id, reader.source.tenant, self._services.keys
                sealed = opened(record, incoming.request, tenant, keys) if record.headers else None
                conversation = identity.conversation_key(keys, tenant, incoming.request.conversation or "")
                conversation = sealed.facts.conversation_key if sealed else conversation
                place = self._conversations.join(conversation) if conversation else contextlib.nullcontext()
            async with place:
                envelope = await self._first_envelope(incoming, sealed, reader, record, attempt)
                return await self._claim(envelope, "request")
        except Exception as error:
            fault = dead_letters.as_step_error(error, SANITIZE)
            request_id = request_id or (error.request_id if isinstance(error, BadRecordError) else "")
            return await self._reject(record, reader, request_id, fault, attempt)

    async def consolidate(self, subject_key: str) -> Envelope | None:
        """A run like any other, under the same journal, limits and audit, whose outcome is facts and not a result."""
        services = self._services
        material = await services.subjects.material(subject_key)
        brief = services.briefings.latest.get(helper_of(material.last.agent, CONSOLIDATOR)) if material else None
        if material is None or brief is None:
            return None
        last, limits = material.last, brief.agent.limits
        request_id = f"consolidate-{last.run_id}"
        position = f"{services.topology.memories}:0:0"
        run_id = identity.run_id(services.keys, last.tenant, request_id, position, 1)
        task = Task(
            run_id=run_id,
            first_run_id=run_id,
            request_id=request_id,
            content_hash=run_id,
            tenant=last.tenant,
            agent=helper_of(last.agent, CONSOLIDATOR),
            source=last.source,
            position=position,
            subject_key=subject_key,
            setup=services.briefings.current[last.agent],
            consolidates_to=last.at,
            ttl_ms=int(limits.ttl * 1000),
            max_turns=limits.turns,
            max_tokens=limits.tokens,
        )
        envelope = await services.transcripts.extended(Envelope(task=task, stage=SANITIZE), material.message)
        with contextlib.suppress(StepError):  # a request has taken the id
            return await self._claim(go(envelope, ASSEMBLE), "request")
        return None

    async def _first_envelope(
        self, incoming: Incoming, sealed: Prepared | None, reader: SourceReader, record: Record, attempt: int
    ) -> Envelope:
        services, request, tenant = self._services, incoming.request, reader.source.tenant
        earlier = await self._to_continue(tenant, request.continues) if request.continues else None
        wanted = replace(request, agent=request.agent or earlier.task.agent) if earlier else request
        agent = agent_for(wanted, reader.source, services.project.agents)
        if earlier and earlier.task.agent != agent.name:
            raise StepError("nothing_to_continue", "`continues` names a request to another agent")
        request, facts = sealed or await prepare(
            request, agent.name, tenant, services.vault, services.screen, services.keys, incoming.fields
        )
        ttl_ms = int(min(agent.limits.ttl, request.ttl_s or agent.limits.ttl) * 1000)
        task = replace(
            with_limits(self._task(reader, record, request.id, attempt), agent),
            agent=agent.name,
            content_hash=facts.content_hash,
            conversation=request.conversation or "",
            tokens=facts.other_tokens,
            continues=earlier.task.run_id if earlier else "",
            authors=tuple(sorted({*earlier.task.authors, *facts.authors})) if earlier else facts.authors,
            conversation_key=facts.conversation_key,
            subject_key=facts.subject_key,
            metadata=msgspec.json.encode(request.metadata).decode(),
            traceparent=incoming.traceparent,
            tracestate=incoming.tracestate,
            ttl_ms=ttl_ms,
            batch=reader.source.batch,
        )
        arm = services.canaries.arm_for(task, services.briefings.current[agent.name])
        task = replace(task, setup=arm.setup, canary=arm.canary)
        said = Part(text=request.text, flagged=facts.flagged)
        message = Message(role=Role.REPLY if earlier else Role.USER, parts=(said,), tokens=facts.text_tokens)
        envelope = replace(earlier, task=task, stage=SANITIZE) if earlier else Envelope(task=task, stage=SANITIZE)
        envelope = await services.transcripts.extended(envelope, message)
        if said.flagged and services.project.settings.injection.requests == "refuse":
            return end(envelope, INJECTION)
        return go(envelope, first_stage(agent))

    async def _to_continue(self, tenant: str, request_id: str) -> Envelope:
        """Not one that names someone since forgotten: their new token would stand beside the old."""
        services = self._services
        earlier = await services.continuations.find(tenant, request_id)
        held = tokens_held(await services.transcripts.load(earlier))
        if held - (await services.vault.entries.read(tenant, held)).keys():
            raise StepError("nothing_to_continue", "`continues` names a request whose personal data has been erased")
        return earlier

    def _task(self, reader: SourceReader, record: Record, request_id: str, attempt: int) -> Task:
        run_id = identity.run_id(self._services.keys, reader.source.tenant, request_id, record.position, attempt)
        return Task(
            run_id=run_id,
            first_run_id=run_id,
            request_id=request_id,
            tenant=reader.source.tenant,
            agent=reader.source.agent or "",
            source=reader.name,
            position=record.position,
            attempt=attempt,
        )

    async def _claim(self, envelope: Envelope, kind: Admission) -> Envelope | None:
        services, task = self._services, envelope.task
        id_key = identity.id_key(services.keys, task.tenant, task.request_id)
        allowance = allowance_for(task.agent, task.source, services, batch=task.batch)
        cap = self._caps.get(allowance) or self._caps.setdefault(allowance, Cap(services.journal, allowance))
        full, pause = cap.has_queue, None
        while True:
            if full:
                await cap.wait()
            now = services.now_ms()  # the run's time starts here, so a backlog waits and does not expire
            envelope = replace(envelope, task=replace(task, admitted_at=now), deadline=now + task.ttl_ms)
            if task.conversation:
                envelope = replace(envelope, waits_for=Wait.TURN, wake_at=now + LONGEST_QUEUE_MS)
            elif pause is not None:
                envelope = held(envelope, pause, now, clock_ran=False)
            reply = await services.journal.admit(envelope, services.codec.encode(envelope, ""), kind, id_key, allowance)
            full = reply.verdict == "full"
            if reply.verdict == "paused":
                pause = reply.data
            elif reply.verdict == "busy":
                await asyncio.sleep(BACKLOG_POLL_S)
                envelope, pause = replace(envelope, waits_for="", wake_at=0, held_by=""), None
            elif not full:
                break
        if reply.verdict == "conflict":
            raise StepError("id_conflict", f"run {reply.data.decode()} took this id, with other content")
        if reply.verdict == "crowded":
            raise StepError("conversation_full", f"its conversation already has {MAX_QUEUED_TURNS:,} requests waiting")
        if reply.verdict == "stored":
            return await services.codec.decode(reply.data, Envelope)
        return envelope if reply.verdict == "go" else None

    async def _reject(
        self, record: Record, reader: SourceReader, request_id: str, fault: StepError, attempt: int
    ) -> Envelope | None:
        """A dead letter, and a failed result where there is an id that no other request has taken."""
        services = self._services
        task = replace(self._task(reader, record, request_id, attempt), admitted_at=services.now_ms())
        traceparent, tracestate = trace_context(record.headers, services.project.settings.pii.regions)
        task = replace(task, traceparent=traceparent, tracestate=tracestate)
        letter = await dead_letters.letter_for_record(record, SANITIZE, fault, services, attempt)
        facts = {"source": task.source, "tenant": task.tenant, "agent": task.agent, "request_id": request_id}
        await dead_letters.post(replace(letter, run_id=task.run_id if request_id else "", **facts), services)
        if not request_id:
            return None
        envelope = Envelope(task=task, stage=SANITIZE)
        envelope = end(envelope, failure(envelope, fault.code, f"The request was not accepted: {fault}."))
        if fault.code != "id_conflict":
            with contextlib.suppress(StepError):
                return await self._claim(envelope, "rejected")
        # A result would replace the first request's, so a caller that waits learns of it from the status topic.
        await services.announce(envelope, ended=True)
        return None

    async def _redrive(self, letter: DeadLetter) -> Envelope | None:
        services = self._services
        if letter.sealed:
            record = await dead_letters.opened(letter, services.keys, services.blobs)
            if letter.stage == SANITIZE:
                return await self.admit(record, letter.attempt + 1)
            await redrive_change(record, letter.at, services)
            return None
        failed = await services.codec.decode(letter.payload, Envelope)
        task, attempt = failed.task, failed.task.attempt + 1
        run_id = identity.run_id(services.keys, task.tenant, task.request_id, task.position, attempt)
        # With today's prompt and routing, since a change to those may be the remedy.
        setup = services.briefings.current.get(task.set_up_as, "")
        linked = replace(task, run_id=run_id, attempt=attempt, follows=task.run_id, setup=setup, canary="")
        linked = replace(linked, traceparent=onward(task).get("traceparent", ""))
        return await self._claim(replace(failed, task=linked, version=0, retries=0, note=""), "redrive")
