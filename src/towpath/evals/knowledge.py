"""Where an evaluation's knowledge comes from: files, or the project's own bases."""

import contextlib
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from towpath.backend import Backend
from towpath.evals.cases import Case
from towpath.evals.variants import teams_of
from towpath.harness.guards.reading import TOKEN, Found
from towpath.harness.guards.vault import Tokenised, Vault
from towpath.project import Project
from towpath.settings.evals import KnowledgeFiles

if TYPE_CHECKING:
    from towpath.harness.knowledge.library import Library
    from towpath.harness.retrieval.retriever import Retriever

FOLDER = "knowledge"


def bases_of(project: Project, names: Collection[str]) -> list[str]:
    agents = [project.agents[name] for name in names]
    return list(dict.fromkeys(base for agent in agents for base in (*agent.knowledge, agent.examples) if base))


def files_for(project: Project, cases: Sequence[Case]) -> dict[str, KnowledgeFiles | None]:
    """For each base that the cases can reach."""

    def files(base: str) -> KnowledgeFiles | None:
        folders = [f"{FOLDER}/{base}", *([FOLDER] if bases_of(project, project.agents) == [base] else [])]
        usual = (KnowledgeFiles(paths=(folder,)) for folder in folders if any((project.root / folder).glob("[!.]*")))
        return project.settings.evals.knowledge.get(base) or next(usual, None)

    return {base: files(base) for base in bases_of(project, teams_of(project, cases))}


@dataclass(frozen=True, kw_only=True)
class Borrowing(Backend):
    """In memory, but for the live knowledge, and the vault without which its tokens would match no request."""

    live: Backend
    given: frozenset[str]  # the tokens that are written in the cases

    def vault(self) -> Vault:
        return _Holding(self, self.given)

    @contextlib.asynccontextmanager
    async def retrieval(self, now_ms: Callable[[], int] | None = None) -> AsyncIterator[tuple["Library", "Retriever"]]:
        async with self.live.retrieval(now_ms) as opened:
            yield opened


class _Holding(Vault):
    """A recorded case's tokens count as issued to its run, as they were to the run that it was made from."""

    def __init__(self, backend: Borrowing, given: frozenset[str]) -> None:
        super().__init__(backend.live.vault().entries, backend.finder)
        self._given = given

    async def _tokenised(self, tenant: str, text: str, found: Sequence[Found]) -> Tokenised:
        clean = await super()._tokenised(tenant, text, found)
        given = await self.entries.read(tenant, self._given.intersection(TOKEN.findall(text)))
        return Tokenised(clean.text, tuple(dict.fromkeys((*clean.tokens, *given))))
