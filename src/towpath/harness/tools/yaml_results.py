"""YAML text as a JSON value. It is built from libyaml's events, so no tag runs and no alias multiplies."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from towpath.harness.tools.structure import MAX_LEVELS, to_json

_OPENING = re.compile(r"\s*+(?:---\s++)?(?:- )?[\w./-]++:\s")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}


def from_yaml(text: str) -> Any:
    """None where it may be prose or a log, or where a value would lose part of it: a comment, a tag, a repeated key."""
    if not _OPENING.match(text):
        return None
    try:
        documents, hashes, levels = _built(yaml.parse(text, yaml.CBaseLoader))
    except (yaml.YAMLError, ValueError):
        return None
    documents = [one for one in documents if one is not None]
    if hashes < text.count("#") or levels + (len(documents) > 1) < 2:
        return None
    return documents[0] if len(documents) == 1 else documents


def _built(events: Iterable[Any]) -> tuple[list[Any], int, int]:
    """The documents, how many `#` their values hold, and how deep they go."""
    open_nodes: list[list[Any]] = [[]]
    hashes = levels = 0
    for event in events:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            hashes += event.value.count("#")
            open_nodes[-1].append(event.value if event.style else _plain(event.value))
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            levels = max(levels, len(open_nodes))
            open_nodes.append([])
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            items = open_nodes.pop()
            open_nodes[-1].append(items if kind is yaml.SequenceEndEvent else _mapping(items))
        if kind is yaml.AliasEvent or getattr(event, "tag", None) or levels >= MAX_LEVELS:
            raise ValueError("it has an alias or a tag, or is too deep")
    return open_nodes[0], hashes, levels


def _plain(word: str) -> Any:
    """`no`, `1.10` and `007` stay as they were written."""
    return int(word) if _WHOLE_NUMBER.fullmatch(word) else _CONSTANTS.get(word, word)


def _mapping(items: list[Any]) -> dict[str, Any]:
    keys = [key if isinstance(key, str) else to_json(key) for key in items[::2]]
    mapping = dict(zip(keys, items[1::2], strict=True))
    if 2 * len(mapping) < len(items):
        raise ValueError("a key is repeated")
    return mapping
