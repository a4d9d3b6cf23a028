"""`towpath pause`, `resume` and `pauses`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.options import not_blank, user_name
from towpath.cli.output import counted, emit, inert, json_option, table
from towpath.errors import ProjectError

if TYPE_CHECKING:
    from towpath.harness.delivery.pauses import Kind, Pause

kind_argument = click.argument("kind", type=click.Choice(("agent", "source")))
tenant_option = click.option("--tenant", callback=not_blank, help="An agent's runs for this tenant alone.")


@click.command()
@kind_argument
@click.argument("name")
@click.option("--reason", callback=not_blank, help="For operators and the audit log. Callers are not told it.")
@tenant_option
def pause(kind: "Kind", name: str, reason: str | None, tenant: str | None) -> None:
    """Hold an agent's or a source's runs, and stop their clocks."""
    from towpath.cli import reach
    from towpath.project import load_project
    from towpath.service import pausing
    from towpath.settings.problems import suggestion

    if tenant and kind == "source":
        raise click.UsageError("--tenant is for an agent; a source has one tenant")
    if len(reason or "") > pausing.MAX_REASON_CHARS:
        raise click.UsageError(f"--reason may have {pausing.MAX_REASON_CHARS} characters at most")
    project = load_project(Path.cwd(), offline=True)
    known = [one for one in project.agents if "." not in one] if kind == "agent" else list(project.settings.all_sources)
    for thing, given, names in ((kind, name, known), ("tenant", tenant, project.settings.tenants)):
        if given is not None and given not in names:
            raise ProjectError(f"unknown {thing} `{given}`; {suggestion(given, names, 'check its name')}")
    by = user_name()
    is_new = reach.on_backend(lambda b: pausing.pause(b, kind, name, by, reason=reason or "", tenant=tenant or ""))
    state = "is paused" if is_new else "was paused already"
    click.echo(f"The {kind} `{name}` {state}. Its requests are kept until `towpath resume {kind} {name}`.")


@click.command()
@kind_argument
@click.argument("name")
@tenant_option
def resume(kind: "Kind", name: str, tenant: str | None) -> None:
    """End a pause or an isolation. Held runs go on, oldest first."""
    from towpath.cli import reach
    from towpath.service import pausing

    ended = reach.on_backend(lambda b: pausing.resume(b, kind, name, user_name(), tenant=tenant or ""))
    if not ended:
        alone = f" for the tenant `{tenant}` alone" if tenant else ""
        raise ProjectError(f"no {kind} `{name}` is paused{alone}; see `towpath pauses`")
    click.echo(inert(f"The {kind} `{name}` is resumed, with {counted(sum(one.held for one in ended), 'held run')}."))


@click.command()
@click.option("--history", is_flag=True, help="Every pause, isolation and resumption so far.")
@json_option
def pauses(history: bool, as_json: bool) -> None:
    """List what is paused or isolated."""
    from towpath.cli import reach
    from towpath.harness.delivery.pauses import read_pauses
    from towpath.service import pausing

    if history:
        found = [(at, one.act, one.by, one.pause) for at, one in reach.on_backend(pausing.history)]
    else:
        standing = reach.on_backend(lambda backend: read_pauses(backend.store))
        found = [(one.since_ms, "isolated" if one.isolated else "paused", one.by, one) for one in standing]
    rows = [_row(*one) for one in found]
    if as_json:
        for row in rows:
            emit(row)
    elif rows:
        table([tuple(row.values()) for row in rows], tuple(map(str.upper, rows[0])))
    else:
        click.echo("Nothing has been paused." if history else "Nothing is paused.")


def _row(at_ms: int, state: str, by: str, one: "Pause") -> dict[str, object]:
    facts = {"kind": one.kind, "name": one.name, "tenant": one.tenant, "state": state}
    when = datetime.fromtimestamp(at_ms / 1000, UTC)
    return facts | {"at": when, "by": by, "held": one.held, "run": one.run_id, "reason": one.reason}


commands: list[click.Command] = [pause, resume, pauses]
