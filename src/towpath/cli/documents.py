"""Loading documents, retiring them, and looking at their versions."""

import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from towpath.cli.options import not_blank, tenant_option
from towpath.cli.output import counted, emit, inert, json_option, note, progress, table

if TYPE_CHECKING:
    from towpath.backend import Backend
    from towpath.harness.knowledge.history import Version
    from towpath.harness.knowledge.ingest import Counts

HINT_AFTER_S = 30
COUNTS = ("documents", "added", "unchanged", "retired", "chunks", "unreadable", "failed")
COLUMNS = ("id", "version", "status", "effective_from", "effective_until", "ingested_at", "chunks")

T = TypeVar("T")


def _moment(context: click.Context, option: click.Parameter, value: str | None) -> int:
    from towpath.harness.knowledge.formats.dates import milliseconds
    from towpath.harness.knowledge.formats.reading import FormatError

    try:
        return milliseconds(str(option.name), not_blank(context, option, value))
    except FormatError as error:
        raise click.BadParameter(error.cause) from None


from_option = click.option("--effective-from", callback=_moment, metavar="DATE", help="When it takes effect, in UTC.")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@click.option("--into", "base", required=True, metavar="BASE", help="The base. It exists once it holds a document.")
@click.option("--public", is_flag=True, help="Store the text as it is, without tokenising personal data.")
@click.option("--retire-missing", is_flag=True, help="Retire the documents that are no longer under these paths.")
@from_option
@click.option("--effective-until", callback=_moment, metavar="DATE", help="When it stops being retrieved, in UTC.")
@tenant_option
@json_option
def ingest(paths: tuple[Path, ...], base: str, tenant: str, as_json: bool, **chosen: Any) -> None:
    """Load files and folders into a knowledge base. What has not changed is skipped."""
    from towpath.service import ingesting

    options = ingesting.Options(**chosen)
    if options.effective_until and options.effective_until <= options.effective_from:
        raise click.UsageError("--effective-until must be after --effective-from")

    async def load(backend: "Backend", moved: Callable[[], None]) -> "Counts":
        with progress("Documents", None) as advance:

            def report(count: int) -> None:
                moved()
                advance(count)

            return await ingesting.load(backend, paths, Path.cwd(), tenant, base, options, advance=report)

    counts = _with_indexing(tenant, base, load)
    for problem in counts.problems:
        click.echo(inert(str(problem)), err=True)
    if as_json:
        emit({name: getattr(counts, name) for name in COUNTS})
    else:
        click.echo(
            f"Loaded {counted(counts.documents, 'document')} into `{base}`: {counts.added:,} added as "
            f"{counted(counts.chunks, 'chunk')}, {counts.unchanged:,} unchanged, {counts.retired:,} retired."
        )
    if counts.documents:
        _note_if_unread(base)
    if counts.failed:
        click.echo(f"Changes that became dead letters: {counts.failed:,}.", err=True)
    if counts.unreadable:
        spared = " Nothing that came from them was retired." if options.retire_missing else ""
        click.echo(f"Files and rows that could not be read: {counts.unreadable:,}.{spared}", err=True)
    if counts.unreadable or counts.failed:
        raise SystemExit(1)
    if not (counts.documents or options.retire_missing):
        click.echo("There is no document there.", err=True)
        raise SystemExit(1)


def _note_if_unread(base: str) -> None:
    from towpath.project import read_agents
    from towpath.settings.loading import load_settings
    from towpath.settings.problems import Problems, suggestion

    settings = load_settings(Path.cwd())
    agents, complete = read_agents(Path.cwd(), Problems(), settings.tiers, settings.a2a.remotes)
    read = {name for agent, _ in agents.values() for name in agent.knowledge}
    if agents and complete and base not in read:
        note(f"note: no agent has `{base}` in its `knowledge`; {suggestion(base, read, 'add it to one')}")


@click.group()
def documents() -> None:
    """The documents in a knowledge base, and their versions."""


