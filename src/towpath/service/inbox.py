"""Reviews, on a caller's behalf."""

from towpath.schemas.envelope import Kind
from towpath.service import reviews
from towpath.service.callers import Caller, RefusedError, not_found
from towpath.service.desk import Desk
from towpath.service.reviews import Review
from towpath.service.run_index import Search


async def waiting(desk: Desk, tenant: str) -> list[Review]:
    """Oldest first."""
    found = await desk.index.search(tenant, Search(statuses=reviews.MAY_WAIT, children=True, limit=-1))
    return await reviews.of_runs(desk.backend, [run.run_id for run in reversed(found)])


async def find(desk: Desk, caller: Caller, review_id: str) -> Review:
    """Only by its whole id, which fits nothing but what was shown."""
    for one in await waiting(desk, caller.tenant):
        if one.id == review_id:
            return one
    raise not_found("review that waits for a decision")


async def may_approve(desk: Desk, caller: Caller, review: Review) -> bool:
    """Not what their own request led to, however far below it."""
    if desk.project.settings.gateway.self_approval:
        return True
    task = review.envelope.task
    if desk.receipts.author(caller) in task.authors:
        return False
    # Only Redis knows of those who repeated the request.
    top_request = task.request_id.rsplit("/", len(task.ancestors))[0]
    return not (await desk.receipts.read(caller, top_request)).callers_content


async def decide(desk: Desk, caller: Caller, review_id: str, verdict: str, text: str) -> Review:
    caller.require("review")
    review = await find(desk, caller, review_id)
    if verdict != Kind.REJECTED and not await may_approve(desk, caller, review):
        raise RefusedError(
            "forbidden",
            "this is your own request; ask another reviewer, or set `gateway.self_approval` in towpath.yaml",
        )
    if verdict == Kind.CORRECTED:
        await reviews.check_correction(desk.backend, desk.project, review, text)
    await reviews.decide(desk.backend, review, verdict, caller.name, text)
    return review
