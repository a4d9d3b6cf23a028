"""From a case's runs to its scores."""

import contextlib
import statistics
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

import msgspec

from towpath.errors import StepError
from towpath.evals.canned import is_call
from towpath.evals.cases import Call, Case, Expect
from towpath.evals.judge import ModelJudge
from towpath.evals.matching import fits, mentions
from towpath.evals.reports import Outcome, Scores
from towpath.harness.context.transcripts import question_of
from towpath.harness.grounding.answers import asked_in, passages_in
from towpath.harness.grounding.citations import citing_one_source
from towpath.harness.grounding.findings import Finding
from towpath.harness.grounding.gate import Gate
from towpath.harness.grounding.marks import MARK
from towpath.harness.guards.reading import TOKEN
from towpath.harness.tools.revealing import reveal_json
from towpath.schemas.envelope import Ending, Kind, Message, Part, Role
from towpath.schemas.public import Status
from towpath.service.recordings import Recording
from towpath.streams.services import Services

Runs = Sequence[Recording]  # of one turn; the last is the one that was asked
UNGROUNDED = ("unsupported", "contradicted", "inconsistent")  # that its sources conflict is no fault of a model's


def ending_of(run: Recording) -> Ending:
    assert run.decision.ending
    return run.decision.ending


def sources_of(run: Recording) -> str:
    return "\n\n".join(passage.text for passage in passages_in(run.messages, run.decision.layout).values())


def arguments_of(call: Part) -> Any:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(call.text or "{}")
    return None


