"""What commands print."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from towpath.schemas.public import Result

_JSON_STREAM = "towpath.json"
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOURS = {
    "answered": "green",
    "needs_input": "yellow",
    "in_review": "yellow",
    "paused": "yellow",
    "failed": "red",
    "expired": "red",
}


def _reserve_stdout(context: click.Context, _option: click.Parameter, as_json: bool) -> bool:
    """A project's tools run in this process, and may print."""
    if as_json and not sys.stdout.isatty():
        context.meta[_JSON_STREAM] = sys.stdout.buffer
        context.with_resource(contextlib.redirect_stdout(sys.stderr))
    return as_json


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_reserve_stdout, help="Print JSON Lines, and nothing else."
)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def inert(text: str) -> str:
    """Users' and models' text must not steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def emit(value: Any) -> None:
    from towpath.harness.audit.results import as_json

    if stream := click.get_current_context().meta.get(_JSON_STREAM):
        stream.write(as_json(value) + b"\n")
        stream.flush()
    else:
        print(as_json(value).decode(), flush=True)


def table(rows: Sequence[Sequence[object]], header: Sequence[str] = ()) -> None:
    cells = [[_cell(value) for value in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@contextlib.contextmanager
def progress(what: str, total: int | None, *, prints_rows: bool = False) -> Iterator[Callable[[int], None]]:
    """Shown on a terminal only, and only until rows are printed there too: they then show the progress themselves."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn(what), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    gives_way = prints_rows and sys.stdout.isatty() and _JSON_STREAM not in click.get_current_context().meta
    with Progress(*columns, console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=total)
        yield lambda count: bar.live.stop() if gives_way else bar.advance(task, count)


def note(text: str) -> None:
    """Above the progress bar, which replaces `sys.stderr`. Click would write past it."""
    print(inert(text), file=sys.stderr)


def show_difference(lines: Iterable[str]) -> None:
    for line in lines:
        click.secho(inert(line), fg={"+": "green", "-": "red"}.get(line[:1]))


def show_result(result: "Result") -> None:
    click.echo(inert(result.text))
    if result.data:
        click.echo(inert(result.data))
    for citation in result.citations:
        quote = " ".join(citation.quote.split())
        click.secho(inert(f'  [{citation.label}] {citation.document_id}: "{quote}"'), dim=True)
    facts = [result.error.code] if result.error else []
    facts += [] if result.confidence is None else [f"confidence {result.confidence:.2f}"]
    facts += ["reviewed"] if result.reviewed else []
    facts += [f"run {result.run_id[:12]}", f"audit {result.audit_hash[:12]}"]
    click.echo(f"{click.style(result.status, fg=_COLOURS.get(result.status), bold=True)}, {', '.join(facts)}")


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return " ".join(inert(str(value)).split())
