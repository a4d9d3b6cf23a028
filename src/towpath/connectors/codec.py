"""Avro bytes to values and back, in single-object framing or, with a schema registry, Confluent's."""

import asyncio
import io
import logging
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import fastavro
import msgspec

from towpath.connectors.log import Log
from towpath.errors import StepError
from towpath.schemas.catalog import SINGLE_OBJECT, Schema, shipped
from towpath.schemas.evolution import Field, fields_of, set_aside_unknown, with_unknown
from towpath.schemas.hazards import has_hollow_array
from towpath.schemas.pieces import PieceWriter
from towpath.schemas.wire import Wire

if TYPE_CHECKING:
    from towpath.connectors.registry import Registry

CONFLUENT = b"\x00"

W = TypeVar("W", bound=Wire)

log = logging.getLogger("towpath")


class _Writer(NamedTuple):
    parsed: Any
    name: str
    hollow: bool

    @classmethod
    def of(cls, parsed: Any) -> Self:
        name = parsed.get("name", "") if isinstance(parsed, dict) else ""
        return cls(parsed, name, has_hollow_array(parsed))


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
        self._writers: dict[bytes, _Writer] = {}  # by frame
        self._registered: dict[tuple[str, str], bytes] = {}  # frames, by topic and schema name
        self._newer: set[bytes] = set()  # frames whose values had fields that this version lacks
        self._fields: dict[bytes, set[Field]] = {}
        self._read_to: dict[int, int] | None = None
        self._pieces = PieceWriter()
        self._reading = asyncio.Lock()

    @classmethod
    async def open(
        cls, log: Log, schemas_topic: str, uses: Mapping[str, Iterable[type[Wire]]], registry: "Registry | None" = None
    ) -> Self:
        """Publish the schema of each type before it is used on its topic. The topic "" stands for blobs."""
        codec = cls(log, schemas_topic, registry)
        pairs = [(topic, kind.__name__) for topic, kinds in uses.items() for kind in kinds]
        await codec.publish(map(shipped, dict.fromkeys(name for _, name in pairs)))
        for topic, name in pairs:
            if registry and topic:
                number = await registry.register(f"{topic}-value", shipped(name).text)
                frame = codec._registered[topic, name] = CONFLUENT + number.to_bytes(4)
                codec._writers[frame] = _Writer.of(shipped(name).parsed)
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
        if schema.frame not in self._writers:
            self._writers[schema.frame] = _Writer.of(schema.parsed)

    def frame_for(self, kind: type[Wire], topic: str) -> bytes:
        return self._registered.get((topic, kind.__name__)) or shipped(kind.__name__).frame

    def encode(self, value: Wire, topic: str) -> bytes:
        frame, writer = self.frame_for(type(value), topic), shipped(type(value).__name__).parsed
        buffer = io.BytesIO()
        if self._newer:
            restored: set[Field] = set()
            plain = with_unknown(value, restored)
            if restored and (wider := self._widest(writer["name"], restored, frame)):
                frame, writer = wider, self._writers[wider].parsed
            fastavro.schemaless_writer(buffer, writer, plain)
        else:
            self._pieces.write(buffer, value)
        return frame + buffer.getvalue()

    async def decode(self, data: bytes, kind: type[W]) -> W:
        plain, frame = await self.read(data), frame_of(data)
        schema = shipped(kind.__name__)
        own = schema.parsed
        if self._writers[frame].name != own["name"]:
            raise StepError("undecodable", f"the value is Avro, but not a {kind.__name__}")
        is_own = frame == schema.frame or frame in self._registered.values()
        is_newer = not is_own and set_aside_unknown(plain, own, own["__named_schemas"])
        if is_newer and frame not in self._newer:
            await self._catch_up()  # its parts may move into other records, which need that version's schemas too
            self._newer.add(frame)
        try:
            return msgspec.convert(plain, kind)
        except msgspec.ValidationError:
            raise StepError("undecodable", f"the value's {kind.__name__} schema does not agree with ours") from None

    async def read(self, data: bytes) -> Any:
        frame = frame_of(data)
        writer = self._writers.get(frame) or await self._look_up(frame)
        if writer.hollow:
            raise StepError("bad_schema", "the value's schema has an array of empty items; give them a type")
        buffer = io.BytesIO(data)
        buffer.seek(len(frame))
        try:
            plain = fastavro.schemaless_reader(buffer, writer.parsed, None)
        except Exception:  # damaged bytes raise almost anything
            raise StepError("undecodable", "the value does not follow the schema that its frame names") from None
        if buffer.tell() != len(data):
            raise StepError("undecodable", "the value goes on past the end of its Avro record")
        return plain

    def _widest(self, name: str, wanted: set[Field], usual: bytes) -> bytes | None:
        """The frame of the schema that has most of these fields. A registry's topic keeps Confluent's framing."""
        frames = [frame for frame, writer in self._writers.items() if writer.name == name]
        if usual.startswith(CONFLUENT) and name != shipped("Envelope").parsed["name"]:  # only workers read envelopes
            frames = [frame for frame in frames if frame.startswith(CONFLUENT)]
        for frame in set(frames) - self._fields.keys():
            self._fields[frame] = fields_of(self._writers[frame].parsed)
        ranked = [(len(wanted & self._fields[frame]), frame[0] == usual[0], frame) for frame in frames]
        kept, _, best = max(ranked, default=(0, False, b""))
        return best if kept else None

    async def _look_up(self, frame: bytes) -> _Writer:
        if frame.startswith(CONFLUENT):
            if self._registry is None:
                raise StepError("unknown_schema", "the value has Confluent framing; set `schema_registry`")
            self._writers[frame] = _Writer.of(await self._registry.schema(int.from_bytes(frame[1:])))
        else:
            await self._catch_up(frame)
        if frame not in self._writers:
            raise StepError(
                "unknown_schema", f"no schema has fingerprint {frame[2:].hex()}; run `towpath schemas register FILE`"
            )
        return self._writers[frame]

    async def _catch_up(self, unless_known: bytes = b"") -> None:
        async with self._reading:
            if self._topic is None or unless_known in self._writers:
                return
            ends = await self._log.ends(self._topic)
            if ends == self._read_to:
                return
            async for records in self._log.read(self._topic, self._read_to):
                for record in records:
                    if record.value and record.key and len(record.key) == 16:  # other keys hold facts about the project
                        try:
                            self.learn(Schema.parse(record.value.decode()))
                        except Exception:  # fastavro raises several kinds
                            log.warning("%s is not an Avro schema, and is left out", record.position)
            self._read_to = ends
