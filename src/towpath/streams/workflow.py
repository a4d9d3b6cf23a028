"""A workflow: plan, execute, criticise, synthesize. No phase begins until the one before it has passed.

It is run from the top at each waking. What is done is in the transcript, so it comes at once to what is not.
"""

from collections.abc import Mapping

import msgspec

from towpath.agents.definition import Agent, Workflow
from towpath.agents.teams import EXECUTOR, critic_of
from towpath.harness.context.transcripts import question_of
from towpath.harness.grounding.abstentions import ABSTENTION
from towpath.harness.teams.critiques import Critique, question_for_critic, read_critique, with_agreement
from towpath.harness.teams.plans import Plan, SubTask, read_plan
from towpath.harness.teams.reports import carried_over
from towpath.schemas.envelope import Citation, Ending, Envelope, Message, Role
from towpath.schemas.public import Status
from towpath.streams.crew import Assignment, Crew, report_in
from towpath.streams.moves import breach, end, hand_in, is_spent
from towpath.streams.remembering import with_memory
from towpath.streams.services import Services

TRIES = 3  # of a plan, and of each sub-task
PLANNER_SHARE, EXECUTORS_SHARE, CRITIC_SHARE = 0.2, 0.6, 0.4
CLEARLY_BETTER = 0.1  # of confidence, for one of two conflicting findings to stand
TASKS_NAMED, NAMED_CHARS = 5, 200

Reports = dict[str, Message]  # by sub-task


async def advance(envelope: Envelope, services: Services, agent: Agent, workflow: Workflow) -> Envelope:
    task = envelope.task
    messages = await services.transcripts.load(envelope)
    if (task.conversation_key or task.subject_key) and not any(one.role in _REMEMBERED for one in messages):
        envelope = await with_memory(envelope, services)
        messages = await services.transcripts.load(envelope)
    crew = Crew(envelope, messages, services)
    moved = await _Phases(crew, agent, workflow, services.project.agents).run()
    # A phase that could not be paid for has failed, and the limit is the cause to give.
    limit = breach(crew.envelope, services) if moved.ending and is_spent(crew.envelope) else None
    return end(crew.envelope, limit) if limit else moved


_REMEMBERED = (Role.MEMORY, Role.BACKGROUND)
_NOT_TRIED_AGAIN = (Status.NEEDS_INPUT, Status.REFUSED, Status.CANCELLED)


