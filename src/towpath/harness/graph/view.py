"""One project's graph as Neo4j holds it, and every query on it.

    (:TowpathVolume)-[:STATES]->(:TowpathSentence)-[:MENTIONS]->(:TowpathEntity)

Each node belongs to a generation: one reading of the topic from its start. A `TowpathView` node says which is live and
how far it has read. Every write locks that node and moves its bookmark in the same transaction, so a record is applied
once, and in order, however many workers offer it.
"""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from typing import Any, LiteralString

import msgspec

from towpath.connectors.neo4j_client import Neo4j, Transaction
from towpath.harness.graph.paths import MAX_FAN_OUT, Sentence
from towpath.harness.graph.statements import entity_key, key_of, statements
from towpath.schemas.knowledge import Document

GRAPH_FORMAT = 2  # raise it when the layout or the finding of entities changes
READ_LIMIT_S = 10
WRITE_LIMIT_S = 120
SWEEP_NODES = 2000  # deleted in one transaction
MAX_ROWS = 1000  # sentences that one hop brings back
NEVER_MS = 2**63 - 1

_SCHEMA: tuple[LiteralString, ...] = (
    "CREATE CONSTRAINT towpath_view IF NOT EXISTS FOR (n:TowpathView) REQUIRE n.name IS UNIQUE",
    "CREATE CONSTRAINT towpath_volume IF NOT EXISTS FOR (n:TowpathVolume) REQUIRE n.key IS UNIQUE",
    "CREATE CONSTRAINT towpath_entity IF NOT EXISTS FOR (n:TowpathEntity) REQUIRE n.key IS UNIQUE",
    "CREATE INDEX towpath_versions IF NOT EXISTS FOR (n:TowpathVolume) ON (n.lineage)",
    "CREATE INDEX towpath_generation IF NOT EXISTS FOR (n:Towpath) ON (n.generation)",
)
_STATE = "MATCH (view:TowpathView {name: $name}) RETURN view.state AS state"
_LOCK = "MERGE (view:TowpathView {name: $name}) SET view.locked_at = timestamp() RETURN view.state AS state"
_SAVE = "MATCH (view:TowpathView {name: $name}) SET view.state = $state"
_SWEEP = """
    MATCH (n:Towpath {generation: $generation}) WITH n LIMIT $limit DETACH DELETE n RETURN count(*) AS deleted"""
_REMOVE = """
    UNWIND $keys AS key
    MATCH (volume:TowpathVolume {key: key})
    WITH volume, volume.lineage AS lineage, [(volume)-[:STATES]->(s) | s] AS sentences,
        [(volume)-[:STATES]->()-[:MENTIONS]->(e) | e.key] AS entities
    FOREACH (sentence IN sentences | DETACH DELETE sentence)
    DELETE volume
    RETURN lineage, entities"""
_REMOVE_UNNAMED = """
    UNWIND $keys AS key
    MATCH (entity:TowpathEntity {key: key}) WHERE NOT (entity)<-[:MENTIONS]-() DELETE entity"""
_ADD = """
    UNWIND $volumes AS given
    CREATE (volume:Towpath:TowpathVolume) SET volume = given.properties
    WITH volume, given UNWIND given.sentences AS s
    CREATE (volume)-[:STATES]->(sentence:Towpath:TowpathSentence {
        generation: $generation, chunk: s.chunk, heading: s.heading, text: s.text})
    WITH volume, sentence, s UNWIND s.entities AS e
    MERGE (entity:TowpathEntity {key: e.key})
    ON CREATE SET entity:Towpath, entity.generation = $generation, entity.name = e.name
    CREATE (sentence)-[:MENTIONS {sure: e.sure}]->(entity)"""
# A whole version is served from its own start until its own end, or the start of a higher whole one if that is sooner.
_SUPERSEDE = """
    UNWIND $lineages AS lineage
    MATCH (volume:TowpathVolume {lineage: lineage})
    WITH lineage, collect(volume) AS volumes
    WITH volumes, [v IN volumes WHERE size([w IN volumes WHERE w.edition = v.edition]) = v.volumes] AS whole
    UNWIND volumes AS volume
    SET volume.served_until = CASE WHEN volume IN whole THEN reduce(soonest = volume.effective_until, other IN whole |
        CASE WHEN other.version > volume.version AND other.effective_from < soonest
        THEN other.effective_from ELSE soonest END) ELSE 0 END"""
_NAMING = """
    UNWIND $keys AS key
    MATCH (entity:TowpathEntity {key: key})
    CALL (entity) {
        MATCH (entity)<-[:MENTIONS]-(sentence)<-[:STATES]-(volume)
        WHERE volume.effective_from <= $now AND $now < volume.served_until
        WITH sentence, volume LIMIT $fan_out + 1
        RETURN collect([sentence, volume]) AS found
    }
    WITH entity, found WHERE size(found) <= $fan_out
    WITH entity, found ORDER BY size(found), entity.name
    UNWIND found AS pair
    WITH entity, pair[0] AS sentence, pair[1] AS volume LIMIT $rows
    RETURN entity.name AS name, volume.document AS document, sentence.chunk AS chunk, sentence.heading AS heading,
        sentence.text AS text, [(sentence)-[m:MENTIONS]->(e) | [e.name, m.sure]] AS names"""


