import asyncio
import itertools
import random

import pytest

from towpath.harness.retrieval.caches import HitCache, VectorCache
from towpath.schemas.envelope import Part
from towpath.settings.retrieval import Retrieval

TENANTS, BASES, IDS = ("default", "rival"), ("kb", "other"), ("locks", "weirs", "ropes")


@pytest.mark.parametrize("seed", range(3))
async def test_whatever_was_asked_before_a_tenant_gets_its_own_documents_in_force_and_no_others(open_desk, seed):
    """Tenants share ids, bases and questions, so a key that lacked any of them, or the stamp, would be hit."""
    desk, chance = await open_desk(), random.Random(seed)
    in_force = {place: {} for place in itertools.product(TENANTS, BASES)}
    for step in range(12):
        tenant, base = chance.choice(list(in_force))
        documents, id = in_force[tenant, base], chance.choice(IDS)
        if id in documents and chance.random() < 0.6:
            del documents[id]
        else:
            documents[id] = ("About it", f"The {id} of {tenant} in {base}, version {step}.")
        documents["kept"] = ("About it", f"All else of {tenant} in {base}.")
        await desk.add(documents, into=base, tenant=tenant, retire_missing=True)

        for (tenant, base), documents in chance.sample(list(in_force.items()) * 2, 8):
            for found in (
                await desk.retriever.search(tenant, [base], "What about locks?", 6),
                await desk.retriever.passages(tenant, [base], "What about locks?", Retrieval()),
                await desk.retriever.examples(tenant, base, "What about locks?", 6),
            ):
                texts = sorted(part.text.removeprefix("# About it\n") for part in found)
                assert texts == sorted(text for _, text in documents.values())


class Source:
    """A library whose stamp the test sets, and which counts its searches."""

    def __init__(self):
        self.version = self.searches = 0

    def stamp(self, tenant):
        return self.version

    async def find(self):
        self.searches += 1
        found = [Part(text=f"version {self.version}")]
        await asyncio.sleep(0)
        return found


async def test_hits_are_reused_within_a_tenant_and_the_oldest_make_room():
    source = Source()
    cache = HitCache(source, max_bytes=1500)
    for tenant, searches in [("a", 1), ("a", 1), ("b", 2), ("c", 3), ("b", 3), ("a", 4)]:
        await cache.get(tenant, "question", source.find)
        assert source.searches == searches


async def test_hits_too_large_to_keep_are_still_served():
    source = Source()
    assert await HitCache(source, max_bytes=1).get("a", "question", source.find) == [Part(text="version 0")]


async def test_hits_that_a_change_overtook_are_not_served_again():
    source = Source()
    cache = HitCache(source)
    overtaken = asyncio.create_task(cache.get("a", "question", source.find))
    await asyncio.sleep(0)
    source.version = 1
    assert await overtaken == [Part(text="version 0")]
    assert await cache.get("a", "question", source.find) == [Part(text="version 1")]


async def test_vectors_are_reused_within_a_tenant_and_the_oldest_make_room(open_desk):
    embedder, embedded = (await open_desk()).harness.backend.embedder, []

    class Counting:
        async def embed(self, texts):
            embedded.extend(texts)
            return await embedder.embed(texts)

    cache = VectorCache(Counting(), max_bytes=4000)
    lock, weir, again = await cache.embed("a", ["lock", "weir", "lock"])
    assert lock @ again > 0.999 > lock @ weir
    await cache.embed("a", ["weir"])
    assert embedded == ["lock", "weir"]
    await cache.embed("b", ["weir"])
    await cache.embed("a", ["lock"])
    assert embedded == ["lock", "weir", "weir", "lock"]
