import asyncio
import ipaddress
import random

import psutil
import pytest
from msgspec.structs import replace

from tests.graph.conftest import World
from towpath.errors import ProjectError, UnreachableError
from towpath.harness.graph.paths import MAX_FAN_OUT, MAX_PARTS
from towpath.schemas.envelope import Kind
from towpath.schemas.knowledge import Chunk, chunk_hash
from towpath.settings.graph import Neo4jSettings

pytestmark = pytest.mark.heavy

OWNER, CITY = "The ledger-api is owned by Team Heron.", "The Heron team is based in Lisbon."
QUESTION = "Where is the owner of ledger-api based?"


async def said(graph, question=QUESTION, tenant="acme", bases=("docs",)):
    return [part.text for part in await graph.neighbourhood(tenant, bases, question)]


async def comes_to_say(graph, expected):
    async with asyncio.timeout(60):
        while True:
            try:
                if await said(graph) == expected:
                    return
            except UnreachableError:
                pass
            await asyncio.sleep(0.05)


async def test_two_hops_are_evidence_and_a_third_is_not(world):
    world.put("services", f"Nothing else matters here. {OWNER}")
    world.put("teams", CITY, "The Otter team is based in Tallinn.")
    world.put("cities", "The office in Lisbon is based on the river.")
    async with world.graph() as graph:
        parts = await graph.neighbourhood("acme", ["docs"], QUESTION)
        assert [(part.kind, part.text, part.id, part.name) for part in parts] == [
            (Kind.EVIDENCE, OWNER, "services#0", "services"),
            (Kind.EVIDENCE, CITY, "teams#0", "teams"),
        ]
        assert await said(graph, "where is the ledger api based") == [OWNER, CITY]
        assert await said(graph, "Nothing else matters, does it?") == []


async def test_a_sentence_is_about_its_title_and_keeps_its_heading(world):
    world.put("a", "# ledger-api\nIt is owned by Team Heron.", title="ledger-api")
    async with world.graph() as graph:
        assert await said(graph) == ["# ledger-api\nIt is owned by Team Heron."]


async def test_no_path_goes_through_a_hub_and_a_busy_entity_counts_for_less(world):
    world.put("a", "The ledger-api uses Everything, Busy and Rare.")
    world.put("b", *(f"Host {number} is based on Everything." for number in range(MAX_FAN_OUT)))
    world.put("c", *(f"Box {number} is based on Busy." for number in range(20)))
    world.put("d", "A shelf is based on Rare.")
    async with world.graph() as graph:
        texts = await said(graph)
        assert texts[1] == "A shelf is based on Rare."
        assert len(texts) == MAX_PARTS
        assert await said(graph, "What is based on Everything?") == []


async def test_the_version_in_force_is_the_one_served(world):
    def owner(team):
        return f"The ledger-api is owned by Team {team}."

    world.put("a", owner("Vole"), version=3, effective_from=3000, effective_until=4000)
    world.put("a", owner("Heron"), effective_from=500)
    world.put("a", owner("Otter"), version=2, effective_from=2000)
    world.put("a", owner("Newt"), version=4, effective_from=5000, volumes=2)
    world.put("a", owner("Teal"), version=4, effective_from=5000, volumes=2, volume=1)
    world.put("a", version=5, effective_from=6000, retired=True)
    timeline = {499: [], 500: ["Heron"], 2000: ["Otter"], 3999: ["Vole"], 4000: [], 5000: ["Newt", "Teal"], 6000: []}
    async with world.graph() as graph:
        for world.now, teams in timeline.items():
            assert await said(graph) == list(map(owner, teams))
        world.erase("a", version=2)
        await graph.catch_up()
        world.now = 2000
        assert await said(graph) == [owner("Heron")]


async def test_a_version_takes_over_only_while_it_is_whole(world):
    new = "The ledger-api is owned by Team Otter."
    world.put("a", OWNER)
    world.put("a", new, version=2, volumes=2)
    world.put("a", version=2, volumes=2, volume=1, content_hash="another attempt")
    async with world.graph() as graph:
        assert await said(graph) == [OWNER]
        world.put("a", version=2, volumes=2, volume=1)
        await graph.catch_up()
        assert await said(graph) == [new]
        world.erase("a", version=2)
        await graph.catch_up()
        assert await said(graph) == [OWNER]


async def test_a_damaged_chunk_or_record_is_left_out_and_an_erased_one_leaves_nothing(world, caplog):
    whole = Chunk(id="a#0", text=OWNER, hash=chunk_hash(OWNER))
    world.put("a", chunks=(whole, replace(whole, id="a#1", text=CITY)))
    world.erase("b", value=b"not Avro")
    world.put("c", "The ledger-api once had Zanzibar.")
    async with world.graph() as graph:
        named = "MATCH (e:TowpathEntity {name: 'zanzibar'}) RETURN e.name"
        assert await world.cypher(named)
        world.erase("c")
        await graph.catch_up()
        assert await said(graph) == [OWNER]
        assert not await world.cypher(named)
    assert "fails its hash" in caplog.text


async def test_quotes_and_braces_are_only_text(world):
    odd = "The ledger-api prints '}) RETURN 1 // and \" $keys \\u0027 `x`."
    world.put("it's {odd}", odd, tenant="o'brien", base="`b`")
    async with world.graph() as graph:
        assert await said(graph, f"{odd} \ud800\0", "o'brien", ["`b`"]) == [odd]


