"""validate: deliver the answer, send it back for repair, put it to a person, or say that the agent does not know."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace as changed

from msgspec.structs import replace

from towpath.agents.definition import Agent
from towpath.agents.teams import critic_of
from towpath.harness.context.briefs import CHECKER
from towpath.harness.context.render import shown_evidence
from towpath.harness.context.transcripts import last_turn, question_of
from towpath.harness.grounding import answers
from towpath.harness.grounding.abstentions import ABSTENTION, UNSUPPORTED
from towpath.harness.grounding.answers import Draft
from towpath.harness.grounding.citations import Passage
from towpath.harness.grounding.confidence import confidence, retrieval_quality, signals
from towpath.harness.grounding.findings import Claim, Finding
from towpath.harness.grounding.judging import decided, question_for_judge
from towpath.harness.grounding.marks import with_plain_marks
from towpath.harness.models.registry import KEYLESS
from towpath.harness.rules import delivered
from towpath.harness.teams.critiques import question_for_critic, read_critique, with_agreement
from towpath.schemas.envelope import Ending, Envelope, Kind, Message
from towpath.schemas.public import Status
from towpath.streams.crew import Assignment, Crew, report_in
from towpath.streams.delivering import after_review, deliver, put_to_person, when_unsure
from towpath.streams.errands import on_errand, reply_to
from towpath.streams.moves import end, failure
from towpath.streams.observing import HISTORY, PASSAGES, observed
from towpath.streams.repairing import to_repair, with_reasons
from towpath.streams.ruling import objections
from towpath.streams.services import Services

CRITIC_SHARE = 0.5  # of what the run has left
NO_CHAT_MODEL = "no_chat_model"

_SET_A_MODEL = (
    "`{agent}` needs a chat model for its work in a team, and can only quote without one. "
    "Set `models` and `tiers` in towpath.yaml."
)
_UNUSABLE = Ending(status=Status.NEEDS_INPUT, text=f"{ABSTENTION}: I could not write an answer in the form required.")


async def validate(envelope: Envelope, services: Services) -> Envelope:
    if envelope.proposal:
        return await (after_review if envelope.questions else _handed_in)(envelope, envelope.proposal, services)
    brief = services.brief(envelope.task.agent)
    messages = await services.transcripts.load(envelope)
    reply = messages[last_turn(messages)]
    if brief.agent.rules and (wanted := reply.of(Kind.DELIVER)):
        ending = delivered(wanted[0], messages)
        return await deliver(envelope, services, ending) if ending.status == Status.ANSWERED else end(envelope, ending)
    draft = answers.draft_of(reply, brief.shape)
    if (isinstance(draft, list) or draft.abstains) and _only_quotes_in_a_team(brief.agent, reply, services):
        return end(envelope, failure(envelope, NO_CHAT_MODEL, _SET_A_MODEL.format(agent=brief.agent.name)))
    if isinstance(draft, list):
        envelope = await with_reasons(envelope, services, draft)
        return await to_repair(envelope, services) or end(envelope, _UNUSABLE)
    if brief.agent.check and (problems := objections(envelope, services, brief, messages, reply, draft.text)):
        envelope = await with_reasons(envelope, services, problems)
        return await to_repair(envelope, services) or end(envelope, UNSUPPORTED)
    if brief.agent.answer.citations == "required":
        return await _ground(envelope, services, messages, draft, reply)
    if draft.abstains:  # nothing has checked what else it says, so an agent that is always reviewed is here too
        return await deliver(envelope, services, Ending(status=Status.NEEDS_INPUT, text=draft.text))
    answer = Ending(status=Status.ANSWERED, text=draft.text, data=draft.data)
    return await _past_the_critic(envelope, services, messages, answer)


def _only_quotes_in_a_team(agent: Agent, reply: Message, services: Services) -> bool:
    if not agent.delegates and agent.archetype not in ("planner", "critic"):
        return False
    model = (services.briefings.project.settings.models or KEYLESS).get(reply.model)
    return model is not None and model.provider == "extractive"


async def _handed_in(envelope: Envelope, answer: Ending, services: Services) -> Envelope:
    """Another run wrote and grounded it. This agent's own rules still hold."""
    if envelope.note:
        return put_to_person(envelope, services, answer, envelope.note)
    return await deliver(replace(envelope, proposal=None), services, answer)


