import sys

import pytest

from towpath.errors import ProjectError
from towpath.project import load_project

PROMPT = "## Role\nA clerk.\n\n## Rules\nBe exact.\n\n## Context\nA shop.\n\n## Task\nAnswer.\n"


class Folder:
    """The smallest valid project, for a test to add to."""

    def __init__(self, root):
        self.root = root
        self.write("towpath.yaml", "").write("agents/a.yaml", "name: a\n")

    def write(self, name, content):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def load(self, offline=False, **environ):
        return load_project(self.root, environ, offline=offline)

    def problems(self, **environ):
        with pytest.raises(ProjectError) as caught:
            self.load(**environ)
        return str(caught.value).splitlines()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))  # loading tools extends it
    return Folder(tmp_path)
