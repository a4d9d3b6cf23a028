"""Runs that work for another: starting them within its limits, and joining their reports.

A stage asks for the same work each time that it is woken, and finds more of it done. A child's run id derives from its
parent's and from the assignment's name, so asking again starts nothing twice.
"""

import asyncio
import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from towpath.agents.authority import VERDICTS
from towpath.harness.context.transcripts import ACTED, drawn_from
from towpath.harness.delivery import identity
from towpath.harness.delivery.journal import OVERDUE_AFTER_MS
from towpath.schemas.envelope import Ending, Envelope, Fault, Message, Part, Report, Role, Task, Wait
from towpath.schemas.public import Status
from towpath.streams.moves import await_event, cost_limit_micros, end, failure, first_stage, go, is_spent
from towpath.streams.services import Services
from towpath.streams.waiting import FIRST_LOOK_S
from towpath.topology.routes import SANITIZE

TIME_SHARE = 0.8  # of what its parent has left, which must then answer
LOOK_AGAIN_MS = 600_000  # at children that outlast their own deadline, as one in review does
BUDGET_SPENT = "budget_spent"


@dataclasses.dataclass(frozen=True, slots=True)
class Assignment:
    name: str  # unique in the run
    agent: str
    text: str
    share: float  # of the tokens and the money that its parent has left
    context: tuple[Message, ...] = ()
    is_delegation: bool = False  # an agent's own critic, planner and executors use up none of its depth
    is_tool_call: bool = False  # a model chose its task with the transcript in view, and is told how it ended


