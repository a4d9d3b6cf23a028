"""A run's audit chain: what was admitted, then what was decided. Each record names the hash of the one before."""

import hashlib
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from towpath.connectors.codec import Codec, frame_of
from towpath.errors import StepError
from towpath.harness.delivery.status import moment
from towpath.schemas.envelope import Envelope
from towpath.schemas.records import AuditRecord


def hash_of(record: bytes) -> str:
    """Without the frame, which differs from one schema registry to the next."""
    return hashlib.sha256(record[len(frame_of(record)) :]).hexdigest()


def write_chain(envelope: Envelope, at: datetime, codec: Codec, topic: str) -> list[bytes]:
    # The log is kept for good, so it holds nothing that was computed from raw personal data.
    task = replace(envelope.task, content_hash="", conversation_key="", subject_key="")
    request = AuditRecord(
        run_id=task.run_id, sequence=0, previous="", kind="request", at=moment(task.admitted_at), task=task
    )
    first = codec.encode(request, topic)
    decision = AuditRecord(
        run_id=task.run_id,
        sequence=1,
        previous=hash_of(first),
        kind="decision",
        at=at,
        prompt=envelope.prompt,
        prompt_hash=envelope.prompt_hash,
        messages=envelope.messages,
        earlier=envelope.earlier,
        layout=envelope.layout,
        usage=envelope.usage,
        repairs=envelope.repairs,
        trail=envelope.trail,
        ending=envelope.ending,
    )
    return [first, codec.encode(decision, topic)]


async def is_whole(records: Sequence[bytes], audit_hash: str, codec: Codec) -> bool:
    """Whether these records, in this order, are the chain that a result's `audit_hash` ends."""
    previous = ""
    for sequence, data in enumerate(records):
        try:
            record = await codec.decode(data, AuditRecord)
        except StepError:
            return False
        if (record.sequence, record.previous) != (sequence, previous):
            return False
        previous = hash_of(data)
    return previous == audit_hash
