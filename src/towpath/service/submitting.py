"""Producing a caller's request, with its personal data already in the vault."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from towpath.agents.definition import Agent
from towpath.backend import Backend
from towpath.connectors.log import MAX_RECORD_BYTES, Headers
from towpath.errors import ProjectError, StepError
from towpath.harness.audit.results import encode_public
from towpath.harness.delivery import identity
from towpath.harness.guards.screen import Screen
from towpath.harness.sources.prepared import prepare, sealed
from towpath.harness.sources.request import Fields, checked, identifier
from towpath.harness.sources.tracing import trace_context
from towpath.project import Project
from towpath.schemas.public import Request
from towpath.service.asking import ID_TAKEN, ordering_key, source_for
from towpath.service.callers import Caller, RefusedError
from towpath.service.receipts import Receipts
from towpath.settings.fields import owner_of
from towpath.settings.sources import Source


class Submitted(NamedTuple):
    id: str
    run_id: str
    agent: str
    content_hash: str
    is_repeat: bool


class Submitting:
    def __init__(self, project: Project, backend: Backend, receipts: Receipts) -> None:
        self._backend, self._receipts = backend, receipts
        self._journal, self._vault = backend.journal(), backend.vault()
        self._screen = Screen(project.settings.injection, project.root)
        self._agents = {name: agent for name, agent in project.agents.items() if owner_of(name) == name}
        self._ways = {tenant: self._ways_in(tenant) for tenant in backend.settings.tenants}

    def agents(self, tenant: str) -> dict[str, Agent]:
        """Those that one of the tenant's sources reaches."""
        return {name: self._agents[name] for name in self._ways.get(tenant, ())}

    async def submit(self, caller: Caller, request: Request, headers: Headers = ()) -> Submitted:
        keys, tenant = self._backend.keys, caller.tenant
        agent, source = self._way_for(tenant, request.agent)
        raw = _as_read(replace(request, agent=agent), source)
        content = identity.content_hash(keys, agent, raw)
        claim = await self._journal.claim_on(identity.id_key(keys, tenant, raw.id))
        if claim and claim.content_hash != content:
            raise RefusedError("conflict", ID_TAKEN)
        if claim:
            # The journal has settled whose content stands; this only notes the author.
            await self._receipts.reserve(caller, raw.id, content, agent)
            return Submitted(raw.id, claim.run_id, agent, content, True)
        clean, facts = await prepare(raw, agent, tenant, self._vault, self._screen, keys)
        if facts.text_tokens or facts.other_tokens:  # a token can be longer than its value
            _within_limits(clean, ", once its personal data is replaced by tokens")
        value = encode_public(clean, source.topic, source.format, self._backend.codec)
        facts = replace(facts, authors=(self._receipts.author(caller),))
        header = sealed(facts, source.topic, tenant, value, keys)
        if len(value) + len(header[1]) > MAX_RECORD_BYTES:
            raise RefusedError("too_large", f"the request is over {MAX_RECORD_BYTES:,} bytes; shorten it")
        if earlier := await self._reserve(caller, raw, content, agent):
            return Submitted(raw.id, earlier, agent, content, True)
        # The partition is that of the same request sent raw, though the key may not be raw.
        partition = self._backend.log.partition_for(source.topic, ordering_key(raw))
        trace = trace_context(headers, self._backend.settings.pii.regions) if headers else ("", "")
        carried = [(name, one.encode()) for name, one in zip(("traceparent", "tracestate"), trace, strict=True) if one]
        offset = await self._backend.log.send(
            source.topic, ordering_key(clean), value, partition=partition, headers=[header, *carried]
        )
        run_id = identity.run_id(keys, tenant, raw.id, f"{source.topic}:{partition}:{offset}", 1)
        await self._receipts.confirm(caller, raw.id, run_id)
        return Submitted(raw.id, run_id, agent, content, False)

    async def _reserve(self, caller: Caller, raw: Request, content: str, agent: str) -> str:
        """The run of the same request, where Kafka has it already."""
        held = await self._receipts.reserve(caller, raw.id, content, agent)
        if held.run_id and await self._journal.result_at(held.run_id) is not None:
            id_key = identity.id_key(self._backend.keys, caller.tenant, raw.id)
            if not await self._journal.claim_on(id_key):  # it ended without taking the id
                held = await self._receipts.reserve(caller, raw.id, content, agent, held.run_id)
        if not held.granted:
            raise RefusedError("conflict", ID_TAKEN)
        return held.run_id

    def _way_for(self, tenant: str, agent: str | None) -> tuple[str, Source]:
        ways = self._ways.get(tenant, {})
        name = agent or (next(iter(ways)) if len(ways) == 1 else "")
        if not ways:
            raise RefusedError("not_found", "no source takes this tenant's plain requests; add one to towpath.yaml")
        if name not in ways:
            raise RefusedError("not_found" if agent else "invalid", f"`agent` must be one of {', '.join(ways)}")
        return name, ways[name]

    def _ways_in(self, tenant: str) -> Mapping[str, Source]:
        """Somebody is waiting, so a batch source comes last."""
        every = sorted(self._backend.topology.sources.items(), key=lambda item: item[1].batch)
        own, ways = {name: source for name, source in every if source.tenant == tenant}, {}
        for agent in self._agents:
            try:
                ways[agent] = own[source_for(agent, own)]
            except ProjectError:
                continue
        return ways


def _as_read(request: Request, source: Source) -> Request:
    """As a worker would read it from the source's topic, so that its digests are the same by either way."""
    if not request.id.strip() or not request.id.isprintable() or "/" in request.id or request.id in (".", ".."):
        raise RefusedError("invalid", "`id` must fit in a URL's path: printable, not blank, and without `/`")
    request = _within_limits(request)
    if source.format != "avro" or not request.metadata:
        return request
    texts = {k: v if isinstance(v, str) else msgspec.json.encode(v).decode() for k, v in request.metadata.items()}
    return _within_limits(replace(request, metadata=texts))


def _within_limits(one: Request, when: str = "") -> Request:
    ttl_s = None if one.ttl_s is None else float(one.ttl_s)
    fields = Fields(one.text, one.id, one.agent, one.conversation, one.subject, one.continues, ttl_s, one.metadata)
    try:
        return checked(fields, identifier("id", one.id) or "")
    except StepError as error:
        raise RefusedError("too_large" if error.code == "too_large" else "invalid", f"{error}{when}") from None
