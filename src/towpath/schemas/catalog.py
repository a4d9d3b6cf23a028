"""The shipped schemas."""

import functools
import json
from dataclasses import dataclass
from importlib import resources
from typing import Any, Self

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

SINGLE_OBJECT = b"\xc3\x01"


@dataclass(frozen=True, slots=True)
class Schema:
    text: str
    parsed: Any
    frame: bytes  # what precedes a body in Avro's single-object encoding

    @classmethod
    def parse(cls, text: str) -> Self:
        parsed = fastavro.parse_schema(json.loads(text))
        return cls(
            text, parsed, SINGLE_OBJECT + bytes.fromhex(fingerprint(to_parsing_canonical_form(parsed), "CRC-64-AVRO"))
        )


@functools.cache
def shipped(name: str) -> Schema:
    return Schema.parse(resources.files(__package__).joinpath(f"avro/{name}.avsc").read_text("utf-8"))
