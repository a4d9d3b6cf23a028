import contextlib
import itertools
import json

import pytest

from tests.projects import write_project
from towpath.testing import Harness


@pytest.fixture
async def start(tmp_path):
    """Starts a project whose one agent is `shop`. It must cite only if it has `documents`, or `cites` says so."""
    numbers = itertools.count()
    async with contextlib.AsyncExitStack() as running:

        async def start(model, *, tools="", documents=None, public=False, cites=False, agent=None, **settings):
            citations = "required" if cites or documents else "none"
            agent = {"name": "shop", "answer": {"citations": citations}, **(agent or {})}
            if documents:
                agent["knowledge"] = ["policies"]
            folder = write_project(tmp_path / str(next(numbers)), agents=[agent], tools=tools, **settings)
            harness = await running.enter_async_context(Harness(folder, model=model))
            if documents:
                rows = [json.dumps({"id": name, "text": text}) for name, text in documents.items()]
                (folder / "documents.jsonl").write_text("\n".join(rows))
                await harness.ingest("documents.jsonl", into="policies", public=public)
            return harness

        yield start