class Crew:
    def __init__(self, envelope: Envelope, messages: Sequence[Message], services: Services) -> None:
        self.envelope, self.messages, self._services = envelope, list(messages), services
        self._follows_writes = ACTED in messages
        self._joined: dict[str, Message] = {}
        for message in messages:
            if message.role == Role.REPLY:  # what came before was reported to the run that this one continues
                self._joined.clear()
            elif message.report:
                self._joined[message.report.name] = message

    async def gather(self, assignments: Sequence[Assignment], block_s: float = 0) -> list[Message] | None:
        """Their reports, which are then in the transcript and paid for. With None, `envelope` is parked or ended.

        A spent budget ends the run with a dead letter. Its redrive asks again only for what could not be paid for.
        """
        task, latest = self.envelope.task, [self._latest(one) for one in assignments]
        due = [one for one in latest if one.name not in self._joined]
        if due and not await self._collect(due, block_s):
            return None
        unpaid = next((self._joined[one.name] for one in due if self._is_unpaid(one)), None)
        if unpaid is None:
            return [self._joined[one.name] for one in latest]
        if task.follows and unpaid.at < task.admitted_at:  # a replay of a redrive meets the earlier attempts' too
            return await self.gather(assignments, block_s)
        why = report_in(unpaid).ending.text
        self.envelope = end(self.envelope, failure(self.envelope, BUDGET_SPENT, why, dead_letter=True))
        return None

    def _latest(self, one: Assignment) -> Assignment:
        while self._is_unpaid(one):
            one = dataclasses.replace(one, name=f"{one.name}+")
        return one

    def _is_unpaid(self, one: Assignment) -> bool:
        """Whether one of the project's budgets stopped it, and it can safely be asked again."""
        if one.is_tool_call or one.name not in self._joined:
            return False
        report = report_in(self._joined[one.name])
        error = report.ending.error
        return error is not None and error.code == BUDGET_SPENT and error.retryable and not report.acted

    async def _collect(self, assignments: Sequence[Assignment], block_s: float) -> bool:
        """False where it has parked the run."""
        refused = {one.name: refusal for one in assignments if (refusal := self._refusal(one))}
        started = [one for one in assignments if one.name not in refused]
        reports = await self._reports(started)
        if len(reports) < len(started):
            children = [await self._child(one) for one in started if one.name not in reports]
            ended = {child.task.reports_as for child in await self._start(children)}
            # Read again, since a child reports before it ends. One that has ended and is missing has lost its report.
            reports = {one.name: self._failed(one, "report_lost") for one in started if one.name in ended}
            reports |= await self._reports_within(started, 0 if ended else block_s)
            if len(reports) < len(started):
                self._park(children)
                return False
        reports |= refused
        await self._join([reports[one.name] for one in assignments])
        return True

    def _refusal(self, one: Assignment) -> Message | None:
        task = self.envelope.task
        if one.agent in (*task.path, task.agent):
            return self._failed(one, "delegation_cycle")
        if is_spent(self.envelope):  # a child's first call is made whatever it may cost
            return self._failed(one, BUDGET_SPENT)
        return None if one.agent in self._services.briefings.current else self._failed(one, "unknown_agent")

    def _failed(self, one: Assignment, code: str) -> Message:
        ending = Ending(status=Status.FAILED, text=_FAILURES[code], error=Fault(code=code, stage=self.envelope.stage))
        acted = code == "report_lost" and self._authority(one) != "advisory"
        report = Report(name=one.name, agent=one.agent, ending=ending, acted=acted)
        return Message(role=Role.REPORT, report=report)

    def _authority(self, one: Assignment) -> str:
        """Work that starts over cannot know what the run that this one continues has written, so a person is asked."""
        own = self._services.brief(one.agent).agent.authority
        most = "supervised" if self._follows_writes and not one.is_tool_call else own
        return min(self.envelope.task.authority, own, most, key=list(VERDICTS).index)

    async def _reports(self, assignments: Sequence[Assignment]) -> dict[str, Message]:
        services, names = self._services, [one.name for one in assignments]
        found = zip(names, await services.journal.reports(self.envelope.task, names) if names else (), strict=True)
        return {name: await services.transcripts.unpack(data) for name, data in found if data}

    async def _reports_within(self, assignments: Sequence[Assignment], limit_s: float) -> dict[str, Message]:
        for _ in range(int(limit_s / FIRST_LOOK_S)):
            if all(await self._services.journal.reports(self.envelope.task, [one.name for one in assignments])):
                break
            await asyncio.sleep(FIRST_LOOK_S)
        return await self._reports(assignments)

    async def _child(self, one: Assignment) -> Envelope:
        """It gets no more than its parent has, of anything."""
        services, parent, usage = self._services, self.envelope.task, self.envelope.usage
        agent, now = services.brief(one.agent).agent, services.now_ms()
        left_ms = self.envelope.deadline - now
        ttl_ms = max(1, int(min(agent.limits.ttl * 1000, left_ms * TIME_SHARE)))
        lent_micros = parent.max_cost_micros and max(1, int((parent.max_cost_micros - usage.cost_micros) * one.share))
        run_id = identity.child_id(services.keys, parent.first_run_id, one.name)
        task = Task(
            run_id=run_id,
            first_run_id=run_id,
            request_id=f"{parent.request_id}/{one.name}",
            tenant=parent.tenant,
            agent=agent.name,
            source=parent.source,
            position=parent.position,
            traceparent=parent.traceparent,
            tracestate=parent.tracestate,
            authors=parent.authors,
            path=(*parent.path, parent.agent),
            ancestors=(*parent.ancestors, parent.run_id),
            reports_to=parent.first_run_id,
            reports_as=one.name,
            slack_ms=left_ms - ttl_ms,
            setup=services.briefings.current[agent.name],
            batch=parent.batch,
            admitted_at=now,
            ttl_ms=ttl_ms,
            authority=self._authority(one),
            max_depth=min(parent.max_depth + (not one.is_delegation), len(parent.ancestors) + 1 + agent.limits.depth),
            max_turns=agent.limits.turns,
            max_tokens=max(1, min(agent.limits.tokens, int((parent.max_tokens - usage.tokens) * one.share))),
            max_cost_micros=min(filter(None, (cost_limit_micros(agent), lent_micros)), default=0),
        )
        asked = drawn_from(self.messages, Role.USER, [Part(text=one.text)])
        child = Envelope(task=task, stage=SANITIZE, deadline=now + ttl_ms)
        return go(await services.transcripts.extended(child, asked, *one.context), first_stage(agent))

    async def _start(self, children: Sequence[Envelope]) -> list[Envelope]:
        """Gives those that have already ended."""
        services = self._services

        async def start(child: Envelope) -> bool:
            data = services.codec.encode(child, services.topic_of(child))
            verdict, first = await services.journal.spawn(child, data)
            if verdict == "go":
                if first:  # with the deadline and the budget that it was first given
                    child, data = await services.codec.decode(first, Envelope), first
                topic = services.topic_of(child)
                partition = services.log.partition_for(topic, child.task.run_id.encode())
                await services.log.send(topic, child.message_id.encode(), data, partition=partition)
                await services.announce(child)  # only now: a rebuild takes an announced run to be on its way
            return verdict == "done"

        ended = await asyncio.gather(*map(start, children))
        return [child for child, has_ended in zip(children, ended, strict=True) if has_ended]

    def _park(self, children: Sequence[Envelope]) -> None:
        """The last report wakes it. The timer is for one that is lost."""
        now = self._services.now_ms()
        wake_at = min(max(child.deadline for child in children) + OVERDUE_AFTER_MS, now + LOOK_AGAIN_MS)
        note = f"Waiting for {', '.join(dict.fromkeys(child.task.agent for child in children))}."
        self.envelope = await_event(self.envelope, self._services, Wait.CHILDREN, wake_at, note)

    async def _join(self, reports: Sequence[Message]) -> None:
        """The parent's clock stood still. It now owes the time that its children ran, but not their wait for people."""
        usage = self.envelope.usage
        for message in reports:
            usage = usage.plus(message.usage, turns=0) if message.usage else usage
        deadlines = [m.report.parent_deadline for m in reports if m.report and m.report.parent_deadline]
        held_ms = max(0, self.envelope.resumed_at - max(m.at for m in reports))  # by a pause, since they reported
        deadline = min(self.envelope.deadline, max(deadlines, default=self.envelope.deadline) + held_ms)
        paid = replace(self.envelope, usage=usage, deadline=deadline, note="")
        self.envelope = await self._services.transcripts.extended(paid, *reports)
        self.messages += reports
        self._joined |= {report_in(message).name: message for message in reports}


def report_in(message: Message) -> Report:
    assert message.report is not None
    return message.report


_FAILURES = {
    "delegation_cycle": "It was not asked, since this task came from it.",
    BUDGET_SPENT: "It was not asked, since the run's budget is spent.",
    "unknown_agent": "This worker has no such agent.",
    "report_lost": "It ended, but its report was lost. It may have acted.",
}
