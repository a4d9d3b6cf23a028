"""What the processes that search tell each other, through Redis."""

import secrets

import msgspec

from towpath.connectors.store import Store
from towpath.harness.knowledge.quarantine import Quarantined

NOTICE_LIFE_S = 30 * 86400

_REPORT = """
redis.call('SADD', P .. 'index:quarantine', ARGV[1])
redis.call('EXPIRE', P .. 'index:quarantine', ARGV[2])
"""
_ANNOUNCE = """
redis.call('DEL', P .. 'index:quarantine')
redis.call('SET', P .. 'index:generation', ARGV[1], 'EX', ARGV[2])
"""


class Notices:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def generation(self) -> str:
        """The name of the last rebuild. Empty if none is known."""
        name: bytes | None = await self._store.command("GET", f"{self._store.prefix}index:generation")
        return (name or b"").decode()

    async def announce_rebuild(self) -> str:
        name = secrets.token_hex(8)  # not a count, which would repeat itself after Redis is lost
        await self._store.run(_ANNOUNCE, name, NOTICE_LIFE_S)
        return name

    async def report(self, finding: Quarantined) -> None:
        await self._store.run(_REPORT, msgspec.json.encode(finding), NOTICE_LIFE_S)

    async def findings(self) -> list[Quarantined]:
        found = await self._store.command("SMEMBERS", f"{self._store.prefix}index:quarantine")
        return [msgspec.json.decode(one, type=Quarantined) for one in found]
