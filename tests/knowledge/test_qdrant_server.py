"""What only a shared index has: other writers, and a network."""

import contextlib

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer

from tests.knowledge.conftest import TOPIC, WordEmbedder, eventually, found
from towpath.connectors.qdrant_chunks import Point
from towpath.errors import UnreachableError
from towpath.harness.knowledge.opening import open_library
from towpath.harness.knowledge.view import _scope
from towpath.settings.project import Settings


@pytest.fixture
async def shared(shelves):
    return await shelves(WordEmbedder(), "server")


async def test_what_a_lagging_writer_leaves_is_never_served_and_is_tidied(shared):
    await shared.put("d", *(f"retired {number}" for number in range(30)))
    await shared.put("e", "current")
    one = await shared.open()
    index, vector = one._view.index, shared.embedder.vector("retired").tolist()
    (hits,) = await index.query([_scope("acme", "kb")], [("retired", None)], 30)
    await shared.put("d", version=2, retired=True)
    await one.catch_up()
    await index.add([Point(_scope("acme", "kb"), hit.record, hit.number, hit.text, vector) for hit in hits])
    assert [hit.text for hit in (await one.candidates("acme", ["kb"], [("", vector)], 1))[0]] == ["current"]
    await one.catch_up()
    assert await index.count() == 1


async def test_a_new_worker_writes_only_what_is_missing(shared):
    model = WordEmbedder("another")
    await shared.put("a", "heron")
    await (await shared.open(embedder=model)).close()
    await shared.put("b", "otter")
    assert await found(await shared.open(embedder=model)) == model.embedded == ["heron", "otter"]


async def test_a_worker_whose_clock_is_behind_leaves_the_next_version_in_place(shared):
    await shared.put("d", "first")
    await shared.put("d", "second", version=2, effective_from=2000)
    ahead, behind = await shared.open(now_ms=lambda: 2000), await shared.open(now_ms=lambda: 1999)
    assert (await found(ahead), await found(behind)) == (["second"], ["first"])


async def test_lost_points_and_a_lost_collection_are_restored(shared):
    await shared.put("d", "heron")
    one = await shared.open()
    await one._view.index.remove(list(await one._view.index.holdings()))
    stamp = one.stamp("acme")
    await one.catch_up()
    assert await found(one) == ["heron"]
    assert one.stamp("acme") != stamp
    await shared.server.delete_collection((await shared.server.get_collections()).collections[0].name)
    one._view.renew()  # as after a server's 404, which the local mode does not imitate
    await one.catch_up()
    await eventually(lambda: found(one), ["heron"])


@pytest.mark.parametrize(("status", "said"), [(401, "qdrant.api_key"), (503, "HTTP 503"), (None, "cannot be reached")])
@pytest.mark.filterwarnings("ignore:Api key is used with an insecure connection")
async def test_the_url_gets_the_key_and_no_version_check_and_its_faults_are_outages(shared, status, said):
    asked = []

    async def refuse(request):
        asked.append((request.path, request.headers.get("api-key")))
        if status is None:
            request.transport.close()
        return web.json_response({"status": {"error": "quoted text"}}, status=status or 200)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", refuse)
    async with contextlib.AsyncExitStack() as stack:
        server = await stack.enter_async_context(LoopbackServer(app, host="127.0.0.1"))
        settings = Settings.model_validate({"qdrant": {"url": str(server.make_url("")), "api_key": "k"}})
        with pytest.raises(UnreachableError, match=said) as raised:
            await stack.enter_async_context(
                open_library(settings, shared.log, shared.codec, shared.store, TOPIC, None, shared.embedder)
            )
    assert asked == [("/aliases", "k")]
    assert "quoted" not in str(raised.value)
