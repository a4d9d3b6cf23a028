"""Field types shared by the project's files."""

import re
from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
TOPIC = r"[A-Za-z0-9._-]{1,200}"
PROMPT_REF = rf"{NAME}@[A-Za-z0-9][A-Za-z0-9._-]{{0,63}}"

_UNITS_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    @classmethod
    def key_types(cls) -> dict[str, Any]:
        return {field.alias or name: field.annotation for name, field in cls.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _as_people_type_it(cls, given: object) -> object:
        """A key with nothing after it has its default."""
        if given is None:
            return {}
        if not isinstance(given, dict):
            return given
        types = cls.key_types()
        return {
            key: _respelled(value, types.get(key))
            for key, value in given.items()
            if value is not None or key not in types
        }


def alternatives(annotation: Any) -> Iterator[Any]:
    """The plain types that an annotation admits."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from alternatives(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from alternatives(member)
    else:
        yield annotation


def _respelled(value: object, annotation: Any) -> object:
    """Accept a choice in any letter case, and one item where a list is expected."""
    for kind in alternatives(annotation):
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is Literal and isinstance(value, str):
            value = next((choice for choice in arguments if str(choice).lower() == value.strip().lower()), value)
        elif kind in (int, float) and isinstance(value, bool) and bool not in alternatives(annotation):
            value = str(value)  # to be refused; pydantic would read it as 1 or 0
        elif origin is tuple and isinstance(value, str):
            value = [value]
        elif origin is dict and isinstance(value, dict):
            value = {key: _respelled(item, arguments[1]) for key, item in value.items()}
    return value


def has_scheme(url: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its message quotes the URL, which may hold a password
        return False


def owner_of(agent: str) -> str:
    """A team's member is named OWNER.ROLE, and a helper AGENT/JOB. Settings name only their owner."""
    return agent.partition("/")[0].partition(".")[0]


def is_in_the_clear(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme != "https" and parts.hostname not in ("localhost", "127.0.0.1", "::1")


def _http_url(value: str) -> str:
    if not has_scheme(value, "http", "https"):
        raise ValueError("write a URL that starts with http:// or https://")
    return value.strip()


def seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)?", value.strip().lower())
    if not match:
        raise ValueError("write a duration such as 30s, 10m, 2h or 7d")
    return float(match[1]) * _UNITS_S[match[2] or "s"]


Seconds = Annotated[float, Field(gt=0), BeforeValidator(seconds), WithJsonSchema({"type": ["string", "number"]})]
Name = Annotated[str, Field(pattern=f"^{NAME}$")]
TopicName = Annotated[str, Field(pattern=f"^{TOPIC}$")]
PromptRef = Annotated[str, Field(pattern=f"^{PROMPT_REF}$")]
Url = Annotated[str, AfterValidator(_http_url)]
