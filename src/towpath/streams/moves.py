"""What a stage can do with a run: send it on, park it or end it. And the limits that end it."""

from typing import Any

from msgspec.structs import replace

from towpath.agents.definition import Agent, AnswerRules
from towpath.schemas.envelope import Ending, Envelope, Fault, Task, Wait
from towpath.schemas.public import Status
from towpath.streams.services import Services
from towpath.topology.routes import ASSEMBLE, AUDIT, INFER, RETRIEVE, TOOL, VALIDATE

TRAIL_STAGES = 32
FIRST_RETRY_S = 1.0
LONGEST_RETRY_S = 30.0


def go(envelope: Envelope, stage: str, **changes: Any) -> Envelope:
    return replace(envelope, stage=stage, trail=with_stage(envelope.trail, envelope.stage), **changes)


def with_stage(trail: str, stage: str) -> str:
    if trail.count(" ") >= TRAIL_STAGES - 1:
        trail = trail.partition(" ")[2]
    return f"{trail} {stage}" if trail else stage


def end(envelope: Envelope, ending: Ending) -> Envelope:
    return go(envelope, AUDIT, ending=ending)


def first_stage(agent: Agent) -> str:
    if agent.workflow:
        return TOOL
    return RETRIEVE if agent.knowledge or agent.examples else ASSEMBLE


def cost_limit_micros(agent: Agent) -> int:
    """0 where it has none."""
    return round((agent.limits.cost or 0) * 1_000_000)


def with_limits(task: Task, agent: Agent) -> Task:
    """Of a run that works for no other."""
    limits = agent.limits
    return replace(
        task,
        authority=agent.authority,
        max_depth=limits.depth,
        max_turns=limits.turns,
        max_tokens=limits.tokens,
        max_cost_micros=cost_limit_micros(agent),
    )


def hand_in(envelope: Envelope, ending: Ending, rules: AnswerRules, reason_to_review: str = "") -> Envelope:
    """Another run's outcome, as this one's own. A doubt is in a model's words too, so `always_review` covers it."""
    is_reviewed = reason_to_review or (rules.always_review and ending.status == Status.NEEDS_INPUT)
    if ending.status == Status.ANSWERED or is_reviewed:
        return go(envelope, VALIDATE, proposal=ending, note=reason_to_review)
    return end(envelope, replace(ending, dead_letter=False))


def failure(envelope: Envelope, code: str, why: str, *, dead_letter: bool = False) -> Ending:
    fault = Fault(code=code, stage=envelope.stage, retryable=dead_letter)
    return Ending(status=Status.FAILED, text=why, error=fault, dead_letter=dead_letter)


def cancellation(envelope: Envelope) -> Ending:
    return Ending(status=Status.CANCELLED, text=f"The run was cancelled. {envelope.note}".strip())


def expiry(envelope: Envelope) -> Ending:
    fault = Fault(code="expired", stage=envelope.stage, retryable=not envelope.in_doubt)
    return Ending(status=Status.EXPIRED, text=f"The run's time ran out. {envelope.note}".strip(), error=fault)


def breach(envelope: Envelope, services: Services) -> Ending | None:
    """The ending that a limit forces. An answer that is paid for may still be checked when the budget is spent."""
    task, usage = envelope.task, envelope.usage
    if services.interrupts.is_cancelled(task):
        return cancellation(envelope)
    if services.now_ms() >= envelope.deadline:
        return expiry(envelope)
    if envelope.stage in (ASSEMBLE, INFER, TOOL):
        if usage.turns >= task.max_turns and not envelope.errand_for:
            return failure(envelope, "turn_limit", f"The agent used its {task.max_turns} turns without answering.")
        if usage.tokens >= task.max_tokens:
            return failure(envelope, "token_limit", f"The agent used its {task.max_tokens} tokens without answering.")
        if usage.cost_micros >= task.max_cost_micros > 0:
            return failure(
                envelope, "cost_limit", f"The agent used its ${task.max_cost_micros / 1e6:g} without answering."
            )
    return None


def is_spent(envelope: Envelope) -> bool:
    task, usage = envelope.task, envelope.usage
    return usage.tokens >= task.max_tokens or usage.cost_micros >= task.max_cost_micros > 0


def can_pay(envelope: Envelope) -> bool:
    """For another turn."""
    return envelope.usage.turns < envelope.task.max_turns and not is_spent(envelope)


def retry_later(envelope: Envelope, services: Services, note: str, after_s: float = 0) -> Envelope:
    backoff_s = min(LONGEST_RETRY_S, FIRST_RETRY_S * 2 ** min(envelope.retries, 10))
    delay_s = max(after_s, backoff_s / 2) + services.random.uniform(0, backoff_s / 2)
    wake_at = min(envelope.deadline, services.now_ms() + int(delay_s * 1000))
    return replace(envelope, waits_for=Wait.RETRY, wake_at=wake_at, retries=envelope.retries + 1, note=note)


def await_person(envelope: Envelope, services: Services, note: str) -> Envelope:
    review_by = envelope.review_by or services.now_ms() + int(services.project.settings.delivery.review_wait * 1000)
    return await_event(replace(envelope, review_by=review_by), services, Wait.REVIEW, review_by, note)


def await_event(envelope: Envelope, services: Services, waits_for: str, wake_at: int, note: str) -> Envelope:
    """The run's own clock stops: what is left of its time is kept beyond `wake_at`."""
    deadline = wake_at + max(0, envelope.deadline - services.now_ms())
    return replace(envelope, waits_for=waits_for, wake_at=wake_at, deadline=deadline, note=note)


def without_questions(envelope: Envelope) -> Envelope:
    """Once nothing waits for a person any more."""
    return replace(envelope, questions=(), proposal=None, in_doubt=(), review_by=0, retries=0, note="")


def woken(parked: Envelope, now_ms: int) -> Envelope:
    """Back at the stage that parked it, which ends it if it has been cancelled or its time is up."""
    if parked.waits_for == Wait.RETRY:
        deadline = parked.deadline
    elif now_ms >= parked.wake_at and parked.waits_for in (Wait.TURN, Wait.REVIEW):
        deadline = 0  # past on any worker's clock
    else:
        deadline = now_ms + (parked.task.ttl_ms if parked.waits_for == Wait.TURN else parked.deadline - parked.wake_at)
    resumed_at = now_ms if parked.waits_for == Wait.PAUSE else parked.resumed_at
    return replace(parked, waits_for="", wake_at=0, deadline=deadline, held_by="", resumed_at=resumed_at)
