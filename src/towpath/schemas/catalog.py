"""The shipped schemas, and what lets workers of two versions share a topic."""

import functools
import json
from dataclasses import dataclass
from importlib import resources
from typing import Any, Self

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

SINGLE_OBJECT = b"\xc3\x01"


@dataclass(frozen=True, slots=True)
class Schema:
    text: str
    parsed: Any
    frame: bytes  # what precedes a body in Avro's single-object encoding

    @classmethod
    def parse(cls, text: str) -> Self:
        parsed = fastavro.parse_schema(json.loads(text))
        return cls(
            text, parsed, SINGLE_OBJECT + bytes.fromhex(fingerprint(to_parsing_canonical_form(parsed), "CRC-64-AVRO"))
        )


@functools.cache
def shipped(name: str) -> Schema:
    return Schema.parse(resources.files(__package__).joinpath(f"avro/{name}.avsc").read_text("utf-8"))


def set_aside_unknown(value: Any, schema: Any, named: dict[str, Any]) -> bool:
    """Move the fields that `schema` lacks under each record's `unknown` key. Says whether there were any."""
    if isinstance(schema, list):
        schema = schema[-1]  # our unions are all "null or one type"
    if isinstance(schema, str):
        schema = named.get(schema)
    if value is None or schema is None:
        return False
    if schema["type"] == "array":
        return sum(set_aside_unknown(item, schema["items"], named) for item in value) > 0
    if schema["type"] != "record":
        return False
    fields = {field["name"]: field["type"] for field in schema["fields"]}
    unknown = {name: value.pop(name) for name in list(value) if name not in fields}
    deeper = sum(set_aside_unknown(item, fields[name], named) for name, item in value.items())
    value["unknown"] = unknown or None
    return bool(unknown or deeper)


def restore_unknown(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: restore_unknown(item) for name, item in value.items()} | (value.get("unknown") or {})
    if isinstance(value, list | tuple):
        return [restore_unknown(item) for item in value]
    return value
