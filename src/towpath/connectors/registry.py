"""A Confluent-compatible schema registry."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import fastavro
from fastavro.schema import SchemaParseException, UnknownType

from towpath.connectors.outbound import check_environment
from towpath.connectors.patience import patiently
from towpath.errors import ProjectError, StepError, TowpathError, UnreachableError
from towpath.settings.servers import RegistrySettings

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import Schema

_TIMEOUT_S = 10
_MAX_CACHED_SCHEMAS = 1000
_MAX_REFERENCES = 500  # of one schema, direct or not
_NOT_FOUND_CODES = (40401, 40402, 40403)  # subject, version, schema; any other 404 is a proxy's, or a wrong URL
_REJECTED_STATUSES = (409, 422)  # incompatible, invalid

T = TypeVar("T")


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        from confluent_kafka.schema_registry import AsyncSchemaRegistryClient

        self._name = "the schema registry at " + re.sub(r"//[^/]*@", "//", settings.url)
        config: dict[str, Any] = {"url": settings.url, "timeout": _TIMEOUT_S, "max.retries": 0}
        if settings.username is not None:
            password = settings.password.get_secret_value() if settings.password else ""
            config["basic.auth.user.info"] = f"{settings.username}:{password}"
        try:
            self._client = AsyncSchemaRegistryClient(config)
        except Exception:  # its own check of the URL, or its HTTP client's of the environment
            check_environment()
            raise ProjectError(
                "schema_registry: `url` must begin with http:// or https://, and hold no password if `username` is set"
            ) from None
        self._schemas: dict[int, asyncio.Task[Any]] = {}

    async def schema(self, id: int) -> Any:
        """The writer's schema, parsed for fastavro, with every reference resolved."""
        task = self._schemas.get(id)
        if task is None:
            if len(self._schemas) >= _MAX_CACHED_SCHEMAS:
                self._schemas = {key: other for key, other in self._schemas.items() if not other.done()}
            task = self._schemas[id] = asyncio.create_task(self._fetch(id))
            task.add_done_callback(partial(self._forget_failure, id))
        # Shielded, so that one cancelled caller does not fail the others.
        return await asyncio.shield(task)

    async def register(self, subject: str, schema_json: str) -> int:
        from confluent_kafka.schema_registry import Schema

        def rejected(status: int, code: int, reason: str) -> TowpathError | None:
            if status not in _REJECTED_STATUSES:
                return None
            return ProjectError(
                f"{self._name} refuses the schema for subject {subject} ({reason}); "
                "use another topic, or change the subject's compatibility level"
            )

        return await self._call(lambda: self._client.register_schema(subject, Schema(schema_json, "AVRO")), rejected)

    async def close(self) -> None:
        tasks = list(self._schemas.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._client.aclose()

    def _forget_failure(self, id: int, task: asyncio.Task[Any]) -> None:
        if task.cancelled() or task.exception():
            self._schemas.pop(id, None)

    async def _fetch(self, id: int) -> Any:
        def unknown(status: int, code: int, reason: str) -> TowpathError | None:
            if code not in _NOT_FOUND_CODES:
                return None
            return StepError("unknown_schema", f"{self._name} lacks schema {id}, or a schema that it refers to")

        named: dict[str, Any] = {}
        seen: set[tuple[str, int]] = set()

        async def parse(schema: "Schema") -> Any:
            if (schema.schema_type or "AVRO") != "AVRO":
                raise StepError("not_avro", f"schema {id} is {schema.schema_type}, not Avro; check the source's format")
            for reference in schema.references or ():
                version = (reference.subject or "", reference.version or -1)
                if version in seen:
                    continue
                seen.add(version)
                if len(seen) > _MAX_REFERENCES:
                    raise StepError("bad_schema", f"schema {id} has over {_MAX_REFERENCES} references")
                # A subject can be soft-deleted while records that need it are still on a topic.
                registered = await self._call(partial(self._client.get_version, *version, deleted=True), unknown)
                await parse(registered.schema)
            try:
                return fastavro.parse_schema(json.loads(schema.schema_str or ""), named)
            except (SchemaParseException, UnknownType, ValueError, KeyError, TypeError) as error:
                raise StepError("bad_schema", f"schema {id} is not valid Avro: {error}") from None

        parsed = await parse(await self._call(lambda: self._client.get_schema(id), unknown))
        return _self_contained(parsed, named) if seen else parsed

    async def _call(
        self, request: Callable[[], Awaitable[T]], final: Callable[[int, int, str], TowpathError | None]
    ) -> T:
        """`final` picks out the refusals that waiting cannot cure. Everything else is an outage."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        async def attempt() -> T:
            try:
                return await request()
            except SchemaRegistryError as error:
                status = error.http_status_code
                if fault := final(status, error.error_code, " ".join(str(error.error_message).split())):
                    raise fault from None
                remedy = "`username` and `password`" if status in (401, 403) else "that it is up, and its `url`"
                raise UnreachableError(f"{self._name} answers HTTP {status}; check {remedy}") from None
            except Exception as error:  # the client passes on the faults of whichever HTTP library it found
                problem = type(error).__name__
                raise UnreachableError(f"{self._name} is unreachable ({problem}); start it, or fix its `url`") from None

        return await patiently(attempt)


def _self_contained(parsed: Any, named: dict[str, Any]) -> Any:
    """Defines each referenced type at its first use: fastavro keeps outside names for a record but not a union."""
    defined: set[str] = set()

    def inline(schema: Any) -> Any:
        if isinstance(schema, list):
            return [inline(branch) for branch in schema]
        if isinstance(schema, str):
            return inline(named[schema]) if schema in named and schema not in defined else schema
        if "name" in schema:
            if schema["name"] in defined:
                return schema["name"]
            defined.add(schema["name"])
        plain = {key: value for key, value in schema.items() if not key.startswith("__")}
        if "fields" in plain:
            plain["fields"] = [{**field, "type": inline(field["type"])} for field in plain["fields"]]
        return plain | {key: inline(plain[key]) for key in ("items", "values") if key in plain}

    return fastavro.parse_schema(inline(parsed))