class Bookmark(msgspec.Struct):
    generation: str
    offsets: dict[int, int] = {}  # the next to read, by partition
    # The offset and digest of each partition's last record with a value, by which the topic is recognised.
    anchors: dict[int, tuple[int, str]] = {}
    moved_at: int = 0


class State(msgspec.Struct):
    live: Bookmark | None = None
    next: Bookmark | None = None  # being built, to replace the live one
    discarded: list[str] = []  # generations whose nodes are still to be deleted

    def bookmark(self, generation: str) -> Bookmark | None:
        return next((one for one in (self.live, self.next) if one and one.generation == generation), None)


class View:
    def __init__(self, neo4j: Neo4j, prefix: str, topic: str) -> None:
        self._neo4j, self._name = neo4j, f"{prefix}:{topic}:{GRAPH_FORMAT}"

    async def create_indexes(self) -> None:
        for statement in _SCHEMA:
            async with self._neo4j.transaction(WRITE_LIMIT_S, write=True) as transaction:
                await transaction.run(statement)

    async def state(self) -> State:
        async with self._neo4j.transaction(READ_LIMIT_S, write=False) as transaction:
            return _state_in(await transaction.run(_STATE, name=self._name))

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncIterator[tuple[State, Transaction]]:
        """Changes to the state are committed with the transaction."""
        async with self._neo4j.transaction(WRITE_LIMIT_S, write=True) as transaction:
            state = _state_in(await transaction.run(_LOCK, name=self._name))
            yield state, transaction
            await transaction.run(_SAVE, name=self._name, state=msgspec.json.encode(state).decode())

    async def sweep(self) -> None:
        while True:
            async with self.locked() as (state, transaction):
                if not state.discarded:
                    return
                rows = await transaction.run(_SWEEP, generation=state.discarded[0], limit=SWEEP_NODES)
                if rows[0]["deleted"] < SWEEP_NODES:
                    del state.discarded[0]

    async def naming(
        self, generation: str, tenant: str, bases: Sequence[str], now_ms: int, names: Collection[str]
    ) -> dict[str, list[Sentence]]:
        keys = [entity_key(generation, tenant, base, name) for base in set(bases) for name in names]
        async with self._neo4j.transaction(READ_LIMIT_S, write=False) as transaction:
            rows = await transaction.run(_NAMING, keys=keys, now=now_ms, fan_out=MAX_FAN_OUT, rows=MAX_ROWS)
        found = defaultdict(list)
        for row in rows:
            text = f"{row['heading']}\n{row['text']}" if row["heading"] else row["text"]
            # A sentence that is being deleted can lose its links in the middle of a read.
            if row["name"] in (named := dict(row["names"])):
                found[row["name"]].append(Sentence(row["document"], row["chunk"], text, named))
        return {name: sentences for name, sentences in found.items() if len(sentences) <= MAX_FAN_OUT}


def volumes_of(generation: str, records: Mapping[bytes, Document | None]) -> dict[str, dict[str, Any] | None]:
    """What `replace_volumes` takes, from the latest value of each record key."""
    volumes: dict[str, dict[str, Any] | None] = {}
    for record_key, document in records.items():
        key = key_of(generation, hashlib.sha256(record_key).hexdigest())
        volumes[key] = None
        if document:
            properties = {
                "key": key,
                "generation": generation,
                "lineage": key_of(generation, document.tenant, document.base, document.id),
                "tenant": document.tenant,
                "base": document.base,
                "document": document.id,
                "version": document.version,
                "edition": key_of(str(document.version), document.content_hash, str(document.volumes)),
                "volumes": document.volumes,
                "effective_from": document.effective_from,
                "effective_until": document.effective_until or NEVER_MS,
            }
            volumes[key] = {"properties": properties, "sentences": statements(generation, document)}
    return volumes


async def replace_volumes(
    transaction: Transaction, generation: str, volumes: Mapping[str, dict[str, Any] | None]
) -> None:
    removed = await transaction.run(_REMOVE, keys=list(volumes))
    added = [volume for volume in volumes.values() if volume]
    await transaction.run(_ADD, generation=generation, volumes=added)
    if removed:
        await transaction.run(_REMOVE_UNNAMED, keys=list({key for row in removed for key in row["entities"]}))
    lineages = {row["lineage"] for row in removed} | {volume["properties"]["lineage"] for volume in added}
    await transaction.run(_SUPERSEDE, lineages=list(lineages))


def _state_in(rows: Sequence[Mapping[str, Any]]) -> State:
    return msgspec.json.decode(rows[0]["state"], type=State) if rows and rows[0]["state"] else State()
