"""The outside world as the stages meet it, answered from a tape. Nothing here decides what a stage would."""

import dataclasses
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from towpath.harness.context.transcripts import last_calls
from towpath.harness.delivery.journal import Journal, Reply
from towpath.harness.guards.reading import TOKEN
from towpath.harness.guards.vault import Vault
from towpath.harness.guards.vault_entries import Entry
from towpath.harness.memory.notes import write_note
from towpath.harness.review.decisions import Decisions, answer_in_question
from towpath.harness.review.track_record import TrackRecord
from towpath.harness.teams.reports import asked_of
from towpath.harness.tools.calls import Doubt, Grant, ToolCalls, call_name, result_of
from towpath.harness.tools.definition import Tool, ToolError
from towpath.harness.tools.picking import Large, PastChoices
from towpath.harness.tools.rereading import read_result
from towpath.replay.scratch import InMemory
from towpath.replay.tape import HaltError, Tape, UnrecordedError
from towpath.schemas.envelope import Envelope, Message, Part, Question, Task
from towpath.streams.observing import FALLING, HISTORY, PASSAGES
from towpath.streams.services import Services

ARGUMENT_CHARS = 200

RunChild = Callable[[Envelope], Awaitable[Message | None]]


def on_tape(services: Services, tape: Tape, run_child: RunChild | None = None) -> Services:
    """All but the model. With `run_child` the replies are new, so what comes of them is scanned as in a live run."""
    is_exact = run_child is None
    journal, vault = _Journal(tape, run_child), _Vault(tape) if is_exact else services.vault
    parts = {one.name: getattr(services.tool_calls, one.name) for one in dataclasses.fields(ToolCalls)}
    parts |= {"journal": journal, "vault": vault, "transcripts": services.transcripts}
    return dataclasses.replace(
        services,
        journal=journal,
        vault=vault,
        tool_calls=_ToolCalls(**parts, tape=tape, is_exact=is_exact),
        decisions=_Decisions(journal, services.transcripts, tape),
        track_record=_TrackRecord(tape),
        past_choices=lambda task, request: _PastChoices(services.store, services.keys, task, request, tape),
    )


class _Journal(Journal):
    """A run alone: nobody was there before it, its memory is in its opening, and a child reports as it is started."""

    def __init__(self, tape: Tape, run_child: RunChild | None) -> None:
        self._tape, self._run_child = tape, run_child
        self._reports: dict[str, Message] = {}
        self._halts: list[HaltError] = []

    async def intend(self, envelope: Envelope, call: str, nonce: str, *, may_start: bool, repeatable: bool) -> Reply:
        return Reply("go")

    async def settle(self, task: Task, call: str, result: bytes | None) -> Reply:
        return Reply("go")

    async def memory(self, conversation: str) -> list[bytes]:
        return []

    async def carried(self, conversation: str) -> bytes | None:
        return None

    async def spawn(self, child: Envelope, data: bytes) -> Reply:
        name = child.task.reports_as
        found = self._tape.report(asked_of(child.task.agent, child.messages), name)
        try:
            found = found or (await self._run_child(child) if self._run_child else None)
            if found is None or found.report is None:
                raise UnrecordedError(f"gives {child.task.agent} a task that it was not given then")
            # Its clock is not the recording's.
            self._reports[name] = replace(found, report=replace(found.report, name=name, parent_deadline=0))
        except HaltError as halt:  # raised once its siblings are done, so that none is left running
            self._halts.append(halt)
        return Reply("done")

    async def reports(self, parent: Task, names: Sequence[str]) -> list[bytes]:
        if self._halts:
            raise self._halts[0]
        return [InMemory.packed(self._reports[name]) if name in self._reports else b"" for name in names]


