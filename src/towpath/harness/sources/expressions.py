"""A source's JMESPath expressions, applied to one event. They select data, and can run nothing."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature

from towpath.connectors.log import Record
from towpath.errors import BadRecordError
from towpath.settings.sources import PLACEHOLDER

MAX_FIELD_CHARS = 1000  # a longer text is prose, and is read where it stands

_PATH = re.compile(r"""\s*((?:(?:[A-Za-z_]\w*|"[\w -]+")(?:\[-?\d+\])*\.?)++)\s*""", re.ASCII)
_PUNCTUATION = re.compile(r'"|\[-?\d+\]')


def paths_in(expressions: Iterable[str]) -> dict[str, str]:
    """Those that only pick a field, each with a name for it: `passport.number` is read as `passport_number`."""
    paths = (_PATH.fullmatch(one) for expression in expressions for one in expression.split("||"))
    return {path[1]: _PUNCTUATION.sub("", path[1]).replace(".", "_") for path in paths if path}


class Event:
    def __init__(self, data: Any, record: Record) -> None:
        self.data = data
        self._options = jmespath.Options(custom_functions=_RecordFunctions(record))

    def select(self, expression: str) -> Any:
        """None where a field is missing."""
        try:
            return jmespath.search(expression, self.data, self._options)  # which caches what it parses
        except (JMESPathError, TypeError, ValueError, OverflowError):
            # The library's message quotes the value.
            cause = f"`{expression.strip()}` met a missing field, or a value of the wrong type"
            raise BadRecordError("invalid_event", cause) from None

    def require(self, expression: str, setting: str) -> Any:
        value = self.select(expression)
        if value is None:
            raise BadRecordError("missing_field", f"the event has no `{expression.strip()}`, which `{setting}` needs")
        return value

    def named(self, paths: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
        """The name and text of each of these fields that holds one short value."""
        values = ((name, self.select(path)) for path, name in paths.items())
        texts = ((name, str(value)) for name, value in values if type(value) in (str, int))
        return tuple((name, text) for name, text in texts if len(text) <= MAX_FIELD_CHARS)

    def matches(self, expression: str) -> bool:
        """By JMESPath's idea of truth, in which 0 is true."""
        value = self.select(expression)
        return value is not False and value not in (None, "", [], {})

    def render(self, template: str) -> str:
        """In one pass, so a value that looks like a placeholder stays as it is."""
        return PLACEHOLDER.sub(lambda placeholder: _as_text(self.require(placeholder[1], "template")), template)


def key_text(record: Record) -> str | None:
    return _printable(record.key)


class _RecordFunctions(Functions):
    def __init__(self, record: Record) -> None:
        self._record = record

    @signature()
    def _func_key(self) -> str | None:
        return key_text(self._record)

    @signature({"types": ["string"]})
    def _func_header(self, name: str) -> str | None:
        return _printable(dict(self._record.headers).get(name))


def _printable(data: bytes | None) -> str | None:
    """None for binary data, such as an Avro key."""
    text = (data or b"").decode(errors="surrogateescape")
    return text if text and text.isprintable() else None


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
