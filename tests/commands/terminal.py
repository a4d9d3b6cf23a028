"""Running commands: in this process, which saves their imports, or as a process that can be signalled."""

import contextlib
import json
import os
import signal
import subprocess
import uuid

import psutil
from click.testing import CliRunner

from tests.local.owners import survivors
from tests.pipeline import TOWPATH, eventually
from towpath.cli import towpath


def run(folder, *words, status=0):
    with contextlib.chdir(folder):
        done = CliRunner().invoke(towpath, [str(word) for word in words], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def rows(folder, *words, status=0):
    return [json.loads(line) for line in run(folder, *words, "--json", status=status).stdout.splitlines()]


def write_rows(file, **texts):
    file.write_text("".join(json.dumps({"id": id, "text": text, "other": 1}) + "\n" for id, text in texts.items()))
    return file


def ended(project, id, attempt=1):
    """The result of a request sent with `project.send`, once the status topic shows its end too."""
    [result] = eventually(
        lambda: [one for one in project.poll() if (one["id"], one["attempt"]) == (id, attempt)], 45, project.logs
    )
    eventually(lambda: result["run_id"].encode() in {record.key() for record in project.records("status")})
    return result


class Command:
    """A command in a process group of its own, as a shell would start it. Its output goes to files in `scratch`."""

    def __init__(self, folder, scratch, *words, program=TOWPATH, env=None, stdin=None):
        name = uuid.uuid4().hex
        self._out, self._err, self.temp = scratch / f"{name}.out", scratch / f"{name}.err", scratch / name
        self.temp.mkdir()
        self._descendants = set()
        with self._out.open("wb") as out, self._err.open("wb") as err:
            env = (env or os.environ) | {"TMPDIR": str(self.temp)}
            # A test run in the background has SIGINT ignored, and would pass that on.
            inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                self.process = subprocess.Popen(
                    [*program, *words], cwd=folder, env=env, stdin=stdin, stdout=out, stderr=err, process_group=0
                )
            finally:
                signal.signal(signal.SIGINT, inherited)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def descendants(self):
        """All that it has been seen to start."""
        with contextlib.suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                self._descendants.update(psutil.Process(self.process.pid).children(recursive=True))
        return self._descendants

    def wait_for(self, text):
        def said():
            self.descendants()
            ended = self.process.poll() is not None
            return text in self.stdout + self.stderr or ended

        eventually(said, 120, lambda: self.stderr)
        assert text in self.stdout + self.stderr, self.stderr

    def end(self, number=None):
        """Its exit status, once it has left no process and no traceback."""
        self.descendants()
        if number:
            os.killpg(self.process.pid, number)

        def ended():
            self.descendants()
            return self.process.poll() is not None

        eventually(ended, 150, lambda: self.stderr)
        assert survivors(self._descendants) == []
        assert "Traceback" not in self.stderr
        return self.process.returncode

    def said_at_end(self, status):
        with self:
            assert self.end() == status, self.stderr
        return self.stderr
