"""`towpath dlq`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from towpath.cli.options import local_time
from towpath.cli.output import counted, emit, inert, json_option, table
from towpath.topology.routes import CONSUMERS

if TYPE_CHECKING:
    from towpath.backend import Backend
    from towpath.schemas.records import DeadLetter


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--since", type=click.DateTime(), callback=local_time, help="In local time."),
        click.option("--tenant", help="Only this tenant's."),
        click.option("--agent", help="Only this agent's."),
        click.option("--code", help="Only those with this error code."),
        click.option("--stage", type=click.Choice(CONSUMERS), help="Only this stage's."),
    ):
        command = option(command)
    return command


@click.group()
def dlq() -> None:
    """See dead letters, and send them back. LETTER is its id, the start of it, or a run or request id."""


@dlq.command("list")
@_filters
@click.option("--redriven", is_flag=True, help="Include those that were sent back.")
@json_option
def list_(as_json: bool, **filters: Any) -> None:
    """List dead letters, oldest first."""
    from towpath.cli import reach
    from towpath.service.dlq import Selection, letters

    _print(reach.on_backend(lambda backend: letters(backend, Selection(**filters))), as_json)


@dlq.command()
@click.argument("name", metavar="LETTER")
@click.option("--raw", is_flag=True, help="Print the record that failed. One from the ingress may hold personal data.")
@json_option
def show(name: str, raw: bool, as_json: bool) -> None:
    """Show a dead letter."""
    from towpath.cli import reach
    from towpath.service.dlq import Selection, contents, letters

    async def act(backend: "Backend") -> None:
        found = await letters(backend, Selection(ids=[name], redriven=True))
        for letter in found:
            facts = _facts(letter)
            if raw:
                facts["value"] = await contents(backend, letter)
            if as_json:
                emit(facts)
                continue
            value_text = facts.pop("value", "(encrypted; --raw prints it)" if letter.sealed else "")
            table([fact for fact in facts.items() if fact[1]])
            click.echo(inert(f"{value_text}\n"))

    reach.on_backend(act)


@dlq.command()
@click.argument("ids", nargs=-1, metavar="[LETTER]...")
@_filters
@click.option("--all", "everything", is_flag=True, help="Every dead letter that has not been sent back.")
@click.option("--dry-run", is_flag=True, help="Only show which would be sent back.")
@json_option
def redrive(everything: bool, dry_run: bool, as_json: bool, **filters: Any) -> None:
    """Send dead letters back, each as a new attempt that resumes at the stage that failed."""
    from towpath.cli import reach
    from towpath.service import dlq

    if not (everything or dry_run or any(filters.values())):
        raise click.UsageError("name the letters, or give a filter or --all")

    async def act(backend: "Backend") -> list["DeadLetter"]:
        chosen = await dlq.letters(backend, dlq.Selection(**filters))
        if not dry_run:
            await dlq.redrive(backend, chosen)
        return chosen

    chosen = reach.on_backend(act)
    _print(chosen, as_json)
    click.echo(f"{'Would send' if dry_run else 'Sent'} back {counted(len(chosen), 'letter')}.", err=True)


def _facts(letter: "DeadLetter") -> dict[str, Any]:
    hidden = ("payload", "payload_blob", "unknown")
    return {name: getattr(letter, name) for name in letter.__struct_fields__ if name not in hidden}


def _print(letters: list["DeadLetter"], as_json: bool) -> None:
    if as_json:
        for letter in letters:
            emit(_facts(letter))
    else:
        rows = [(one.id[:12], one.stage, one.code, one.request_id, one.at, one.cause[:100]) for one in letters]
        table(rows, ("LETTER", "STAGE", "CODE", "REQUEST", "AT", "CAUSE"))


commands: list[click.Command] = [dlq]
