"""Avro bytes to values and back, in single-object framing or, with a schema registry, Confluent's."""

import asyncio
import io
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar

import fastavro
import msgspec

from towpath.connectors.log import Log
from towpath.errors import StepError
from towpath.schemas.catalog import SINGLE_OBJECT, Schema, restore_unknown, set_aside_unknown, shipped
from towpath.schemas.wire import Wire

if TYPE_CHECKING:
    from towpath.connectors.registry import Registry

CONFLUENT = b"\x00"
_WRITER = "$frame"  # in a value's `unknown`: the frame of the newer schema that it must be written back in

W = TypeVar("W", bound=Wire)


def frame_of(data: bytes) -> bytes:
    if data.startswith(SINGLE_OBJECT) and len(data) >= 10:
        return data[:10]
    if data.startswith(CONFLUENT) and len(data) >= 5:
        return data[:5]
    raise StepError("undecodable", "the value is not Avro in single-object or Confluent framing")


class Codec:
    def __init__(self, log: Log, schemas_topic: str | None, registry: "Registry | None" = None) -> None:
        self._log = log
        self._topic = schemas_topic
        self._registry = registry
        self._writers: dict[bytes, Any] = {}  # by frame
        self._registered: dict[tuple[str, str], bytes] = {}  # frames, by topic and schema name
        self._own: set[bytes] = set()
        self._read_to: dict[int, int] | None = None
        self._reading = asyncio.Lock()

    @classmethod
    async def open(
        cls, log: Log, schemas_topic: str, uses: Mapping[str, Iterable[type[Wire]]], registry: "Registry | None" = None
    ) -> Self:
        """Publish the schema of each type before it is used on its topic. The topic "" stands for blobs."""
        codec = cls(log, schemas_topic, registry)
        pairs = [(topic, kind.__name__) for topic, kinds in uses.items() for kind in kinds]
        schemas = [shipped(name) for name in dict.fromkeys(name for _, name in pairs)]
        await codec.publish(schemas)
        codec._own = {schema.frame for schema in schemas}
        for topic, name in pairs:
            if registry and topic:
                number = await registry.register(f"{topic}-value", shipped(name).text)
                frame = codec._registered[topic, name] = CONFLUENT + number.to_bytes(4)
                codec._writers[frame] = shipped(name).parsed
                codec._own.add(frame)
        return codec

    async def publish(self, schemas: Iterable[Schema]) -> None:
        assert self._topic
        deliveries = []
        for schema in schemas:
            self.learn(schema)
            deliveries.append(self._log.send(self._topic, schema.frame[2:].hex().encode(), schema.text.encode()))
        for delivery in deliveries:
            await delivery

    def learn(self, schema: Schema) -> None:
        self._writers.setdefault(schema.frame, schema.parsed)

    def frame_for(self, kind: type[Wire], topic: str) -> bytes:
        return self._registered.get((topic, kind.__name__)) or shipped(kind.__name__).frame

    def encode(self, value: Wire, topic: str) -> bytes:
        plain = msgspec.to_builtins(value, builtin_types=(bytes, datetime))
        if value.unknown:
            frame = value.unknown[_WRITER]
            writer, plain = self._writers[frame], restore_unknown(plain)
        else:
            frame, writer = self.frame_for(type(value), topic), shipped(type(value).__name__).parsed
        buffer = io.BytesIO()
        buffer.write(frame)
        fastavro.schemaless_writer(buffer, writer, plain)
        return buffer.getvalue()

    async def decode(self, data: bytes, kind: type[W]) -> W:
        plain, frame = await self.read(data), frame_of(data)
        try:
            own = shipped(kind.__name__).parsed
            if frame not in self._own and set_aside_unknown(plain, own, own["__named_schemas"]):
                plain["unknown"] = {**(plain["unknown"] or {}), _WRITER: frame}
            return msgspec.convert(plain, kind)
        except (msgspec.ValidationError, AttributeError, TypeError):
            raise StepError("undecodable", f"the value is Avro, but not a {kind.__name__}") from None

    async def read(self, data: bytes) -> Any:
        frame = frame_of(data)
        writer = self._writers.get(frame) or await self._look_up(frame)
        buffer = io.BytesIO(data)
        buffer.seek(len(frame))
        try:
            plain = fastavro.schemaless_reader(buffer, writer, None)
        except Exception:  # damaged bytes raise almost anything
            raise StepError("undecodable", "the value does not follow the schema that its frame names") from None
        if buffer.tell() != len(data):
            raise StepError("undecodable", "the value goes on past the end of its Avro record")
        return plain

    async def _look_up(self, frame: bytes) -> Any:
        if frame.startswith(CONFLUENT):
            if self._registry is None:
                raise StepError("unknown_schema", "the value has Confluent framing; set `schema_registry`")
            self._writers[frame] = await self._registry.schema(int.from_bytes(frame[1:]))
        elif self._topic:
            async with self._reading:
                if frame not in self._writers:
                    await self._catch_up(self._topic)
        if frame not in self._writers:
            raise StepError(
                "unknown_schema", f"no schema has fingerprint {frame[2:].hex()}; run `towpath schemas register FILE`"
            )
        return self._writers[frame]

    async def _catch_up(self, topic: str) -> None:
        ends = await self._log.ends(topic)
        if ends == self._read_to:
            return
        async for records in self._log.read(topic, self._read_to):
            for record in records:
                if record.value and record.key and len(record.key) == 16:  # other keys hold facts about the project
                    self.learn(Schema.parse(record.value.decode()))
        self._read_to = ends
