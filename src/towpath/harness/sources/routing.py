"""Which agent a request is for."""

from collections.abc import Mapping

from towpath.agents.definition import Agent
from towpath.errors import StepError
from towpath.schemas.public import Request
from towpath.settings.fields import owner_of
from towpath.settings.sources import Source


def agent_for(request: Request, source: Source, agents: Mapping[str, Agent]) -> Agent:
    agents = {name: agent for name, agent in agents.items() if owner_of(name) == name}
    if source.agent and request.agent not in (None, source.agent):
        raise StepError("unknown_agent", f"this source reaches only the agent `{source.agent}`")
    name = source.agent or request.agent or (next(iter(agents)) if len(agents) == 1 else "")
    if name not in agents:
        raise StepError("unknown_agent", f"`agent` must be one of {', '.join(agents)}")
    return agents[name]
