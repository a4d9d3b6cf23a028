"""Where a project's running servers are. Most commands only join them, so this imports nothing that starts one."""

import contextlib
import fcntl
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

ENDPOINTS_FILE = "endpoints.json"


@dataclass(frozen=True)
class Endpoints:
    kafka: str
    redis: str = field(repr=False)  # holds the password
    neo4j: str | None = None
    neo4j_password: str | None = field(default=None, repr=False)
    # Set where the servers are this process's own, so that it can add Neo4j to them.
    start_graph: Callable[[], "Endpoints"] | None = field(default=None, repr=False, compare=False)


def running(state: Path) -> Endpoints | None:
    """What a live process has announced on `state`."""
    with contextlib.suppress(FileNotFoundError), (state / ENDPOINTS_FILE).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            announced = json.load(file)
            return Endpoints(
                announced["kafka"], announced["redis"], announced.get("neo4j"), announced.get("neo4j_password")
            )
    return None
