"""W3C trace context, from a record's headers."""

import re
from collections.abc import Sequence

from towpath.connectors.log import Headers
from towpath.harness.guards.finder import find

MAX_TRACESTATE_BYTES = 512
_MAX_TRACESTATE_MEMBERS = 32
_TRACEPARENT = re.compile(rb"(?!ff)([0-9a-f]{2})(-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?")
_MEMBER = re.compile(r"[a-z0-9][a-z0-9_*/@-]{0,255}=[\x20-\x2b\x2d-\x3c\x3e-\x7e]{1,256}")


def trace_context(headers: Headers, regions: Sequence[str]) -> tuple[str, str]:
    """`traceparent` and `tracestate`, each empty unless it is valid."""
    parents = [value for name, value in headers if value and name.lower() == "traceparent"]
    # Kafka's convention is that the last header of a name wins.
    parent = _TRACEPARENT.fullmatch(parents[-1].strip()) if parents else None
    if parent is None or (parent[1] == b"00" and parent[3]):
        return "", ""
    state = b",".join(value for name, value in headers if value and name.lower() == "tracestate")
    # A later version may add fields; only those of version 00 are passed on.
    return "00" + parent[2].decode(), _tracestate(state, regions)


def _tracestate(state: bytes, regions: Sequence[str]) -> str:
    if len(state) > MAX_TRACESTATE_BYTES:
        return ""
    members = [member for written in state.decode(errors="replace").split(",") if (member := written.strip(" \t"))]
    if len(members) > _MAX_TRACESTATE_MEMBERS or not all(map(_MEMBER.fullmatch, members)):
        return ""
    text = ",".join(members)
    return "" if find(text, regions) else text
