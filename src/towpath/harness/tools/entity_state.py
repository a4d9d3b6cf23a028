"""State that a tenant's agents share, entity by entity. A write stands only if it was made from the latest version.

state:1:DIGEST                  a hash of `version` and `record`; the digest is over the tenant and the entity
state:1:DIGEST:IDEMPOTENCY_KEY  the version that a write made, for when it is delivered again
"""

import asyncio
from collections.abc import Collection, Container
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from pydantic import Field

from towpath.connectors.store import Store
from towpath.harness.guards.keys import Keys
from towpath.harness.guards.reading import TOKEN
from towpath.harness.tools.definition import ToolError, tool

MAX_VALUE_CHARS = 3500  # so that a reader is shown all of it
KEEP_S = 30 * 86400

Entity = Annotated[str, Field(min_length=1, max_length=200)]

# A read renews it too: versions begin again once it expires, which must not fall between a read and its write.
_READ = """
redis.call('EXPIRE', ARGV[1], ARGV[2])
return redis.call('HMGET', ARGV[1], 'version', 'record')
"""
_WRITE = """
local key, attempt, expected, record, keep = unpack(ARGV)
local made = redis.call('GET', attempt)
if made then return {1, tonumber(made)} end
local version = tonumber(redis.call('HGET', key, 'version') or 0)
if version ~= tonumber(expected) then return {0, version} end
version = redis.call('HINCRBY', key, 'version', 1)
redis.call('HSET', key, 'record', record)
redis.call('EXPIRE', key, keep)
redis.call('SET', attempt, string.format('%d', version), 'EX', keep)
return {1, version}
"""
_SCRUB = """
local record = redis.call('TYPE', ARGV[1]).ok == 'hash' and redis.call('HGET', ARGV[1], 'record')
if not record then return end
local scrubbed = record
for at = 2, #ARGV do scrubbed = string.gsub(scrubbed, ARGV[at], '(forgotten)') end
if scrubbed == record then return end
redis.call('HSET', ARGV[1], 'record', scrubbed)
redis.call('HINCRBY', ARGV[1], 'version', 1)
"""


@tool(effect="read")
def read_state(entity: Entity) -> None:
    """Read the value and version of what agents have recorded about an entity, such as order/1182."""


@tool(effect="write", idempotent=True)
def write_state(entity: Entity, value: dict[str, Any], version: Annotated[int, Field(ge=0)]) -> None:
    """Replace the whole value that agents share about an entity. It fails if another has written since you read.

    Args:
        version: The one that read_state gave you.
    """


STATE_TOOLS = {one.name: one for one in (read_state, write_state)}


class Record(msgspec.Struct, frozen=True):
    value: dict[str, Any] | None = None
    tokens: tuple[str, ...] = ()  # those in it that its writer held, and so that a reader may reveal
    flagged: bool = False  # its writer had read what may be an injection


@dataclass(frozen=True, slots=True)
class EntityState:
    store: Store
    keys: Keys

    async def read(self, tenant: str, entity: str) -> tuple[int, Record]:
        version, record = await self.store.run(_READ, self._key(tenant, entity), KEEP_S)
        return (int(version), msgspec.json.decode(record, type=Record)) if version else (0, Record())

    async def write(self, tenant: str, entity: str, record: Record, version: int, idempotency_key: str) -> int:
        """The new version."""
        key, data = self._key(tenant, entity), msgspec.json.encode(record)
        stands, now = await self.store.run(_WRITE, key, f"{key}:{idempotency_key}", version, data, KEEP_S)
        if not stands:
            raise ToolError(f"Not written: the version is now {now}. Read the state again, and redo your change on it.")
        return int(now)

    async def scrub(self, tokens: Collection[str]) -> None:
        """A later write would put a forgotten person's new token where the old one stood."""
        async for keys in self.store.scan("state:1:*"):
            await asyncio.gather(*(self.store.run(_SCRUB, key, *tokens) for key in keys))

    def _key(self, tenant: str, entity: str) -> str:
        return f"{self.store.prefix}state:1:{self.keys.digest('state', tenant.encode(), entity.encode())}"


def record_of(value: dict[str, Any], held: Container[str], flagged: bool) -> Record:
    """A call's arguments were tokenised when the model wrote them."""
    text = msgspec.json.encode(value).decode()
    if len(text) > MAX_VALUE_CHARS:
        raise ToolError(f"Not written: a value has {MAX_VALUE_CHARS} characters at most, and this has {len(text)}.")
    return Record(value, tuple(sorted({token for token in TOKEN.findall(text) if token in held})), flagged)
