"""Archetypes, and the members that `critic:` and `workflow:` add to an agent. A member is named OWNER.ROLE."""

import functools
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from towpath.agents.definition import Agent, AnswerRules, Delegation

EXECUTOR = ".executor"  # ends the name of the member that does a workflow's work, with its owner's prompt
WORKFLOW_TOKENS = 400_000  # the default for a run that pays for a whole plan


def with_archetype(agent: Agent, tiers: Container[str], otherwise: tuple[str, ...] = ("standard",)) -> Agent:
    """What its file says stands. An archetype's tier is taken only where the project has it."""
    given = agent.model_dump(exclude_unset=True)
    defaults = dict(_archetype(agent.archetype)) if agent.archetype else {}
    if defaults.get("model") not in tiers:
        defaults["model"] = otherwise
    if agent.workflow:
        defaults["limits"] = {"tokens": WORKFLOW_TOKENS}
    for key, value in given.items():
        is_section = isinstance(value, dict) and key != "output"
        defaults[key] = defaults.get(key, {}) | value if is_section else value
    return Agent.model_validate(defaults)


def members_of(agent: Agent, tiers: Container[str]) -> Iterator[Agent]:
    """For each role that the agent needs, and names no agent for."""

    def member(role: str, **changes: Any) -> Agent:
        made = with_archetype(Agent.model_validate({"name": role, "archetype": role}), tiers, agent.model)
        limits = made.limits.model_copy(update=agent.limits.model_dump(include={"ttl", "tokens", "cost"}))
        return made.model_copy(update={"name": f"{agent.name}.{role}", "limits": limits, **changes})

    if critic_of(agent) == f"{agent.name}.critic":
        yield member("critic")
    if not (workflow := agent.workflow):
        return
    # A person reviews the team's answer, which the synthesizer writes, and not its parts.
    rules = AnswerRules(citations=agent.answer.citations, min_confidence=agent.answer.min_confidence)
    if not workflow.planner:
        yield member("planner")
    if not workflow.executors:
        alone = {"workflow": None, "critic": None, "output": None, "delegation": Delegation(), "archetype": "executor"}
        yield agent.model_copy(update={"name": agent.name + EXECUTOR, "answer": rules, **alone})
    if not workflow.synthesizer:
        rules = rules.model_copy(update=agent.answer.model_dump(include={"when_unsure", "falling_by"}))
        yield member("synthesizer", answer=rules, output=agent.output, check=agent.check)


def critic_of(agent: Agent) -> str:
    """Empty where it has none. A workflow always has one."""
    if agent.critic and agent.critic.agent:
        return agent.critic.agent
    return f"{agent.name}.critic" if agent.critic or agent.workflow else ""


@functools.cache
def _archetype(name: str) -> dict[str, Any]:
    return dict(YAML(typ="safe").load(Path(__file__).parent / "archetypes" / f"{name}.yaml"))
