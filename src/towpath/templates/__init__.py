"""Starter projects: each folder here is one."""

import json
import os
from pathlib import Path

from towpath.agents.definition import Agent
from towpath.errors import ProjectError
from towpath.prompts.approvals import APPROVALS_FILE, approve, prompt_files
from towpath.settings.fields import Section
from towpath.settings.files import write_whole
from towpath.settings.problems import suggestion
from towpath.settings.project import Settings

_INGEST = "towpath ingest knowledge --into policies"
FIRST_STEPS = {
    "support": (_INGEST, 'towpath ask support "How long does a refund take?"'),
    "team": (_INGEST, 'towpath ask orders "How long does delivery take?"'),
    "kubernetes": (
        "export KUBECONFIG=FILE KUBE_CONTEXT=NAME",
        'towpath ask kubernetes "Which pods are failing?"',
    ),
}

_TEMPLATES = Path(__file__).parent
_RENAMED = {"gitignore": ".gitignore"}  # under its own name it would govern this repository and its wheel
_EDITOR_SCHEMAS: dict[str, type[Section]] = {"schemas/towpath.json": Settings, "schemas/agent.json": Agent}


def create_project(folder: Path, template: str = "support") -> None:
    """Write a project with its prompts approved. If any of its files is already in `folder`, write nothing."""
    known = [file.parent.name for file in _TEMPLATES.glob("*/towpath.yaml")]
    if template not in known:
        raise ProjectError(f"unknown template `{template}`; {suggestion(template, known, 'reinstall Towpath')}")
    source = _TEMPLATES / template
    files = {
        file.relative_to(source).with_name(_RENAMED.get(file.name, file.name)): file
        for file in sorted(source.rglob("*"))
        if file.is_file() and file.parent.name != "__pycache__"
    }
    for taken in ("towpath.yaml", "towpath.yml", *map(str, files), *_EDITOR_SCHEMAS, APPROVALS_FILE):
        if os.path.lexists(folder / taken):
            raise ProjectError(f"{folder / taken} already exists; choose a new folder")
    for name, file in files.items():
        write_whole(folder / name, file.read_bytes())
    write_editor_schemas(folder)
    for ref in prompt_files(source):
        approve(folder, ref, "towpath init")


def write_editor_schemas(folder: Path) -> None:
    for name, section in _EDITOR_SCHEMAS.items():
        write_whole(folder / name, json.dumps(section.model_json_schema(), indent=2).encode() + b"\n")
