"""What waits for a person, and their decision on it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from towpath.backend import Backend, wall_clock_ms
from towpath.errors import ProjectError
from towpath.harness.context.transcripts import held_in, last_calls, question_of, tokens_held
from towpath.harness.delivery.status import moment
from towpath.harness.grounding.answers import MAX_ANSWER_CHARS, draft_of
from towpath.harness.review.decisions import answer_in_question
from towpath.harness.tools.definition import ToolError
from towpath.harness.tools.revealing import reveal_json
from towpath.schemas.envelope import Envelope, Kind, Message, Part, Question, Role
from towpath.schemas.public import Status
from towpath.service import runs
from towpath.service.callers import RefusedError
from towpath.service.recordings import record_event

if TYPE_CHECKING:
    from towpath.project import Project

RUNS_AT_ONCE = 500
MAX_NAME_CHARS = 200
VERDICTS = (Kind.APPROVED, Kind.REJECTED, Kind.CORRECTED)
# A run that one decision has woken shows as running until it finds that others are open.
MAY_WAIT = (Status.IN_REVIEW, Status.RUNNING)


@dataclass(frozen=True, slots=True)
class Review:
    question: Question
    envelope: Envelope
    messages: tuple[Message, ...]

    @property
    def id(self) -> str:
        return self.question.id

    @property
    def subject(self) -> Part:
        """The call, or with no name the answer."""
        if self.envelope.proposal:
            return answer_in_question(self.envelope.proposal)
        return last_calls(self.messages)[self.question.call]

    @property
    def held(self) -> set[str]:
        return tokens_held(self.messages)

    @property
    def expires_at(self) -> datetime:
        return moment(self.envelope.review_by)

    def facts(self) -> dict[str, Any]:
        """Arguments are given as the tool will read them, not as the model spelt them."""
        task, subject, answer = self.envelope.task, self.subject, self.envelope.proposal
        facts = {
            "id": self.id,
            "run_id": task.run_id,
            "request_id": task.request_id,
            "tenant": task.tenant,
            "agent": task.agent,
            "reason": self.question.reason,
            "expires_at": self.expires_at,
            "request": question_of(self.messages),
        }
        if answer is None:
            return facts | {"tool": subject.name, "arguments": msgspec.json.decode(subject.text or "{}")}
        failed = self.messages[-1].of(Kind.CLAIM)
        return facts | {
            "answer": answer.text,
            "data": answer.data and msgspec.json.decode(answer.data),
            "citations": answer.citations,
            "confidence": answer.confidence,
            "signals": {signal.name: signal.value for signal in answer.signals},
            "failed_claims": [{"text": part.text, "verdict": part.name} for part in failed],
        }


async def waiting(backend: Backend) -> list[Review]:
    """Oldest first."""
    return await of_runs(backend, [run.run_id for run in await runs.latest(backend) if run.status in MAY_WAIT])


async def of_runs(backend: Backend, open_: Sequence[str]) -> list[Review]:
    found: list[Review] = []
    for start in range(0, len(open_), RUNS_AT_ONCE):
        for reviews in await asyncio.gather(*(of_run(backend, one) for one in open_[start : start + RUNS_AT_ONCE])):
            found += reviews
    return found


async def count_in_doubt(backend: Backend, reviews: Sequence[Review]) -> int:
    """The runs that wait for a person too, but with nothing to approve."""
    asking = {one.envelope.task.run_id for one in reviews}
    others = [run for run in await runs.latest(backend) if run.status == Status.IN_REVIEW and run.run_id not in asking]
    parked = await asyncio.gather(*(runs.recorded(backend, run.run_id) for run in others))
    return sum(bool(envelope and envelope.in_doubt) for envelope in parked)


async def of_run(backend: Backend, run_id: str) -> list[Review]:
    envelope = await runs.recorded(backend, run_id)
    if envelope is None or envelope.ending or not envelope.questions:
        return []
    decided = await backend.decisions().on(envelope.task, envelope.questions)
    messages = await backend.transcripts().load(envelope)
    return [Review(question, envelope, messages) for question in envelope.questions if question not in decided]


async def find(backend: Backend, name: str) -> Review:
    """By its id or the start of that, or by its run or request where that has only one."""
    reviews = await waiting(backend)
    long_enough = len(name) >= runs.SHORTEST_PREFIX
    found = [one for one in reviews if one.envelope.task.request_id == name] or [
        one for one in reviews if long_enough and (one.id.startswith(name) or one.envelope.task.run_id.startswith(name))
    ]
    if not found:
        raise ProjectError(f"nothing named `{name}` waits for a decision; it may be decided. See `towpath review list`")
    if len(found) > 1:
        raise ProjectError(f"`{name}` could mean {', '.join(one.id for one in found[:10])}; give one of those")
    return found[0]


async def to_decide(backend: Backend, name: str) -> Review:
    """Only its id names a run's later review: the same command given twice would else approve a call unseen."""
    one = await find(backend, name)
    is_later = len(one.envelope.questions) > 1 or any(message.role == Role.REVIEW for message in one.messages)
    if is_later and not (one.id.startswith(name) and len(name) >= runs.SHORTEST_PREFIX):
        raise ProjectError(f"`{name}` has had another review; see `towpath review show {one.id}`, and give that id")
    return one


