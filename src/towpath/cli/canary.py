"""`towpath canary`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.options import by_option
from towpath.cli.output import emit, inert, json_option, table

if TYPE_CHECKING:
    from towpath.service.canaries import Standing

_FORMATS = {
    "conversations": "{:,}",
    "accuracy": "{:.1%}",
    "confidence": "{:.3f}",
    "latency": "{:.3f} s",
    "cost": "${:.6f}",
    "tokens": "{:,.0f}",
    "failures": "{:.1%}",
}


@click.group()
def canary() -> None:
    """Try a prompt or a model on part of the traffic."""


@canary.command()
@click.argument("agent")
@click.option("--prompt", default="", metavar="NAME@VERSION", help="An approved prompt.")
@click.option("--model", default="", metavar="TIER_OR_MODEL", help="A tier, or a listed model.")
@by_option
@json_option
def start(agent: str, prompt: str, model: str, by: str, as_json: bool) -> None:
    """Give a candidate 5% of an agent's conversations."""
    if bool(prompt) == bool(model):
        raise click.UsageError("give either --prompt or --model")
    from towpath.backend import wall_clock_ms
    from towpath.cli import reach
    from towpath.project import load_project
    from towpath.service import canaries

    project = load_project(Path.cwd(), offline=True)
    canaries.candidate_for(project, agent, prompt, model)  # so that a slip does not wait for servers to start
    started = reach.on_backend(
        lambda backend: canaries.start(backend, project, agent, by, wall_clock_ms(), prompt=prompt, model=model)
    )
    _show(started, as_json)


@canary.command()
@click.argument("agent", required=False)
@json_option
def status(agent: str | None, as_json: bool) -> None:
    """Compare the arms of each agent's latest canary."""
    from towpath.backend import wall_clock_ms
    from towpath.cli import reach
    from towpath.service.canaries import standings

    found = reach.on_backend(lambda backend: standings(backend, wall_clock_ms()))
    found = [one for one in found if agent in (None, one.canary.agent)]
    for one in found:
        _show(one, as_json, figures=True)
    if not found and not as_json:
        click.echo(inert(f"`{agent}` has no canary." if agent else "There is no canary."))


@canary.command()
@click.argument("agent")
@click.option("--force", is_flag=True, help="Even if criteria are not met. The audit log names them.")
@by_option
@json_option
def promote(agent: str, force: bool, by: str, as_json: bool) -> None:
    """Move a canary to its next share: 25%, then 100%."""
    from towpath.backend import wall_clock_ms
    from towpath.cli import reach
    from towpath.project import load_project
    from towpath.service import canaries

    project = load_project(Path.cwd(), offline=True)
    moved = reach.on_backend(
        lambda backend: canaries.promote(backend, project, agent, by, wall_clock_ms(), force=force)
    )
    _show(moved, as_json)


@canary.command()
@click.argument("agent")
@by_option
@json_option
def rollback(agent: str, by: str, as_json: bool) -> None:
    """End a canary, and go back to what the files say."""
    from towpath.backend import wall_clock_ms
    from towpath.cli import reach
    from towpath.service.canaries import roll_back

    _show(reach.on_backend(lambda backend: roll_back(backend, agent, by, wall_clock_ms())), as_json)


def _show(standing: "Standing", as_json: bool, *, figures: bool = False) -> None:
    facts, one = standing.facts(), standing.canary
    if as_json:
        emit(facts)
        return
    last, tried = one.last, f"prompt {one.prompt}" if one.prompt else f"model {one.model}"
    when = f"{facts['since'].astimezone():%Y-%m-%d %H:%M}"
    head = f"{one.agent}: {tried} is {last.state.replace('_', ' ')} at {last.share}% ({last.by}, {when})"
    click.echo(inert(f"{head}: {last.why}." if last.why else f"{head}."))
    if figures:
        arms = [facts[side] for side in ("control", "candidate")]
        rows = [
            (name, *(form.format(arm[name]) if name in arm else "-" for arm in arms))
            for name, form in _FORMATS.items()
            if one.priced or name != "cost"
        ]
        table(rows, ("", "CONTROL", "CANDIDATE"))
    if one.is_running and last.share == 100:
        click.echo(f"To make it permanent, {one.edit}.")
    elif one.is_running and figures:
        click.echo("\n  ".join(["Not ready to promote:", *standing.unmet]) if standing.unmet else "Ready to promote.")


commands: list[click.Command] = [canary]
