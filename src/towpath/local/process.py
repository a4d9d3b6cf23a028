"""Child processes that cannot outlive this one.

Each child shares a new process group with a watcher: a shell, blocked on a pipe that only this process
can write to. However this process ends, the kernel closes the pipe, and the watcher kills its group.
PR_SET_PDEATHSIG would save the shell, but macOS lacks it and it fires when the spawning *thread* ends.
A terminal sends Ctrl-C to its foreground group alone, so the owner decides who stops first.
"""

import contextlib
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Self

STOP_LIMIT_S = 30.0

_WATCHER = ("/bin/sh", "-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0", "towpath-watcher")


class Child:
    """A running command. With no `output`, it writes to our standard output and error."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        output: IO[bytes] | None = None,
    ) -> None:
        # The watcher comes first, so that the command is never unwatched.
        self._watcher = subprocess.Popen(
            _WATCHER, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
        )
        try:
            self._process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=self._watcher.pid,
            )
        except BaseException:
            self._end_group()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def returncode(self) -> int | None:
        """None while it runs; negative when a signal ended it."""
        return self._process.poll()

    @property
    def alive(self) -> bool:
        return self.returncode is None

    def terminate(self) -> None:
        """Send SIGTERM and return, so that several children can wind down at once."""
        self._process.terminate()

    def wait(self, limit_s: float = STOP_LIMIT_S) -> int:
        """Give it `limit_s` to end, then kill it and whatever it started. Returns its exit status."""
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(limit_s)
        finally:
            self.kill()
        return self._process.returncode

    def stop(self, limit_s: float = STOP_LIMIT_S) -> int:
        self.terminate()
        return self.wait(limit_s)

    def kill(self) -> None:
        self._process.kill()
        self._end_group()
        self._process.wait()

    def _end_group(self) -> None:
        assert self._watcher.stdin is not None
        self._watcher.stdin.close()
        self._watcher.wait()