@dataclasses.dataclass(frozen=True)
class _ToolCalls(ToolCalls):
    """Authority, reviews and arguments are checked as ever. Only the call itself is looked up."""

    tape: Tape
    is_exact: bool
    verdicts: dict[str, Part | None] = dataclasses.field(default_factory=dict)

    async def make(
        self, envelope: Envelope, index: int, call: Part, grant: Grant, decision: Part | None, *, may_start: bool
    ) -> Message | Doubt:
        self.verdicts[call_name(envelope, index)] = decision
        return await super().make(envelope, index, call, grant, decision, may_start=may_start)

    async def _arguments(self, tenant: str, tool: Tool, call: Part, held: Container[str]) -> dict[str, Any]:
        """No value is revealed, so only the recording can say whether one was valid."""
        if not (tool.reveal and TOKEN.search(call.text)):
            return await super()._arguments(tenant, tool, call, ())
        if refusal := self.tape.refusal(call, unless_by_a_person=True):
            raise ToolError(refusal.parts[0].text)
        return {}

    async def _revealed(self, tenant: str, tool: Tool, call: Part, held: Container[str]) -> list[Entry]:
        return []

    async def _run(
        self, envelope: Envelope, name: str, tool: Tool, call: Part, arguments: dict[str, Any], grant: Grant
    ) -> Message | Doubt:
        if tool is not read_result and (found := self.tape.result(call, self.verdicts[name])):
            return found
        if tool in (read_result, write_note):  # they touch nothing but the transcript
            return await super()._run(envelope, name, tool, call, arguments, grant)
        raise UnrecordedError(f"calls {call.name}({call.text[:ARGUMENT_CHARS]}), which has no recorded result")

    async def _failure(self, task: Task, call: Part, error: ToolError, revealed: Sequence[Entry] = ()) -> Message:
        if not self.is_exact:
            return await super()._failure(task, call, error, revealed)
        # Its words were cleaned and scanned then. `read_result` fails after it has begun, and so is no refusal.
        found = self.tape.refusal(call) or (self.tape.result(call, None) if call.name == read_result.name else None)
        return found or result_of(call, str(error), failed=True)


@dataclasses.dataclass(frozen=True)
class _Decisions(Decisions):
    tape: Tape

    async def on(self, task: Task, questions: Sequence[Question]) -> dict[Question, Message]:
        found = {question: self.tape.decision(shown_for(question, self.tape.envelope)) for question in questions}
        return {question: decision for question, decision in found.items() if decision}


def shown_for(question: Question, envelope: Envelope) -> Part:
    return answer_in_question(envelope.proposal) if envelope.proposal else last_calls(envelope.messages)[question.call]


class _TrackRecord(TrackRecord):
    def __init__(self, tape: Tape) -> None:
        self._tape = tape

    async def accuracy(self, task: Task) -> float | None:
        found = self._tape.observed(HISTORY) or self._tape.observed(HISTORY, in_any_turn=True)
        return found[-1] if found else None

    async def note_verdict(self, task: Task, approved: bool, now_ms: int) -> None:
        """It was counted when it was given."""

    async def keeps_falling(self, task: Task, confidence: float, by: float, now_ms: int) -> bool:
        return bool(self._tape.observed(FALLING))


class _Vault(Vault):
    """It has no finder and no entries, so nothing can be scanned or stored through it."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape

    async def reveal(self, tenant: str, text: str, allowed: Container[str] | None) -> str:
        return text

    async def with_tokens(self, tenant: str, texts: Sequence[str], tokens: Iterable[str]) -> list[str]:
        swapped: dict[int, str] = dict([[], *self._tape.observed(PASSAGES)][-1])
        return [swapped.get(at, text) for at, text in enumerate(texts)]


@dataclasses.dataclass(frozen=True)
class _PastChoices(PastChoices):
    tape: Tape

    async def recall(self, results: Sequence[Large]) -> dict[str, list[str]]:
        return {one.result.label: paths for one in results if (paths := self.tape.keys_chosen(one.result))}

    async def keep(self, results: Sequence[Large], choices: Mapping[str, list[str]]) -> None:
        """No replayed run may depend on another."""
