"""What was withdrawn after a backup was taken, and must not come back with it. The audit log has each."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator

import msgspec

from towpath.backend import Backend
from towpath.harness.models.canary_book import AUDIT_KIND as CANARY
from towpath.harness.models.canary_book import Canary, CanaryBook
from towpath.schemas.records import AuditRecord
from towpath.service import api_keys, privacy
from towpath.service.reading import value_in

FORGET, REVOKE = "forget", "revoke_api_key"


async def withdraw_again(backend: Backend) -> Counter[str]:
    """Counts what had come back."""
    book = CanaryBook(backend.store)
    restored = await book.latest()
    canaries, tokens, keys = dict(restored), defaultdict[str, set[str]](set), set()
    async for kind, text in _events(backend, FORGET, REVOKE, CANARY):
        if kind == CANARY:
            one = msgspec.json.decode(text, type=Canary)
            if (known := canaries.get(one.agent)) and _is_later(one, known):
                canaries[one.agent] = one
        elif kind == REVOKE:
            keys |= {fact["id"] for fact in msgspec.json.decode(text)["facts"]}
        else:
            for fact in msgspec.json.decode(text)["facts"]:
                tokens[fact["tenant"]] |= {fact["token"]} if fact.get("erased") else set()
    return Counter(
        tokens=await privacy.forget_again(backend, tokens),
        keys=await api_keys.revoke_again(backend, keys),
        canaries=sum([await book.change(old, canaries[a]) for a, old in restored.items() if canaries[a] != old]),
    )


def _is_later(one: Canary, other: Canary) -> bool:
    if one.id == other.id:
        return len(one.history) > len(other.history)
    return one.history[0].at > other.history[0].at


async def _events(backend: Backend, *kinds: str) -> AsyncIterator[tuple[str, str]]:
    words = [kind.encode() for kind in kinds]  # most records are passed over without being decoded
    async for records in backend.log.read(backend.topology.audit_log):
        for record in records:
            if record.value and any(word in record.value for word in words):
                one = await value_in(record, AuditRecord, backend.codec)
                if one and one.kind in kinds:
                    yield one.kind, one.messages[0].parts[0].text
