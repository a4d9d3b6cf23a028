"""The shape of a producer's schema on which a few damaged bytes could stall the Avro reader."""

from collections.abc import Iterator
from typing import Any


def has_hollow_array(parsed: Any) -> bool:
    """An array whose items take no bytes: nothing in the value bounds the count that it claims."""
    hollow = {"null"}

    def takes_no_bytes(schema: Any) -> bool:
        if isinstance(schema, dict):
            return schema.get("name", schema["type"]) in hollow
        return isinstance(schema, str) and schema in hollow

    def visit(schema: Any) -> bool:
        found = any(map(visit, _children(schema)))
        if not isinstance(schema, dict):
            return found
        if "fields" in schema and all(map(takes_no_bytes, _children(schema))):
            hollow.add(schema["name"])
        return found or (schema["type"] == "array" and takes_no_bytes(schema["items"]))

    return visit(parsed)


def _children(schema: Any) -> Iterator[Any]:
    if isinstance(schema, list):
        yield from schema
    elif isinstance(schema, dict):
        yield from (field["type"] for field in schema.get("fields", ()))
        yield from (schema[key] for key in ("items", "values") if key in schema)
