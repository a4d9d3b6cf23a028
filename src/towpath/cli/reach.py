"""Reaching a project's servers from a command: the configured ones, the running local ones, or ones of its own."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator
from pathlib import Path
from typing import Any, TypeVar

import uvloop
from pydantic import SecretStr

from towpath.backend import Backend, Cluster
from towpath.errors import ProjectError
from towpath.local.endpoints import Endpoints, running
from towpath.service import topics
from towpath.settings.graph import Neo4jSettings
from towpath.settings.loading import STATE_FOLDER, load_settings
from towpath.settings.project import Settings
from towpath.settings.servers import KafkaSettings
from towpath.topology.routes import INDEX

T = TypeVar("T")
_Worker = contextlib.AbstractAsyncContextManager[None]


def run(work: Coroutine[Any, Any, T]) -> T:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        return runner.run(work)


def cluster_at(settings: Settings, root: Path, local: Endpoints | None = None) -> Cluster:
    if local:
        servers = {"kafka": KafkaSettings(bootstrap=local.kafka), "redis": SecretStr(local.redis)}
        if wants_local_graph(settings):
            servers["neo4j"] = Neo4jSettings.on_demand(lambda: _local_graph(local))
        settings = settings.model_copy(update=servers)
    return Cluster(settings, root, root / STATE_FOLDER)


def wants_local_graph(settings: Settings) -> bool:
    return settings.neo4j is not None and not settings.neo4j.url


def _local_graph(local: Endpoints) -> Neo4jSettings:
    if local.start_graph:
        local = local.start_graph()
    if not (local.neo4j and local.neo4j_password):
        raise ProjectError("`towpath dev` was started before `neo4j` was added to towpath.yaml; start it again")
    return Neo4jSettings(url=local.neo4j, password=SecretStr(local.neo4j_password))


@contextlib.contextmanager
def servers(settings: Settings, root: Path, *, create_topics: bool = True) -> Iterator[Cluster]:
    """Only on local servers are missing topics created without being asked for."""
    if settings.kafka:
        yield cluster_at(settings, root)
        return
    with _local_servers(root / STATE_FOLDER) as endpoints:
        cluster = cluster_at(settings, root, endpoints)
        if create_topics:
            run(topics.apply(cluster))
        yield cluster


def _local_servers(state: Path) -> contextlib.AbstractContextManager[Endpoints]:
    if endpoints := running(state):
        return contextlib.nullcontext(endpoints)
    from towpath.local.stack import use_or_start

    return use_or_start(state)


def has_servers(settings: Settings, root: Path) -> bool:
    """Whether they are there without this command, and so may have workers of their own."""
    return bool(settings.kafka or running(root / STATE_FOLDER))


def on_backend(use: Callable[[Backend], Awaitable[T]], beside: Callable[[Cluster], _Worker] | None = None) -> T:
    """For a command that needs the current folder's servers. `beside` runs a worker in this process meanwhile."""
    root = Path.cwd()

    async def opened(cluster: Cluster) -> T:
        async with beside(cluster) if beside else contextlib.nullcontext(), cluster.backend() as backend:
            return await use(backend)

    with servers(load_settings(root), root) as cluster:
        return run(opened(cluster))


def with_workers(use: Callable[[Backend], Awaitable[T]], stages: Collection[str] = ()) -> T:
    """Like `on_backend`, with a worker in this process if the servers are the command's own."""
    root = Path.cwd()
    if has_servers(load_settings(root), root):
        return on_backend(use)
    from towpath.cli.workers import worker_beside
    from towpath.project import load_project

    project = load_project(root, offline=list(stages) == [INDEX])  # indexing needs no model's key
    return on_backend(use, lambda cluster: worker_beside(project, cluster, stages))
