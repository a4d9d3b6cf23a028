"""What is the same in every call that an agent makes, worked out once."""

import json
from dataclasses import dataclass
from typing import Self

from towpath.agents.definition import Agent
from towpath.connectors.chat import ToolSpec
from towpath.harness.context.render import system_prompt
from towpath.harness.context.slots import tokens_in
from towpath.prompts.blocks import Prompt
from towpath.settings.project import ModelSettings


@dataclass(frozen=True, slots=True)
class Brief:
    agent: Agent
    prompt: Prompt
    system: str
    tools: tuple[ToolSpec, ...]
    tokens: int
    models: tuple[str, ...]
    window: int  # the smallest in the tier, so that a fallback fits too
    output: int

    @classmethod
    def of(cls, agent: Agent, prompt: Prompt, tools: tuple[ToolSpec, ...], models: dict[str, ModelSettings]) -> Self:
        system = system_prompt(prompt, agent)
        schemas = "".join(tool.name + tool.description + json.dumps(tool.parameters) for tool in tools)
        window = min(model.window for model in models.values())
        output = min(model.max_output_tokens for model in models.values())
        return cls(agent, prompt, system, tools, tokens_in(system + schemas), tuple(models), window, output)
