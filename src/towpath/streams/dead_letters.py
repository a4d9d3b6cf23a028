"""What is kept of a record that a stage could not process."""

import hashlib
import logging
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from towpath.connectors.blobs import Blobs
from towpath.connectors.log import MAX_RECORD_BYTES, Record
from towpath.errors import ProjectError, StepError, place_of
from towpath.harness.delivery.status import moment
from towpath.harness.guards.keys import Keys
from towpath.schemas.envelope import Ending, Envelope
from towpath.schemas.records import DeadLetter

if TYPE_CHECKING:
    from towpath.streams.services import Services

INLINE_PAYLOAD_BYTES = MAX_RECORD_BYTES // 2
_SEAL = "dead letter"

log = logging.getLogger("towpath")


def as_step_error(error: Exception, stage: str) -> StepError:
    if isinstance(error, StepError):
        return error
    detail = f": {error}" if isinstance(error, ProjectError) else place_of(error)  # only ours quote no content
    log.error("%s raised %s%s", stage, type(error).__name__, detail)
    return StepError("internal", f"{stage} raised {type(error).__name__}; the worker's log says where")


def letter_for(envelope: Envelope, ending: Ending, services: "Services") -> DeadLetter:
    """For a run that `ending` ends. Its payload is the envelope as the failing stage received it."""
    assert ending.error is not None
    task, stage = envelope.task, ending.error.stage
    received = envelope if envelope.ending is not ending else replace(envelope, stage=stage, ending=None)
    return DeadLetter(
        id=task.run_id,
        stage=stage,
        code=ending.error.code,
        cause=ending.text,
        at=moment(services.now_ms()),
        position=task.position,
        source=task.source,
        tenant=task.tenant,
        agent=task.agent,
        request_id=task.request_id,
        run_id=task.run_id,
        attempt=task.attempt,
        payload=services.codec.encode(received, ""),
    )


async def letter_for_record(
    record: Record, stage: str, error: StepError, services: "Services", attempt: int = 1
) -> DeadLetter:
    """For a record that never became an envelope. It may hold raw data, so it is encrypted."""
    raw = msgspec.msgpack.encode(record)
    sealed = services.keys.seal(_SEAL, raw)
    too_large = len(sealed) > INLINE_PAYLOAD_BYTES
    return DeadLetter(
        id=services.keys.digest(_SEAL, hashlib.sha256(raw).digest(), str(attempt).encode())[:32],
        stage=stage,
        code=error.code,
        cause=str(error),
        at=moment(services.now_ms()),
        position=record.position,
        attempt=attempt,
        sealed=True,
        payload=b"" if too_large else sealed,
        payload_blob=await services.blobs.raw.put(sealed) if too_large else "",
    )


async def opened(letter: DeadLetter, keys: Keys, blobs: Blobs) -> Record:
    sealed = await blobs.raw.get(letter.payload_blob) if letter.payload_blob else letter.payload
    return msgspec.msgpack.decode(keys.unseal(_SEAL, sealed), type=Record)


async def post(letter: DeadLetter, services: "Services") -> None:
    topic = services.topology.dead_letters[letter.stage]
    log.warning("dead letter %s from %s at %s: %s", letter.id, letter.stage, letter.position, letter.code)
    await services.log.send(topic, letter.id.encode(), services.codec.encode(letter, topic))
