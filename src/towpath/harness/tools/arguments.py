"""A function's parameters as a JSON Schema for a model, and the model's arguments as Python values."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails, core_schema

from towpath.errors import ProjectError

MAX_FAULTS_SHOWN = 8

# Models often write an id made of digits as a number.
_CONFIG = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
# The messages of these can quote a value, which may be personal data that was revealed for the call.
_QUOTING = {"value_error", "assertion_error", "union_tag_invalid", "uuid_parsing", "timezone_offset"}


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """With their hints evaluated. The return hint is left alone, since it may name a type only for checkers."""
    name = function.__name__
    parameters = inspect.signature(function).parameters.values()
    for each in parameters:
        if each.kind not in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
            raise ProjectError(f"tool `{name}` cannot be given `{each.name}` by name; make it an ordinary parameter")
        if each.annotation is Parameter.empty:
            raise ProjectError(f"parameter `{each.name}` of tool `{name}` has no type; add a type hint")
    hinted = SimpleNamespace(__annotations__={each.name: each.annotation for each in parameters})
    try:
        hints = get_type_hints(hinted, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)
    except NameError as error:
        raise ProjectError(f"tool `{name}` has the type `{error.name}`; define or import it above the tool") from None
    return [each.replace(annotation=hints[each.name]) for each in parameters]


class Arguments:
    def __init__(self, tool: str, parameters: Sequence[Parameter], descriptions: Mapping[str, str]) -> None:
        # Fields are numbered and take the real names as aliases, since pydantic reserves names such as `schema`.
        self._names = {f"argument_{index}": each.name for index, each in enumerate(parameters)}
        fields: dict[str, Any] = {
            field: (Annotated[each.annotation, Field(alias=each.name)], _default(each))
            for field, each in zip(self._names, parameters, strict=True)
        }
        try:
            self._model = create_model(tool, __config__=_CONFIG, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        except PydanticUserError as error:
            remedy = "use plain types, dataclasses or pydantic models"
            if error.code == "typed-dict-version":
                remedy = "import TypedDict from typing_extensions"
            raise ProjectError(f"tool `{tool}` has a parameter that JSON cannot supply; {remedy}") from None
        for name, schema in self.schema["properties"].items():
            if descriptions.get(name):
                schema.setdefault("description", " ".join(descriptions[name].split()))
        self._declared = set(_property_names(self.schema))

    def validate(self, arguments: object) -> dict[str, Any]:
        values = self._model.model_validate(arguments, extra="forbid").__dict__
        parsed = {name: values[field] for field, name in self._names.items()}
        for name, given in arguments.items() if isinstance(arguments, dict) else ():
            if isinstance(given, bool) and type(parsed[name]) in (int, float):  # pydantic reads true as 1
                raise ValidationError.from_exception_data(name, [{"type": "float_type", "loc": (name,), "input": ""}])
        return parsed

    def explain(self, error: ValidationError) -> str:
        faults = dict.fromkeys(self._sentence(fault) for fault in error.errors(include_input=False))
        return " ".join(list(faults)[:MAX_FAULTS_SHOWN])

    def _sentence(self, fault: ErrorDetails) -> str:
        kind, steps = fault["type"], fault["loc"]
        # A key that the schema does not declare is the caller's data, as much as a value is.
        path = ".".join(str(step) for step in steps if isinstance(step, int) or step in self._declared)
        if not steps:
            return "The arguments must be a JSON object."
        if kind in ("extra_forbidden", "unexpected_keyword_argument"):
            if len(steps) > 1:
                return f"{path}: It has a key that its schema lacks."
            return f"An argument is unknown. The arguments are: {', '.join(self._names.values()) or 'none'}."
        if kind in _QUOTING or "url" not in fault:  # only pydantic's own messages have a page
            return f"{path}: The value is not allowed; see its description."
        return f"{path}: {fault['msg']}."


class _Untitled(GenerateJsonSchema):
    """Titles only repeat names, and every turn would pay for their tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate(self, schema: core_schema.CoreSchema, mode: Any = "validation") -> JsonSchemaValue:
        generated = super().generate(schema, mode)
        for definition in (generated, *generated.get("$defs", {}).values()):
            definition.pop("title", None)
        return generated


def _default(parameter: Parameter) -> Any:
    return ... if parameter.default is Parameter.empty else parameter.default


def _property_names(schema: JsonSchemaValue) -> Iterator[str]:
    for definition in (schema, *schema.get("$defs", {}).values()):
        yield from definition.get("properties", ())
