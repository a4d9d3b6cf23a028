"""Loading documents, and looking at their versions."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.output import counted, emit, inert, json_option, progress
from towpath.cli.use import tenant_option

if TYPE_CHECKING:
    from towpath.app import Backend


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@click.option("--into", "base", required=True, metavar="BASE")
@click.option("--public", is_flag=True, help="Store the text as it is, without tokenising personal data.")
@tenant_option
@json_option
def ingest(paths: tuple[Path, ...], base: str, public: bool, tenant: str, as_json: bool) -> None:
    """Load Markdown, text and JSON Lines into a knowledge base."""
    from towpath.cli import reach
    from towpath.harness.knowledge.ingest import Counts
    from towpath.service import ingesting

    async def load(backend: "Backend") -> Counts:
        with progress("Documents", None) as advance:
            return await ingesting.load(backend, paths, Path.cwd(), tenant, base, public=public, advance=advance)

    ingesting.check_names(tenant, base)
    counts = reach.on_backend(load)
    for problem in counts.problems:
        click.echo(inert(str(problem)), err=True)
    if as_json:
        emit({"documents": counts.documents, "chunks": counts.chunks, "unreadable": counts.unreadable})
    else:
        click.echo(
            f"Loaded {counted(counts.documents, 'document')} into `{base}`, as {counted(counts.chunks, 'chunk')}."
        )
    if counts.unreadable:
        click.echo(f"Files and rows that could not be read: {counts.unreadable:,}.", err=True)
    elif not counts.documents:
        click.echo("There is no .md, .txt or .jsonl file there.", err=True)
    if counts.unreadable or not counts.documents:
        raise SystemExit(1)


commands: list[click.Command] = [ingest]
