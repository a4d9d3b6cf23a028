"""A project's folder, loaded and checked as a whole."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from towpath.agents.authority import VERDICTS
from towpath.agents.definition import Agent
from towpath.agents.references import team_notes, team_problems, working_for
from towpath.agents.teams import members_of, with_archetype
from towpath.errors import ProjectError
from towpath.harness.context.briefs import LOW_TIER
from towpath.harness.context.setups import Rung, Setup
from towpath.harness.grounding.shapes import Shape, load_shape
from towpath.harness.models.registry import KEYLESS
from towpath.harness.rules import function_at
from towpath.harness.teams.delegates import delegate_tool, tool_name, with_remotes_as_tools
from towpath.harness.teams.remotes import RemoteDelegate
from towpath.harness.tools.definition import Tool
from towpath.harness.tools.discovery import origin, tools_in
from towpath.harness.tools.mcp_tools import McpCatalogue, name_for_models
from towpath.harness.tools.opening import unconfined
from towpath.prompts.approvals import DEFAULT_PROMPT, approved_prompt, prompt_files, unknown_prompt
from towpath.prompts.blocks import Prompt, read_prompt
from towpath.prompts.shipped import shipped_prompt
from towpath.settings import consistency
from towpath.settings.fields import owner_of
from towpath.settings.files import YAML_SUFFIXES, Keys, YamlFile
from towpath.settings.loading import STATE_FOLDER, read_settings, settings_file
from towpath.settings.models import ModelSettings
from towpath.settings.problems import Problems, located, suggestion
from towpath.settings.project import Settings
from towpath.settings.spending import budget_problems


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    agents: dict[str, Agent]
    prompts: dict[str, Prompt]  # by agent
    tools: dict[str, Tool]
    shapes: dict[str, Shape] = field(default_factory=dict)  # by agent
    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)  # the agents' `rules` and `check`, as named
    # What is allowed but probably not meant, each with its file and line.
    notes: list[str] = field(default_factory=list)

    @property
    def state(self) -> Path:
        return self.root / STATE_FOLDER

    def setup_of(self, agent: Agent, prompt: Prompt | None = None) -> Setup:
        models = self.settings.models

        def allowed(tier: str) -> tuple[str, ...]:
            return tuple(name for name in self.settings.tiers.get(tier, ()) if models[name].serves(agent.name))

        ladder = [Rung(tier, allowed(tier)) for tier in agent.model] if models else [Rung("keyless", tuple(KEYLESS))]
        prices = {
            rung.tier: price.input + price.output
            for rung in ladder
            if models and (price := models[rung.models[0]].price)
        }
        if len(prices) == len(ladder):
            ladder.sort(key=lambda rung: prices[rung.tier])
        file = agent.model_dump(mode="json", exclude_defaults=True)
        return Setup(agent=file, prompt=prompt or self.prompts[agent.name], ladder=tuple(ladder), low=allowed(LOW_TIER))

    def models_for(self, agent: Agent) -> list[tuple[str, ModelSettings]]:
        """Those of its tiers, the cheapest tier first and each in order of fallback."""
        models = self.settings.models or KEYLESS
        return [(name, models[name]) for rung in self.setup_of(agent).ladder for name in rung.models]

    def with_tier(self, name: str, agents: Iterable[str] = ()) -> "Project":
        """`name` is a tier, or a listed model that becomes a tier of its own. It must serve each of `agents`."""
        models, tiers = self.settings.models, self.settings.tiers
        if name not in tiers and name not in models:
            remedy = suggestion(name, [*tiers, *models], "add it under `models` in towpath.yaml")
            raise ProjectError(f"unknown tier or model `{name}`; {remedy}")
        tiers = tiers | {name: tiers.get(name, (name,))}
        for agent in agents:
            if not any(models[model].serves(agent) for model in tiers[name]):
                raise ProjectError(f"`{name}` does not serve `{agent}`; add the agent to the model's `agents`")
        return replace(self, settings=self.settings.model_copy(update={"tiers": tiers}))


def load_project(
    root: Path, environ: Mapping[str, str] = os.environ, *, offline: bool = False, trying: str = ""
) -> Project:
    """`offline` is for a caller that reaches no server or provider, and so needs none of their settings.

    `trying` is a prompt under evaluation, which need not be approved.
    """
    root = root.resolve()
    main_file = settings_file(root)
    problems = Problems()
    # A part that fails to load stays None, and names are not checked against it: one mistake gives one line.
    settings = tools = None
    with problems.gathered():
        main = YamlFile(root, main_file, environ, offline=offline)
        settings = read_settings(main, problems, offline=offline)
        for keys, text in () if offline else consistency.key_problems(settings, environ):
            problems.add(main.at(keys, text))
        tools = _tools(main, settings)

    tiers, remotes = (settings.tiers, settings.a2a.remotes) if settings else ({}, {})
    agents, complete = read_agents(root, problems, tiers, remotes)
    prompts: dict[str, Prompt] = {}
    shapes: dict[str, Shape] = {}
    for agent, file in agents.values():
        try:
            shapes |= {agent.name: load_shape(agent.output, root)} if agent.output is not None else {}
        except ProjectError as error:
            problems.add(file.at(("output",), str(error)))
        with problems.gathered():
            prompts[agent.name] = prompt_of(agent, file, trying)
    written = [(agent, file) for agent, file in agents.values() if owner_of(agent.name) == agent.name]
    functions = _functions(root, written, problems)
    by_name = {name: agent for name, (agent, _) in agents.items()}
    if settings and tools is not None:
        _add_mcp_tools(tools, McpCatalogue(root, settings.mcp), written, problems)
    for name, server in settings.mcp.items() if settings and not offline else ():
        if not (server.command or server.url):
            problems.add(main.at(("mcp", name), f"MCP server `{name}` has neither `command` nor `url`; add one"))
    for agent, file in agents.values():
        for problem in tier_problems(agent, file, settings) if settings and settings.models else ():
            problems.add(problem)
    for agent, file in written:
        for problem in _unknown_names(agent, file, tools):
            problems.add(problem)
        for problem in _unpriced_helpers(agent, file, by_name, settings) if settings and agent.limits.cost else ():
            problems.add(problem)
        for keys, text in team_problems(agent, by_name) if settings and complete else ():
            problems.add(file.at(keys, text))
        for index, name in enumerate(agent.delegates):
            if tools and tool_name(name) in tools:
                problems.add(file.at(("delegates", index), f"a tool is named `{tool_name(name)}` too; rename the tool"))
    for keys, text in _agent_problems(settings, by_name) if settings and complete else ():
        problems.add(main.at(keys, text))

    problems.raise_any()
    assert settings is not None and tools is not None
    tools |= {tool_name(name): delegate_tool(by_name[name]) for agent, _ in written for name in agent.delegates}
    project = Project(root, settings, by_name, prompts, tools, shapes, functions)
    project.notes.extend(note for agent, file in written for note in _notes(project, agent, file))
    for name, model in settings.models.items():
        if model.model == "MODEL_NAME":  # as the README and the templates have it
            problem = f"model `{name}` still has the placeholder MODEL_NAME; give the name that its provider knows"
            project.notes.append(main.at(("models", name, "model"), problem))
    project.notes.extend(unconfined(tools, settings.mcp))
    return project


def _tools(main: YamlFile, settings: Settings) -> dict[str, Tool]:
    root, problems = main.root, Problems()
    names = settings.tools
    if names is None:
        names = ("tools.py",) if (root / "tools.py").exists() else ()
    tools: dict[str, Tool] = {}
    for index, name in enumerate(names):
        if not name.endswith(".py") or not (root / name).is_file():
            remedy = suggestion(name, (file.name for file in root.glob("*.py")), "create it, or remove it here")
            problems.add(main.at(("tools", index), f"there is no Python file `{name}`; {remedy}"))
            continue
        with problems.gathered():
            for tool in tools_in(root, (root / name).resolve()):
                first = origin(tools.setdefault(tool.name, tool))
                if first != origin(tool):
                    problem = f"tool `{tool.name}` is also in {first[0].name}; rename one"
                    problems.add(located(root, *origin(tool), problem))
    for name, remote in settings.a2a.remotes.items():
        if tool_name(name) in tools:
            problems.add(main.at(("a2a", "remotes", name), f"a tool is named `{tool_name(name)}` too; rename the tool"))
        tools[tool_name(name)] = RemoteDelegate(name, remote)
    problems.raise_any()
    return tools


def _functions(root: Path, agents: list[tuple[Agent, YamlFile]], problems: Problems) -> dict[str, Callable[..., Any]]:
    functions: dict[str, Callable[..., Any]] = {}
    for agent, file in agents:
        for key, ref in (("rules", agent.rules), ("check", agent.check)):
            try:
                functions |= {ref: function_at(root, ref)} if ref else {}
            except ProjectError as error:
                problems.add(file.at((key,), str(error)))
    return functions


def _add_mcp_tools(
    tools: dict[str, Tool], catalogue: McpCatalogue, agents: list[tuple[Agent, YamlFile]], problems: Problems
) -> None:
    for agent, file in agents:
        for index, ref in enumerate(agent.tools):
            try:
                if "/" in ref:
                    catalogue.add_to(tools, ref)
            except ProjectError as error:
                problems.add(file.at(("tools", index), str(error)))


def read_agents(
    root: Path, problems: Problems, tiers: Container[str], remotes: Container[str] = ()
) -> tuple[dict[str, tuple[Agent, YamlFile]], bool]:
    """The agents by name, and whether every file gave one."""
    paths = [
        path
        for path in sorted(root.glob("agents/*"))
        if path.suffix.lower() in YAML_SUFFIXES and not path.name.startswith(".")  # editors and macOS leave those
    ]
    if not paths:
        problems.add("agents/ has no agent; add a file such as agents/support.yaml that says `name: support`")
    agents: dict[str, tuple[Agent, YamlFile]] = {}
    for path in paths:
        with problems.gathered():
            file = YamlFile(root, path)
            agent = with_remotes_as_tools(with_archetype(file.as_section(Agent), tiers), remotes)
            if agent.name in remotes:
                problems.add(file.at(("name",), f"a remote agent is also named `{agent.name}`; rename one"))
            _, first = agents.setdefault(agent.name, (agent, file))
            if first is not file:
                problems.add(file.at(("name",), f"agents/{first.file.name} is also named `{agent.name}`; rename one"))
    members = {one.name: (one, file) for agent, file in agents.values() for one in members_of(agent, tiers)}
    return agents | members, len(agents) == len(paths)


def prompt_of(agent: Agent, file: YamlFile, trying: str = "") -> Prompt:
    if agent.archetype and not agent.prompt:
        return shipped_prompt(agent.archetype)
    ref = agent.prompt or DEFAULT_PROMPT
    if path := prompt_files(file.root).get(ref):
        return read_prompt(file.root, path, ref) if ref == trying else approved_prompt(file.root, ref, path)
    if ref == DEFAULT_PROMPT:
        return shipped_prompt("default")
    raise ProjectError(file.at(("prompt",), unknown_prompt(file.root, ref)))


def _agent_problems(settings: Settings, agents: Mapping[str, Agent]) -> consistency.Found:
    """Where towpath.yaml names an agent."""
    yield from budget_problems(settings, agents)
    named: dict[Keys, str | None] = {("stages", key): key.partition(".")[2] for key in settings.stages}
    named |= {("sources", name, "agent"): source.agent for name, source in settings.sources.items()}
    for keys, name in named.items():
        if name and name not in agents:
            yield keys, f"unknown agent `{name}`; {suggestion(name, agents, 'add it under agents/')}"


def _unknown_names(agent: Agent, file: YamlFile, tools: Mapping[str, Tool] | None) -> Iterator[str]:
    for index, name in enumerate(agent.tools):
        if tools is not None and "/" not in name and name not in tools:
            remedy = suggestion(name, tools, "mark a function of that name with @tool in tools.py")
            yield file.at(("tools", index), f"unknown tool `{name}`; {remedy}")
    for key, names in (("tools", agent.tools), ("knowledge", agent.knowledge)):
        for index, name in enumerate(names):
            if name in names[:index]:
                yield file.at((key, index), f"`{name}` is listed twice; keep one")


def tier_problems(agent: Agent, file: YamlFile, settings: Settings) -> Iterator[str]:
    for tier in agent.model:
        models = [settings.models[name] for name in settings.tiers.get(tier, ()) if name in settings.models]
        if tier not in settings.tiers:
            model = tier if tier in settings.models else next(iter(settings.models))
            remedy = suggestion(tier, settings.tiers, f"add `tiers: {{{tier}: [{model}]}}` to towpath.yaml")
            yield file.at(("model",), f"unknown tier `{tier}`; {remedy}")
        elif models and not any(model.serves(agent.name) for model in models):
            problem = f"no model of tier `{tier}` serves `{owner_of(agent.name)}`"
            yield file.at(("model",), f"{problem}; add it to one's `agents`")
        elif agent.limits.cost:
            yield from _unpriced(tier, file, settings)


def _unpriced_helpers(agent: Agent, file: YamlFile, agents: Mapping[str, Agent], settings: Settings) -> Iterator[str]:
    for one in working_for(agent, agents):
        for tier in one.model:
            yield from _unpriced(tier, file, settings)


def _unpriced(tier: str, file: YamlFile, settings: Settings) -> Iterator[str]:
    """A cost limit would not see what it spends."""
    models = (settings.models[name] for name in settings.tiers.get(tier, ()) if name in settings.models)
    if not all(model.price or model.provider == "extractive" for model in models):
        yield file.at(("limits", "cost"), f"a model of tier `{tier}` has no `price`; add it in towpath.yaml")


def _notes(project: Project, agent: Agent, file: YamlFile) -> Iterator[str]:
    quotes_only = not agent.rules and all(model.provider == "extractive" for _, model in project.models_for(agent))
    is_supplied = agent.delegates or agent.workflow or agent.archetype == "synthesizer"
    yield from (file.at(keys, text) for keys, text in team_notes(agent, project.agents))
    if agent.answer.citations == "required" and not (agent.knowledge or agent.tools or is_supplied):
        remedy = "add `knowledge` or `tools`, or set `answer: {citations: none}`"
        yield file.at(("answer", "citations"), f"`{agent.name}` must cite evidence but has no source of any; {remedy}")
    elif quotes_only and (agent.tools or is_supplied or agent.critic or not agent.knowledge):
        problem = f"`{agent.name}` has only the extractive provider, which quotes knowledge and calls no tools"
        yield file.at(("model",), f"{problem}; add a model to towpath.yaml")
    if agent.tools and agent.limits.turns == 1:
        yield file.at(("limits", "turns"), "one turn leaves none to answer in after a tool call; allow at least 2")
    for index, name in enumerate(agent.tools):
        tool = project.tools[name_for_models(name)]
        if VERDICTS[agent.authority][tool.effect] == "deny":
            problem = f"`{name}` has the effect {tool.effect}, so its calls by this {agent.authority} agent are denied"
            reads = "" if "/" in name else '; if it only reads, mark it @tool(effect="read")'
            yield file.at(("tools", index), f"{problem}; set `authority: supervised`, or remove the tool{reads}")
        if not tool.spec.description and "/" not in name:
            yield located(project.root, *origin(tool), f"the model is not told what `{name}` does; add a docstring")
