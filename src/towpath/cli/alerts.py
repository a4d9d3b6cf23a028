"""`towpath alerts`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.options import not_blank
from towpath.cli.signals import until_signalled
from towpath.errors import ProjectError, UnreachableError

if TYPE_CHECKING:
    from towpath.service.incidents import Incidents

MIN_TOKEN_CHARS = 16


@click.command()
@click.option(
    "--token-file",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Holds the bearer token that Alertmanager sends.",
)
@click.option("--host", default="127.0.0.1", show_default=True, callback=not_blank, help="It speaks plain HTTP.")
@click.option("--port", default=9099, show_default=True, type=click.IntRange(0, 65535), help="0 takes a free one.")
@click.option("--agent", default="kubernetes", show_default=True, help="The agent that investigates.")
@click.option("--source", help="The source that the requests go through, and so their tenant and results topic.")
@click.option(
    "--quiet-minutes",
    default=30,
    show_default=True,
    type=click.IntRange(1),
    help="An alert that starts this long after the last one was heard is a new incident.",
)
def alerts(token_file: Path, host: str, port: int, agent: str, source: str | None, quiet_minutes: int) -> None:
    """Turn Alertmanager's webhooks into requests."""
    from towpath.backend import Backend
    from towpath.cli.reach import on_backend
    from towpath.project import load_project
    from towpath.service.incidents import Incidents

    token = token_file.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_CHARS},}}", token):
        remedy = f"write one line of at least {MIN_TOKEN_CHARS} ASCII characters, as `openssl rand -hex 24` does"
        raise ProjectError(f"{token_file} holds no usable token; {remedy}")
    if agent not in (agents := load_project(Path.cwd(), offline=True).agents):
        raise ProjectError(f"there is no agent `{agent}`; give `--agent` one of {', '.join(agents)}")

    async def serve(backend: Backend) -> None:
        await _serve(Incidents(backend, agent, source, quiet_minutes * 60), token, host, port)

    with until_signalled():
        on_backend(serve)


async def _serve(incidents: "Incidents", token: str, host: str, port: int) -> None:
    import asyncio

    from aiohttp import web

    from towpath.kube.alerts import Trouble
    from towpath.kube.alerts_webhook import application

    async def record(troubles: Sequence[Trouble]) -> bool:
        try:
            await asyncio.gather(*(incidents.report(one.key, one.started_s, one.question) for one in troubles))
        except UnreachableError as error:
            click.echo(f"towpath: {error}", err=True)
            return False
        return True

    runner = web.AppRunner(application(token, record), access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        click.echo(f"Receiving alerts at http://{host}:{runner.addresses[0][1]}/alerts", err=True)
        await asyncio.Event().wait()
    except OSError:
        raise ProjectError(f"cannot listen on port {port} of {host}; choose another `--host` or `--port`") from None
    finally:
        await runner.cleanup()


commands: list[click.Command] = [alerts]
