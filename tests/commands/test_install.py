"""The package as users get it: outside the checkout, in a clean environment, with no constraints file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands.terminal import Command

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]

CHECKOUT = Path(__file__).parents[2]
CLEAN = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
UV = [sys.executable, "-m", "uv", "--quiet"]


def call(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=CLEAN, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(tmp_path):
    call(*UV, "build", "--out-dir", tmp_path / "dist", cwd=CHECKOUT)  # from the sdist, as an index's users would get it
    return next((tmp_path / "dist").glob("*.whl"))


def git_url(tmp_path):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    copy = tmp_path / "repository"
    shutil.copytree(CHECKOUT / "src", copy / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    author = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    for words in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        call("git", *words, cwd=copy)
    return f"git+{copy.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_package_runs_the_demo(tmp_path, package):
    venv = tmp_path / "venv"
    call(*UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    call(*UV, "pip", "install", "--python", venv, package(tmp_path), cwd=tmp_path)
    installed = call(*UV[:-1], "pip", "freeze", "--python", venv, cwd=tmp_path)
    assert "towpath" in installed and "torch" not in installed

    with Command(tmp_path, tmp_path, "demo", program=[venv / "bin/towpath"], env=CLEAN) as demo:
        assert demo.end() == 0, demo.stderr
    assert demo.descendants() and list(demo.temp.iterdir()) == []
    assert demo.stdout.count("chain verified") == 3
    assert "five working days" in demo.stdout and "needs_input" in demo.stdout and "<EMAIL_" in demo.stdout
    shutil.rmtree(venv)  # pytest keeps its last folders, and this one is large
