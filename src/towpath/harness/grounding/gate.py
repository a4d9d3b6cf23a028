"""The grounding gate: is each claim of an answer borne out by evidence that the model was shown?"""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from towpath.connectors.entailment import Entailment, Judge
from towpath.connectors.hub import folder_or_name
from towpath.harness.grounding.citations import Passage
from towpath.harness.grounding.clashes import with_inconsistencies
from towpath.harness.grounding.findings import Claim, Finding
from towpath.harness.grounding.marks import labels_in
from towpath.harness.grounding.rules import Open, Rules
from towpath.harness.grounding.statements import statements
from towpath.harness.grounding.weighing import weighed
from towpath.settings.grounding import Grounding

MAX_STATEMENTS = 400
MAX_JUDGED = 64  # claims of one answer that a model reads

_NO_CLAIM = Claim("", "unsupported", "The answer claims nothing; say it in a whole sentence, with its source's label.")
_TOO_LONG = Claim("", "unsupported", "The answer has too many sentences to check; shorten it.")


class Gate:
    def __init__(self, settings: Grounding, root: Path = Path(), entailment: Judge | None = None) -> None:
        self._entailment: Judge | None = None
        if settings.entailment == "local":
            self._entailment = entailment or Entailment(settings.model and folder_or_name(settings.model, root))

    async def prepare(self) -> None:
        """Load what it needs, before the first answer."""
        if self._entailment:
            await self._entailment.load()

    async def check(self, answer: str, passages: Mapping[str, Passage], question: str) -> Finding:
        """`answer` has plain marks, and `passages` are by label."""
        found, asks = await asyncio.to_thread(examined, answer, passages, question)
        if not found:
            return Finding((_NO_CLAIM,), (), 0.0, only_asks=asks)
        pairs = [one.pair for one in found if isinstance(one, Open)]
        odds = iter(await self._entailment.judge(pairs) if self._entailment and pairs else ())
        words = len(answer.split())

        def settled(one: Open) -> Claim:
            return weighed(one, next(odds), words) if self._entailment else one.clash or one.claim

        claims = [settled(one) if isinstance(one, Open) else one for one in found]
        return Finding.of(await asyncio.to_thread(with_inconsistencies, claims) if claims[1:] else claims)


def examined(answer: str, passages: Mapping[str, Passage], question: str) -> tuple[list[Claim | Open], bool]:
    """Each claim as the rules leave it, and whether the answer puts a question."""
    rules = Rules(passages, labels_in(answer), question)
    found: list[Claim | Open] = []
    asks, judged = False, 0
    for count, statement in enumerate(statements(answer)):
        one = rules.examine(statement) if count < MAX_STATEMENTS else None
        judged += isinstance(one, Open)
        if count >= MAX_STATEMENTS or judged > MAX_JUDGED:
            return [*found, _TOO_LONG], asks
        asks |= statement.kind == "question"
        found += [one] if one else []
    return found, asks
