"""What a value breaks of a JSON Schema or a Pydantic model, in sentences that quote the schema and never the value.

The value behind a personal-data token is out of sight, so no rule about a string's form is held against one.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import time
from typing import Any

import jsonschema
from jsonschema.protocols import Validator
from pydantic import AnyUrl, AwareDatetime, BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from referencing import Registry

from towpath.harness.grounding.json_replies import compact
from towpath.harness.guards.reading import TOKEN

Check = Callable[[Any], Iterable[str]]

MAX_RULE_CHARS = 300

# An address stands in for an e-mail token, since a model's own validators run only once every field has passed.
_EMAIL_TOKEN = re.compile(r'"<EMAIL_([0-9a-f]{16})>"')
_STAND_IN = re.compile(r"[0-9a-f]{16}@example\.com")
_ABOUT_FORM = ("string_pattern", "string_too_short", "value_error", "assertion_error", "url_", "ip_", "uuid_parsing")
_QUOTING = ("value_error", "assertion_error", "union_tag_invalid", "uuid_parsing", "timezone_offset")
_FORMATS: dict[str, Any] = {
    "date-time": AwareDatetime,
    "time": time,
    "uri": AnyUrl,
}  # jsonschema needs extras for these


def schema_check(schema: dict[str, Any], dialect: type[Validator]) -> Check:
    formats = jsonschema.FormatChecker()
    for name, kind in _FORMATS.items():
        formats.checks(name, raises=ValidationError)(_format_check(TypeAdapter(kind)))
    rules = {name: _lenient(name, dialect.VALIDATORS[name]) for name in ("format", "pattern", "minLength", "maxLength")}
    lenient = jsonschema.validators.extend(dialect, rules)  # type: ignore[no-untyped-call]
    # Without a registry of ours, jsonschema downloads what a $ref names.
    validator = lenient(schema, registry=Registry(), format_checker=formats)
    names = set(_declared(schema))

    def check(value: Any) -> Iterator[str]:
        for error in validator.iter_errors(value):
            nearest = jsonschema.exceptions.best_match([error])
            yield f"{_path(nearest.absolute_path, names)} {_rule(nearest)}."

    return check


def model_check(model: type[BaseModel], schema: dict[str, Any], source: str) -> Check:
    """A validator's message is passed on only if `source` spells it out, which shows that no value went into it."""
    names = set(_declared(schema))

    def check(value: Any) -> list[str]:
        try:
            model.model_validate_json(_EMAIL_TOKEN.sub(r'"\1@example.com"', compact(value)), strict=True)
        except ValidationError as error:
            faults = [(_model_path(fault, names), fault) for fault in error.errors()]
            excused = [(path, fault["input"]) for path, fault in faults if _excused(fault)]
            # A union fails once for each member, and one that is excused is enough.
            return [f"{path}: {_said(one, source)}." for path, one in faults if (path, one["input"]) not in excused]
        except Exception as error:  # the project's own code
            return [f"A check of the JSON raised {type(error).__name__}; keep strictly to the schema."]
        return []

    return check


def _format_check(adapter: TypeAdapter[Any]) -> Callable[[object], bool]:
    def check(value: object) -> bool:
        if not isinstance(value, str):
            return True
        adapter.validate_json(compact(value), strict=True)
        return ":" in value  # pydantic would take digits alone for a Unix time

    return check


def _lenient(name: str, rule: Any) -> Any:
    def check(validator: Validator, wanted: Any, value: Any, schema: Any) -> Any:
        if isinstance(value, str) and TOKEN.search(value):
            return rule(validator, wanted, TOKEN.sub("x", value), schema) if name == "maxLength" else None
        return rule(validator, wanted, value, schema)

    return check


def _rule(error: Any) -> str:
    rule, wanted = error.validator, error.validator_value
    if rule == "required":
        return f"lacks the required {', '.join(compact(key) for key in wanted if key not in error.instance)}"
    if rule == "additionalProperties":
        return f"has a key that is not allowed; its keys are {compact(list(error.schema.get('properties', ())))}"
    if rule is None:
        return "holds something that the schema forbids"
    return f'breaks the rule "{rule}": {compact(wanted)[:MAX_RULE_CHARS]}'


def _excused(fault: ErrorDetails) -> bool:
    given = fault["input"]
    if not isinstance(given, str):
        return False
    shortest, tokens = TOKEN.subn("x", _STAND_IN.sub("<EMAIL_0000000000000000>", given))
    if fault["type"] == "string_too_long":
        return bool(len(shortest) <= fault["ctx"]["max_length"])
    return tokens > 0 and (fault["type"].startswith(_ABOUT_FORM) or "url" not in fault)


def _said(fault: ErrorDetails, source: str) -> str:
    if "url" in fault and fault["type"] not in _QUOTING and "error" not in fault.get("ctx", {}):
        return fault["msg"]  # only pydantic's own messages have a page
    own = str(fault.get("ctx", {}).get("error", fault["msg"]))
    spelled_out = own and (f'"{own}"' in source or f"'{own}'" in source)
    return own.rstrip(".") if spelled_out else f"it fails the check {fault['type']}; see the schema"


def _model_path(fault: ErrorDetails, names: set[str]) -> str:
    """Pydantic's steps also name the members of unions."""
    return _path((step for step in fault["loc"] if isinstance(step, int) or step in names), names)


def _path(steps: Iterable[str | int], names: set[str]) -> str:
    """A key that the schema does not declare is data, as much as a value is."""
    return "$" + "".join(f"[{s}]" if isinstance(s, int) else f".{s if s in names else '*'}" for s in steps)


def _declared(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and isinstance(schema.get("properties"), dict):
        yield from schema["properties"]
    for inner in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _declared(inner)
