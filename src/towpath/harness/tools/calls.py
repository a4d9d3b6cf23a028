"""One tool call, from a model's request to its recorded outcome."""

import asyncio
import dataclasses
import logging
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import msgspec
from msgspec.structs import replace

from towpath.agents.authority import VERDICTS
from towpath.errors import place_of
from towpath.harness.context.transcripts import Transcripts
from towpath.harness.delivery import identity
from towpath.harness.delivery.interrupts import Interrupts
from towpath.harness.delivery.journal import LEASE_S, Journal, Reply
from towpath.harness.guards.keys import Keys
from towpath.harness.guards.reading import TOKEN
from towpath.harness.guards.screen import Screen
from towpath.harness.guards.vault import Vault
from towpath.harness.guards.vault_entries import Entry
from towpath.harness.telemetry import traces
from towpath.harness.tools.active_content import inert_json
from towpath.harness.tools.cleaning import cleaned
from towpath.harness.tools.definition import Tool, ToolContext, ToolError
from towpath.harness.tools.entity_state import EntityState, read_state, record_of, write_state
from towpath.harness.tools.rereading import read_result, reread
from towpath.harness.tools.revealing import reveal_json
from towpath.harness.tools.structure import to_json
from towpath.schemas.envelope import Envelope, Kind, Message, Part, Role, Task

MAX_RESULT_CHARS = 20_000_000  # more is not even parsed
MAX_ERROR_CHARS = 1000
ERROR_CHARS_READ = 10_000
FRESH_INTENT_MS = LEASE_S * 1000 // 2

log = logging.getLogger("towpath")


class FencedError(Exception):
    """Another worker has taken the step over, so this one must not act."""


@dataclass(frozen=True, slots=True)
class Doubt:
    """A call that may or may not have had its effect."""

    why: str
    safe_to_repeat: bool = False


@dataclass(frozen=True, slots=True)
class Grant:
    """What a run's calls may use, besides its authority."""

    tools: Mapping[str, Tool]
    held: Container[str]  # the tokens that it may reveal
    flagged: bool  # it has read what may be an injection
    messages: Sequence[Message]
    max_prose_chars: int  # of each result
    revealed: Sequence[Entry] = ()  # to the one call that it is given for


def call_name(envelope: Envelope, index: int) -> str:
    """By place, since a model's own call ids may repeat."""
    return f"{envelope.usage.turns}.{index}"


def result_of(
    call: Part,
    text: str,
    *,
    failed: bool = False,
    flagged: bool = False,
    tokens: tuple[str, ...] = (),
    notice: str = "",
) -> Message:
    part = Part(
        kind=Kind.TOOL_RESULT, id=call.id, name=call.name, text=text, failed=failed, flagged=flagged, notice=notice
    )
    return Message(role=Role.TOOL, parts=(part,), tokens=tokens)


def not_made(call: Part, why: str) -> Message:
    return as_refusal(result_of(call, why, failed=True))


def as_refusal(result: Message) -> Message:
    return replace(result, parts=(replace(result.parts[0], refused=True),))


