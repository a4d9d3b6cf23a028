"""A project's own Kafka, Redis and Neo4j, and how other commands in that project find them.

One process at a time owns a state folder. An owner that means to stay, as `towpath dev` does, announces
its endpoints, and other commands join it. An owner that does not announce may stop at any moment, so
other commands wait their turn. Both facts are kernel locks, and so end with their process.
"""

import contextlib
import fcntl
import json
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

import filelock

from towpath.errors import ProjectError
from towpath.local.cache import stderr
from towpath.local.endpoints import ENDPOINTS_FILE, Endpoints, running
from towpath.local.kafka import LocalKafka
from towpath.local.neo4j import LocalNeo4j
from towpath.local.redis import LocalRedis
from towpath.local.server import Server, free_ports

TURN_WAIT_LIMIT_S = 600
TURN_POLL_INTERVAL_S = 0.1


class AlreadyRunningError(ProjectError):
    def __init__(self, state: Path, endpoints: Endpoints) -> None:
        super().__init__(f"`towpath dev` is already running on {state}. Use that one, or stop it first.")
        self.endpoints = endpoints


class LocalStack:
    """Runs the servers, with their data under `state`, for the length of a `with` block.

    Neo4j starts with the others if `graph` is set, and otherwise only on `with_graph`.
    """

    def __init__(self, state: Path, *, kafka_properties: Mapping[str, str] = {}, graph: bool = False) -> None:
        self.state = state.absolute()
        broker_port, controller_port, redis_port, neo4j_port = free_ports(4)
        self.kafka = LocalKafka(self.state / "kafka", broker_port, controller_port, kafka_properties)
        self.redis = LocalRedis(self.state / "redis", redis_port)
        self.neo4j = LocalNeo4j(self.state / "neo4j", neo4j_port)
        self.servers: list[Server] = [self.kafka, self.redis, *([self.neo4j] if graph else [])]
        self._starting_graph = threading.Lock()
        self.endpoints = Endpoints(kafka=self.kafka.bootstrap, redis=self.redis.url)
        self._teardown = contextlib.ExitStack()

    def __enter__(self) -> Self:
        _make_private(self.state)
        with contextlib.ExitStack() as teardown:
            teardown.enter_context(_own(self.state))
            (self.state / ENDPOINTS_FILE).unlink(missing_ok=True)
            server: Server
            for server in (self.kafka, self.redis, self.neo4j):
                teardown.callback(server.stop)
            for server in self.servers:
                server.launch()
            for server in (self.redis, self.kafka):
                server.wait_until_ready()
            if self.neo4j in self.servers:
                self.with_graph()
            self._teardown = teardown.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._teardown.close()

    def with_graph(self) -> Endpoints:
        """The endpoints, once Neo4j is among them."""
        with self._starting_graph:
            self.neo4j.start()
            self.endpoints = replace(self.endpoints, neo4j=self.neo4j.url, neo4j_password=self.neo4j.password)
        return self.endpoints

    def announce(self, **more: str) -> None:
        """Let other commands in this project use these servers until the block ends."""
        path = self.state / ENDPOINTS_FILE
        draft = path.with_suffix(".draft")
        draft.touch(mode=0o600)
        file = self._teardown.enter_context(draft.open("w"))
        # Locked before it gets its name: the file is current exactly as long as the lock is held.
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump({key: value for key, value in asdict(self.endpoints).items() if value} | more, file)
        file.flush()
        draft.replace(path)
        self._teardown.callback(path.unlink, missing_ok=True)


@contextlib.contextmanager
def use_or_start(state: Path) -> Iterator[Endpoints]:
    """The announced servers, or else servers that run for this block alone."""
    with contextlib.ExitStack() as teardown:
        try:
            if not (endpoints := running(state)):
                stack = teardown.enter_context(LocalStack(state))
                endpoints = replace(stack.endpoints, start_graph=stack.with_graph)
        except AlreadyRunningError as other:
            endpoints = other.endpoints
        yield endpoints


def _make_private(state: Path) -> None:
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        state.chmod(0o700)
        (state / ".gitignore").write_text("*\n")
    except OSError as error:
        raise ProjectError(f"Cannot write to {state}: {error.strerror}. The local servers keep data there.") from error


def _own(state: Path) -> contextlib.AbstractContextManager[object]:
    # Not thread-local: an async caller enters and leaves the stack on whichever thread is free.
    lock = filelock.FileLock(state / "stack.lock", thread_local=False)
    for attempt in range(int(TURN_WAIT_LIMIT_S / TURN_POLL_INTERVAL_S)):
        with contextlib.suppress(filelock.Timeout):
            return lock.acquire(blocking=False)
        if endpoints := running(state):
            raise AlreadyRunningError(state, endpoints)
        if attempt == 0:
            stderr.print(f"Waiting for another towpath command that is using the servers in {state}.")
        time.sleep(TURN_POLL_INTERVAL_S)
    raise ProjectError(
        f"Another towpath command has held {state} for {TURN_WAIT_LIMIT_S} s. "
        "Stop it, or run `towpath dev` first so that commands share its servers."
    )
