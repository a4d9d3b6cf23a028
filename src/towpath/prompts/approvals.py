"""A project's prompts, and prompts/approved.yaml, which says which text of each may run."""

import difflib
import hashlib
import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from towpath.errors import ProjectError
from towpath.prompts.blocks import Prompt, read_prompt
from towpath.settings.fields import PROMPT_REF, PromptRef, Section
from towpath.settings.files import YamlFile, read_text, write_whole
from towpath.settings.problems import located, suggestion

DEFAULT_PROMPT = "default@1"
APPROVALS_FILE = "prompts/approved.yaml"
RULES_FOLDER = "prompts/.rules"  # each approved Rules block by its hash, to show what a later one changes
RULES_HASH_CHARS = 24
MAX_NAME_CHARS = 200

_HEADER = "# Written by `towpath prompts approve`. Commit it: a prompt runs only while its hash is the one here.\n"


RulesHash = Annotated[str, Field(pattern=f"^[0-9a-f]{{{RULES_HASH_CHARS}}}$")]


class Approval(Section):
    hash: str
    rules: RulesHash
    by: str
    at: str
    replaces: RulesHash | None = None
    """The Rules that were approved before, where these differ."""
    second_by: str | None = None
    second_at: str | None = None

    @property
    def is_complete(self) -> bool:
        return not self.replaces or (self.second_by or self.by).casefold() != self.by.casefold()


class Approved(NamedTuple):
    prompt: Prompt
    approval: Approval
    difference: list[str]  # of the Rules, as lines of a unified diff


class Approvals(Section):
    version: Literal["1"]
    prompts: dict[PromptRef, Approval] = Field(default_factory=dict)


def prompt_files(root: Path) -> dict[str, Path]:
    """prompts/NAME/VERSION.md, or prompts/NAME.VERSION.md, since a ConfigMap has no folders."""
    files = {file.stem.replace(".", "@", 1): file for file in sorted(root.glob("prompts/*.[mM][dD]"))}
    files |= {f"{file.parent.name}@{file.stem}": file for file in sorted(root.glob("prompts/*/*.[mM][dD]"))}
    return {ref: file for ref, file in files.items() if re.fullmatch(PROMPT_REF, ref)}


def prompt_file(root: Path, ref: str) -> Path:
    if (file := prompt_files(root).get(ref)) is None:
        raise ProjectError(unknown_prompt(root, ref))
    return file


def unknown_prompt(root: Path, ref: str) -> str:
    remedy = f"write prompts/{ref.replace('@', '/')}.md" if "@" in ref else "name it as NAME@VERSION"
    return f"unknown prompt `{ref}`; {suggestion(ref, prompt_files(root), remedy)}"


def approved_prompt(root: Path, ref: str, file: Path) -> Prompt:
    prompt = _read(root, ref, file)
    approval = _approvals(root).get(ref)
    command = f"`towpath prompts approve {ref}`"
    if approval is None:
        problem = f"is not approved; review it, then run {command}"
    elif approval.hash != prompt.hash:
        problem = f"has changed since it was approved; save the change as a new version, or review it and run {command}"
    elif not approval.is_complete:
        problem = f"changes the Rules; {second_step(ref, approval)}"
    else:
        return prompt
    raise ProjectError(located(root, file, 1, f"{ref} {problem}"))


def second_step(ref: str, approval: Approval) -> str:
    return f"someone other than {approval.by} must run `towpath prompts approve {ref} --second`"


def person(name: str) -> str:
    name = " ".join(name.split())
    if not name or len(name) > MAX_NAME_CHARS or not name.isprintable():
        raise ProjectError(f"give `--by` a name of 1 to {MAX_NAME_CHARS} printable characters")
    return name


def approve(root: Path, ref: str, by: str, *, second: bool = False) -> Approved:
    """Approving a text again changes nothing, unless it is the second approval that its Rules wait for."""
    prompt, by, approvals = _read(root, ref, prompt_file(root, ref)), person(by), _approvals(root)
    approval, now = approvals.get(ref), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    if approval is None or approval.hash != prompt.hash:
        if second:
            raise ProjectError(f"{ref} has no first approval as it reads now; approve it without --second")
        rules, before = hashlib.sha256(prompt.rules.encode()).hexdigest()[:RULES_HASH_CHARS], _before(ref, approvals)
        approval = Approval(hash=prompt.hash, rules=rules, by=by, at=now, replaces=None if before == rules else before)
        write_whole(root / RULES_FOLDER / f"{rules}.txt", f"{prompt.rules}\n".encode())
    elif second and not approval.is_complete:
        approval = approval.model_copy(update={"second_by": by, "second_at": now})
        if not approval.is_complete:
            raise ProjectError(f"{by} gave the first approval; {second_step(ref, approval)}")
    # One sorted line for each, so that approvals made on two branches merge.
    lines = (
        f"  {name}: {json.dumps(one.model_dump(exclude_none=True), ensure_ascii=False)}\n"
        for name, one in sorted((approvals | {ref: approval}).items())
    )
    difference = _difference(root, approval.replaces, prompt) if approval.replaces else []
    write_whole(root / APPROVALS_FILE, f"{_HEADER}version: 1\nprompts:\n{''.join(lines)}".encode())
    return Approved(prompt, approval, difference)


def _before(ref: str, approvals: dict[str, Approval]) -> str | None:
    """The Rules last approved in full: of this version, or else of the nearest before it, or else after it."""

    def order(name: str) -> list[str]:
        return [f"{piece:0>64}" if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]

    versions = sorted((name for name in approvals if name.partition("@")[0] == ref.partition("@")[0]), key=order)
    if not versions:
        return None
    earlier = [name for name in versions if order(name) <= order(ref)]
    nearest = approvals[ref if ref in approvals else earlier[-1] if earlier else versions[0]]
    return nearest.rules if nearest.is_complete else nearest.replaces


def _difference(root: Path, replaced: str, prompt: Prompt) -> list[str]:
    file = root / RULES_FOLDER / f"{replaced}.txt"
    old, title = (read_text(root, file), "Rules as approved") if file.exists() else ("", "Rules no longer on file")
    new = prompt.rules.splitlines()
    return list(difflib.unified_diff(old.splitlines(), new, title, f"Rules of {prompt.ref}", lineterm=""))


def _read(root: Path, ref: str, file: Path) -> Prompt:
    if ref == DEFAULT_PROMPT:  # one ref must mean one text, in every project's audit log
        raise ProjectError(located(root, file, 1, f"{ref} is the built-in prompt; give yours another name or version"))
    return read_prompt(root, file, ref)


def _approvals(root: Path) -> dict[str, Approval]:
    file = root / APPROVALS_FILE
    return YamlFile(root, file).as_section(Approvals).prompts if file.exists() else {}
