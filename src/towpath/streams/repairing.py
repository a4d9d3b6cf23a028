"""An answer that may not go out as it is."""

import logging
from collections.abc import Sequence

from towpath.harness.context.transcripts import AFRESH, REMEMBERED
from towpath.harness.delivery.pauses import count_failure
from towpath.harness.grounding.abstentions import ABSTENTION
from towpath.harness.grounding.findings import Claim
from towpath.schemas.envelope import Envelope, Kind, Message, Part, Role
from towpath.streams.moves import can_pay, go
from towpath.streams.services import Services
from towpath.topology.routes import ASSEMBLE

MAX_REPAIRS = 2
PROBLEMS_NAMED = 10
CLAIM_CHARS = 1000

log = logging.getLogger("towpath")


async def with_reasons(
    envelope: Envelope, services: Services, problems: Sequence[str], faults: Sequence[Claim] = ()
) -> Envelope:
    """In its transcript: for the model, a reviewer and the audit."""
    if any(claim.verdict == "contradicted" for claim in faults):
        log.info("hallucination in run %s of agent %s", envelope.task.run_id, envelope.task.agent)
    advice = Part(text=f'{" ".join(problems[:PROBLEMS_NAMED])} Answer again, or begin with "{ABSTENTION}".')
    worst_first = sorted(faults, key=lambda claim: claim.verdict != "contradicted")[:PROBLEMS_NAMED]
    claims = (Part(kind=Kind.CLAIM, name=claim.verdict, text=claim.text[:CLAIM_CHARS]) for claim in worst_first)
    return await services.transcripts.extended(envelope, Message(role=Role.VALIDATOR, parts=(advice, *claims)))


async def to_repair(envelope: Envelope, services: Services) -> Envelope | None:
    """Back to the model, one tier up: for two repairs, then a clean retry. None after those, or if it cannot pay."""
    task, isolation = envelope.task, services.project.settings.isolation
    # With nothing remembered to leave out, a clean retry would only repeat the request that gave the first draft.
    is_clean_next = envelope.repairs == MAX_REPAIRS and any(
        message.role in REMEMBERED for message in await services.transcripts.load(envelope)
    )
    if (envelope.repairs >= MAX_REPAIRS and not is_clean_next) or not can_pay(envelope):
        counts = isolation.enabled and envelope.repairs  # one rejection may be for the request's size, or chance
        if counts and await count_failure(services.store, task, isolation, services.now_ms()):
            log.error("agent %s is isolated for tenant %s; see `towpath pauses`", task.agent, task.tenant)
        return None
    if is_clean_next:
        envelope = await services.transcripts.extended(envelope, AFRESH)
    brief = await services.briefing(envelope)
    return go(envelope, ASSEMBLE, repairs=envelope.repairs + 1, tier=(brief.above or brief).tier)
