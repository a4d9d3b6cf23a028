"""`towpath audit`."""

import contextlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from towpath.cli.options import by_option, not_blank
from towpath.cli.output import counted, emit, inert, json_option, note, progress
from towpath.errors import ProjectError

if TYPE_CHECKING:
    from towpath.backend import Backend
    from towpath.harness.audit.columns import Format
    from towpath.harness.audit.verifier import Verdict
    from towpath.service.exporting import Exported
    from towpath.service.verifying import Advance
    from towpath.settings.project import Settings


class _Hex(click.ParamType):
    name = "hex"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not re.fullmatch(r"[0-9a-f]{64}", digits := str(value).strip().lower()):
            self.fail("give all 64 hex digits, as `towpath audit key` or `audit checkpoint` prints them", param, ctx)
        return digits


@click.group()
def audit() -> None:
    """Verify and export the audit log."""


@audit.command()
@click.argument("folder", required=False, metavar="[DIR]", callback=lambda *given: given[2] and not_blank(*given))
@click.option("--key", "keys", type=_Hex(), multiple=True, help="A public key to trust. The default is the project's.")
@click.option("--checkpoint", "kept", type=_Hex(), multiple=True, help="One that you noted, which must be there.")
@json_option
def verify(folder: str | None, keys: tuple[str, ...], kept: tuple[str, ...], as_json: bool) -> None:
    """Check the audit topic, or an export, for tampering.

    It exits 1 if it finds any. With --key it needs no secret, and for an export no project.
    """
    from towpath.cli import reach
    from towpath.service.verifying import verify_export
    from towpath.settings.loading import settings_files

    if folder and not keys and not settings_files(Path.cwd()):
        raise ProjectError("give --key, from `towpath audit key`: a key in the export could be a forger's own")
    keys = keys or (_own_key(),)
    with progress("Verifying", None) as advance:
        verdict = reach.run(verify_export(folder, keys, kept, advance)) if folder else _on_topic(keys, kept, advance)
    _show(verdict, as_json)


def _own_key() -> str:
    from towpath.harness.audit.signing import Signer
    from towpath.harness.guards.keys import Keys, local_secret
    from towpath.settings.loading import STATE_FOLDER, load_settings

    settings = load_settings(Path.cwd())
    secret = settings.secret.get_secret_value() if settings.secret else local_secret(Path.cwd() / STATE_FOLDER)
    return Signer(settings, Keys(secret)).public


def _on_topic(keys: tuple[str, ...], kept: tuple[str, ...], advance: "Advance") -> "Verdict":
    from towpath.cli import reach
    from towpath.service.verifying import open_topics, verify_topic
    from towpath.settings.loading import STATE_FOLDER, load_settings

    root = Path.cwd()
    settings = load_settings(root, offline=True)  # so that the variables of the secret and of Redis need not be set

    async def check(settings: "Settings") -> "Verdict":
        async with open_topics(settings, root, root / STATE_FOLDER) as topics:
            return await verify_topic(topics, keys, kept, advance)

    with contextlib.ExitStack() as local:
        return reach.run(
            check(settings if settings.kafka else local.enter_context(reach.servers(settings, root)).settings)
        )


def _show(verdict: "Verdict", as_json: bool) -> None:
    if as_json:
        emit(verdict)
    elif verdict.problems:
        for finding in verdict.findings:
            click.echo(inert(f"{' '.join(finding.place.split())}: {finding.problem}"))
        shown = f"; the first {len(verdict.findings)} are above" if verdict.problems > len(verdict.findings) else ""
        click.secho(f"Not verified: {counted(verdict.problems, 'problem')}{shown}.", fg="red", bold=True)
    else:
        counts = (verdict.records, "record"), (verdict.checkpoints, "checkpoint"), (verdict.blobs, "blob")
        click.secho(f"Verified: {', '.join(counted(*count) for count in counts)}.", fg="green")
        if verdict.not_checkpointed:
            click.echo(f"Signed, but in no checkpoint yet: {counted(verdict.not_checkpointed, 'record')}.")
        if verdict.unfinished:
            click.echo("The last export to this folder was cut short; run it again.")
        if verdict.last_checkpoint:
            click.echo(f"Last checkpoint: {verdict.last_checkpoint}")
    if verdict.problems:
        raise SystemExit(1)


@audit.command()
@click.argument("folder", metavar="DIR", callback=not_blank)
@click.option("--format", type=click.Choice(["parquet", "jsonl"], case_sensitive=False), help="A new one is Parquet.")
@json_option
def export(folder: str, format: "Format | None", as_json: bool) -> None:
    """Add the new audit records to a folder or a bucket.

    DIR may be s3://BUCKET/PATH or gs://BUCKET/PATH. It gets all that `audit verify` and `replay` need.
    """
    from towpath.cli import reach
    from towpath.service import exporting
    from towpath.settings.loading import load_settings

    async def write(advance: "Advance") -> "Exported":
        async with cluster.backend() as backend, contextlib.AsyncExitStack() as cleanup:
            if registry := cluster.registry():
                cleanup.push_async_callback(registry.close)
            return await exporting.export(backend, folder, format, registry, advance)

    with reach.servers(load_settings(Path.cwd()), Path.cwd()) as cluster, progress("Exporting", None) as advance:
        done = reach.run(write(advance))
    if as_json:
        return emit(done)
    click.echo(inert(f"Added {counted(done.records, 'record')} to {folder}."))
    noted = f" --checkpoint {done.checkpoint}" if done.checkpoint else ""
    return click.echo(f"Keep this elsewhere, to verify it with: --key {done.key}{noted}")


@audit.command()
def key() -> None:
    """Print the public key that auditors need."""
    click.echo(_own_key())


@audit.command()
def checkpoint() -> None:
    """Checkpoint the log now, and print the hash to keep."""
    from towpath.backend import wall_clock_ms
    from towpath.cli import reach

    if not (mark := reach.on_backend(lambda backend: backend.checkpoints(wall_clock_ms).cover())).hash:
        raise ProjectError("the audit log is empty, so there is nothing to checkpoint")
    click.echo(mark.hash)


@audit.command()
@click.argument("old_key", type=_Hex())
@by_option
def retire(old_key: str, by: str) -> None:
    """Close an old key's history, after a rotation.

    Run it once every worker has the new `audit.secret`. The new key alone then verifies the whole log.
    """
    from towpath.cli import reach
    from towpath.service import verifying

    _show(reach.on_backend(lambda backend: verifying.retire(backend, old_key, by)), as_json=False)
    click.echo(f"Retired. Give auditors the new key: {_own_key()}")


@audit.command()
@click.argument("run")
@click.option("--why", required=True, callback=not_blank, help="For the audit log, which keeps it: name no person.")
@by_option
@json_option
def reasoning(run: str, why: str, by: str, as_json: bool) -> None:
    """Read a run's raw reasoning. The reading is audited."""
    from towpath.cli import reach
    from towpath.service import runs
    from towpath.service.reasoning import read_reasoning

    async def read(backend: "Backend") -> None:
        thoughts = await read_reasoning(backend, (await runs.find(backend, run)).run_id, by, why)
        for thought in thoughts:
            if as_json:
                emit(thought)
            else:
                click.echo(inert(f"message {thought.message}, {thought.model}: {thought.text}"))
        if not thoughts:
            note("None was kept: the model sent none, `audit.reasoning_secret` was not set, or it is over 30 days old.")

    reach.on_backend(read)


commands: list[click.Command] = [audit]
