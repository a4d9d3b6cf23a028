"""Checks on the agents that an agent names. Each yields the keys at fault, with the problem and its remedy."""

from collections.abc import Iterator, Mapping

from towpath.agents.authority import VERDICTS
from towpath.agents.definition import Agent
from towpath.settings.consistency import Found
from towpath.settings.fields import owner_of
from towpath.settings.files import Keys
from towpath.settings.problems import suggestion


def team_problems(agent: Agent, agents: Mapping[str, Agent]) -> Found:
    for keys, name, archetype in _named(agent):
        if name not in agents:
            yield keys, f"unknown agent `{name}`; {suggestion(name, agents, 'add it under agents/')}"
        elif name == agent.name:
            yield keys, f"`{name}` cannot work for itself; name another agent"
        elif archetype and agents[name].archetype != archetype:
            yield keys, f"`{name}` does not reply as a {archetype} must; give it `archetype: {archetype}`"
    if agent.delegation.hand_over and not agent.delegates:
        yield ("delegates",), f"`{agent.name}` has nobody to hand a request to; list some under `delegates`"
    hands_over = agent.delegation.hand_over and not agent.workflow
    if hands_over and agent.critic:
        yield ("critic",), "an answer that is handed over passes no critic here; move `critic` to the delegates"
    writers = agent.delegates if hands_over else (agent.workflow.synthesizer or "",) if agent.workflow else ()
    for name in filter(agents.__contains__, writers):
        if agent.output is not None and agents[name].output != agent.output:
            yield ("output",), f"`{name}` writes this agent's answer, in another shape; give it the same `output`"
        if agent.workflow and agent.check and agents[name].check != agent.check:  # a coordinator's is for its own reply
            yield ("check",), f"`{name}` writes this agent's answer, which would skip this; give it the same `check`"


def working_for(agent: Agent, agents: Mapping[str, Agent]) -> list[Agent]:
    """Every other agent whose calls it may pay for, however far below it."""
    team = [agent]
    for one in team:
        names = {name for _, name, _ in _named(one)} | {name for name in agents if owner_of(name) == one.name}
        team += [agents[name] for name in sorted(names & agents.keys() - {each.name for each in team})]
    return team[1:]


def team_notes(agent: Agent, agents: Mapping[str, Agent]) -> Found:
    """What is allowed but probably not meant."""
    levels = list(VERDICTS)
    for keys, name, archetype in _named(agent):
        other = agents[name]
        if levels.index(other.authority) > levels.index(agent.authority):
            problem = f"`{name}` is only {agent.authority} when it works for `{agent.name}`, which can lend no more"
            yield keys, f"{problem}; give `{agent.name}` `authority: {other.authority}`"
        quotes_it = agent.answer.citations == "required" and not archetype and not agent.delegation.hand_over
        if quotes_it and other.answer.citations == "none":
            yield keys, f"`{name}` cites nothing, so `{agent.name}` cannot rest an answer on it; make them agree"


def _named(agent: Agent) -> Iterator[tuple[Keys, str, str]]:
    """Each with the archetype that it must have, if any."""
    yield from ((("delegates", index), name, "") for index, name in enumerate(agent.delegates))
    if agent.critic and agent.critic.agent:
        yield ("critic",), agent.critic.agent, "critic"
    if workflow := agent.workflow:
        yield from ((("workflow", "executors", index), name, "") for index, name in enumerate(workflow.executors))
        if workflow.planner:
            yield ("workflow", "planner"), workflow.planner, "planner"
        if workflow.synthesizer:
            yield ("workflow", "synthesizer"), workflow.synthesizer, ""
