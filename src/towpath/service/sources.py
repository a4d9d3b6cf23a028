"""What a source would make of the records that its topic holds, without running any."""

import contextlib
from collections import deque
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from towpath.backend import Cluster
from towpath.connectors.codec import Codec
from towpath.connectors.kafka_log import KafkaLog
from towpath.connectors.log import Record
from towpath.errors import ProjectError, StepError
from towpath.harness.guards.finder import Finder
from towpath.harness.guards.known_values import with_known
from towpath.harness.sources.reader import SourceReader
from towpath.harness.sources.routing import agent_for
from towpath.project import Project
from towpath.schemas.catalog import shipped
from towpath.schemas.public import Request
from towpath.settings.problems import suggestion

OFFSETS_PER_RECORD = 4  # transaction markers and aborted records take offsets too


@dataclass(frozen=True, slots=True)
class Preview:
    position: str
    fate: Literal["request", "skipped", "dead_letter"]
    request: Request | None = None
    cause: str = ""


async def preview(project: Project, cluster: Cluster, name: str, count: int) -> list[Preview]:
    """It only reads, so it works before `topics apply`. The text is masked where it would be tokenised."""
    sources = cluster.topology.sources
    if name not in sources:
        raise ProjectError(f"unknown source `{name}`; {suggestion(name, sources, 'add it to towpath.yaml')}")
    source, partitions = sources[name], await cluster.admin.partitions()
    if source.topic not in partitions:
        raise ProjectError(f"Kafka has no topic {source.topic}; correct `topic` of the source `{name}`")
    async with contextlib.AsyncExitStack() as cleanup:
        log = cleanup.enter_context(contextlib.closing(KafkaLog(cluster.config, cluster.admin, partitions)))
        if registry := cluster.registry():
            cleanup.push_async_callback(registry.close)
        codec = Codec(log, cluster.topology.schemas if cluster.topology.schemas in partitions else None, registry)
        codec.learn(shipped("Request"))
        reader = SourceReader(name, source, codec, cluster.settings.pii.regions)
        finder = Finder(project.settings.pii, project.root)
        return [await _fate(record, reader, finder, project) for record in await _newest(log, source.topic, count)]


async def _newest(log: KafkaLog, topic: str, count: int) -> list[Record]:
    """Taken from each partition in turn, since partitions have no common order."""
    ends = await log.ends(topic)
    tails: dict[int, deque[Record]] = {partition: deque(maxlen=count) for partition in ends}
    start = {p: max(0, end - count * OFFSETS_PER_RECORD) for p, end in ends.items()}
    async for records in log.read(topic, start, committed=True):
        for record in records:
            tails[record.partition].append(record)
    chosen = [tail.pop() for _ in range(count) for tail in tails.values() if tail][:count]
    return sorted(chosen, key=lambda record: (record.partition, record.offset))


async def _fate(record: Record, reader: SourceReader, finder: Finder, project: Project) -> Preview:
    try:
        incoming = await reader.read(record)
        if incoming is None:
            return Preview(record.position, "skipped", cause="a tombstone" if record.value is None else "filtered out")
        agent = agent_for(incoming.request, reader.source, project.agents)
    except StepError as error:
        return Preview(record.position, "dead_letter", cause=f"{error.code}: {error}")
    text = incoming.request.text
    for found in reversed(with_known(text, await finder.find(text), finder.labelled(incoming.fields))):
        text = f"{text[: found.start]}<{found.kind}>{text[found.end :]}"
    return Preview(record.position, "request", replace(incoming.request, text=text, agent=agent.name))
