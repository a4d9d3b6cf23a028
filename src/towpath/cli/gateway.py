"""`towpath gateway`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.logs import log, service_log

if TYPE_CHECKING:
    import asyncio
    import socket

    from towpath.backend import Cluster
    from towpath.project import Project
    from towpath.service.callers import Caller


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, put a TLS proxy in front.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 takes a free one.")
@service_log()
def gateway(host: str, port: int) -> None:
    """Serve the HTTP API. SIGTERM drains it."""
    import asyncio

    from towpath.cli import reach
    from towpath.cli.workers import STOP_SIGNALS
    from towpath.errors import ProjectError
    from towpath.gateway.listening import listen, url_of
    from towpath.local.endpoints import running
    from towpath.project import load_project

    if not host.strip():  # most often an unset shell variable, which would mean every interface
        raise click.BadParameter("it is blank", param_hint="--host")
    project = load_project(Path.cwd(), offline=True)
    if not project.settings.kafka and not running(project.state):
        raise ProjectError("no local servers are running; run `towpath dev`, which has a gateway of its own")

    async def until_signalled(cluster: "Cluster") -> None:
        stop = asyncio.Event()
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await serve_project(project, cluster, listener, stop, ready=f"Gateway ready at {url_of(listener)}")

    with listen(host, port) as listener, reach.servers(project.settings, project.root) as cluster:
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