@dataclass(frozen=True, slots=True)
class ToolCalls:
    journal: Journal
    vault: Vault
    screen: Screen
    keys: Keys
    transcripts: Transcripts
    interrupts: Interrupts
    now_ms: Callable[[], int]
    random: Random
    state: EntityState
    settings: Mapping[str, Mapping[str, str]]

    async def reason_to_ask(self, task: Task, call: Part, grant: Grant) -> str:
        """Why a person must approve the call. Empty where none must, or where it could not run anyway."""
        try:
            tool = _permitted(grant.tools, call, task.authority)
            reason = _reason_to_ask(tool, task, grant)
            if reason:
                await self._arguments(task.tenant, tool, call, grant.held)
        except ToolError:
            return ""
        return reason

    async def make(
        self,
        envelope: Envelope,
        index: int,
        call: Part,
        grant: Grant,
        decision: Part | None,
        *,
        may_start: bool,
    ) -> Message | Doubt:
        """`decision` is a person's, on this very call. Without `may_start`, only an earlier outcome is looked up."""
        name = call_name(envelope, index)
        try:
            tool = _permitted(grant.tools, call, envelope.task.authority)
            decided = _as_decided(call, decision)
            arguments = await self._arguments(envelope.task.tenant, tool, decided, grant.held)
            revealed = await self._revealed(envelope.task.tenant, tool, decided, grant.held)
            if decision is None and _reason_to_ask(tool, envelope.task, grant):
                raise ToolError(f"{tool.name} was not run: nobody approved it.")
        except ToolError as refusal:
            # Before a rollout, or the loss of the vault, the same call may have been let through.
            reply = await self.journal.intend(envelope, name, "", may_start=False, repeatable=False)
            return await self._known(reply) or as_refusal(await self._failure(envelope.task, call, refusal))
        grant = dataclasses.replace(grant, revealed=revealed) if revealed else grant
        if tool.effect == "read" and tool.idempotent:
            return await self._run(envelope, name, tool, call, arguments, grant) if may_start else _not_run(call)

        reply = await self._intend(envelope, name, tool, may_start)
        if reply.verdict not in ("go", "unfinished"):
            return await self._known(reply, tool.idempotent) or _not_run(call)
        outcome = await self._run(envelope, name, tool, call, arguments, grant)
        if isinstance(outcome, Doubt):
            return outcome
        # This try had no effect, but the one before may have. Shared state would have remembered that one.
        if reply.verdict == "unfinished" and outcome.parts[0].failed and tool is not write_state:
            return Doubt("failed when it was repeated", safe_to_repeat=True)
        reply = await self.journal.settle(envelope.task, name, await self.transcripts.pack(outcome))
        return await self._known(reply) or outcome

    async def _known(self, reply: Reply, idempotent: bool = False) -> Message | Doubt | None:
        """What the journal says of an earlier try, if there was one."""
        if reply.verdict == "fenced":
            raise FencedError
        if reply.verdict == "stored":
            return await self.transcripts.unpack(reply.data)
        return Doubt("may have acted", idempotent) if reply.verdict == "unknown" else None

    async def _intend(self, envelope: Envelope, name: str, tool: Tool, may_start: bool) -> Reply:
        nonce = self.random.randbytes(8).hex()
        while True:
            asked_at = self.now_ms()
            reply = await self.journal.intend(envelope, name, nonce, may_start=may_start, repeatable=tool.idempotent)
            # A worker that was frozen while the answer travelled may have lost the step since, and asks again.
            if self.now_ms() - asked_at < FRESH_INTENT_MS:
                return reply

    async def _arguments(self, tenant: str, tool: Tool, call: Part, held: Container[str]) -> dict[str, Any]:
        try:
            arguments = msgspec.json.decode(call.text or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            raise ToolError(f"{tool.name} was not run. Its arguments must be one JSON object.") from None
        for name in tool.reveal & arguments.keys():
            arguments[name] = await reveal_json(self.vault, tenant, arguments[name], held)
            if any(token in held for token in TOKEN.findall(msgspec.json.encode(arguments[name]).decode())):
                raise ToolError("It was not run: the value behind one of its tokens is no longer known.")
        return tool.parse(arguments)

    async def _revealed(self, tenant: str, tool: Tool, call: Part, held: Container[str]) -> list[Entry]:
        arguments = msgspec.json.decode(call.text or "{}") if tool.reveal else {}
        tokens = [token for token in TOKEN.findall(to_json(list(map(arguments.get, tool.reveal)))) if token in held]
        return list((await self.vault.entries.read(tenant, tokens)).values()) if tokens else []

    async def _run(
        self, envelope: Envelope, name: str, tool: Tool, call: Part, arguments: dict[str, Any], grant: Grant
    ) -> Message | Doubt:
        task = envelope.task
        key = identity.idempotency_key(self.keys, task.first_run_id, name)
        with traces.calling(task, "execute_tool", "INTERNAL") as span:
            if span:
                traces.of_tool(span, tool.name, tool.effect)
            trace = traces.onward(task, span)
            context = ToolContext(key, task.run_id, task.tenant, task.agent, task.conversation, self.settings, trace)
            outcome = await self._outcome(envelope, context, tool, call, arguments, grant)
            if span and (isinstance(outcome, Doubt) or outcome.parts[0].failed):
                span.error = "outcome_unknown" if isinstance(outcome, Doubt) else "tool_error"
            return outcome

    async def _outcome(
        self, envelope: Envelope, context: ToolContext, tool: Tool, call: Part, arguments: dict[str, Any], grant: Grant
    ) -> Message | Doubt:
        task, reads = envelope.task, tool.effect == "read"
        # A write is not cut short by a cancel or the deadline: that would only make its outcome unknown.
        read_limit_s = min(tool.timeout_s, (envelope.deadline - self.now_ms()) / 1000)
        try:
            async with self.interrupts.within(task, read_limit_s) if reads else asyncio.timeout(tool.timeout_s):
                if tool in (read_result, read_state, write_state):
                    return await self._built_in(tool, context, call, arguments, grant)
                text = await tool.call(context, arguments)
        except ToolError as error:
            return await self._failure(task, call, error, grant.revealed)
        except (Exception, asyncio.CancelledError) as error:
            current = asyncio.current_task()
            if current and current.cancelling():
                raise
            why = "timed out" if isinstance(error, TimeoutError) else f"raised {type(error).__name__}"
            log.warning("tool %s %s in run %s%s", tool.name, why, task.run_id, place_of(error))
            return result_of(call, f"{tool.name} {why}.", failed=True) if reads else Doubt(why, tool.idempotent)
        if len(text) > MAX_RESULT_CHARS:
            return result_of(call, f"{tool.name} ran, but returned over {MAX_RESULT_CHARS} characters.", failed=reads)
        clean = await cleaned(self.vault, self.screen, task.tenant, text, grant.max_prose_chars, grant.revealed)
        return result_of(call, clean.text, flagged=clean.flagged, tokens=clean.tokens, notice=clean.notice)

    async def _built_in(
        self, tool: Tool, context: ToolContext, call: Part, arguments: dict[str, Any], grant: Grant
    ) -> Message:
        """What these give has been tokenised before."""
        if tool is read_result:
            text, notice = await asyncio.to_thread(reread, grant.messages, arguments)
            return result_of(call, text, notice=notice)
        tenant, entity = context.tenant, arguments["entity"]
        if tool is write_state:
            record = record_of(arguments["value"], grant.held, grant.flagged)
            version = await self.state.write(tenant, entity, record, arguments["version"], context.idempotency_key)
            return result_of(call, to_json({"written": True, "version": version}))
        version, record = await self.state.read(tenant, entity)
        text = inert_json(to_json({"version": version, "value": record.value}))
        flagged = record.flagged or await self.screen.flags_content(text)
        return result_of(call, text, flagged=flagged, tokens=record.tokens)

    async def _failure(self, task: Task, call: Part, error: ToolError, revealed: Sequence[Entry] = ()) -> Message:
        text = str(error).encode(errors="replace").decode()
        clean = await cleaned(self.vault, self.screen, task.tenant, text, ERROR_CHARS_READ, revealed)
        shown = clean.text if len(clean.text) <= MAX_ERROR_CHARS else f"{clean.text[: MAX_ERROR_CHARS - 1]}…"
        return result_of(call, shown, failed=True, flagged=clean.flagged, tokens=clean.tokens)


def _permitted(tools: Mapping[str, Tool], call: Part, authority: str) -> Tool:
    tool = tools.get(call.name)
    if tool is None:
        raise ToolError(f"There is no such tool. The tools are: {', '.join(tools) or 'none'}.")
    if VERDICTS[authority][tool.effect] == "deny":
        raise ToolError(f"{tool.name} was not run: this agent may only read.")
    return tool


def _reason_to_ask(tool: Tool, task: Task, grant: Grant) -> str:
    if VERDICTS[task.authority][tool.effect] == "review":
        return f"{tool.name} has the effect {tool.effect}, and the agent is {task.authority}."
    if grant.flagged and tool.effect != "read":
        return f"{tool.name} writes, and the run has read text that may be an injection."
    return ""


def _as_decided(call: Part, decision: Part | None) -> Part:
    if decision and decision.kind not in (Kind.APPROVED, Kind.CORRECTED):
        raise ToolError(f"{call.name} was not run: a person rejected the call. {decision.text}".strip())
    return replace(call, text=decision.text) if decision and decision.kind == Kind.CORRECTED else call


def _not_run(call: Part) -> Message:
    return not_made(call, f"{call.name} was not run: the run is over.")
