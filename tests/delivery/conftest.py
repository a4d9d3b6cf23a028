import contextlib

import pytest

from tests.projects import write_project
from towpath.errors import StepError
from towpath.testing import Harness

# Each tool appends its idempotency key to calls.log, then raises what the file NAME.fault names, if there is one.
TOOLS = """
import builtins
from pathlib import Path

from towpath import ToolContext, tool

HERE = Path(__file__).parent


def act(context, name):
    with (HERE / "calls.log").open("a") as log:
        log.write(f"{name} {context.idempotency_key}\\n")
    if (HERE / f"{name}.fault").exists():
        raise getattr(builtins, (HERE / f"{name}.fault").read_text())()
    return f"{name} is done"


@tool(effect="write")
async def pay(context: ToolContext) -> str:
    return act(context, "pay")


@tool(effect="write")
async def notify(context: ToolContext) -> str:
    return act(context, "notify")


@tool(effect="write", idempotent=True)
async def upsert(context: ToolContext) -> str:
    return act(context, "upsert")
"""
AGENT = {
    "name": "clerk",
    "authority": "autonomous",
    "tools": ["pay", "notify", "upsert"],
    "answer": {"citations": "none"},
}
SOURCES = {
    "default": {"topic": "in", "format": "json", "results": {"topic": "out"}},
    "other": {"topic": "other.in", "format": "json", "tenant": "other", "results": {"topic": "other.out"}},
}


class Office(Harness):
    def tool_calls(self):
        log = self.project.root / "calls.log"
        return [tuple(line.split()) for line in log.read_text().splitlines()] if log.exists() else []

    def break_tool(self, name, error):
        (self.project.root / f"{name}.fault").write_text(error)

    def mend_tool(self, name):
        (self.project.root / f"{name}.fault").unlink()

    @contextlib.contextmanager
    def failing_after_tools(self):
        transcripts, extended = self.services.transcripts, self.services.transcripts.extended

        async def fails(envelope, message):
            if envelope.stage == "tool":
                raise StepError("blob_corrupt", "a fault after the call")
            return await extended(envelope, message)

        transcripts.extended = fails
        yield
        transcripts.extended = extended

    async def statuses(self):
        return {result.id: result.status for result in await self.results()}


@pytest.fixture
async def office(tmp_path):
    """Opens an in-process project with tools that write. Takes a model, and settings."""
    async with contextlib.AsyncExitStack() as cleanup:

        async def make(model, **settings):
            folder = write_project(tmp_path, agents=[AGENT], tools=TOOLS, **{"sources": SOURCES} | settings)
            return await cleanup.enter_async_context(Office(folder, model=model))

        yield make
