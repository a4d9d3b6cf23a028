"""Starting Ray so that it calls nobody, lets no stranger in, and cannot outlive this process.

Even with usage statistics off, Ray asks the clouds' metadata addresses where it is, unless its home folder has a
cluster file, and posts a report unless `ray.init` began the cluster. Its replicas listen on all interfaces, so each
call between its processes must carry a token.
"""

import contextlib
import importlib.util
import os
import secrets
import site
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from towpath.connectors.hub import own_cache
from towpath.errors import ProjectError, TowpathError
from towpath.local.process import Child
from towpath.ray_serve import door
from towpath.ray_serve.config import Launch
from towpath.settings.serving import is_loopback

CLUSTER_FILE, READY_FILE, FAILURE_FILE = "ray_bootstrap_config.yaml", "ready", "failure"
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
CHECK_EVERY_S = 0.2
STOP_LIMIT_S = 10


def serve(launch: Launch, key: str, log: Path, on_ready: Callable[[], None]) -> NoReturn:
    """Ends only by an exception, such as Ctrl-C's, and then leaves no process behind."""
    _check(launch, key)
    log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.ExitStack() as cleanup:
        # Ray's sockets go under it, and their paths may have only about a hundred bytes.
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory("", "towpath-", "/tmp", True)))
        (home / CLUSTER_FILE).write_text("{}")
        command = [sys.executable, "-P", "-m", "towpath.ray_serve.driver", launch.model_dump_json()]
        driver = Child(command, cwd=home, env=environment(home, key), output=cleanup.enter_context(log.open("wb")))
        cleanup.callback(driver.stop, STOP_LIMIT_S)
        ready = False
        while driver.alive:
            if not ready and (ready := (home / READY_FILE).exists()):
                on_ready()
            time.sleep(CHECK_EVERY_S)
        if (home / FAILURE_FILE).exists():
            raise ProjectError((home / FAILURE_FILE).read_text(encoding="utf-8"))
        raise TowpathError(f"the model server {'stopped' if ready else 'did not start'}; the cause is in {log}")


def environment(home: Path, key: str) -> dict[str, str]:
    """None of the user's own RAY_ variables is passed on, since one could undo the rest."""
    from huggingface_hub import constants

    return {
        **{name: value for name, value in os.environ.items() if not name.startswith("RAY_")},
        **QUIET,
        "HOME": str(home),
        "RAY_TMPDIR": str(home),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would install the project again for each replica
        "RAY_process_group_cleanup_enabled": "0",  # keeps replicas in the group that `Child` kills
        "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",  # on a busy machine, the default of 5 fails the start
        "RAY_worker_niceness": "0",  # at the default of 15, workers starve the replicas that they wait for
        door.HOOK_VARIABLE: door.HOOK,
        door.KEY_VARIABLE: key,
        # What is found from the real home folder.
        "HF_HOME": str(Path(constants.HF_HOME).absolute()),
        "TOWPATH_CACHE_DIR": str(own_cache()),
        "PYTHONUSERBASE": site.getuserbase(),
    }


def is_quiet() -> bool:
    return QUIET.items() <= os.environ.items() and (Path.home() / CLUSTER_FILE).exists()


def _check(launch: Launch, key: str) -> None:
    if not key and not is_loopback(launch.host):
        raise ProjectError(f"--host {launch.host} lets other machines in; set `serving.api_key` in towpath.yaml")
    try:
        family = socket.AF_INET6 if ":" in launch.host else socket.AF_INET
        socket.create_server((launch.host, launch.port), family=family).close()
    except OSError as error:
        raise ProjectError(
            f"port {launch.port} of {launch.host} cannot be used ({error.strerror}); choose another --host or --port"
        ) from None
    if not importlib.util.find_spec("ray"):
        raise ProjectError("Ray is not installed; run `pip install 'towpath[ray]'`, or `make ray` in a checkout")
