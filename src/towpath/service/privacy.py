"""Revealing results and forgetting people. Each is on the audit log before it happens, without any value."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from towpath.backend import Backend
from towpath.errors import ProjectError, StepError
from towpath.harness.context.transcripts import Transcripts, tokens_held
from towpath.harness.delivery import identity
from towpath.harness.guards.vault_erasure import Erasure, erasure_of
from towpath.harness.guards.vault_mentions import Known, Mentions
from towpath.harness.models.response_cache import drop_replies
from towpath.harness.tools.entity_state import EntityState
from towpath.schemas.envelope import Kind
from towpath.schemas.public import Result
from towpath.schemas.records import DeadLetter, Recollection
from towpath.service import dlq
from towpath.service.asking import revealed
from towpath.service.reading import result_in
from towpath.service.recordings import record_event
from towpath.settings.problems import suggestion

_CONVERSATION_KEYS = ("memory", "carried")
_FORGOTTEN = b"forgotten/"
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")


@dataclass(frozen=True)
class Forgotten:
    erasure: Erasure
    memories: int
    conversations: int
    dead_letters: int
    audit_id: str


async def reveal(backend: Backend, results: Sequence[Result], by: str) -> list[Result]:
    facts = [{"tenant": one.tenant, "run_id": one.run_id, "token": token} for one in results for token in one.tokens]
    await record_event(backend, "reveal", by, facts)
    return await asyncio.gather(*(revealed(backend, result) for result in results))


async def results_on(backend: Backend, topic: str, *, follow: bool) -> AsyncIterator[list[Result]]:
    topics = list(dict.fromkeys(to.topic for to in backend.topology.results.values()))
    if topic not in topics:
        raise ProjectError(f"no source sends results to `{topic}`; {suggestion(topic, topics, f'use {topics[0]}')}")
    async for records in backend.log.read(topic, follow=follow):
        yield [result for record in records if (result := await result_in(record, backend.codec))]


async def forget(backend: Backend, tenant: str, given: Sequence[str], by: str, *, dry_run: bool = False) -> Forgotten:
    """`given` are values or tokens. The vault's entries go last, so that a second call finishes an interrupted one."""
    if tenant not in (tenants := backend.settings.tenants):
        raise ProjectError(f"there is no tenant `{tenant}`; {suggestion(tenant, tenants, 'see towpath.yaml')}")
    entries = backend.vault().entries
    erasure = await erasure_of(entries, tenant, given, backend.settings.pii.regions)
    theirs = {token: entry for token, entry in erasure.erased.items() if token not in erasure.shared}
    spellings = {*given, *(text for entry in theirs.values() for text in (entry.value, entry.normal))}
    subjects = {identity.subject_key(backend.keys, tenant, text) for text in spellings}
    memories = await _memories(backend, subjects, set(theirs))
    named = {identity.conversation_key(backend.keys, tenant, text) for text in spellings}
    conversations = await _conversations(backend, named, set(theirs))
    letters = await _letters(backend, tenant, Mentions(Known(e.kind, e.value) for e in erasure.named.values()))

    # The caller is shown the values, so a dry run is a reveal.
    shown = [{"tenant": tenant, "token": token, "erased": False} for token in erasure.kept]
    facts = [{"tenant": tenant, "token": token, "erased": not dry_run} for token in erasure.erased]
    counts = {
        "tenant": tenant,
        "memories": len(memories),
        "conversations": len(conversations),
        "dead_letters": len(letters),
    }
    audit_id = await record_event(
        backend, "reveal" if dry_run else "forget", by, [*facts, *shown, *[counts] * (not dry_run)]
    )
    if not dry_run:
        await _erase_memories(backend, memories)
        for key in conversations:
            # For a rebuild. Not on the audit log: the key can be computed from a value, and this topic expires.
            await backend.log.send(backend.topology.parked, _FORGOTTEN + key.encode(), b"")
            await _erase_conversation(backend, key)
        for letter in letters:
            await backend.blobs.raw.delete(letter.payload_blob)
            topic = backend.topology.dead_letters[letter.stage]
            emptied = replace(letter, sealed=False, payload=b"", payload_blob="", redriven=True, cause="forgotten")
            await backend.log.send(topic, letter.id.encode(), backend.codec.encode(emptied, topic))
        await EntityState(backend.store, backend.keys).scrub(theirs)
        await drop_replies(backend.store, tenant)
        await entries.erase(tenant, erasure.erased)
        await backend.store.mark()
    return Forgotten(erasure, len(memories), len(conversations), len(letters), audit_id)