@documents.command("list")
@click.argument("base")
@tenant_option
@json_option
def list_documents(base: str, tenant: str, as_json: bool) -> None:
    """Show each document's current version, and any that is scheduled."""
    from towpath.cli import reach
    from towpath.service import ingesting

    found = reach.on_backend(lambda backend: ingesting.catalogue(backend, tenant, base))
    _show([row for versions in found for row in _rows(versions) if row["status"] != "superseded"], as_json)


@documents.command()
@click.argument("base")
@click.argument("document_id", metavar="ID")
@tenant_option
@json_option
def history(base: str, document_id: str, tenant: str, as_json: bool) -> None:
    """Show every version of one document."""
    from towpath.cli import reach
    from towpath.service import ingesting

    _show(_rows(reach.on_backend(lambda backend: ingesting.history(backend, tenant, base, document_id))), as_json)


@documents.command()
@click.argument("base")
@click.argument("document_id", metavar="ID")
@from_option
@tenant_option
def retire(base: str, document_id: str, effective_from: int, tenant: str) -> None:
    """Take a document out of retrieval. Its versions stay for audit."""
    from towpath.service import ingesting

    async def send(backend: "Backend", _moved: Callable[[], None]) -> bool:
        return await ingesting.retire(backend, tenant, base, document_id, effective_from)

    click.echo("Retired." if _with_indexing(tenant, base, send) else "It was retired already.")


@documents.command()
@json_option
def quarantined(as_json: bool) -> None:
    """Show the chunks that failed their hash, and are left out of every search."""
    from towpath.cli import reach

    async def find(backend: "Backend") -> Sequence[Any]:
        async with backend.library() as library:
            return await library.quarantined()

    names = ("tenant", "base", "chunk_id", "version", "where")
    found = [{name: getattr(one, name) for name in names} for one in reach.on_backend(find)]
    if as_json:
        for row in found:
            emit(row)
    else:
        table([list(row.values()) for row in found], [name.replace("_", " ").upper() for name in names])
    if found:
        raise SystemExit(1)


def _with_indexing(tenant: str, base: str, use: Callable[["Backend", Callable[[], None]], Awaitable[T]]) -> T:
    """`use` is given a function to call when a change has been applied."""
    import asyncio

    from towpath.cli import reach
    from towpath.service import ingesting
    from towpath.settings.loading import load_settings
    from towpath.topology.routes import INDEX

    settings = load_settings(Path.cwd())
    ingesting.check_names(settings, tenant, base)
    alone = not reach.has_servers(settings, Path.cwd())

    async def opened(backend: "Backend") -> T:
        hint = f"No change has been applied yet; is a worker running the `{INDEX}` stage?"
        idle = asyncio.get_running_loop().call_later(HINT_AFTER_S, note, hint)
        if alone:
            idle.cancel()
        return await use(backend, idle.cancel)

    return reach.with_workers(opened, [INDEX])


def _rows(versions: Sequence["Version"]) -> list[dict[str, Any]]:
    from towpath.harness.delivery.status import moment
    from towpath.harness.knowledge.history import standings

    return [
        {
            "id": version.document.id,
            "version": version.document.version,
            "status": status,
            **{
                name: moment(at) if (at := getattr(version.document, name)) else None
                for name in ("effective_from", "effective_until", "ingested_at")
            },
            "chunks": version.chunks,
            **{name: getattr(version.document, name) for name in ("title", "retired", "public", "content_hash")},
            "audit_id": version.stamp.change if version.stamp else None,
            "audit_hash": version.stamp.audit_hash if version.stamp else None,
        }
        for version, status in zip(versions, standings(versions, int(time.time() * 1000)), strict=True)
    ]


def _show(rows: Sequence[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        for row in rows:
            emit(row)
    else:
        cells = [["-" if row[name] is None else row[name] for name in COLUMNS] for row in rows]
        table(cells, [name.replace("_", " ").upper() for name in COLUMNS])


commands: list[click.Command] = [ingest, documents]
