"""A prompt file: Markdown under the four headings Role, Rules, Context and Task."""

import hashlib
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from towpath.settings.files import read_text
from towpath.settings.problems import Problems, located, suggestion

BLOCKS = ("Role", "Rules", "Context", "Task")


@dataclass(frozen=True, slots=True)
class Prompt:
    ref: str  # name@version
    hash: str  # SHA-256 of the file's text, the same on every platform's checkout
    role: str
    rules: str
    context: str
    task: str


@dataclass(frozen=True, slots=True)
class _Heading:
    level: str
    title: str
    start: int  # lines, from 0
    end: int


def read_prompt(root: Path, file: Path, ref: str) -> Prompt:
    text = read_text(root, file).rstrip() + "\n"
    lines = text.split("\n")
    problems = Problems()

    def refuse(index: int, problem: str) -> None:
        problems.add(located(root, file, index + 1, problem))

    headings = _block_headings(text)
    if headings and (stray := _stray_line(lines[: headings[0].start])) is not None:
        refuse(stray, "this text is in no block, so the model would not see it; move it under a heading")
    blocks: dict[str, str] = {}
    for heading, end in zip(headings, [*(heading.start for heading in headings[1:]), len(lines)], strict=False):
        if heading.title not in BLOCKS:
            remedy = suggestion(heading.title, BLOCKS, "")
            refuse(heading.start, f"unknown block `{heading.title}` (a subheading takes one more #); {remedy}")
        elif heading.title in blocks:
            refuse(heading.start, f"a second {heading.title} block; merge the two")
        blocks[heading.title] = "\n".join(lines[heading.end : end]).strip()
    if missing := [f"`## {title}`" for title in BLOCKS if title not in blocks]:
        refuse(0, f"a prompt has four blocks; add {', '.join(missing)}")
    problems.raise_any()
    return Prompt(ref, hashlib.sha256(text.encode()).hexdigest(), *(blocks[title] for title in BLOCKS))


def _block_headings(text: str) -> list[_Heading]:
    """The first heading that names a block, and those after it at its level. The parser skips code samples."""
    from markdown_it import MarkdownIt  # slow to import, and many commands read no prompt

    tokens = MarkdownIt().disable("html_block").parse(text)  # or `</example>` would swallow a heading under it
    found: list[_Heading] = []
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open" and opening.level == 0 and opening.map:
            heading = _Heading(opening.tag, inline.content.strip("*_: \u00a0").capitalize(), *opening.map)
            underlined = opening.markup in "-="  # more often a paragraph with a rule under it
            if found and heading.level != found[0].level:
                continue
            if heading.title in BLOCKS or (found and not underlined):
                found.append(heading)
    return found


def _stray_line(preamble: list[str]) -> int | None:
    """Only a title and comments may come before the first block."""
    text = re.sub(r"<!--.*?-->", lambda comment: "\n" * comment[0].count("\n"), "\n".join(preamble), flags=re.DOTALL)
    return next((index for index, line in enumerate(text.split("\n")) if line.strip() and line[0] != "#"), None)
