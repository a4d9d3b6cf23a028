"""Bringing a cluster up to the topology, and fixing where each source begins."""

from collections.abc import Collection

import msgspec

from towpath.app import Cluster
from towpath.connectors.store import Store
from towpath.topology.plan import Difference, compare


async def plan(cluster: Cluster) -> list[Difference]:
    wanted = cluster.topology.topics.values()
    return compare(wanted, await cluster.admin.describe(wanted))


async def apply(cluster: Cluster) -> list[Difference]:
    """Create what is missing. Returns the plan as it was; the other differences are left to an operator."""
    differences = await plan(cluster)
    missing = [difference.topic for difference in differences if difference.kind == "missing"]
    async with cluster.store() as store:
        await store.command("PING")
        await cluster.admin.create([cluster.topology.topics[name] for name in missing])
        await starting_offsets(cluster, store, created=missing)
    return differences


async def starting_offsets(cluster: Cluster, store: Store, created: Collection[str] = ()) -> dict[tuple[str, int], int]:
    """Settled once, by whoever asks first, so that what arrives while no worker runs is not skipped later."""
    starts: dict[tuple[str, int], int] = {}
    for source in cluster.topology.sources.values():
        key = f"{store.prefix}start:{source.topic}"
        if await store.command("EXISTS", key) == 0:
            ours = source.topic in created or not cluster.topology.is_foreign(source.topic)
            start = source.start or ("earliest" if ours else "latest")
            offsets = {}
            if start != "earliest" and source.topic not in created:
                partitions = range((await cluster.admin.partitions())[source.topic])
                offsets = await cluster.admin.offsets(source.topic, partitions)
                if start != "latest":
                    found = await cluster.admin.offsets(source.topic, partitions, start)
                    offsets |= {partition: offset for partition, offset in found.items() if offset >= 0}
            await store.command("SET", key, msgspec.json.encode(offsets), "NX")
        pinned = msgspec.json.decode(await store.command("GET", key), type=dict[int, int])
        starts |= {(source.topic, partition): offset for partition, offset in pinned.items()}
    return starts
