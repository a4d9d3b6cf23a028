"""A request with its personal data in the vault, and what only its raw form could tell.

The gateway prepares a request before it produces it. The facts then travel in a header, sealed to that very record, so
no other producer can claim tokens or a clean verdict.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from towpath.connectors.log import Record
from towpath.errors import BadRecordError, ProjectError, StepError
from towpath.harness.delivery import identity
from towpath.harness.guards.keys import Keys
from towpath.harness.guards.screen import Screen
from towpath.harness.guards.vault import Tokenised, Vault
from towpath.schemas.public import Request

HEADER = "towpath-prepared-1"


class Facts(msgspec.Struct, frozen=True, gc=False):
    content_hash: str
    conversation_key: str
    subject_key: str
    text_tokens: tuple[str, ...]  # issued, and so not those that were typed
    other_tokens: tuple[str, ...]  # issued for the metadata and the conversation
    flagged: bool
    authors: tuple[str, ...] = ()  # a raw request has none


class Prepared(NamedTuple):
    request: Request  # without its subject, of which only the digest is needed
    facts: Facts


async def prepare(
    raw: Request,
    agent: str,
    tenant: str,
    vault: Vault,
    screen: Screen,
    keys: Keys,
    fields: Sequence[tuple[str, str]] = (),
) -> Prepared:
    """`fields` are those of the event that it was made from, by name."""
    known = vault.labelled(fields)
    text = await vault.tokenise_request(tenant, raw.text, known)
    metadata, tokens = await vault.tokenise_json(tenant, raw.metadata, known)
    conversation = await vault.tokenise(tenant, raw.conversation, known=known) if raw.conversation else Tokenised("")
    facts = Facts(
        identity.content_hash(keys, agent, raw),
        identity.conversation_key(keys, tenant, raw.conversation or ""),
        identity.subject_key(keys, tenant, raw.subject or ""),
        text.tokens,
        (*tokens, *conversation.tokens),
        await screen.flags_request(raw.text),
    )
    clean = replace(raw, text=text.text, metadata=metadata, conversation=conversation.text or None, subject=None)
    return Prepared(clean, facts)


def sealed(facts: Facts, topic: str, tenant: str, value: bytes, keys: Keys) -> tuple[str, bytes]:
    """The header for the record that has this value."""
    return HEADER, keys.seal(_purpose(topic, tenant, value), msgspec.msgpack.encode(facts))


def opened(record: Record, request: Request, tenant: str, keys: Keys) -> Prepared | None:
    """None for a raw request."""
    header = dict(record.headers).get(HEADER)
    if header is None:
        return None
    try:
        data = keys.unseal(_purpose(record.topic, tenant, record.value or b""), header)
    except (StepError, ProjectError):
        raise BadRecordError(
            "bad_seal", f"its `{HEADER}` header was not made for this record, or not with this project's `secret`"
        ) from None
    return Prepared(request, msgspec.msgpack.decode(data, type=Facts))


def _purpose(topic: str, tenant: str, value: bytes) -> str:
    return f"prepared request {topic} {tenant} {hashlib.sha256(value).hexdigest()}"
