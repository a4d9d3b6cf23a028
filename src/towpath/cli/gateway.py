"""`towpath gateway`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.logs import log, service_log
from towpath.cli.options import not_blank
from towpath.errors import ProjectError

if TYPE_CHECKING:
    import asyncio
    import socket

    from towpath.backend import Cluster
    from towpath.project import Project
    from towpath.service.callers import Caller


@click.command()
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    callback=not_blank,
    help="Beyond loopback, put a TLS proxy in front.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 takes a free one.")
@service_log()
def gateway(host: str, port: int) -> None:
    """Serve the HTTP API. SIGTERM drains it."""
    from towpath.cli import reach
    from towpath.cli.workers import stop_signal
    from towpath.gateway.listening import listen, url_of
    from towpath.project import load_project
    from towpath.settings.loading import load_settings

    # First, for its check: offline, an unset variable's name would stand in for a secret.
    settings = load_settings(Path.cwd())
    project = load_project(Path.cwd(), offline=True)
    if not reach.has_servers(settings, project.root):
        raise ProjectError("no local servers are running; run `towpath dev`, which has a gateway of its own")

    async def until_signalled(cluster: "Cluster") -> None:
        await serve_project(project, cluster, listener, stop_signal(), ready=f"Gateway ready at {url_of(listener)}")

    with listen(host, port) as listener, reach.servers(settings, project.root) as cluster:
        reach.run(until_signalled(cluster))


async def serve_project(
    project: "Project",
    cluster: "Cluster",
    listener: "socket.socket",
    stop: "asyncio.Event",
    own_keys: Mapping[str, "Caller"] = {},
    ready: str = "",
) -> None:
    import gc

    from towpath.cli.workers import allow_many_sockets
    from towpath.gateway.app import create_app
    from towpath.gateway.server import serve
    from towpath.harness.delivery.epoch import check_epoch
    from towpath.service import topics

    allow_many_sockets()
    async with cluster.backend() as backend:
        # With another secret than the workers', its tokens and seals would mean nothing to them.
        await check_epoch(backend.store, backend.log, backend.topology.schemas, backend.keys)
        # A source that began at its end only later would skip what has been accepted meanwhile.
        await topics.starting_offsets(cluster, backend.store)
        app = create_app(project, backend, own_keys)
        gc.freeze()
        if ready:
            log.info("%s", ready)
        await serve(app, listener, stop)


commands: list[click.Command] = [gateway]
