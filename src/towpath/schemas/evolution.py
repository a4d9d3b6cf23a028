"""What lets workers of two versions share a topic: fields that only the newer one knows are set aside and put back."""

from typing import Any

from towpath.schemas.wire import Wire

Field = tuple[str, str]  # a record's short name, and the name of a field in it


def set_aside_unknown(value: Any, schema: Any, named: dict[str, Any]) -> bool:
    """Move the fields that `schema` lacks under each record's `unknown` key. Says whether there were any."""
    if isinstance(schema, list):
        schema = schema[-1]  # our unions are all "null or one type"
    if isinstance(schema, str):
        schema = named.get(schema)
    if schema is None:
        return False
    if schema["type"] == "array" and isinstance(value, list):
        return sum(set_aside_unknown(item, schema["items"], named) for item in value) > 0
    if schema["type"] != "record" or not isinstance(value, dict):
        return False
    fields = {field["name"]: field["type"] for field in schema["fields"]}
    unknown = {name: value.pop(name) for name in list(value) if name not in fields}
    deeper = sum(set_aside_unknown(item, fields[name], named) for name, item in value.items())
    value["unknown"] = unknown or None
    return bool(unknown or deeper)


def with_unknown(value: object, restored: set[Field]) -> Any:
    """As plain values, with what was set aside back in place. Adds each such field to `restored`."""
    if isinstance(value, Wire):
        unknown = value.unknown or {}
        restored.update((type(value).__name__, name) for name in unknown)
        known = (name for name in value.__struct_fields__ if name != "unknown")
        return {name: with_unknown(getattr(value, name), restored) for name in known} | unknown
    return [with_unknown(item, restored) for item in value] if isinstance(value, tuple) else value


def fields_of(parsed: Any) -> set[Field]:
    """Of a record's schema, at any depth."""
    records = parsed["__named_schemas"].items()
    return {(name.rpartition(".")[2], field["name"]) for name, record in records for field in record.get("fields", ())}
