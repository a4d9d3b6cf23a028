"""What differs between the topology and a live cluster."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from towpath.topology.topics import Topic

LEAST_RECORD_BYTES = 1_010_000  # the largest value that Towpath writes, with its key and headers


@dataclass(frozen=True, slots=True)
class LiveTopic:
    partitions: int
    config: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Difference:
    topic: str
    kind: Literal["missing", "differs", "unsafe"]  # a worker refuses to start on an unsafe one
    detail: str


def compare(wanted: Iterable[Topic], live: Mapping[str, LiveTopic]) -> list[Difference]:
    differences = []
    for topic in wanted:
        found = live.get(topic.name)
        if found is None:
            differences.append(Difference(topic.name, "missing", f"partitions: {topic.partitions}; {topic.purpose}"))
        elif not topic.foreign:
            differences += _mismatches(topic, found)
    return differences


def _mismatches(topic: Topic, found: LiveTopic) -> Iterable[Difference]:
    if found.partitions != topic.partitions:
        yield Difference(topic.name, "differs", f"has {found.partitions} partitions, not {topic.partitions}")
    limit = int(found.config.get("max.message.bytes", LEAST_RECORD_BYTES))
    if limit < LEAST_RECORD_BYTES:
        yield Difference(topic.name, "unsafe", f"has max.message.bytes={limit}, under {LEAST_RECORD_BYTES}")
    for name, value in topic.config.items():
        actual = found.config.get(name, "")
        if set(actual.split(",")) != set(value.split(",")):
            forgets = value == "compact" and "delete" in actual and found.config.get("retention.ms") != "-1"
            yield Difference(topic.name, "unsafe" if forgets else "differs", f"has {name}={actual}, not {value}")
