"""Records kept for operators and auditors."""

from datetime import datetime

from towpath.schemas.envelope import Ending, Layout, Message, Task, Usage
from towpath.schemas.wire import Wire


class AuditRecord(Wire, frozen=True, kw_only=True):
    run_id: str
    sequence: int
    previous: str  # the hash of the record before it; empty for the first
    kind: str  # request, decision or document
    at: datetime
    task: Task | None = None
    prompt: str = ""
    prompt_hash: str = ""
    messages: tuple[Message, ...] = ()
    earlier: str = ""
    layout: Layout = Layout()
    usage: Usage = Usage()
    repairs: int = 0
    trail: str = ""
    ending: Ending | None = None


class DeadLetter(Wire, frozen=True, kw_only=True):
    id: str
    stage: str
    code: str
    cause: str
    at: datetime
    position: str  # topic:partition:offset of the ingress record, or of a stage record that could not be decoded
    source: str = ""
    tenant: str = ""
    agent: str = ""
    request_id: str = ""
    run_id: str = ""
    attempt: int = 1
    sealed: bool = False  # the payload is an encrypted raw record, not an envelope
    payload: bytes = b""
    payload_blob: str = ""  # holds the payload when that is too large for a record
    redriven: bool = False


class Recollection(Wire, frozen=True, kw_only=True):
    """A past decision about a subject, or all the facts known of it."""

    subject_key: str
    kind: str  # decision or fact
    run_id: str
    at: int  # of the decision; for facts, of the last decision that they cover
    tenant: str
    agent: str
    source: str
    message: Message
