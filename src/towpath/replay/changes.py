"""What a what-if changes, and which runs it bears on."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import msgspec

from towpath.agents.definition import Agent
from towpath.agents.teams import members_of, with_archetype
from towpath.errors import ProjectError
from towpath.harness.context.setups import Setup
from towpath.project import Project, prompt_of, tier_problems
from towpath.prompts.approvals import approved_prompt, prompt_file, prompt_files
from towpath.prompts.blocks import Prompt, read_prompt
from towpath.replay.scratch import agent_in
from towpath.settings.files import YamlFile

_SETTLED_BY_THE_RECORDING = ("knowledge", "retrieval", "examples", "memory")


@dataclasses.dataclass(frozen=True)
class Change:
    """What is not given stays as each run had it. With nothing given, a run gets the project's present files."""

    prompt: Prompt | None = None
    model: str = ""
    agent: Agent | None = None
    words: str = "the project's present files"

    @classmethod
    def of(
        cls, project: Project, prompt: str = "", model: str = "", file: Path | None = None, *, approved: bool = False
    ) -> Self:
        settings, agent, chosen = project.settings, None, None
        if model:
            project.with_tier(model)  # so that an unknown one is refused before any run is read
        if file:
            source = YamlFile(project.root, file.resolve())
            agent = with_archetype(source.as_section(Agent), settings.tiers)
            for problem in tier_problems(agent, source, settings) if settings.models and not model else ():
                raise ProjectError(problem)
            if not prompt and agent.prompt in prompt_files(project.root):
                chosen = _read(project.root, agent.prompt, approved)
            elif not prompt:
                chosen = prompt_of(agent, source)
        given = {"agent file": file and file.name, "prompt": prompt, "model": model}
        words = ", ".join(f"{what} {name}" for what, name in given.items() if name) or cls.words
        return cls(_read(project.root, prompt, approved) if prompt else chosen, model, agent, words)

    @property
    def has_own_limits(self) -> bool:
        return self.agent is not None or not (self.prompt or self.model)

    def applied(self, project: Project, had: Setup) -> Setup:
        name = had.agent["name"]
        if not (self.prompt or self.model or self.agent):
            if name not in project.agents:
                raise ProjectError(f"the project no longer has the agent `{name}`; leave its runs out with --agent")
            return project.setup_of(project.agents[name])
        agent, prompt = self._agent_for(name, project) or agent_in(had), self.prompt or had.prompt
        if self.model:
            project = project.with_tier(self.model, [name])
            agent = agent.model_copy(update={"model": (self.model,)})
        elif not self.agent:
            return msgspec.structs.replace(had, prompt=prompt)
        return project.setup_of(agent, prompt)

    def _agent_for(self, name: str, project: Project) -> Agent | None:
        team = (self.agent, *members_of(self.agent, project.settings.tiers)) if self.agent else ()
        return next((one for one in team if one.name == name), None)


def without_effect(had: Setup, new: Setup) -> Iterator[str]:
    return (key for key in _SETTLED_BY_THE_RECORDING if had.agent.get(key) != new.agent.get(key))


def _read(root: Path, ref: str, approved: bool) -> Prompt:
    file = prompt_file(root, ref)
    return approved_prompt(root, ref, file) if approved else read_prompt(root, file, ref)
