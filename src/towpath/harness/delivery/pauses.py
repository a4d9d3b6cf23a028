"""Paused agents and sources. pauses.lua says what is stored, and holding.lua what becomes of their runs."""

from functools import lru_cache
from importlib import resources
from typing import Literal

import msgspec
from msgspec.structs import replace

from towpath.connectors.codec import Codec
from towpath.connectors.log import Log
from towpath.connectors.store import Store
from towpath.harness.audit.chain import AuditLog
from towpath.harness.delivery.status import moment
from towpath.schemas.envelope import Task
from towpath.schemas.records import Case
from towpath.settings.fields import owner_of
from towpath.settings.healing import Isolation

PAUSE, INCIDENT = "pause", "incident"  # kinds of audit event, and of case
WRITE_EVERY_S = 5

_SCRIPT = resources.files(__package__).joinpath("pauses.lua").read_text("utf-8")
_COUNT_HELD = """
local held, count = P .. 'held:' .. ARGV[1], 0
for _, queue in ipairs(redis.call('SMEMBERS', held)) do count = count + redis.call('ZCARD', held .. ' ' .. queue) end
return count
"""

Kind = Literal["agent", "source"]


class Pause(msgspec.Struct, frozen=True, kw_only=True):
    kind: Kind
    name: str
    tenant: str = ""  # of an agent that is paused for one tenant alone
    isolated: bool = False  # by Towpath, because its runs kept failing validation
    reason: str = ""
    by: str = ""
    run_id: str = ""  # of the failure that isolated it
    since_ms: int
    held: int = 0  # runs; turns that are queued behind them are not counted

    @property
    def scope(self) -> str:
        return f"{self.kind}:{self.name}{'@' if self.tenant else ''}{self.tenant}"

    @property
    def notice(self) -> str:
        """For callers, who are not told an operator's reason."""
        state = "isolated, because its answers kept failing validation" if self.isolated else "paused"
        return f"The {self.kind} `{self.name}` is {state}."


class Change(msgspec.Struct, frozen=True):
    act: Literal["paused", "isolated", "resumed"]
    by: str
    pause: Pause


def scopes_of(task: Task) -> str:
    """The pauses that would hold the run: those of its source, its agent, and the agents that it works for."""
    return _scopes(task.source, task.tenant, task.agent, task.path)


@lru_cache(4096)
def _scopes(source: str, tenant: str, agent: str, path: tuple[str, ...]) -> str:
    owners = dict.fromkeys(map(owner_of, (agent, *path)))
    return " ".join([*(f"agent:{one}@{tenant} agent:{one}" for one in owners), f"source:{source}"])


def health_of(task: Task) -> tuple[str, str]:
    """Whose count of failures the run belongs to, and who sent it."""
    return f"{task.agent}@{task.tenant}", task.authors[0] if task.authors else task.source


async def read_pauses(store: Store) -> list[Pause]:
    """Oldest first."""
    pauses = [msgspec.json.decode(one, type=Pause) for one in await store.command("HVALS", f"{store.prefix}pauses")]
    pauses.sort(key=lambda one: one.since_ms)
    return [replace(one, held=await store.run(_COUNT_HELD, one.scope)) for one in pauses]


async def any_since(store: Store, since_ms: int) -> bool:
    """Whether anything has been paused at some time since then."""
    if await store.command("EXISTS", f"{store.prefix}pauses", f"{store.prefix}resuming"):
        return True
    return int(await store.command("GET", f"{store.prefix}pauses:changed") or 0) >= since_ms


async def apply(store: Store, change: Change, at_ms: int, *, is_restored: bool = False) -> bool:
    """False if it changes nothing."""
    pause = b"" if change.act == "resumed" else msgspec.json.encode(change.pause)
    to_write = b"" if is_restored else msgspec.json.encode(change)
    return bool(await store.run(_SCRIPT, "change", change.pause.scope, at_ms, pause, to_write))


async def count_failure(store: Store, task: Task, rules: Isolation, now_ms: int) -> bool:
    """Of a run whose every draft was rejected. Says whether that isolated its agent, for its tenant."""
    pause = Pause(
        kind="agent",
        name=owner_of(task.agent),
        tenant=task.tenant,
        isolated=True,
        reason=f"At least {rules.after} runs of `{task.agent}` in a row failed validation.",
        by="towpath",
        run_id=task.run_id,
        since_ms=now_ms,
    )
    change = Change("isolated", pause.by, pause)
    isolating = pause.scope, now_ms, msgspec.json.encode(pause), msgspec.json.encode(change)
    health, sender = health_of(task)
    case = task.conversation_key or task.subject_key or (*task.ancestors, task.first_run_id)[0]
    counting = health, task.run_id, case, sender, rules.after, int(rules.lasting * 1000)
    return bool(await store.run(_SCRIPT, "failed", *isolating, *counting))


async def write_changes(store: Store, audit_log: AuditLog, log: Log, codec: Codec, cases: str) -> None:
    """To the audit log, and to the cases, where a rebuild finds them. Writing one twice gives the same bytes."""
    unwritten = f"{store.prefix}pauses:unwritten"
    found = await store.command("HGETALL", unwritten)
    for at, data in zip(found[::2], found[1::2], strict=True):
        change, when = msgspec.json.decode(data, type=Change), moment(int(at))
        pause, kind, chain = change.pause, INCIDENT if change.act == "isolated" else PAUSE, f"pause-{int(at)}"
        await audit_log.append(chain, audit_log.event(chain, kind, when, [data]))
        case = Case(
            id=chain,
            kind=kind,
            at=when,
            run_id=pause.run_id,
            tenant=pause.tenant,
            agent=pause.name if pause.kind == "agent" else "",
            request="",
            proposed=data.decode(),
            verdict=change.act,
            by=change.by,
            text=pause.reason,
        )
        await log.send(cases, chain.encode(), codec.encode(case, cases))
        await store.command("HDEL", unwritten, at)
