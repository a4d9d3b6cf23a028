"""A project's prompts, and prompts/approved.yaml, which says which text of each may run."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field

from towpath.errors import ProjectError
from towpath.prompts.blocks import Prompt, read_prompt
from towpath.settings.fields import PROMPT_REF, PromptRef, Section
from towpath.settings.files import YamlFile
from towpath.settings.problems import located, suggestion

DEFAULT_PROMPT = "default@1"
APPROVALS_FILE = "prompts/approved.yaml"

_HEADER = "# Written by `towpath prompts approve`. Commit it: a prompt runs only while its hash is the one here.\n"


class Approvals(Section):
    version: Literal["1"]
    prompts: dict[PromptRef, str] = Field(default_factory=dict)


def default_prompt() -> Prompt:
    folder = Path(__file__).parent
    return read_prompt(folder, folder / "default.md", DEFAULT_PROMPT)


def prompt_files(root: Path) -> dict[str, Path]:
    files = {f"{file.parent.name}@{file.stem}": file for file in sorted(root.glob("prompts/*/*.[mM][dD]"))}
    return {ref: file for ref, file in files.items() if re.fullmatch(PROMPT_REF, ref)}


def unknown_prompt(root: Path, ref: str) -> str:
    remedy = f"write prompts/{ref.replace('@', '/')}.md" if "@" in ref else "name it as NAME@VERSION"
    return f"unknown prompt `{ref}`; {suggestion(ref, prompt_files(root), remedy)}"


def approved_prompt(root: Path, ref: str, file: Path) -> Prompt:
    prompt = _read(root, ref, file)
    approved = _approvals(root).get(ref)
    if approved == prompt.hash:
        return prompt
    command = f"`towpath prompts approve {ref}`"
    if approved is None:
        raise ProjectError(located(root, file, 1, f"{ref} is not approved; review it, then run {command}"))
    remedy = f"save the change as a new version, or review it and run {command}"
    raise ProjectError(located(root, file, 1, f"{ref} has changed since it was approved; {remedy}"))


def approve(root: Path, ref: str) -> Prompt:
    file = prompt_files(root).get(ref)
    if file is None:
        raise ProjectError(unknown_prompt(root, ref))
    prompt = _read(root, ref, file)
    hashes = _approvals(root) | {ref: prompt.hash}
    # One sorted line for each, so that approvals made on two branches merge.
    entries = "".join(f"  {name}: {digest}\n" for name, digest in sorted(hashes.items()))
    target = root / APPROVALS_FILE
    draft = target.with_suffix(".tmp")
    try:
        draft.write_text(f"{_HEADER}version: 1\nprompts:\n{entries}", encoding="utf-8", newline="\n")
        draft.replace(target)
    except OSError as error:
        raise ProjectError(f"{APPROVALS_FILE} cannot be written ({error.strerror}); check its folder") from None
    return prompt


def _read(root: Path, ref: str, file: Path) -> Prompt:
    if ref == DEFAULT_PROMPT:  # one ref must mean one text, in every project's audit log
        raise ProjectError(located(root, file, 1, f"{ref} is the built-in prompt; give yours another name or version"))
    return read_prompt(root, file, ref)


def _approvals(root: Path) -> dict[str, str]:
    file = root / APPROVALS_FILE
    return YamlFile(root, file).as_section(Approvals).prompts if file.exists() else {}
