"""Reading what is left of a damaged JSON record, so that its sender can be told."""

import json
import re
from contextlib import suppress
from typing import Any

_MAX_MEMBERS = 1000
_LENIENT = json.JSONDecoder(strict=False)
_BEFORE_NAME = re.compile(r'\s*[{,]\s*(?=")')
_BEFORE_VALUE = re.compile(r"\s*:\s*")
_AFTER_VALUE = re.compile(r"\s*(?:,|(?P<last>}))")


def readable_members(value: bytes) -> tuple[dict[str, Any] | None, bool]:
    """The object's members up to the first damaged one, and whether that is all. Bad bytes become lone surrogates."""
    text, at = value.decode(errors="surrogateescape"), 0
    members: dict[str, Any] = {}
    with suppress(ValueError, RecursionError):
        while len(members) < _MAX_MEMBERS and (opening := _BEFORE_NAME.match(text, at)):
            name, at = _LENIENT.raw_decode(text, opening.end())
            if not (colon := _BEFORE_VALUE.match(text, at)):
                break
            member, at = _LENIENT.raw_decode(text, colon.end())
            after = _AFTER_VALUE.match(text, at)
            if after or isinstance(member, str):  # a number that nothing follows may have lost digits
                members[name] = member
            if after and after["last"]:
                return members, True
    return members or None, False
