"""The .avsc files against the types that mirror them, and against each released version."""

import io
from importlib.metadata import version

import fastavro
import msgspec
import pytest
from fastavro.read import SchemaResolutionError

from tests.schemas.pin import RELEASED
from tests.schemas.shapes import NAMES, body, load, records, sample, widened
from towpath.connectors.codec import Codec
from towpath.connectors.memory_log import MemoryLog
from towpath.schemas import envelope, knowledge, pieces, public
from towpath.schemas import records as kept
from towpath.schemas.catalog import shipped

TYPES = vars(envelope) | vars(knowledge) | vars(public) | vars(kept)
PINNED = sorted(RELEASED.glob("*/*.avsc"))


def as_written(default):
    if isinstance(default, msgspec.Struct):
        return {name: as_written(getattr(default, name)) for name in default.__struct_fields__ if name != "unknown"}
    if isinstance(default, bytes):
        return default.decode("latin-1")
    return list(default) if isinstance(default, tuple) else default


def assert_read_each_other(one, other):
    for writer, reader in ((one, other), (other, one)):
        for full in (True, False):
            fastavro.schemaless_reader(io.BytesIO(body(writer, sample(writer, full=full))), writer, reader)


@pytest.mark.parametrize("name", NAMES)
def test_each_record_has_the_fields_and_defaults_of_its_type(name):
    for record in records(load(name)).values():
        expected = {}
        for field in msgspec.structs.fields(TYPES[record["name"]]):
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            expected[field.name] = as_written(default)
        del expected["unknown"]
        assert {field["name"]: field.get("default", msgspec.NODEFAULT) for field in record["fields"]} == expected


def test_a_record_is_the_same_in_every_file_that_has_it():
    seen = {}
    for name in NAMES:
        for record in records(load(name)).values():
            assert seen.setdefault(record["name"], record) == record


@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize("name", NAMES)
async def test_every_field_survives_the_codec(name, full):
    codec = await Codec.open(MemoryLog({"schemas": 1}), "schemas", {"": [TYPES[name]]})
    data = shipped(name).frame + body(load(name), sample(load(name), full=full))
    assert codec.encode(await codec.decode(data, TYPES[name]), "") == data


def test_this_version_is_pinned():
    assert sorted(file.stem for file in (RELEASED / version("towpath")).glob("*.avsc")) == NAMES


@pytest.mark.parametrize("file", PINNED, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_the_current_and_each_released_schema_read_each_others_data(file):
    released, current = load(file.stem, file.parent), load(file.stem)
    assert_read_each_other(released, current)
    for name, record in records(released).items():  # Avro would let a field with a default go, and lose its data
        assert {field["name"] for field in record["fields"]} <= {f["name"] for f in records(current)[name]["fields"]}


@pytest.mark.parametrize(
    ("record", "change"),
    [
        ("Result", lambda fields: fields.append({"name": "new", "type": "string"})),
        ("Fault", lambda fields: fields.append({"name": "new", "type": "string"})),
        ("Citation", lambda fields: fields.pop(0)),
        ("Usage", lambda fields: fields[0].update(type="double")),
        ("Result", lambda fields: fields[0].update(type=["null", "string"])),
    ],
    ids=["no default", "no default in a union", "removed in an array", "promoted one way", "made optional"],
)
def test_the_check_fails_for_a_breaking_change(record, change):
    changed = widened("Result")
    assert_read_each_other(load("Result"), changed)
    fields = records(changed)[record]["fields"]
    del fields[0]
    change(fields)
    with pytest.raises(SchemaResolutionError):
        assert_read_each_other(load("Result"), changed)


async def test_the_kept_bytes_of_one_envelope_never_show_in_another(monkeypatch):
    monkeypatch.setattr(pieces, "KEPT_BYTES", 10_000)
    codec = await Codec.open(MemoryLog({"schemas": 1}), "schemas", {"": [envelope.Envelope]})
    for number in range(300):  # enough to push the first ones out, so that their ids are used again
        task = envelope.Task(run_id=str(number), request_id="", tenant="", agent="", source="", position="")
        said = [envelope.Message(role="user", parts=(envelope.Part(text=f"{number}" * 200),))] * (number % 3)
        value = envelope.Envelope(task=task, stage="infer", messages=tuple(said))
        assert await codec.decode(codec.encode(value, ""), envelope.Envelope) == value
