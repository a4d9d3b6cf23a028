"""Commands that run the pipeline, and look at it."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from towpath.cli.logs import log, service_log
from towpath.cli.output import counted, emit, inert, json_option, table
from towpath.errors import ProjectError

if TYPE_CHECKING:
    import socket

    from towpath.service.scaling import Standing
    from towpath.settings.project import Settings

Address = tuple[str, int]


def _address(_context: click.Context, _option: click.Parameter, given: str | None) -> Address | None:
    if given is None:
        return None
    found = re.fullmatch(
        r"(?:\[([0-9A-Fa-f:.]+)\]:|([\w-]{1,63}(?:\.[\w-]{1,63})*):)?(\d{1,5})", given.strip(), re.ASCII
    )
    if not found or int(found[3]) > 65535:
        raise click.BadParameter("write PORT for loopback, or HOST:PORT, such as 0.0.0.0:9100 or [::]:9100")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


_LISTEN = "Serve /metrics, /healthz and /readyz here. A bare port means loopback."


@click.command()
@click.option(
    "--workers",
    type=click.IntRange(0, 64),
    default=1,
    show_default=True,
    help="With 0, run `towpath worker` in the same folder.",
)
def dev(workers: int) -> None:
    """Run local servers, workers and a gateway, until Ctrl-C."""
    from towpath.cli.development import develop
    from towpath.project import load_project

    develop(load_project(Path.cwd()), workers)


@click.command()
@click.argument("stages", nargs=-1, metavar="[CONSUMER]...")
@click.option("--listen", metavar="[HOST:]PORT", callback=_address, help=_LISTEN)
@service_log()
def worker(stages: tuple[str, ...], listen: Address | None) -> None:
    """Process the given stages, or all of them. SIGTERM drains it."""
    from towpath.cli import reach
    from towpath.cli.workers import work_until_signalled
    from towpath.project import load_project
    from towpath.topology.topics import Topology

    project = load_project(Path.cwd())
    consumers = Topology(project.settings).consumers
    stages = tuple(dict.fromkeys(map(click.Choice(consumers), stages or consumers)))
    _require_servers(project.settings, project.root)
    with reach.servers(project.settings, project.root) as cluster:
        reach.run(work_until_signalled(project, cluster, stages, _listener(listen) if listen else None))


@click.command()
@click.option("--listen", metavar="[HOST:]PORT", callback=_address, required=True, help=_LISTEN)
@service_log()
def monitor(listen: Address) -> None:
    """Serve metrics of lag, dead letters, reviews and budgets."""
    from towpath.backend import Cluster
    from towpath.cli import reach
    from towpath.cli.probes import answering
    from towpath.cli.workers import stop_signal
    from towpath.service.monitor import Monitor
    from towpath.settings.loading import load_settings

    async def serve(cluster: Cluster, listener: "socket.socket") -> None:
        async with cluster.backend() as backend:
            # It stays ready through an outage, which it is there to report.
            with answering(listener, Monitor(backend, lambda: load_settings(root)).metrics, str, str):
                await stop_signal().wait()

    settings = load_settings(root := Path.cwd())
    _require_servers(settings, root)
    with reach.servers(settings, root) as cluster:
        reach.run(serve(cluster, _listener(listen)))


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show each group's lag, what waits, and which stage to scale."""
    from towpath.cli import reach
    from towpath.service.scaling import standing

    found = reach.on_backend(standing)
    emit(found) if as_json else _show(found)


def _show(found: "Standing") -> None:
    rows = [
        (one.consumer, one.members, one.partitions, f"{one.lag:,}", _span(one.oldest_s) if one.lag else "-")
        for one in found.groups
    ]
    table(rows, ("CONSUMER", "WORKERS", "PARTITIONS", "LAG", "OLDEST"))
    runs, letters = found.runs, ", ".join(f"{n:,} from {stage}" for stage, n in found.dead_letters.items() if n)
    waits = "".join(f", {count:,} parked for {why}" for why, count in runs.waiting.items() if count and why != "review")
    reviews = (
        f"{counted(found.reviews, 'run')}, the oldest for {_span(runs.oldest_review_s)}; see `towpath review list`"
    )
    lines = [
        "",
        f"Runs: {runs.active:,} active of {runs.max_active:,}{waits}",
        f"Dead letters: {letters}; see `towpath dlq list`" if letters else "Dead letters: none",
        f"In review: {reviews if found.reviews else 'none'}",
        *(
            f"{'Isolated' if one.isolated else 'Paused'}: {one.kind} {one.name}"
            + (f" for {one.tenant}" if one.tenant else "")
            + f", holding {counted(one.held, 'run')}"
            + (f" ({one.reason})" if one.reason else "")
            for one in found.pauses
        ),
        "",
        *([f"{one.consumer}: {one.text}" for one in found.advice] or ["No stage is behind."]),
    ]
    click.echo(inert("\n".join(lines)))


def _span(seconds: int) -> str:
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= 2 * size), f"{seconds}s")


def _listener(address: Address) -> "socket.socket":
    from towpath.gateway.listening import listen, url_of

    listener = listen(*address, options="--listen")
    if not address[1]:
        log.info("Metrics are at %s/metrics.", url_of(listener))
    return listener


def _require_servers(settings: "Settings", root: Path) -> None:
    from towpath.cli import reach

    if not reach.has_servers(settings, root):
        raise ProjectError(
            "no local servers are running; run `towpath dev`, with `--workers 0` to start workers yourself"
        )


commands: list[click.Command] = [dev, worker, monitor, status]
