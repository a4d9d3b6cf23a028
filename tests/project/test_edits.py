import colorsys
import sys

import pytest

from tests.commands.terminal import run
from tests.project.conftest import PROMPT
from towpath.cli.dev_edits import Edits
from towpath.errors import ProjectError

TOOLS = "from towpath import tool\nfrom edited_helper import {0}\n{0} = tool(effect='read')({0})\n"


def settled(edits):
    assert edits.project() is None  # the files may be half written
    return edits.project()


def test_an_edit_to_a_module_that_tools_import_is_loaded_afresh_and_once(folder):
    folder.write("edited_helper.py", "def one(): ...").write("tools.py", TOOLS.format("one")).load()
    edits = Edits(folder.root)
    folder.write("notes.py", "").write("prompts/a/1.md", PROMPT)
    assert settled(edits) is None
    folder.write("edited_helper.py", "def one(): ...\ndef two(): ...")
    assert list(settled(edits).tools) == ["one"]
    folder.write("tools.py", TOOLS.format("two"))
    assert list(settled(edits).tools) == ["two"]
    assert settled(edits) is None
    del sys.modules["edited_helper"]


def test_a_python_that_is_installed_in_the_projects_folder_is_not_loaded_afresh(folder, monkeypatch):
    monkeypatch.setattr(colorsys, "__file__", str(folder.root / "env/lib/python3/colorsys.py"))
    edits = Edits(folder.root)
    folder.write("agents/b.yaml", "name: b")
    assert "b" in settled(edits).agents
    assert sys.modules.get("colorsys") is colorsys


def test_a_refused_edit_is_reported_once_and_taken_up_when_its_prompt_is_approved(folder):
    edits = Edits(folder.root)
    folder.write("prompts/b/1.md", PROMPT).write("agents/b.yaml", "name: b\nprompt: b@1")
    with pytest.raises(ProjectError, match="approve"):
        settled(edits)
    assert settled(edits) is None
    run(folder.root, "prompts", "approve", "b@1")
    assert "b" in settled(edits).agents
