"""Noticing the edits to a project for which `towpath dev` restarts its workers and gateway."""

import contextlib
import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from towpath.project import Project, load_project

Contents = dict[Path, bytes]

_NOT_OWN = sys.stdlib_module_names | {"towpath", "__main__", "__mp_main__"}


class Edits:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._code = {root / "tools.py", *_own_modules(root).values()}
        self._seen = self._tried = self._look()
        self._running = self._seen[0]

    def project(self) -> Project | None:
        """The project afresh, once its edited files have stood still between two calls. Each fault is raised once."""
        before, self._seen = self._seen, self._look()
        if self._seen != before or self._seen == self._tried:
            return None
        self._tried = self._seen
        if self._seen[0] == self._running:
            return None
        for name in _own_modules(self._root):
            del sys.modules[name]
        importlib.invalidate_caches()
        try:
            return load_project(self._root)
        finally:
            new = set(_own_modules(self._root).values()) - self._code
            self._code |= new
            self._seen[0].update(_contents(new))

    def taken_up(self) -> None:
        self._running = self._seen[0]

    def _look(self) -> tuple[Contents, Contents]:
        """Prompts are apart: workers reload them, but an approval may mend a project that was refused."""
        root = self._root
        files = (*root.glob("towpath.y*ml"), *root.glob("agents/[!.]*.y*ml"), *self._code)
        return _contents(files), _contents(root.glob("prompts/**/*"))


def _contents(files: Iterable[Path]) -> Contents:
    found = {}
    for file in files:
        with contextlib.suppress(OSError):
            found[file] = file.read_bytes()
    return found


def _own_modules(root: Path) -> dict[str, Path]:
    """The project's Python files that have run here. Its folder may also hold an environment, or Towpath's source."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {
        name: Path(file)
        for name, file in files.items()
        if isinstance(file, str) and Path(file).is_relative_to(root) and "site-packages" not in Path(file).parts
        if name.partition(".")[0] not in _NOT_OWN
    }
