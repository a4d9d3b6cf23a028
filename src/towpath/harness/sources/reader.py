"""One source's records, as requests."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from towpath.connectors.log import MAX_RECORD_BYTES, Record
from towpath.errors import BadRecordError, StepError
from towpath.harness.sources.expressions import Event, paths_in
from towpath.harness.sources.request import Fields, checked, identifier
from towpath.harness.sources.salvage import readable_members
from towpath.harness.sources.tracing import trace_context
from towpath.schemas.public import Request
from towpath.settings.sources import PLACEHOLDER, Source

if TYPE_CHECKING:
    from towpath.connectors.codec import Codec

_CONFLUENT_HEADER_BYTES = 5  # a zero and a schema id, which the JSON Schema serializer writes too
_FIELDS = msgspec.json.Decoder(Fields)
_ANY = msgspec.json.Decoder()
_DECIMALS_AS_NUMBERS = msgspec.json.Encoder(decimal_format="number")


class Incoming(NamedTuple):
    request: Request
    traceparent: str = ""
    tracestate: str = ""
    fields: tuple[tuple[str, str], ...] = ()  # what it took from an event, by the event's names, which may label it


class SourceReader:
    def __init__(self, name: str, source: Source, codec: "Codec", regions: Sequence[str]) -> None:
        self.name = name
        self.source = source
        self._codec = codec
        self._regions = regions
        self._holds_requests = source.template is None and source.format != "text"
        mapped = source.filter or source.id or source.conversation or source.subject or source.metadata
        self._plain_json = source.format == "json" and self._holds_requests and not mapped
        taken = PLACEHOLDER.findall(source.template or "")
        self._paths = paths_in([*taken, source.conversation or "", *source.metadata.values()])

    async def read(self, record: Record) -> Incoming | None:
        """None for a tombstone, or an event that the filter drops. Raises `BadRecordError`."""
        if record.value is None:
            return None
        event = None
        try:
            if self._plain_json:
                _check_size(record.value)
                fields = _decode_json(_FIELDS, record.value)
                id = identifier("id", fields.id) or record.position
            else:
                event, for_filter = await self._decode(record, record.value)
                if self.source.filter and not for_filter.matches(self.source.filter):
                    return None
                _check_size(record.value)
                fields, id = self._fields(event), self._id(event, record)
            request, named = checked(fields, id), event.named(self._paths) if event else ()
        except StepError as error:
            raise BadRecordError(error.code, str(error), self._salvage_id(event, record)) from None
        except RecursionError:
            raise BadRecordError(
                "too_large", "the record is nested too deeply", self._salvage_id(None, record)
            ) from None
        if not record.headers:
            return Incoming(request, fields=named)
        return Incoming(request, *trace_context(record.headers, self._regions), named)

    async def _decode(self, record: Record, value: bytes) -> tuple[Event, Event]:
        """The event twice: an Avro decimal keeps its digits as text, but a filter compares it as a number."""
        if self.source.format == "avro":
            data = await self._codec.read(value)
            event = Event(msgspec.to_builtins(data), record)
            return event, Event(_ANY.decode(_DECIMALS_AS_NUMBERS.encode(data)), record) if self.source.filter else event
        event = Event(_decode_json(_ANY, value) if self.source.format == "json" else _decode_text(value), record)
        return event, event

    def _fields(self, event: Event) -> Fields:
        source = self.source
        if self._holds_requests:
            fields = self._request_fields(event.data)
        else:
            fields = Fields(event.render(source.template) if source.template else event.data)
        if source.conversation:
            fields.conversation = event.select(source.conversation)
        if source.subject:
            fields.subject = event.select(source.subject)
        for name, expression in source.metadata.items():
            if (value := event.select(expression)) is not None:
                fields.metadata = {**(fields.metadata or {}), name: value}
        return fields

    def _request_fields(self, data: Any) -> Fields:
        try:
            return msgspec.convert(data, Fields)
        except msgspec.ValidationError as error:
            raise _not_a_request(error) from None

    def _id(self, event: Event, record: Record) -> str:
        if self.source.id:
            if id := identifier("id", event.require(self.source.id, "id")):
                return id
            raise BadRecordError("missing_field", f"`{self.source.id}` is blank, and `id` needs it")
        written = event.data.get("id") if self._holds_requests else None
        return identifier("id", written) or record.position

    def _salvage_id(self, event: Event | None, record: Record) -> str:
        """The id that a bad record would have had, or nothing: a guess could fail somebody else's request."""
        if not self._holds_requests and not self.source.id:
            return record.position
        whole = event is not None
        if event is None:
            data, whole = (
                readable_members(_unframed(record.value or b"")) if self.source.format == "json" else (None, False)
            )
            event = Event(data, record)
        with suppress(BadRecordError, RecursionError):
            if self.source.id or (isinstance(event.data, dict) and (whole or event.data.get("id"))):
                id = self._id(event, record)
                return id if id.isprintable() else ""
        return ""


def _check_size(value: bytes) -> None:
    if len(value) > MAX_RECORD_BYTES:
        raise BadRecordError("too_large", f"the record has {len(value):,} bytes; the limit is {MAX_RECORD_BYTES:,}")


def _unframed(value: bytes) -> bytes:
    return value[_CONFLUENT_HEADER_BYTES:] if value.startswith(b"\0") else value.removeprefix(codecs.BOM_UTF8)


def _decode_json(decoder: "msgspec.json.Decoder[Any]", value: bytes) -> Any:
    # msgspec's messages give a type, a path or a byte offset, and no value.
    try:
        return decoder.decode(_unframed(value))
    except msgspec.ValidationError as error:
        raise _not_a_request(error) from None
    except msgspec.DecodeError as error:
        raise BadRecordError("undecodable", f"the record is not JSON in UTF-8: {error}") from None
    except UnicodeDecodeError:
        raise BadRecordError("undecodable", "the record is not valid UTF-8") from None


def _decode_text(value: bytes) -> str:
    try:
        return value.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadRecordError("undecodable", f"the record is not valid UTF-8 (byte {error.start})") from None


def _not_a_request(error: msgspec.ValidationError) -> BadRecordError:
    hint = "; to read other events, give the source a `template`" if " - at " not in str(error) else ""
    return BadRecordError("invalid_request", f"the record is not a request: {error}{hint}")
