"""A second Python process that owns children, and what is left of them afterwards."""

import contextlib
import subprocess
import sys
import textwrap
import time

import psutil

END_LIMIT_S = 10


@contextlib.contextmanager
def owner(script, *arguments):
    """Runs `script` as a shell would, in a process group of its own, until it prints "ready"."""
    command = [sys.executable, "-c", textwrap.dedent(script), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process
        finally:
            process.kill()


def survivors(processes):
    deadline = time.monotonic() + END_LIMIT_S
    while (left := [process for process in processes if _runs(process)]) and time.monotonic() < deadline:
        time.sleep(0.02)
    return left


def _runs(process):
    # An orphan stays a zombie in a container whose first process reaps nothing.
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
