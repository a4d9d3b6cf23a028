"""retrieve: the passages of the agent's knowledge bases that bear on the request."""

from functools import partial

from msgspec.structs import replace

from towpath.connectors.patience import patiently
from towpath.schemas.envelope import Envelope, Message, Part, Role
from towpath.streams.moves import go
from towpath.streams.services import Services
from towpath.topology.routes import ASSEMBLE


async def retrieve(envelope: Envelope, services: Services) -> Envelope:
    task = envelope.task
    agent = services.brief(task.agent).agent
    if services.retriever is None or not agent.knowledge:
        return go(envelope, ASSEMBLE)
    request = (await services.transcripts.load(envelope))[0]
    parts: list[Part] = []
    tokens: list[str] = []
    hits = await patiently(
        partial(services.retriever.passages, task.tenant, agent.knowledge, request.text, agent.retrieval)
    )
    for number, hit in enumerate(hits, 1):
        clean = await services.vault.tokenise(task.tenant, hit.text)  # a public base holds real values
        name = await services.vault.tokenise(task.tenant, hit.name)
        chunk = (await services.vault.tokenise(task.tenant, hit.id)).text if name.tokens else hit.id
        parts.append(replace(hit, label=f"E{number}", text=clean.text, name=name.text, id=chunk))
        tokens += clean.tokens
    evidence = Message(role=Role.RETRIEVAL, parts=tuple(parts), tokens=tuple(tokens))
    return go(await services.transcripts.extended(envelope, evidence), ASSEMBLE)