async def revealed(backend: Backend, review: Review, facts: dict[str, Any], by: str) -> dict[str, Any]:
    """On the audit log before it is shown."""
    task, tokens = review.envelope.task, held_in(review.messages, facts)
    seen = [{"tenant": task.tenant, "run_id": task.run_id, "token": token} for token in tokens]
    await record_event(backend, "reveal", by, seen)
    return dict(await reveal_json(backend.vault(), task.tenant, facts, tokens))


async def decide(backend: Backend, review: Review, verdict: str, by: str, text: str = "", now_ms: int = 0) -> None:
    """`text` is the correction, or a note. The first decision stands."""
    now_ms, tenant = now_ms or wall_clock_ms(), review.envelope.task.tenant
    if verdict not in VERDICTS:
        raise RefusedError("invalid", f"a verdict is one of {', '.join(VERDICTS)}")
    if not by.strip() or len(by) > MAX_NAME_CHARS or len(text) > MAX_ANSWER_CHARS:
        remedy = f"give a name of 1 to {MAX_NAME_CHARS} characters, and {MAX_ANSWER_CHARS:,} of text at most"
        raise RefusedError("invalid", remedy)
    if now_ms >= review.envelope.review_by:
        raise RefusedError("conflict", f"review {review.id} has expired, and its run with it")
    vault = backend.vault()
    # A correction is often the revealed text, edited.
    shown = list((await vault.entries.read(tenant, held_in(review.messages, review.facts()))).values()) if text else []
    if verdict == Kind.CORRECTED and review.subject.name:
        arguments, tokens = await vault.tokenise_json(tenant, _arguments(text), shown)
        text = msgspec.json.encode(arguments).decode()
    else:
        text, tokens = await vault.tokenise(tenant, text, known=shown)
    parts = Part(kind=verdict, id=review.id, name=by.strip(), text=text), replace(review.subject, kind=Kind.SHOWN)
    decision = Message(role=Role.REVIEW, parts=parts, tokens=tokens, at=now_ms)
    if not await backend.decisions().make(review.envelope.task, decision):
        raise RefusedError("conflict", f"review {review.id} has been decided meanwhile; that decision stands")


async def check_correction(backend: Backend, project: "Project", review: Review, text: str) -> None:
    """Before it is recorded, since a decision cannot be taken back."""
    task, tool = review.envelope.task, project.tools.get(review.subject.name)
    if tool:
        try:
            tool.parse(await reveal_json(backend.vault(), task.tenant, _arguments(text), review.held))
        except ToolError as error:
            raise RefusedError("invalid", f"the correction does not fit: {error}") from None
    elif not review.subject.name:
        draft = draft_of(Message(role=Role.AGENT, parts=(Part(text=text),)), project.shapes.get(task.agent))
        if isinstance(draft, list):
            raise RefusedError("invalid", f"the correction does not fit: {' '.join(draft)}")


def _arguments(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        raise RefusedError("invalid", "to correct a call, give all of its arguments as one JSON object") from None
