"""Knowledge bases. Queries and documents' ids go in bodies, since a URL ends up in logs."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from towpath.gateway import models
from towpath.gateway.access import Operator, Reader, TheDesk
from towpath.harness.knowledge.changes import Change
from towpath.service import ingesting
from towpath.service.callers import RefusedError, not_found
from towpath.settings.fields import NAME

APPLIED_WITHIN_S = 30

router = APIRouter(prefix="/v1/knowledge", tags=["knowledge"])

Base = Annotated[str, Path(pattern=f"^{NAME}$")]


@router.post("/{base}/search")
async def search(base: Base, body: models.Query, caller: Reader, desk: TheDesk) -> models.Hits:
    """The chunks that an agent would retrieve."""
    await desk.searching.keep_up()
    try:
        parts = await desk.searching.search(caller.tenant, base, body.text, body.top)
    except RefusedError:  # its words are for a terminal, and quote the name
        raise not_found("knowledge base") from None
    return models.Hits(hits=[models.Hit(document_id=p.name, chunk_id=p.id, score=p.score, text=p.text) for p in parts])


@router.post("/{base}/documents")
async def add_document(
    base: Base, body: models.Document, caller: Operator, desk: TheDesk, response: Response
) -> models.Changed:
    """Add a document, or a new version of one."""
    try:
        change = Change(base=base, **body.model_dump())
        counts = await ingesting.add(desk.backend, caller.tenant, change, wait_s=APPLIED_WITHIN_S)
    except ingesting.NotYetAppliedError:
        return _pending(response)
    return models.Changed(outcome="added" if counts.added else "unchanged")


@router.post("/{base}/retire")
async def retire_document(
    base: Base, body: models.DocumentId, caller: Operator, desk: TheDesk, response: Response
) -> models.Changed:
    """Take a document out of retrieval. Its versions stay for audit."""
    try:
        versions = await ingesting.history(desk.backend, caller.tenant, base, body.id)
    except RefusedError:
        raise not_found("document") from None
    try:
        known_as = versions[0].document.id
        is_new = await ingesting.retire(desk.backend, caller.tenant, base, known_as, wait_s=APPLIED_WITHIN_S)
    except ingesting.NotYetAppliedError:
        return _pending(response)
    return models.Changed(outcome="retired" if is_new else "unchanged")


def _pending(response: Response) -> models.Changed:
    response.status_code = 202
    return models.Changed(outcome="pending")