async def test_workers_that_follow_together_apply_each_record_once(world):
    async def work(ready):
        async with world.graph() as graph:
            await ready.wait()
            await comes_to_say(graph, [OWNER, CITY])

    world.put("a", OWNER, tenant=world.topic)
    ready = asyncio.Barrier(4)
    async with asyncio.TaskGroup() as group:
        for _ in range(3):
            group.create_task(work(ready))
        await ready.wait()
        for number in range(10):
            world.put("a", f"The ledger-api is on host-{number}.", tenant=world.topic)
            await asyncio.sleep(0.01)
        world.put("a", OWNER)
        world.put("b", CITY)
    stated = "MATCH (:TowpathVolume {tenant: $tenant})-->(s) RETURN s.text AS text"
    assert await world.cypher(stated, tenant=world.topic) == [{"text": "The ledger-api is on host-9."}]


async def test_a_restart_resumes_and_a_rebuild_restores_while_questions_are_answered(world):
    world.put("a", OWNER)
    world.put("b", CITY)
    world.put(world.topic, "The spare-disk is in Cork.")
    damage = "MATCH (:TowpathVolume {document: $id})-->(s) DETACH DELETE s"
    async with world.graph():
        await world.cypher(damage, id=world.topic)
    async with world.graph() as worker, world.graph() as command:
        assert await said(worker, "Where is the spare-disk?") == []
        rebuilding = asyncio.create_task(command.rebuild())
        while not rebuilding.done():
            assert await said(worker) == [OWNER, CITY]
        await rebuilding
        assert await said(worker, "Where is the spare-disk?") == ["The spare-disk is in Cork."]
        assert len(await world.cypher("MATCH (v:TowpathVolume {document: $id}) RETURN v.key", id=world.topic)) == 1
        world.put("b", version=2, retired=True)
        await comes_to_say(worker, [OWNER])


async def test_a_graph_whose_data_is_lost_refuses_and_then_refills(world):
    world.put("a", OWNER)
    async with world.graph() as graph:
        await world.cypher("MATCH (n) DETACH DELETE n")
        with pytest.raises(UnreachableError, match="being rebuilt"):
            await said(graph)
        await comes_to_say(graph, [OWNER])


async def test_a_graph_of_an_earlier_topic_of_the_same_name_is_replaced(world, neo4j):
    world.put("old", "The ledger-api is owned by Team Vole.")
    async with world.graph():
        pass
    again = await World.on(neo4j, world.settings.prefix)
    again.put("a", OWNER)
    again.put("b", CITY)
    async with again.graph() as graph:
        assert await said(graph) == [OWNER, CITY]


async def test_a_tombstone_that_compaction_took_unread_still_takes_effect(world):
    world.put("b", CITY)
    world.put("a", OWNER)
    async with world.graph():
        pass
    world.erase("b")
    world.put("c", "The spare-disk is in Cork.")
    whole = world.log.read

    async def compacted(*args, **options):
        async for records in whole(*args, **options):
            yield [record for record in records if record.offset not in (0, 2)]

    world.log.read = compacted
    async with world.graph() as graph:
        assert await said(graph) == [OWNER]


@pytest.mark.parametrize("seed", range(3))
async def test_no_path_crosses_a_tenant_a_base_or_a_project(neo4j, seed):
    """What a caller gets from a shared graph is what it would get if its own documents were the only ones."""
    chance, shared, other = random.Random(seed), await World.on(neo4j), await World.on(neo4j)
    tenants, bases = ["a", "a:b", 'a","b'], ["c", "b:c", "a"]
    tenant, allowed = chance.choice(tenants), chance.sample(bases, 2)
    alone, things = await World.on(neo4j), [f"thing-{number}" for number in range(12)]
    for number in range(90):
        place = {"tenant": chance.choice(tenants), "base": chance.choice(bases)}
        id, text = f"d{number % 15}", "In note {}, {} needs {}.".format(number, *chance.sample(things, 2))
        shared.put(id, text, version=number + 1, **place)
        other.put(id, text.replace("needs", "avoids"), version=number + 1, **place)
        if place["tenant"] == tenant and place["base"] in allowed:
            alone.put(id, text, version=number + 1, **place)
    async with shared.graph() as crowded, other.graph(), alone.graph() as private:
        found = 0
        for thing in things:
            expected = await said(private, f"What does {thing} need?", tenant, allowed)
            assert await said(crowded, f"What does {thing} need?", tenant, allowed) == expected
            found += len(expected)
        assert found > len(things)


@pytest.mark.parametrize("password", ["neo4j", None])
async def test_only_the_generated_password_is_accepted(neo4j, password):
    world = await World.on(Neo4jSettings(url=neo4j.url, password=password))
    with pytest.raises(ProjectError, match=r"Unauthorized.*check `username`, `password`"):
        await world.graph().__aenter__()


def test_the_server_has_one_port_and_only_loopback_sockets(neo4j_server):
    sockets = psutil.Process(neo4j_server.pid).net_connections("inet")
    assert {one.laddr.port for one in sockets} == {neo4j_server.port}
    assert all(ipaddress.ip_address(one.laddr.ip).is_loopback for one in sockets)


async def test_an_outage_is_reported_and_what_came_meanwhile_is_taken_after_it(world, neo4j_server):
    world.put("a", OWNER)
    async with world.graph() as graph:
        neo4j_server.kill()
        try:
            world.put("b", CITY)
            with pytest.raises(UnreachableError, match="is not serving"):
                await said(graph)
        finally:
            await asyncio.to_thread(neo4j_server.start)
        await comes_to_say(graph, [OWNER, CITY])
