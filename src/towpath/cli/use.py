"""Asking agents, and searching their knowledge."""

import contextlib
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.inputs import every_row
from towpath.cli.options import file_option, not_blank, tenant_option, text_argument
from towpath.cli.output import counted, emit, inert, json_option, note, progress, show_result
from towpath.errors import ProjectError

if TYPE_CHECKING:
    from towpath.backend import Backend
    from towpath.schemas.public import Request, RunStatus

HINT_AFTER_S = 15


@click.command()
@click.argument("agent")
@text_argument
@file_option
@click.option("--id", "request_id", callback=not_blank, help="The idempotency key. The default is a new one.")
@click.option("--conversation", callback=not_blank, help="Requests that share it run in order, and see earlier turns.")
@click.option("--source", help="The source to go through, and so the tenant.")
@json_option
def ask(
    agent: str,
    text: str | None,
    file: Path | None,
    request_id: str | None,
    conversation: str | None,
    source: str | None,
    as_json: bool,
) -> None:
    """Send an agent requests, and wait for the results."""
    from towpath.cli import reach
    from towpath.project import load_project
    from towpath.schemas.public import Request
    from towpath.service.asking import source_for
    from towpath.settings.problems import suggestion

    if file and request_id:
        raise click.UsageError("--id is for TEXT; each row of --file has its own")
    rows = _rows(text, file, request_id or uuid.uuid4().hex)
    project = load_project(Path.cwd(), offline=True)
    if agent not in project.agents:
        raise ProjectError(f"unknown agent `{agent}`; {suggestion(agent, project.agents, 'add it under agents/')}")
    way_in = source_for(agent, project.settings.all_sources, source)
    requests = [Request(id=id, text=text, agent=agent, conversation=conversation) for id, text in rows]
    for line in project.notes:
        note(f"note: {line}")
    if not reach.with_workers(lambda backend: _ask(backend, way_in, requests, as_json, bool(file))):
        raise SystemExit(1)


async def _ask(backend: "Backend", source: str, requests: list["Request"], as_json: bool, many: bool) -> bool:
    """Whether every row got a result; for a single request, one that is not a failure."""
    import asyncio

    from towpath.schemas.public import Status
    from towpath.service.asking import Asking, NoResult, revealed

    notes: set[str] = set()
    idle = asyncio.get_running_loop().call_later(HINT_AFTER_S, note, "No worker has taken it up yet; is one running?")

    def on_status(run: "RunStatus") -> None:
        idle.cancel()
        if run.status == Status.RETRYING and run.note not in notes:
            notes.add(run.note)
            note(run.note)

    asking, sound, lacking = Asking(backend, source, on_status), True, 0
    with progress("Asking", len(requests) if many else None, prints_rows=True) as advance:
        async with contextlib.aclosing(asking.outcomes(requests)) as outcomes:
            async for outcome in outcomes:
                advance(1)
                if many and not as_json:
                    click.secho(f"\n{inert(outcome.id)}", bold=True)
                if isinstance(outcome, NoResult):
                    lacking += 1
                    emit(outcome) if as_json else click.echo(inert(f"{outcome.status}: {outcome.text}"), err=not many)
                else:
                    sound &= many or outcome.status not in (Status.FAILED, Status.EXPIRED, Status.CANCELLED)
                    (emit if as_json else show_result)(await revealed(backend, outcome))
    idle.cancel()
    if asking.repeats:
        click.echo(f"Asked before, and so not run again: {counted(len(asking.repeats), 'request')}.", err=True)
    if many and lacking:
        click.echo(f"Left without a result, for the reasons given: {counted(lacking, 'row')}.", err=True)
    return sound and not lacking


@click.command()
@click.argument("base")
@text_argument
@file_option
@click.option("--top", type=click.IntRange(1, 1000), default=10, show_default=True, help="How many chunks to show.")
@click.option("--rerank", is_flag=True, help="Have a cross-encoder read the best candidates.")
@tenant_option
@json_option
def search(base: str, text: str | None, file: Path | None, top: int, rerank: bool, tenant: str, as_json: bool) -> None:
    """Show the chunks that an agent would retrieve."""
    from towpath.cli import reach
    from towpath.service import knowledge

    rows = _rows(text, file, "1")

    async def find(backend: "Backend") -> None:
        with progress("Searching", len(rows), prints_rows=True) as advance:
            async for id, hits in knowledge.search_all(backend, tenant, base, rows, top, rerank=rerank):
                advance(1)
                if as_json:
                    found = [{"document_id": h.name, "chunk_id": h.id, "score": h.score, "text": h.text} for h in hits]
                    emit({"id": id, "hits": found})
                    continue
                if file:
                    click.secho(f"\n{inert(id)}", bold=True)
                for hit in hits:
                    click.echo(inert(f"{hit.score:.3f}  {hit.id}\n       {' '.join(hit.text.split())[:300]}"))

    reach.on_backend(find)


def _rows(text: str | None, file: Path | None, id: str) -> list[tuple[str, str]]:
    if (text is None) == (file is None):
        command = click.get_current_context().command
        first = command.params[0].human_readable_name
        raise click.UsageError(f'give either TEXT or --file, as in: towpath {command.name} {first} "TEXT"')
    if file is None:
        return [(id, text or "")]
    return [(row["id"], row["text"]) for row in every_row(file, ("id", "text"))]


commands: list[click.Command] = [ask, search]
