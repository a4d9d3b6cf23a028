"""Telling a new Redis from one that has lost its data, by a mark that Kafka keeps."""

from towpath.connectors.log import Log
from towpath.connectors.store import Store
from towpath.errors import ProjectError
from towpath.harness.guards.keys import Keys

JOURNAL_FORMAT = 1
MARK = b"epoch"


async def check_epoch(store: Store, log: Log, topic: str, keys: Keys) -> None:
    """Refuse a journal that is gone, of another format or under another secret; begin one in a new project."""
    marked = await read_mark(log, topic)  # before Redis, which a first worker writes first
    if marked is None:
        await store.command("SET", f"{store.prefix}epoch", epoch_for(keys), "NX")
    found = await store.command("GET", f"{store.prefix}epoch")
    if found is None:
        raise ProjectError("Redis has lost this project's journal; restore a backup of it, or run `towpath rebuild`")
    check_match(found, keys)
    if marked is None:
        await log.send(topic, MARK, found)


async def read_mark(log: Log, topic: str) -> bytes | None:
    marks = [record.value async for records in log.read(topic) for record in records if record.key == MARK]
    return marks[-1] if marks else None


def check_match(epoch: bytes, keys: Keys) -> None:
    version, _, fingerprint = epoch.decode().partition(" ")
    if version != str(JOURNAL_FORMAT):
        raise ProjectError(
            f"the journal has format {version}, and this release reads {JOURNAL_FORMAT}; upgrade Towpath"
        )
    if fingerprint != keys.fingerprint:
        raise ProjectError("this project's data was written under another `secret`; use that one, or another `prefix`")


def epoch_for(keys: Keys) -> bytes:
    return f"{JOURNAL_FORMAT} {keys.fingerprint}".encode()