async def _ground(
    envelope: Envelope, services: Services, messages: Sequence[Message], draft: Draft, reply: Message
) -> Envelope:
    envelope, passages = await _passages(envelope, services, messages, reply)
    asked = answers.asked_in(messages, envelope.layout)
    draft = changed(draft, text=with_plain_marks(draft.text, {label: one.text for label, one in passages.items()}))
    unworded = draft.text if draft.abstains else draft.data
    if unworded and await answers.has_invention(draft, passages, asked, messages):
        why = f"The {'reply' if draft.abstains else 'JSON'} has a label, number, link or address that no source has."
        finding = Finding((Claim(unworded, "contradicted", why),), (), 0)
    elif draft.abstains:
        return end(envelope, await answers.abstention(draft.text, services.gate, passages, messages))
    else:
        finding = await services.gate.check(answers.with_prose_of_data(draft, asked), passages, asked)
    if any(claim.verdict == "undecided" for claim in finding.claims):
        verdicts = reply_to(CHECKER, messages)
        if verdicts is None and (errand := await on_errand(envelope, services, CHECKER, question_for_judge(finding))):
            return errand
        finding = decided(finding, verdicts or "")
    if finding.only_asks:
        return end(envelope, Ending(status=Status.NEEDS_INPUT, text=draft.text))
    if (history := await services.track_record.accuracy(envelope.task)) is not None:
        envelope = await observed(envelope, services, HISTORY, history)
    proposal = _proposal(envelope, messages, draft, finding, history)
    if finding.supported:
        return await _past_the_critic(envelope, services, messages, proposal)

    faults = [claim for claim in finding.claims if claim.verdict != "supported"]
    disagreement = answers.disagreement(finding)
    envelope = await with_reasons(envelope, services, [claim.why for claim in faults], faults)
    if not disagreement and (repair := await to_repair(envelope, services)):
        return repair
    missing = disagreement or await asyncio.to_thread(answers.what_is_missing, question_of(messages), passages)
    if draft.abstains:
        return end(envelope, missing)
    verdicts = " or ".join(sorted({claim.verdict for claim in faults}))
    return when_unsure(envelope, services, proposal, f"The answer has a claim that is {verdicts}.", missing)


async def _passages(
    envelope: Envelope, services: Services, messages: Sequence[Message], reply: Message
) -> tuple[Envelope, Mapping[str, Passage]]:
    """A value that was found only once the model had written it must be a token in its sources too."""
    passages = answers.passages_in(messages, envelope.layout)
    if not reply.tokens:
        return envelope, passages
    texts = await services.vault.with_tokens(
        envelope.task.tenant, [one.text for one in passages.values()], reply.tokens
    )
    if swapped := [(at, texts[at]) for at, one in enumerate(passages.values()) if one.text != texts[at]]:
        envelope = await observed(envelope, services, PASSAGES, swapped)
    pairs = zip(passages.items(), texts, strict=True)
    return envelope, {label: Passage(one.document_id, one.chunk_id, text) for (label, one), text in pairs}


def _proposal(
    envelope: Envelope, messages: Sequence[Message], draft: Draft, finding: Finding, history: float | None
) -> Ending:
    cited = {citation.label for citation in finding.citations}
    measured = signals(
        coverage=finding.coverage,
        retrieval=retrieval_quality(one for one in shown_evidence(messages, envelope.layout) if one.label in cited),
        validation=1 / (1 + envelope.repairs),
        history=history,
    )
    return Ending(
        status=Status.ANSWERED,
        text=draft.text,
        data=draft.data,
        citations=finding.citations,
        confidence=confidence(measured),
        signals=measured,
    )


async def _past_the_critic(
    envelope: Envelope, services: Services, messages: Sequence[Message], answer: Ending
) -> Envelope:
    critic = critic_of(services.brief(envelope.task.agent).agent)
    if not critic:
        return await deliver(envelope, services, answer)
    crew, text = Crew(envelope, messages, services), question_for_critic({"answer": (question_of(messages), answer)})
    reports = await crew.gather([Assignment(f"critique-{envelope.usage.turns}", critic, text, CRITIC_SHARE)])
    if reports is None:
        return crew.envelope
    verdict = report_in(reports[0]).ending
    if verdict.error and verdict.error.code == NO_CHAT_MODEL:
        return end(crew.envelope, verdict)
    critique = read_critique(verdict, ["answer"])
    if critique is None:
        return when_unsure(crew.envelope, services, answer, "The critic gave no verdict.")
    answer = with_agreement(answer, critique.agreement["answer"])
    if not critique.rejected:
        return await deliver(crew.envelope, services, answer)
    envelope = await with_reasons(crew.envelope, services, [f"A critic says: {critique.rejected['answer']}"])
    return await to_repair(envelope, services) or when_unsure(envelope, services, answer, "The critic rejects it.")
