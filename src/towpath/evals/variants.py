"""A project with another prompt, model or retrieval setting, which need not be approved."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from pydantic import ValidationError

from towpath.agents.references import working_for
from towpath.agents.teams import EXECUTOR
from towpath.errors import ProjectError
from towpath.evals.cases import Case
from towpath.harness.tools.mcp_tools import name_for_models
from towpath.project import Project
from towpath.prompts.approvals import prompt_file
from towpath.prompts.blocks import read_prompt
from towpath.settings.fields import owner_of
from towpath.settings.problems import Problems, suggestion
from towpath.settings.retrieval import Retrieval


def with_agents(project: Project, cases: Sequence[Case]) -> list[Case]:
    """Each case with its agent named, and its names checked against the project."""
    written = [name for name in project.agents if owner_of(name) == name]
    problems = Problems()
    if len({case.id for case in cases}) < len(cases) or not cases:
        problems.add("give at least one case, and each an id of its own")
    for case in cases:
        if case.agent not in written and (case.agent or written[1:]):
            problem = f"unknown agent `{case.agent}`" if case.agent else "`agent` is missing"
            problems.add(f"case `{case.id}`: {problem}; {suggestion(case.agent or '', written, '')}")
        expected = (call for turn in case.all_turns for call in (*turn.expect.calls, *turn.expect.never_calls))
        for call in (*case.tools, *expected):
            if name_for_models(call.tool) not in project.tools:
                remedy = suggestion(call.tool, project.tools, "remove it")
                problems.add(f"case `{case.id}`: unknown tool `{call.tool}`; {remedy}")
    problems.raise_any()
    return [case.model_copy(update={"agent": case.agent or written[0]}) for case in cases]


def teams_of(project: Project, cases: Sequence[Case]) -> list[str]:
    """The cases' agents, and all that may work for them."""
    names = list(dict.fromkeys(case.agent for case in with_agents(project, cases) if case.agent))
    helpers = (one.name for name in names for one in working_for(project.agents[name], project.agents))
    return list(dict.fromkeys([*names, *helpers]))


def varied(
    project: Project,
    cases: Sequence[Case],
    *,
    prompt: str | None = None,
    model: str | None = None,
    retrieval: Mapping[str, object] | None = None,
) -> Project:
    """`model` is a tier or a model. `prompt` replaces other versions of its name, or else the cases' agents' own."""
    asked = {case.agent for case in with_agents(project, cases)}
    asked |= {f"{name}{EXECUTOR}" for name in asked}
    team = teams_of(project, cases)
    own = [name for name in team if name in asked]
    if prompt:
        project = _with_prompt(project, prompt, team, own)
    if model:
        project = changed(project.with_tier(model, own), own, model=(model,))
    if retrieval:
        for name in team:
            project = changed(project, [name], retrieval=_retrieval(project.agents[name].retrieval, retrieval))
    return project


def changed(project: Project, names: Collection[str], **keys: object) -> Project:
    agents = {name: project.agents[name].model_copy(update=keys) for name in names}
    return replace(project, agents=project.agents | agents)


def with_answer_rules(project: Project, names: Collection[str], **keys: object) -> Project:
    for name in names:
        project = changed(project, [name], answer=project.agents[name].answer.model_copy(update=keys))
    return project


def _with_prompt(project: Project, ref: str, team: list[str], own: list[str]) -> Project:
    file = prompt_file(project.root, ref)
    users = [name for name, had in project.prompts.items() if had.ref.partition("@")[0] == ref.partition("@")[0]]
    if users and not set(users) & set(team):
        raise ProjectError(f"no case reaches `{users[0]}`, the agent that {ref} is for; add cases for it")
    names, prompt = users or own, read_prompt(project.root, file, ref)
    return replace(changed(project, names, prompt=ref), prompts=project.prompts | dict.fromkeys(names, prompt))


def _retrieval(current: Retrieval, given: Mapping[str, object]) -> Retrieval:
    try:
        return Retrieval.model_validate(current.model_dump() | dict(given))
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        remedy = fault["msg"].lower() if key in Retrieval.model_fields else suggestion(key, Retrieval.model_fields, "")
        raise ProjectError(f"the retrieval setting `{key}` is not valid; {remedy}") from None