async def forget_again(backend: Backend, tokens: Mapping[str, Collection[str]]) -> int:
    """In an older Redis, given each tenant's erased tokens. Gives the number that it still held."""
    entries = backend.vault().entries
    held = {tenant: await entries.read(tenant, own) for tenant, own in tokens.items()}
    back = {token for own in held.values() for token in own}
    conversations = await _conversations(backend, set(), back) if back else set()
    async for records in backend.log.read(backend.topology.parked):
        keys = (record.key or b"" for record in records)
        conversations |= {key.removeprefix(_FORGOTTEN).decode() for key in keys if key.startswith(_FORGOTTEN)}
    for key in conversations:
        await _erase_conversation(backend, key)
    if back:
        await EntityState(backend.store, backend.keys).scrub(back)
    for tenant, own in held.items():
        await drop_replies(backend.store, tenant)
        await entries.erase(tenant, own)
    return len(back)


async def _erase_conversation(backend: Backend, key: str) -> None:
    await backend.store.command("DEL", *(f"{backend.store.prefix}{part}:{key}" for part in _CONVERSATION_KEYS))


async def _memories(backend: Backend, subjects: set[str], tokens: set[str]) -> dict[bytes, Recollection]:
    """Those about the person, and those that name them: a returning subject would be known by either."""
    found: dict[bytes, Recollection] = {}
    async for records in backend.log.read(backend.topology.memories):
        for record in records:
            found.pop(record.key or b"", None)
            if record.value:
                one = await backend.codec.decode(record.value, Recollection)
                if one.subject_key in subjects or not tokens.isdisjoint(one.message.tokens):
                    found[record.key or b""] = one
    return found


async def _conversations(backend: Backend, named: set[str], tokens: set[str]) -> set[str]:
    """A next turn would put the person's new token beside the old one."""
    journal, transcripts = backend.journal(), Transcripts(backend.blobs, backend.codec)
    start = f"{backend.store.prefix}memory:"

    async def if_theirs(key: str) -> str:
        packed = filter(None, [*await journal.memory(key), await journal.carried(key)])
        held = tokens_held([await transcripts.unpack(one) for one in packed])
        return key if key in named or not tokens.isdisjoint(held) else ""

    found: set[str] = set()
    async for names in backend.store.scan("memory:*"):
        found.update(await asyncio.gather(*(if_theirs(name.decode().removeprefix(start)) for name in names)))
    return found - {""}


async def _erase_memories(backend: Backend, memories: dict[bytes, Recollection]) -> None:
    store = backend.store
    for key, one in memories.items():
        if one.kind == Kind.DECISION:
            name = f"{store.prefix}decisions:{one.subject_key}"
            for record in await store.command("ZRANGEBYSCORE", name, one.at, one.at):
                if (await backend.codec.decode(record, Recollection)).run_id == one.run_id:
                    await store.command("ZREM", name, record)
        else:
            await store.command("DEL", f"{store.prefix}facts:{one.subject_key}")
        await backend.log.send(backend.topology.memories, key, None)


async def _letters(backend: Backend, tenant: str, mentions: Mentions) -> list[DeadLetter]:
    """The encrypted ones that hold the person's values. Their redrive would put them back in the vault."""
    topology = backend.topology
    topics = {source.topic for source in topology.sources.values() if source.tenant == tenant}
    topics |= {source.topic for source in topology.documents.values() if source.tenant == tenant}
    found = []
    for letter in await dlq.letters(backend, dlq.Selection(redriven=True)):
        if letter.sealed and letter.position.rsplit(":", 2)[0] in topics:
            try:
                raw = await dlq.contents(backend, letter)
            except StepError as error:
                if error.code != "blob_missing":  # else it has expired, or an interrupted call deleted it
                    raise
                continue
            text = _ESCAPE.sub(lambda escape: chr(int(escape[1] or "20", 16)), raw)
            found += [letter] * any(not one.short for one in mentions.within(text))
    return found
