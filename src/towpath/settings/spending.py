"""Budgets, and the response cache."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from towpath.settings.fields import Name, Seconds, Section, owner_of
from towpath.settings.files import Keys
from towpath.settings.problems import suggestion

if TYPE_CHECKING:
    from towpath.settings.project import Settings


class Budget(Section):
    """It covers the calls that match all that is given of `tenant`, `agent` and `model`."""

    dollars: float = Field(ge=0, le=1e9)
    """US dollars. Once they are spent, the calls that it covers fail until the period ends."""
    per: Literal["day", "month"] = "month"
    """A calendar day or month, in UTC."""
    tenant: Name | None = None
    """Covers only this tenant's calls."""
    agent: Name | None = None
    """Covers only this agent's calls, with those of the members that `critic` and `workflow` add."""
    model: Name | None = None
    """Covers only the calls to this model."""

    @property
    def micros(self) -> int:
        return round(self.dollars * 1_000_000)

    def covers(self, tenant: str, agent: str, model: str) -> bool:
        return self.tenant in (None, tenant) and self.agent in (None, owner_of(agent)) and self.model in (None, model)


class ResponseCache(Section):
    keep: Seconds | None = Field(default=None, le=30 * 86400)
    """How long a reply is reused for the same call by the same tenant, up to 30d. Without it there is no cache."""


def budget_problems(settings: "Settings", agents: Collection[str]) -> Iterator[tuple[Keys, str]]:
    """Budgets that could never run out."""
    for name, budget in settings.budgets.items():
        for key, known in (("tenant", settings.tenants), ("agent", agents), ("model", settings.models)):
            if (given := getattr(budget, key)) and given not in known:
                remedy = suggestion(given, known, f"remove `{key}`")
                yield ("budgets", name, key), f"budget `{name}` names an unknown {key} `{given}`; {remedy}"
        for called, model in settings.models.items():
            covered = budget.model in (None, called) and (budget.agent is None or model.serves(budget.agent))
            if covered and model.price is None and model.provider != "extractive":
                remedy = "give it `price: {input: DOLLARS, output: DOLLARS}`, for a million tokens"
                yield ("budgets", name), f"budget `{name}` covers model `{called}`, which has no price; {remedy}"