class _Phases:
    """Each gives an envelope where the run can go no further now: it is parked, or has ended."""

    def __init__(self, crew: Crew, agent: Agent, workflow: Workflow, agents: Mapping[str, Agent]) -> None:
        self._crew, self._agent, self._workflow = crew, agent, workflow
        self._executors = {name: agents[name].description for name in workflow.executors or [agent.name + EXECUTOR]}
        self._question = question_of(crew.messages)
        self._memory = tuple(message for message in crew.messages if message.role in _REMEMBERED)

    async def run(self) -> Envelope:
        plan = await self._plan()
        if isinstance(plan, Envelope):
            return plan
        reports: Reports = {}
        advice = dict.fromkeys(plan.tasks, "")
        for attempt in range(1, TRIES + 1):
            if not await self._execute(plan, reports, advice, attempt):
                return self._crew.envelope
            advice = {name: "" for name in plan.tasks if not _is_answer(reports.get(name))}
            if not advice:
                critique = await self._criticise(plan, reports, attempt)
                if isinstance(critique, Envelope):
                    return critique
                if not (advice := critique.rejected):
                    return await self._synthesize(plan, reports, critique)
            # Doing a sub-task again would repeat what it did, and asking again does not help one that lacks input.
            again = [report_in(reports[name]) for name in plan.with_dependents(advice) if name in reports]
            if any(one.acted or one.ending.status in _NOT_TRIED_AGAIN for one in again):
                break
        return self._unsettled(plan, reports, list(advice))

    async def _plan(self) -> Plan | Envelope:
        most, planner = self._agent.limits.fan_out, self._workflow.planner or f"{self._agent.name}.planner"
        asked = {"request": self._question, "agents": self._executors, "most_sub_tasks": most}
        for attempt in range(1, TRIES + 1):
            text = msgspec.json.encode(asked).decode()
            reports = await self._crew.gather(
                [Assignment(f"plan-{attempt}", planner, text, PLANNER_SHARE, self._memory)]
            )
            if reports is None:
                return self._crew.envelope
            ending = report_in(reports[0]).ending
            if ending.status != Status.ANSWERED:
                return self._hand_in(ending)
            plan = read_plan(ending.data or "", list(self._executors), most)
            if isinstance(plan, Plan):
                return plan
            asked |= {"your_last_plan_was_refused": plan}
        return self._unsure("I could not make a sound plan. Please give more detail.")

    async def _execute(self, plan: Plan, reports: Reports, advice: Mapping[str, str], attempt: int) -> bool:
        """Only what was sent back is done again, with whatever rested on it."""
        due = plan.with_dependents(advice)
        for name in due:
            reports.pop(name, None)
        for wave in plan.waves:
            ready = [t for t in wave if t.id in due and all(_is_answer(reports.get(name)) for name in t.after)]
            share = EXECUTORS_SHARE / max(1, len(plan.tasks) - len(reports))
            found = await self._crew.gather(
                [_assignment(t, reports, advice.get(t.id, ""), attempt, share) for t in ready]
            )
            if found is None:
                return False
            reports |= {task.id: report for task, report in zip(ready, found, strict=True)}
        return True

    async def _criticise(self, plan: Plan, reports: Reports, attempt: int) -> Critique | Envelope:
        text = question_for_critic({name: (t.task, report_in(reports[name]).ending) for name, t in plan.tasks.items()})
        found = await self._crew.gather([Assignment(f"critique-{attempt}", critic_of(self._agent), text, CRITIC_SHARE)])
        if found is None:
            return self._crew.envelope
        critique = read_critique(report_in(found[0]).ending, list(plan.tasks))
        return critique or self._unsure("what was found could not be checked. Please try again.")

    async def _synthesize(self, plan: Plan, reports: Reports, critique: Critique) -> Envelope:
        scores = {name: report_in(report).ending.confidence or 0 for name, report in reports.items()}
        for pair in critique.conflicts:
            weaker, stronger = sorted(pair, key=scores.__getitem__)
            if round(scores[stronger] - scores[weaker], 3) < CLEARLY_BETTER:
                return self._both_sides([reports[name] for name in pair])
        overruled = plan.with_dependents({min(pair, key=scores.__getitem__) for pair in critique.conflicts})
        kept = [name for name in plan.tasks if name not in overruled]
        if not kept:
            return self._both_sides([reports[name] for name in critique.conflicts[0]])
        evidence, texts = carried_over([reports[name] for name in kept])
        findings = [f"{plan.tasks[name].task}\n{text}" for name, text in zip(kept, texts, strict=True)]
        synthesizer = self._workflow.synthesizer or f"{self._agent.name}.synthesizer"
        text = _with_findings(self._question, findings)
        found = await self._crew.gather([Assignment("synthesis", synthesizer, text, 1, (evidence, *self._memory))])
        if found is None:
            return self._crew.envelope
        ending = report_in(found[0]).ending
        if ending.status == Status.ANSWERED and not ending.reviewed:
            ending = with_agreement(ending, sum(critique.agreement[name] for name in kept) / len(kept))
        return self._hand_in(ending)

    def _both_sides(self, reports: list[Message]) -> Envelope:
        evidence, (one, other) = carried_over(reports)
        cited = tuple(
            Citation(document_id=part.name, chunk_id=part.id, quote=quote, label=part.label)
            for part in evidence.parts
            for quote in part.text.splitlines()
        )
        text = f"two findings conflict, on evidence that is as good. One: {one} The other: {other}"
        ending = Ending(status=Status.NEEDS_INPUT, text=f"{ABSTENTION}: {text}", citations=cited)
        if self._agent.answer.when_unsure == "review" or self._agent.answer.always_review:
            return self._hand_in(ending, "Two findings conflict.")
        return end(self._crew.envelope, ending)

    def _unsettled(self, plan: Plan, reports: Reports, names: list[str]) -> Envelope:
        def told(name: str) -> str:
            report = report_in(reports[name])
            fate = "the critic rejected it" if _is_answer(reports[name]) else report.ending.status.replace("_", " ")
            return f'"{plan.tasks[name].task[:NAMED_CHARS]}" ({fate}{", and it may have acted" * report.acted})'

        tried = [name for name in names if name in reports]
        return self._unsure(f"these parts could not be settled: {'; '.join(map(told, tried[:TASKS_NAMED]))}.")

    def _unsure(self, why: str) -> Envelope:
        return self._hand_in(Ending(status=Status.NEEDS_INPUT, text=f"{ABSTENTION}: {why}"))

    def _hand_in(self, ending: Ending, reason_to_review: str = "") -> Envelope:
        return hand_in(self._crew.envelope, ending, self._agent.answer, reason_to_review)


def _assignment(task: SubTask, reports: Reports, advice: str, attempt: int, share: float) -> Assignment:
    evidence, findings = carried_over([reports[name] for name in task.after])
    text = _with_findings(task.task, findings) + (f"\n\nAn earlier answer was sent back: {advice}" if advice else "")
    return Assignment(f"task-{attempt}-{task.id}", task.agent, text, share, (evidence,) if evidence.parts else ())


def _with_findings(text: str, findings: list[str]) -> str:
    return "\n\n".join([text, "What has been found so far:", *findings]) if findings else text


def _is_answer(message: Message | None) -> bool:
    return message is not None and report_in(message).ending.status == Status.ANSWERED
