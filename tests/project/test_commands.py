import json
from unittest.mock import ANY

import pytest
from click.testing import CliRunner

from tests.commands import terminal
from tests.project.conftest import PROMPT
from towpath.cli import build
from towpath.errors import ProjectError
from towpath.project import load_project
from towpath.templates import create_project


def run(command, *arguments):
    return CliRunner().invoke(command, arguments, catch_exceptions=False).output


def test_a_new_project_passes_its_check_with_no_key_and_no_notes(tmp_path, monkeypatch):
    root = tmp_path / "my shop"
    assert f"cd '{root}'" in run(build.init, str(root))
    monkeypatch.chdir(root)
    output = run(build.check)
    assert "prompt support@1; models extractive; knowledge policies" in output and "note" not in output
    assert ".towpath/" in (root / ".gitignore").read_text()
    assert "authority" in json.loads((root / "schemas/agent.json").read_text())["properties"]


async def test_the_templates_commented_lines_work_once_uncommented(tmp_path):
    create_project(tmp_path)
    for name, starts in (("towpath.yaml", ("# models", "# tiers", "#  ")), ("agents/support.yaml", "# tools")):
        lines = (tmp_path / name).read_text().splitlines(keepends=True)
        (tmp_path / name).write_text("".join(line[2:] if line.startswith(starts) else line for line in lines))
    project = load_project(tmp_path, {"OPENAI_API_KEY": "k"})
    assert ([name for name, _ in project.models_for(project.agents["support"])], project.notes) == (
        ["main", "local"],
        [ANY, ANY],
    )
    assert all("still has the placeholder MODEL_NAME" in note for note in project.notes)
    tool = project.tools[project.agents["support"].tools[0]]
    assert await tool.call(None, tool.parse({"start": "2030-01-04", "days": 1})) == "2030-01-07"


def test_init_writes_nothing_where_it_would_overwrite(tmp_path):
    (tmp_path / "tools.py").write_text("mine")
    with pytest.raises(ProjectError, match=r"tools\.py already exists"):
        create_project(tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("tools.py", "mine")]
    with pytest.raises(ProjectError, match="did you mean `support`"):
        create_project(tmp_path / "new", "suport")


def test_check_notes_what_can_never_work(folder, monkeypatch):
    monkeypatch.chdir(folder.root)
    folder.write("tools.py", "from towpath import tool\n@tool(effect='write')\ndef save(): ...")
    folder.write("agents/b.yaml", "name: b\ntools: save")
    output = run(build.check)
    assert "note: agents/a.yaml:1: `a` must cite evidence" in output
    assert "advisory agent are denied; set `authority: supervised`" in output
    assert 'if it only reads, mark it @tool(effect="read")' in output
    assert "calls no tools" in output and "add a docstring" in output


def test_approving_needs_none_of_the_projects_variables(folder, monkeypatch):
    monkeypatch.chdir(folder.root)
    folder.write("towpath.yaml", "prefix: ${UNSET}").write("prompts/a/1.md", PROMPT)
    folder.write("agents/a.yaml", "name: a\nprompt: a@1")
    run(build.prompts, "approve", "a@1")
    assert "valid" in run(build.check, "--offline", "--write-schemas")
    assert (folder.root / "schemas/towpath.json").exists()


def test_in_a_subfolder_the_projects_folder_is_named(folder):
    assert (
        f"go up to the project's folder, {folder.root}"
        in terminal.run(folder.root / "agents", "check", status=1).stderr
    )


@pytest.mark.parametrize(("command", "first"), [("ask", "AGENT"), ("search", "BASE")])
def test_a_question_in_the_place_of_the_first_argument_is_told_the_order(folder, command, first):
    said = terminal.run(folder.root, command, "How long?", status=2).stderr
    assert f'towpath {command} {first} "TEXT"' in said