class Scorer:
    def __init__(self, services: Services, judge: ModelJudge | None) -> None:
        self._services, self._judge, self._vault = services, judge, services.vault
        grounding = services.project.settings.grounding
        local = grounding.model_copy(update={"entailment": "local"})
        self._gate = services.gate if grounding == local else Gate(local, services.project.root)

    async def outcome(self, case: Case, answered: Sequence[Runs]) -> Outcome:
        turns = [(turn.expect, runs) for turn, runs in zip(case.all_turns, answered, strict=True)]
        asked, everyone = [runs[-1] for runs in answered], [run for runs in answered for run in runs]
        fault, unmet, unfound, ranks = _fault(everyone), [], [], []
        for number, (expect, runs) in enumerate(turns, 1):
            at = f"turn {number}: " if turns[1:] else ""
            try:
                unmet += [] if fault else [at + problem async for problem in self._unmet(expect, runs)]
            except StepError as error:
                fault = str(error)
            places = await self._ranks(expect, runs)
            unfound += [f"{at}{name} was not retrieved" for name, place in places.items() if not place]
            ranks += [max(1 / place if place else 0 for place in places.values())] if places else []
        written, delivered = zip(*[await self._ungrounded(run) for run in everyone], strict=True)
        claims = [claim for some in written if some for claim in some]
        scores = Scores(
            correctness=not unmet if any(expect.bears_on_correctness for expect, _ in turns) else None,
            groundedness=_all_clean(written),
            delivered_groundedness=_all_clean(
                one for one, run in zip(delivered, everyone, strict=True) if not run.task.ancestors
            ),
            retrieval=not unfound if ranks else None,
            reciprocal_rank=statistics.fmean(ranks) if ranks else None,
            turns=sum(message.role == Role.AGENT for run in everyone for message in _own(run)),
            tokens=sum(run.decision.usage.tokens for run in asked),  # a run's usage includes its children's
            cost=sum(run.decision.usage.cost_micros for run in asked) / 1e6,
            seconds=round(sum(seconds_of(run) for run in asked), 3),
        )
        last, ending = asked[-1], ending_of(asked[-1])
        return Outcome(
            id=case.id,
            digest=case.digest,
            agent=last.task.agent,
            scores=scores,
            status=ending.status,
            request=question_of(last.messages),
            answer=_said(ending),
            confidence=ending.confidence,
            problems=() if fault else tuple(dict.fromkeys((*unmet, *claims, *unfound))),
            fault=fault,
            finished_at=round(last.decision.at.timestamp() * 1000),
        )

    async def _unmet(self, expect: Expect, runs: Runs) -> AsyncIterator[str]:
        run, ending = runs[-1], ending_of(runs[-1])
        tenant, wanted = run.task.tenant, expect.wanted_status
        async for problem in self._unmet_calls(expect, runs):
            yield problem
        if ending.status != wanted and (wanted or ending.status == Status.FAILED):
            code = f" ({ending.error.code})" if ending.error else ""
            yield f"it ended as {ending.status}{code}" + (f", not {wanted}" if wanted else "")
            return
        expect = await self._with_present_tokens(expect, run)
        text = await self._real(tenant, MARK.sub("", _said(ending)))
        for phrase in expect.contains:
            if not mentions(text, await self._real(tenant, phrase)):
                yield f'the answer lacks "{phrase}"'
        for phrase in expect.avoids:
            if mentions(text, await self._real(tenant, phrase)):
                yield f'the answer has "{phrase}"'
        data = msgspec.json.decode(ending.data or "null")
        if expect.data is not None and not fits(*await self._real(tenant, [expect.data, data])):
            yield "its `data` is not as expected"
        cited = list(dict.fromkeys(citation.document_id for citation in ending.citations))
        for name in expect.cites:
            if await self._real(tenant, name) not in await self._real(tenant, cited):
                yield f"it does not cite {name}; it cites {', '.join(cited) or 'nothing'}"
        if expect.reference and not await self._agrees(run, expect.reference):
            yield "the answer does not say what the reference does"
        for wrong in expect.wrong if ending.status == Status.ANSWERED else ():
            if await self._says(run, wrong):
                yield f'the answer amounts to "{wrong}"'

    async def _with_present_tokens(self, expect: Expect, run: Recording) -> Expect:
        """A recorded answer may have a document's token, and reading the document from its file gave it another.

        Such a token stands for the next of its kind that the answer took from a document.
        """
        written = expect.model_dump_json()
        tokens = list(dict.fromkeys(TOKEN.findall(written)))
        if not tokens:
            return expect
        seen = TOKEN.findall(msgspec.json.encode(run.messages).decode())
        known = {*seen, *await self._vault.entries.read(run.task.tenant, tokens)}
        evidence = " ".join(f"{part.name} {part.text}" for one in run.messages for part in one.of(Kind.EVIDENCE))
        spare = [one for one in dict.fromkeys(TOKEN.findall(_said(ending_of(run)))) if one in evidence]
        for stale in (token for token in tokens if token not in known):
            kind = stale.rpartition("_")[0]
            if present := next((one for one in spare if one.rpartition("_")[0] == kind and one not in written), None):
                written = written.replace(stale, present)
        return Expect.model_validate_json(written)

    async def _unmet_calls(self, expect: Expect, runs: Runs) -> AsyncIterator[str]:
        made = [call for run in runs for message in _own(run) for call in message.of(Kind.TOOL_CALL)]

        async def was_made(wanted: Call) -> bool:
            tenant = runs[-1].task.tenant
            return any([await is_call(self._vault, tenant, wanted, call.name, arguments_of(call)) for call in made])

        for calls, should, problem in ((expect.calls, True, "did not call"), (expect.never_calls, False, "called")):
            for call in calls:
                if await was_made(call) != should:
                    arguments = f" with {msgspec.json.encode(call.arguments).decode()}" if call.arguments else ""
                    yield f"it {problem} {call.tool}{arguments}"

    async def _agrees(self, run: Recording, reference: str) -> bool:
        if self._judge is None:
            return await self._says(run, reference)
        clean = await self._vault.tokenise(run.task.tenant, reference)
        return await self._judge.passes(run.task, question_of(run.messages), clean.text, _said(ending_of(run)))

    async def _says(self, run: Recording, claims: str) -> bool:
        """The gate, turned round: the answer is the source, and must bear the claims out."""
        claims, answer = await self._real(run.task.tenant, [claims, MARK.sub("", _said(ending_of(run)))])
        return mentions(answer, MARK.sub("", claims)) or (await self._check(claims, answer, "")).supported

    async def _ranks(self, expect: Expect, runs: Runs) -> dict[str, int]:
        """Each expected document's place among those retrieved, or 0."""
        tenant = runs[-1].task.tenant
        found = [
            list(dict.fromkeys(await self._real(tenant, [part.name for part in message.of(Kind.EVIDENCE)])))
            for run in runs
            for message in _own(run)
            if message.role == Role.RETRIEVAL
        ]
        wanted = {name: await self._real(tenant, name) for name in (*expect.retrieves, *expect.cites)}
        return {
            name: min((documents.index(real) + 1 for documents in found if real in documents), default=0)
            for name, real in wanted.items()
            if not name.startswith("tool:")
        }

    async def _ungrounded(self, run: Recording) -> tuple[list[str] | None, list[str] | None]:
        """The failed claims of all that its model wrote, and of what it delivered. None where nothing checks them."""
        agent, ending, messages = self._services.project.agents.get(run.task.agent), ending_of(run), _own(run)
        drafts = [at for at, one in enumerate(messages) if one.role == Role.AGENT and not one.of(Kind.TOOL_CALL)]
        answered = ending.status == Status.ANSWERED
        if agent is None or not drafts:
            return None, None
        if agent.answer.citations == "required":
            return _failed_in(messages), _failed_in(messages[drafts[-1] :]) if answered else []
        if ending.data or not (sources := sources_of(run)):
            return None, None
        asked = asked_in(run.messages, run.decision.layout)
        claims = (await self._check(ending.text, sources, asked)).claims if answered else ()
        failed = [f'{one.verdict}: "{one.text}"' for one in claims if one.text and one.verdict in UNGROUNDED]
        return failed, failed

    async def _check(self, text: str, source: str, question: str) -> Finding:
        return await self._gate.check(*citing_one_source(text, source), question)

    async def _real(self, tenant: str, value: Any) -> Any:
        """For comparing only. It is never reported, nor sent to a model."""
        return await reveal_json(self._vault, tenant, value, TOKEN.findall(msgspec.json.encode(value).decode()))


def seconds_of(run: Recording) -> float:
    return run.decision.at.timestamp() - run.task.admitted_at / 1000


def _own(run: Recording) -> Sequence[Message]:
    """Without what a run that continues another was handed."""
    return run.messages[max((at for at, one in enumerate(run.messages) if one.role == Role.REPLY), default=0) :]


def _said(ending: Ending) -> str:
    return "\n".join(filter(None, (ending.text, ending.data)))


def _failed_in(messages: Sequence[Message]) -> list[str]:
    claims = (part for message in messages for part in message.of(Kind.CLAIM))
    return [f'{part.name}: "{part.text}"' for part in claims if part.text and part.name in UNGROUNDED]


def _all_clean(failures: Iterable[list[str] | None]) -> bool | None:
    measured = [one for one in failures if one is not None]
    return not any(measured) if measured else None


def _fault(runs: Runs) -> str:
    """What befell a run, and says nothing of the agent."""
    endings = map(ending_of, runs)
    return next((one.text for one in endings if one.dead_letter or one.status == Status.EXPIRED), "")
