"""Commands that make and check a project."""

import shlex
from pathlib import Path

import click

from towpath.cli.evals import require_gate
from towpath.cli.options import by_option
from towpath.cli.output import inert, show_difference


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--template", default="support", show_default=True, help="The starter project to copy.")
def init(folder: Path, template: str) -> None:
    """Write a new project from a template."""
    from towpath.templates import FIRST_STEPS, create_project

    create_project(folder, template)
    click.echo(f"Wrote a project in {folder}. Next:\n")
    if folder.resolve() != Path.cwd():
        click.echo(f"  cd {shlex.quote(str(folder))}")
    for step in FIRST_STEPS[template]:
        click.echo(f"  {step}")


@click.command()
@click.option("--offline", is_flag=True, help="Leave out keys, servers and unset ${NAME}s, as in a CI job.")
@click.option("--write-schemas", is_flag=True, help="Also rewrite schemas/, which editors use for completion.")
def check(offline: bool, write_schemas: bool) -> None:
    """Check the project's files, without starting anything."""
    from towpath.project import load_project
    from towpath.settings.loading import settings_file
    from towpath.templates import write_editor_schemas

    if write_schemas:
        write_editor_schemas(settings_file(Path.cwd()).parent)
    project = load_project(Path.cwd(), offline=offline)
    models, tiers = project.settings.models, project.settings.tiers
    for name, agent in project.agents.items():
        ladder = " -> ".join(f"{rung.tier} ({', '.join(rung.models)})" for rung in project.setup_of(agent).ladder)
        facts = {
            "prompt": [project.prompts[name].ref],
            "rules": [agent.rules] if agent.rules else [],
            "models": [ladder] if models else [] if agent.rules else ["extractive"],
            "knowledge": agent.knowledge,
            "tools": agent.tools,
        }
        listed = "; ".join(f"{label} {', '.join(names)}" for label, names in facts.items() if names)
        click.echo(f"agent {name}: {agent.authority}; {listed}")
    for name, source in project.settings.all_sources.items():
        click.echo(f"source {name}: {source.topic} ({source.format}) to {source.agent or 'the agent a request names'}")
    for note in project.notes:
        click.echo(f"note: {note}")
    for model in models:
        if not any(model in names for names in tiers.values()):
            click.echo(f"note: model `{model}` is in no tier, so only a canary can call it; add it under `tiers`")
    click.echo("The project is valid.")


@click.group()
def prompts() -> None:
    """Approve versions of prompts."""


@prompts.command()
@click.argument("ref", metavar="NAME@VERSION")
@click.option("--second", is_flag=True, help="Give the second approval that a change to the Rules needs.")
@click.option(
    "--baseline", type=click.Path(path_type=Path), help="Approve only if the cases in evals/ pass the gate against it."
)
@by_option
def approve(ref: str, second: bool, baseline: Path | None, by: str) -> None:
    """Let prompts/NAME/VERSION.md run, as it reads now."""
    from towpath.prompts import approvals
    from towpath.settings.loading import settings_file

    require_gate(ref, baseline)
    prompt, approval, difference = approvals.approve(settings_file(Path.cwd()).parent, ref, by, second=second)
    show_difference(difference)
    if approval.is_complete:
        who = " and ".join(filter(None, (approval.by, approval.second_by)))
        click.echo(inert(f"Approved {ref} with hash {prompt.hash[:12]}, by {who}. Commit prompts/."))
    else:
        click.echo(inert(f"{ref} changes the Rules, so it cannot run yet: {approvals.second_step(ref, approval)}."))


commands: list[click.Command] = [init, check, prompts]
