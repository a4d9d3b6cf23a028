"""All that is known of one run, on a caller's behalf."""

from dataclasses import dataclass

from towpath.backend import wall_clock_ms
from towpath.harness.delivery.status import status_of
from towpath.schemas.envelope import Ending, Envelope, Message, Segment
from towpath.schemas.public import Result, RunStatus
from towpath.schemas.records import AuditRecord
from towpath.service.callers import Caller, RefusedError
from towpath.service.desk import Desk
from towpath.service.runs import recorded


@dataclass(frozen=True, slots=True)
class Inspection:
    tree: list[RunStatus]  # the run itself first
    messages: tuple[Message, ...]
    prompt: str
    ending: Ending | None  # once it is audited
    result: Result | None


async def inspect(desk: Desk, caller: Caller, name: str) -> Inspection:
    caller.require("read")
    backend, run = desk.backend, await desk.look_up(caller, name)
    status = await desk.index.find(caller.tenant, run.run_id)
    last: AuditRecord | Envelope | None = None
    if run.ended and (chain := await desk.index.audit_chain(run.run_id)):
        last = await backend.codec.decode(chain[-1], AuditRecord)
    elif envelope := await recorded(backend, run.run_id):
        last, status = envelope, status_of(envelope, wall_clock_ms())
    if status is None:
        raise RefusedError("conflict", "no worker has admitted the request yet; try again once one has")
    messages = await backend.transcripts().load(Segment(earlier=last.earlier, messages=last.messages)) if last else ()
    ending = last.ending if isinstance(last, AuditRecord) else None
    return Inspection(await desk.index.tree(status), messages, last.prompt if last else "", ending, run.result)
