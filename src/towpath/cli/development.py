"""`towpath dev`: local servers, workers and a gateway, kept running until it is stopped."""

import contextlib
import logging
import os
import sys
import time

import click

from towpath.cli import reach
from towpath.cli.dev_edits import Edits
from towpath.cli.dev_gateway import GatewayOnDemand
from towpath.cli.logs import FORMAT_VARIABLE
from towpath.cli.output import inert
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
    _refuse_own_servers(project)
    edits, graph = Edits(project.root), reach.wants_local_graph(project.settings)
    with until_signalled(), LocalStack(project.state, graph=graph) as stack:
        routes = _create_topics(project, stack)
        gateway = GatewayOnDemand(project, stack.endpoints)
        stack.announce(gateway=gateway.url, api_key=gateway.key)
        if graph:
            click.echo(f"Neo4j is at {stack.endpoints.neo4j}.", err=True)
        click.echo(f"Kafka is at {stack.endpoints.kafka}. Ctrl-C stops it all.\n{routes}", err=True)
        click.echo(f"The gateway is at {gateway.url}. This link signs in to its console:", err=True)
        click.echo(f"  {gateway.url}/console/#key={gateway.key}", err=True)
        with contextlib.closing(gateway):
            while True:
                project = _supervise(stack, gateway, project, workers, edits)
                gateway.switch_to(project)


def _refuse_own_servers(project: Project) -> None:
    if project.settings.kafka:
        raise ProjectError("this project names its own servers; run `towpath topics apply`, then `towpath worker`")


def _create_topics(project: Project, stack: LocalStack) -> str:
    """Returns a line for each source. The cluster is not kept, since its client would go on polling the broker."""
    cluster = reach.cluster_at(project.settings, project.root, stack.endpoints)
    reach.run(topics.apply(cluster))
    routes = [(source, cluster.topology.results[name]) for name, source in cluster.topology.sources.items()]
    return "\n".join(f"  {source.topic} ({source.format}) -> {to.topic} ({to.format})" for source, to in routes)


def _edited(edits: Edits, stack: LocalStack) -> Project | None:
    """The project with its topics in place, if it has been edited and can run here."""
    try:
        if not (project := edits.project()):
            return None
        _refuse_own_servers(project)
        if reach.wants_local_graph(project.settings) and not stack.endpoints.neo4j:
            raise ProjectError("`neo4j` was added to towpath.yaml; start `towpath dev` again")
        routes = _create_topics(project, stack)
    except TowpathError as error:
        click.echo(inert(f"The edited files are not in use: {error}"), err=True)
        return None
    edits.taken_up()
    click.echo(f"The project has changed, so its workers restart.\n{routes}", err=True)
    return project


def _supervise(stack: LocalStack, gateway: GatewayOnDemand, project: Project, count: int, edits: Edits) -> Project:
    """Keep everything running until the project is edited. Returns the new one, once the workers have drained."""
    os.environ[FORMAT_VARIABLE] = "text"  # for the workers

    def spawn() -> tuple[Child, float]:
        return Child([sys.executable, "-P", "-m", "towpath", "worker"], cwd=project.root), time.monotonic()

    workers: list[tuple[Child, float]] = []
    try:
        workers.extend(spawn() for _ in range(count))
        while not (edited := _edited(edits, stack)):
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
        return edited
    finally:
        for worker, _ in workers:
            worker.terminate()
        for worker, _ in workers:
            worker.wait(project.settings.delivery.drain + EXIT_MARGIN_S)
