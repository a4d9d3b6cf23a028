"""The parent of every type that crosses a topic."""

from typing import Any

import msgspec


class Wire(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """Mirrors the Avro record of the same name. Times are milliseconds since the epoch, unless typed otherwise."""

    # Fields that a newer writer added. The codec puts them back, so an old worker drops nothing in a rollout.
    unknown: dict[str, Any] | None = None
