"""Plain text, and Markdown with its front matter."""

import re
import tomllib
from pathlib import Path

from ruamel.yaml import YAML

from towpath.harness.knowledge.formats.dates import DATE_FIELDS, effective_dates, milliseconds
from towpath.harness.knowledge.formats.reading import HAS_NUL, NOT_UTF8, Content, FormatError, as_text, field_name

_FRONT_MATTER = re.compile(r"\s*+(---|\+\+\+)[ \t]*\n(.{0,20000}?)^(?:\1|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_UNCLOSED = re.compile(r"\s*+(---|\+\+\+)[ \t]*\n((?:.++\n?)*+)")
_KEY = re.compile(r"""\s*+["']?([\w -]++)["']?\s*+[:=]""")


def read_text(path: Path) -> Content:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(NOT_UTF8, error.object.count(b"\n", 0, error.start) + 1) from None
    if "\0" in text:
        raise FormatError(HAS_NUL)
    return Content(text)


def read_markdown(path: Path) -> Content:
    """A block that does not parse as settings may be prose between rules, and so stays."""
    text = read_text(path).text
    closed = _FRONT_MATTER.match(text)
    if not (block := closed or _UNCLOSED.match(text)):
        return Content(text)
    settings = _settings(block[2], toml=block[1] == "+++") if closed else {}
    for number, line in enumerate(block[2].split("\n"), text.count("\n", 0, block.start(2)) + 1):
        if (key := _KEY.match(line)) and (name := field_name(key[1])) in DATE_FIELDS:
            if name not in settings:  # without its date, an expired document would be served
                remedy = "check quotes, indents and the line that closes it"
                raise FormatError(f"`{name}` is indented, or in front matter that does not parse; {remedy}", number)
            try:
                milliseconds(name, settings[name])
            except FormatError as error:
                raise FormatError(error.cause, number) from None
    if not settings:
        return Content(text)
    return Content(text[block.end() :], as_text(settings.get("title")) or "", effective_dates(settings))


def _settings(block: str, *, toml: bool) -> dict[str, object]:
    try:
        settings = tomllib.loads(block) if toml else YAML(typ="base").load(block)
    except Exception:  # besides their own errors, the parsers let through whatever an odd value causes
        return {}
    return {field_name(str(key)): value for key, value in settings.items()} if isinstance(settings, dict) else {}
