"""A tool's JSON or table, as rows of fields. A result may have been cut short, so no JSON parser will do."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from towpath.harness.grounding.figures import with_dates_in_words
from towpath.harness.grounding.wording import Wording
from towpath.harness.knowledge.sentences import sentences

MAX_DEPTH = 32
NEAR_FIELDS = 20
MAX_KEY_CHARS = 80
VALUE_WORDS = 5  # a longer value is prose

_JSON = re.compile(r'\s*+(?:\[\s*+)*+\{\s*+"')
_PIECE = re.compile(r'(?:("(?:[^"\\]|\\.)*+")\s*+:\s*+)?("(?:[^"\\]|\\.)*+"?|[{}\[\]]|[^\s,:{}\[\]"]++)', re.DOTALL)
_KEY_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|_")
_SPELLED_OUT = {"eta": "expected arrival date (ETA)", "qty": "quantity", "due": "due date"}
_CONSTANT = re.compile(r"^[A-Za-z_]++$")  # such as in_transit
_COLUMN_BREAK = re.compile(r"[|\t]| {2,}+")


@dataclass
class Field:
    key: str  # in words, after those of the objects around it
    value: str
    quote: str

    @property
    def is_prose(self) -> bool:
        return self.value.count(" ") >= VALUE_WORDS

    @cached_property
    def sentence(self) -> Wording:
        """What an entailment model reads."""
        key, value = _SPELLED_OUT.get(self.key, self.key), with_dates_in_words(self.value).strip()
        key, value = (one.encode(errors="replace").decode() for one in (key, value))  # JSON can escape half a character
        if self.is_prose:
            return Wording(value)
        if value in ("true", "false"):
            return Wording(f"It is {'not ' * (value == 'false')}{key.removeprefix('is ')}.")
        if value in ("", "null"):
            return Wording(f"There is no {key}.")
        if key.endswith(" cents") and value.isdecimal():
            key, value = key.removesuffix(" cents"), f"{value[:-2] or 0}.{value[-2:]:0>2}"
        return Wording(f"The {key} is {_CONSTANT.sub(lambda words: words[0].replace('_', ' '), value)}.")


@dataclass(eq=False)
class Row:
    quote: str
    fields: list[Field]
    parent: "Row | None" = None  # whose fields hold for this row too

    @property
    def lineage(self) -> list["Row"]:
        return [*self.parent.lineage, self] if self.parent else [self]

    def near(self, claim: Wording) -> list[Field]:
        """Its first fields, and so many of the others that have the claim's words."""
        having = (self._places.get(word, [])[:NEAR_FIELDS] for word in claim.content)
        return [self.fields[at] for at in sorted(set(range(len(self.fields))[:NEAR_FIELDS]).union(*having))]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for at, one in enumerate(self.fields):
            for word in one.sentence.content:
                places[word].append(at)
        return places


@dataclass
class _Node:
    key: str
    start: int
    is_list: bool
    end: int | None = None
    fields: list[Field] = field(default_factory=list)
    children: list["_Node"] = field(default_factory=list)


def rows_in(text: str, *, tables: bool) -> list[Row]:
    """Prose has none."""
    if _JSON.match(text) and (tree := _tree(text)):
        rows = [top := Row("", []), *_rows(tree, text, top, "")]
        return [row for row in rows if row.fields]
    return _table(text) if tables else []


def _tree(text: str) -> _Node | None:
    stack = [_Node("", 0, is_list=True)]
    for piece in _PIECE.finditer(text):
        key, value = _KEY_BREAK.sub(" ", _decoded(piece[1] or "")).lower(), piece[2]
        if value in "{[":
            if len(stack) > MAX_DEPTH:
                return None
            stack[-1].children.append(node := _Node(key, piece.start(), is_list=value == "["))
            stack.append(node)
        elif value not in "}]":
            stack[-1].fields.append(Field(key, _decoded(value), piece[0]))
        elif len(stack) > 1:
            stack.pop().end = piece.end()
    return stack[0]


def _decoded(piece: str) -> str:
    try:
        return str(json.loads(piece, strict=False)) if piece.startswith('"') else piece
    except ValueError:  # cut short
        return piece[1:]


def _rows(node: _Node, text: str, row: Row, path: str) -> Iterator[Row]:
    """An object is a row of its own if it is in a list, or has the keys of another beside it."""
    for one in node.fields:
        key = f"{path} {one.key}".strip()[-MAX_KEY_CHARS:]
        parts = sentences(one.value) if one.is_prose else [one.value]
        row.fields += [
            Field(key, part, one.quote if len(parts) == 1 else _as_written(part, one.quote)) for part in parts
        ]
    if node.is_list and node.end and not node.fields:
        count = str(len(node.children) or "")
        row.fields.append(
            Field(f"number of {path or 'results'}" if count else path, count, text[node.start : node.end])
        )
    shapes = [tuple(one.key for one in child.fields) for child in node.children]
    alike = Counter(shapes)
    for child, shape in zip(node.children, shapes, strict=True):
        if child.is_list or not (node.is_list or (shape and alike[shape] > 1)):
            yield from _rows(child, text, row, f"{path} {child.key}".strip()[-MAX_KEY_CHARS:])
        else:
            named = [Field("name", child.key, text[child.start : child.start + len(child.key) + 2])]
            own = Row(text[child.start : child.end], named if child.key else [], row)
            yield own
            yield from _rows(child, text, own, "")


def _as_written(sentence: str, field: str) -> str:
    """With the escapes that the JSON has."""
    return json.dumps(sentence, ensure_ascii=field.isascii())[1:-1].encode(errors="backslashreplace").decode()


def _table(text: str) -> list[Row]:
    lines = [line.strip() for line in text.splitlines() if line.strip("|-: \t")]
    cells = [[cell.strip() for cell in _COLUMN_BREAK.split(line) if cell.strip()] for line in lines]
    if len(cells) < 2 or len(cells[0]) < 2 or any(len(row) != len(cells[0]) for row in cells):
        return []
    return [
        Row(line, [Field(key.lower(), value, value) for key, value in zip(cells[0], row, strict=True)])
        for line, row in zip(lines[1:], cells[1:], strict=True)
    ]
