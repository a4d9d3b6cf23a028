"""`towpath forget`, `reveal` and `vault`."""

import io
import itertools
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, BinaryIO

import click

from towpath.cli.options import by_option, not_blank, tenant_option
from towpath.cli.output import counted, emit, inert, json_option, progress, table
from towpath.cli.signals import interruptible
from towpath.errors import ProjectError, UnreachableError

if TYPE_CHECKING:
    from towpath.backend import Backend
    from towpath.schemas.public import Result
    from towpath.service.privacy import Forgotten

RESULTS_AT_ONCE = 500  # of a file; a pipe's are revealed one by one, since the next may be long in coming


@click.command()
@click.argument("given", nargs=-1, required=True, metavar="VALUE...")
@click.option("--dry-run", is_flag=True, help="Show what would be erased.")
@by_option
@tenant_option
@json_option
@click.pass_context
def forget(context: click.Context, given: tuple[str, ...], dry_run: bool, by: str, tenant: str, as_json: bool) -> None:
    """Erase a person from the vault, for good.

    Give each of their values (name, e-mail address, phone number and so on), or its token.
    """
    from towpath.cli import reach
    from towpath.service import privacy

    for one in given:
        not_blank(context, context.command.params[0], one)

    async def erase(backend: "Backend") -> "Forgotten":
        forgotten = await privacy.forget(backend, tenant, given, by, dry_run=dry_run)
        if forgotten.erasure.erased and not dry_run:
            await rewrite_redis_log(backend)
        return forgotten

    done = reach.on_backend(erase)
    erasure, verb = done.erasure, "would be erased" if dry_run else "erased"
    why = dict.fromkeys(erasure.named, "as given") | dict.fromkeys(erasure.variants, "a short form")
    why |= dict.fromkeys(erasure.shared, "a short form, also of other names")
    why |= dict.fromkeys(erasure.kept, "a longer name; give it too if it is the same person")
    rows = [
        {"token": token, "value": entry.value, "outcome": "kept" if token in erasure.kept else verb, "why": why[token]}
        for token, entry in (erasure.erased | erasure.kept).items()
    ]
    if as_json:
        for row in rows:
            emit(row)
    elif rows:
        table([list(row.values()) for row in rows], [name.upper() for name in rows[0]])
    counts = [(len(erasure.erased), "token"), (done.conversations, "conversation")]
    counts += [(done.memories, "memory record"), (done.dead_letters, "dead letter")]
    audit = "" if dry_run else f" Audit record {done.audit_id}."
    click.echo(f"{verb.capitalize()}: {', '.join(counted(*count) for count in counts)}.{audit}", err=True)
    for place in erasure.unknown:
        click.echo(f"Value {place} is not in the vault of tenant `{tenant}`; check it, and --tenant.", err=True)
    if erasure.unknown:
        raise SystemExit(1)


@click.command()
@click.option("--file", type=click.File("rb"), default="-", help="JSON Lines. The default is standard input.")
@click.option("--topic", help="Read this results topic from its start instead.")
@click.option("--follow", is_flag=True, help="With --topic, wait for more.")
@by_option
@json_option
def reveal(file: BinaryIO, topic: str | None, follow: bool, by: str, as_json: bool) -> None:
    """Print results with real values in place of tokens.

    They are printed as JSON Lines. The audit log gets who revealed which tokens of which runs.
    """
    from towpath.cli import reach
    from towpath.service import privacy

    if follow and not topic:
        raise click.UsageError("--follow is for --topic")
    if not topic and file.isatty():
        raise click.UsageError("give --file or --topic, or pipe results in")
    problems: list[int] = []

    async def show(backend: "Backend") -> None:
        batches = privacy.results_on(backend, topic, follow=follow) if topic else _batches(file, problems)
        async for results in batches:
            for result in await privacy.reveal(backend, results, by):
                emit(result)

    reach.on_backend(show)
    if problems:
        raise SystemExit(1)


async def _batches(file: BinaryIO, problems: list[int]) -> AsyncIterator[list["Result"]]:
    import asyncio

    results, size = _results(file, problems), RESULTS_AT_ONCE if file.seekable() else 1
    while True:
        with interruptible():  # not on a thread, which a silent pipe would keep from ending
            batch = list(itertools.islice(results, size))
        if not batch:
            return
        await asyncio.sleep(0)  # the loop's clock has stood still meanwhile
        yield batch


def _results(file: BinaryIO, problems: list[int]) -> Iterator["Result"]:
    """A line that is no result is named, noted in `problems`, and passed over."""
    import msgspec

    from towpath.harness.knowledge.formats.json_lines import json_rows
    from towpath.harness.knowledge.formats.reading import FormatError
    from towpath.schemas.public import Result

    try:
        for line, row in json_rows(io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")):
            try:
                if not isinstance(row, str):
                    yield msgspec.json.decode(msgspec.json.encode(row), type=Result)
                    continue
            except (msgspec.ValidationError, UnicodeEncodeError):
                row = "it is not a whole result; give each as it was published"
            problems.append(line)
            click.echo(inert(f"{file.name}:{line}: {row}"), err=True)
    except FormatError as error:
        raise ProjectError(f"{file.name}: {error.cause}") from None


@click.group()
def vault() -> None:
    """The vault of personal data."""


@vault.command()
@json_option
def rotate(as_json: bool) -> None:
    """Encrypt the vault under a new key.

    Workers keep running, and tokens stay the same. If it is interrupted, run it again.
    """
    from towpath.cli import reach

    async def move(backend: "Backend") -> tuple[int, str]:
        with progress("Values", None) as advance:
            moved = await backend.vault().entries.rotate(advance)
        await backend.store.mark()
        await rewrite_redis_log(backend)
        return moved, "vault.secret" if backend.settings.vault.secret else "secret"

    moved, protector = reach.on_backend(move)
    if as_json:
        emit({"moved": moved, "protected_by": protector})
        return
    click.echo(f"Moved {counted(moved, 'value')} to a new key, which `{protector}` protects. The old key is deleted.")
    click.echo(f"If `{protector}` itself has leaked, set a new `vault.secret` and rotate again.")


async def rewrite_redis_log(backend: "Backend") -> None:
    """Redis keeps what was deleted in its append-only file until then."""
    try:
        await backend.store.command("BGREWRITEAOF")
    except UnreachableError as error:
        click.echo(f"{error}. Its file holds the old entries until you run BGREWRITEAOF.", err=True)


commands: list[click.Command] = [forget, reveal, vault]
