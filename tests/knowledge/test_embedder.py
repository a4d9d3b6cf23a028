import asyncio
import os
import subprocess
import sys

import pytest


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


async def test_concurrent_callers_each_get_their_own_rows_even_when_one_gives_up(embedder):
    texts = ["a canal boat", "tax law " * 400, "", "how to bake bread at home"]
    alone = [(await embedder.embed([text]))[0] for text in texts]
    quitter, *calls = [asyncio.create_task(embedder.embed([text])) for text in ["never mind", *texts]]
    await asyncio.sleep(0)
    quitter.cancel()
    for at, (vector,) in enumerate(await asyncio.gather(*calls)):
        assert [float(vector @ other) > 0.95 for other in alone] == [place == at for place in range(len(texts))]


def test_nothing_heavy_is_imported_before_it_is_used():
    code = """
import sys, towpath.harness.knowledge.files, towpath.harness.knowledge.sentences
from towpath.connectors.embedder import Embedder
Embedder()
print(*{"numpy", "onnxruntime", "qdrant_edge", "huggingface_hub", "tokenizers"} & set(sys.modules))
"""
    assert python(code).split() == []


@pytest.mark.heavy
async def test_a_cached_model_loads_offline_and_a_missing_one_is_one_line(embedder, tmp_path):
    await embedder.load()
    code = """
import asyncio
from towpath.connectors.embedder import Embedder
from towpath.errors import UnreachableError
try:
    print(asyncio.run(Embedder().embed(["text"])).shape)
except UnreachableError as error:
    print(error)
"""
    assert python(code, HF_HUB_OFFLINE="1") == "(1, 384)\n"
    (line,) = python(code, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)).splitlines()
    assert "could not be downloaded" in line
