"""`towpath dev`: local servers, workers and a gateway, kept running until it is stopped."""

import contextlib
import logging
import os
import sys
import time
from pathlib import Path

import click

from towpath.cli import reach
from towpath.cli.dev_gateway import GatewayOnDemand
from towpath.cli.logs import FORMAT_VARIABLE
from towpath.cli.signals import SIGNALLED_STATUS, until_signalled
from towpath.errors import ProjectError, TowpathError
from towpath.local.process import Child
from towpath.local.stack import LocalStack
from towpath.project import Project
from towpath.service import topics

SHORTEST_HEALTHY_RUN_S = 15  # a worker that dies sooner would only die again
EXIT_MARGIN_S = 10
CHECK_EVERY_S = 0.5

log = logging.getLogger("towpath")


def develop(project: Project, workers: int) -> None:
    if project.settings.kafka:
        raise ProjectError("this project names its own servers; run `towpath topics apply`, then `towpath worker`")
    graph = reach.wants_local_graph(project.settings)
    with until_signalled(), LocalStack(project.state, graph=graph) as stack:
        cluster = reach.cluster_at(project.settings, project.root, stack.endpoints)
        reach.run(topics.apply(cluster))
        gateway = GatewayOnDemand(project, stack.endpoints)
        stack.announce(gateway=gateway.url, api_key=gateway.key)
        if graph:
            click.echo(f"Neo4j is at {stack.endpoints.neo4j}.", err=True)
        click.echo(f"Kafka is at {stack.endpoints.kafka}. Ctrl-C stops it all.", err=True)
        for name, source in cluster.topology.sources.items():
            to = cluster.topology.results[name]
            click.echo(f"  {source.topic} ({source.format}) -> {to.topic} ({to.format})", err=True)
        click.echo(f"The gateway is at {gateway.url}. This link signs in to its console:", err=True)
        click.echo(f"  {gateway.url}/console/#key={gateway.key}", err=True)
        del cluster  # its client would keep polling the broker
        with contextlib.closing(gateway):
            _supervise(stack, gateway, project.root, workers, project.settings.delivery.drain + EXIT_MARGIN_S)


def _supervise(stack: LocalStack, gateway: GatewayOnDemand, root: Path, count: int, exit_limit_s: float) -> None:
    os.environ[FORMAT_VARIABLE] = "text"  # for the workers

    def spawn() -> tuple[Child, float]:
        return Child([sys.executable, "-P", "-m", "towpath", "worker"], cwd=root), time.monotonic()

    workers: list[tuple[Child, float]] = []
    try:
        workers.extend(spawn() for _ in range(count))
        while True:
            gateway.attend(CHECK_EVERY_S)
            for server in stack.servers:
                if not server.alive:
                    log.warning("%s stopped; starting it again", server.name)
                    server.start()
            for index, (worker, started_at) in enumerate(workers):
                if not worker.alive:
                    status = worker.wait(0)
                    if 0 < status < SIGNALLED_STATUS and time.monotonic() - started_at < SHORTEST_HEALTHY_RUN_S:
                        raise TowpathError("a worker could not start; its message is above")
                    log.warning("a worker stopped with status %d; starting another", status)
                    workers[index] = spawn()
    finally:
        for worker, _ in workers:
            worker.terminate()
        for worker, _ in workers:
            worker.wait(exit_limit_s)
