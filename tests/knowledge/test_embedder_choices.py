import asyncio
import base64
import shutil

import numpy as np
import pydantic
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LoopbackServer
from huggingface_hub import try_to_load_from_cache

from towpath.connectors import embedder_openai
from towpath.connectors.embedder import BUILT_IN
from towpath.errors import ProjectError, StepError, UnreachableError
from towpath.harness.knowledge.opening import embedder_for
from towpath.settings.project import Settings


def chosen(*root, **embedding):
    return embedder_for(Settings.model_validate({"embedding": embedding}), *root)


class Endpoint:
    """A text's vector is its length and 1. Rows come back in reverse."""

    def __init__(self):
        self.calls, self.headers = [], []
        self.status, self.reply, self.packed = 200, None, True

    async def answer(self, request):
        body = await request.json()
        self.calls.append(body)
        self.headers.append(dict(request.headers))
        if self.status is None:
            request.transport.close()
        vectors = [np.array([len(text), 1], "<f4") for text in body["input"]]
        rows = [
            {"index": at, "embedding": base64.b64encode(vector).decode() if self.packed else vector.tolist()}
            for at, vector in enumerate(vectors)
        ]
        return web.json_response(self.reply or {"data": rows[::-1]}, status=self.status or 200)


@pytest.fixture
async def endpoint(monkeypatch):
    monkeypatch.setattr(embedder_openai, "RETRIES", 0)
    served, app, made = Endpoint(), web.Application(), []
    app.router.add_post("/v1/embeddings", served.answer)
    async with LoopbackServer(app, host="127.0.0.1") as server:

        def embedder(**more):
            made.append(chosen(provider="openai", model="m", base_url=str(server.make_url("/v1")), **more))
            return made[-1]

        served.embedder = embedder
        yield served
        for one in made:
            await one.close()


@pytest.mark.parametrize("packed", [True, False])
async def test_callers_share_calls_to_an_endpoint_and_get_their_own_unit_vectors(endpoint, packed):
    endpoint.packed, embedder = packed, endpoint.embedder(batch=16)
    await embedder.load()
    assert (embedder.name, embedder.dimensions) == ("openai:m", 2)
    vectors = np.concatenate(await asyncio.gather(*(embedder.embed(["x" * size]) for size in range(1, 21))))
    assert [len(call["input"]) for call in endpoint.calls[1:]] == [16, 4]
    assert vectors[:, 0] / vectors[:, 1] == pytest.approx(range(1, 21))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1] * 20)


async def test_no_text_that_an_endpoint_would_refuse_is_sent(endpoint):
    embedder = endpoint.embedder(window=64, dimensions=2)
    await embedder.embed(["", "€" * 500, "half \ud83d"])
    (call,) = endpoint.calls
    assert [0 < embedder.count_tokens(text) <= 64 for text in call["input"]] == [True] * 3
    assert call["dimensions"] == 2


async def test_a_base_url_gets_its_own_key_and_nothing_from_the_environment(endpoint, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "ambient")
    await endpoint.embedder().load()
    await endpoint.embedder(api_key="own").load()
    assert "ambient" not in str(endpoint.headers)
    assert endpoint.headers[1]["Authorization"] == "Bearer own"


@pytest.mark.parametrize(
    ("status", "reply", "error"),
    [
        (None, None, UnreachableError),
        (429, None, UnreachableError),
        (503, {"error": "secret"}, UnreachableError),
        (401, {"error": "secret"}, StepError),
        (200, {"data": "secret"}, StepError),
        (200, {"data": []}, StepError),
        (200, {"data": [{"index": 0, "embedding": [0, 0]}]}, StepError),
        (200, {"data": [{"index": 0, "embedding": [1, 2, 3]}]}, StepError),
    ],
)
async def test_an_outage_is_told_from_a_refusal_and_neither_lasts(endpoint, status, reply, error):
    embedder = endpoint.embedder(dimensions=2)
    endpoint.status, endpoint.reply = status, reply
    with pytest.raises(error, match="embedding model m") as raised:
        await embedder.embed(["secret"])
    assert "secret" not in str(raised.value)
    endpoint.status, endpoint.reply = 200, None
    assert (await embedder.embed(["text"])).shape == (1, 2)


@pytest.mark.heavy
async def test_a_model_is_known_by_its_content_whether_from_the_hub_or_a_folder(embedder, tmp_path):
    (expected,) = await embedder.embed(["a canal boat"])
    (tmp_path / "model/onnx").mkdir(parents=True)
    for cached, name in (("tokenizer.json", "tokenizer.json"), (BUILT_IN.file, "onnx/model.onnx")):
        shutil.copy(
            try_to_load_from_cache(BUILT_IN.model, cached, revision=BUILT_IN.revision), tmp_path / "model" / name
        )
    hub = chosen(model=BUILT_IN.model, revision=BUILT_IN.revision, file=BUILT_IN.file)
    folder, by_first_token = chosen(tmp_path, folder="model"), chosen(tmp_path, folder="model", pooling="cls")
    likeness = [(await one.embed(["a canal boat"]))[0] @ expected for one in (hub, folder, by_first_token)]
    assert [value > 0.999 for value in likeness] == [True, True, False]
    assert hub.name == folder.name != by_first_token.name
    assert folder.dimensions == 384
    with pytest.raises(ProjectError, match="reads 600 tokens"):
        await chosen(tmp_path, folder="model", window=600).load()
    with pytest.raises(ProjectError, match="no such file"):
        await chosen(tmp_path, folder="elsewhere").load()


@pytest.mark.parametrize(
    ("embedding", "said"),
    [
        ({"provider": "openai"}, "name the `model`"),
        ({"window": 512}, "name the `model`"),
        ({"model": "m", "base_url": "http://127.0.0.1"}, "is for `provider: openai`"),
        ({"provider": "openai", "folder": "f"}, "is for `provider: local`"),
        ({"model": "m", "folder": "f"}, "not both"),
    ],
)
def test_keys_that_would_have_no_effect_are_refused(embedding, said):
    with pytest.raises(pydantic.ValidationError, match=said):
        chosen(**embedding)
