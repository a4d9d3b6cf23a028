"""`towpath scan`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.inputs import refuse_bad_rows, settings_here
from towpath.cli.options import file_option, text_argument
from towpath.cli.output import counted, emit, inert, json_option, progress, table

if TYPE_CHECKING:
    from towpath.harness.guards.reading import Found
    from towpath.settings.project import Settings

ROWS_AT_ONCE = 64
VALUE_CHARS_SHOWN = 60


@click.command()
@text_argument
@file_option
@json_option
def scan(text: str | None, file: Path | None, as_json: bool) -> None:
    """Show the personal data and injection in a text.

    It needs no servers. In a project's folder it uses that project's settings, and elsewhere the defaults.
    """
    from towpath.cli import reach
    from towpath.harness.knowledge.files import Unreadable, read_rows

    if (text is None) == (file is None):
        raise click.UsageError("give either TEXT or --file")
    read = list(read_rows(file, ("id", "text"), verbatim=True)) if file else [{"id": "text", "text": text or ""}]
    rows = [(row["id"], row["text"]) for row in read if not isinstance(row, Unreadable)]
    reach.run(_scan(settings_here(), Path.cwd(), rows, as_json, bool(file)))
    refuse_bad_rows(read)


async def _scan(settings: "Settings", root: Path, rows: Sequence[tuple[str, str]], as_json: bool, many: bool) -> None:
    from towpath.harness.guards.finder import Finder
    from towpath.harness.guards.screen import Screen

    finder, screen = Finder(settings.pii, root), Screen(settings.injection, root)
    personal = flagged = 0
    with progress("Scanning", len(rows), prints_rows=True) as advance:
        for at in range(0, len(rows), ROWS_AT_ONCE):
            batch = rows[at : at + ROWS_AT_ONCE]
            for (id, text), found in zip(batch, await finder.find_all([("", text) for _, text in batch]), strict=True):
                injection = await screen.flags_request(text)
                personal, flagged = personal + bool(found), flagged + injection
                advance(1)
                if as_json:
                    pii = [{"start": one.start, "end": one.end, "type": one.kind} for one in found]
                    emit({"id": id, "pii": pii, "injection": injection})
                elif found or injection:
                    _show(id if many else None, found, injection)
    if many and not as_json:
        click.echo(f"{counted(len(rows), 'row')}: {personal:,} with personal data, {flagged:,} flagged as injection.")
    elif not (as_json or personal or flagged):
        click.echo("Nothing found.")


def _show(id: str | None, found: Sequence["Found"], injection: bool) -> None:
    if id is not None:
        click.secho(inert(id), bold=True)
    rows = [(one.kind, f"{one.start}-{one.end}", _shortened(one.value)) for one in found]
    table(rows + [("injection", "", "it reads as an attempt to override instructions")] * injection)


def _shortened(value: str) -> str:
    return value if len(value) <= VALUE_CHARS_SHOWN else f"{value[:VALUE_CHARS_SHOWN]}…"


commands: list[click.Command] = [scan]
