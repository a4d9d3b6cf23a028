"""Runs that ended needing input, kept for as long as their id is taken so that a request can resume them.

continuation:1:ID_DIGEST   an envelope, with only the messages that the next run needs
"""

from collections.abc import Sequence
from dataclasses import dataclass

from towpath.connectors.codec import Codec
from towpath.connectors.store import Store
from towpath.errors import StepError
from towpath.harness.context.transcripts import ACTED, Transcripts, drawn_from
from towpath.harness.delivery import identity
from towpath.harness.grounding.marks import MARK
from towpath.harness.guards.keys import Keys
from towpath.schemas.envelope import Envelope, Kind, Message, Part, Role, Task

_KEPT = (Role.USER, Role.TOOL, Role.ASKED, Role.REPLY)


@dataclass(frozen=True, slots=True)
class Continuations:
    store: Store
    codec: Codec
    keys: Keys
    transcripts: Transcripts
    keep_s: float

    async def packed(self, task: Task, messages: Sequence[Message], said: str) -> bytes:
        """What the user said and what the tools did. Evidence and memory are fetched afresh."""
        kept = [one for one in messages if one.role in _KEPT or one.of(Kind.TOOL_CALL)]
        if ACTED in messages or any(one.report.acted for one in messages if one.report):
            kept.append(ACTED)
        asked = drawn_from(messages, Role.ASKED, [Part(text=MARK.sub("", said))])
        return self.codec.encode(await self.transcripts.extended(Envelope(task=task, stage=""), *kept, asked), "")

    async def keep(self, task: Task, packed: bytes) -> None:
        await self.store.command("SET", self._key(task.tenant, task.request_id), packed, "PX", int(self.keep_s * 1000))

    async def find(self, tenant: str, request_id: str) -> Envelope:
        packed = await self.store.command("GET", self._key(tenant, request_id))
        if packed is None:
            raise StepError("nothing_to_continue", "`continues` names no recent request that ended as needs_input")
        return await self.codec.decode(packed, Envelope)

    def _key(self, tenant: str, request_id: str) -> str:
        return f"{self.store.prefix}continuation:1:{identity.id_key(self.keys, tenant, request_id)}"
