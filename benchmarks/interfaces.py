"""What a user waits for, through each interface: python -m benchmarks.interfaces CORPUS

It is the project of `towpath init` under `towpath dev`, with every default. CORPUS is JSON Lines with `text`, from
which the requests and documents are cut; no text is used twice. Each figure is a median, in milliseconds.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import statistics
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import httpx2
import psutil
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

import towpath
from benchmarks import stack
from tests.console.browser import chromium, tab
from tests.model_server import ModelServer
from tests.pipeline import TOWPATH, eventually
from tests.teams.rig import TeamModel
from towpath.local.process import Child

QUESTION, ANSWER = "How long does a refund take?", "five working days"
REQUEST_CHARS = (0, 1000, 10_000)  # before the question
DOCUMENT_CHARS = (10_000, 100_000)
RUNS = (200, 2000)
IDLE_S = 30
SOURCE = """
sources:
  tickets: {topic: tickets, format: json, results: {topic: answers, format: json}}
"""
SUB_TASKS, TOOL_ROWS, REVIEWS = (3, 30), (10, 100), (30, 300)
PLAIN = "answer: {citations: none}\nlimits: {tokens: 400000}\n"
STAFF = {
    "agents/planned.yaml": f"name: planned\nworkflow: true\n{PLAIN}",
    "agents/clerk.yaml": f"name: clerk\ntools: [own/rows]\n{PLAIN}",
    "agents/careful.yaml": "name: careful\nanswer: {citations: none, always_review: true}\n",
    "server.py": """
from mcp.server.mcpserver import MCPServer

server = MCPServer("own")


@server.tool()
def rows(job: str) -> str:
    "List a job's parcels."
    return "\\n".join(f"parcel {row} of {job} did ship" for row in range(int(job.split("-")[1])))


server.run()
""",
}
STAFF_SETTINGS = """
models: {{stub: {{provider: openai, model: stub, base_url: "{url}", api_key: stub, window: 128000}}}}
tiers: {{low: [stub], standard: [stub], high: [stub]}}
mcp: {{own: {{command: [python, server.py], tools: {{rows: read}}}}}}
"""


class StaffModel(TeamModel):
    """An answer says "did" once for each sub-task that was done, or each row that the tool gave."""

    async def _chat(self, request):
        _, asked, *later = (await request.json())["messages"]
        begins_job = asked["content"].startswith("job") and not later
        return await (ModelServer._chat(self, request) if begins_job else super()._chat(request))


class Shop:
    def __init__(self, cleanup, corpus, model_url=None):
        """With a model it also has a team, an agent with an MCP tool, and one that is always reviewed."""
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "shop"
        subprocess.run([*TOWPATH, "init", self.folder], check=True, capture_output=True)
        with (self.folder / "towpath.yaml").open("a") as settings:
            settings.write(SOURCE + (STAFF_SETTINGS.format(url=model_url) if model_url else ""))
        if model_url:
            for name, text in STAFF.items():
                (self.folder / name).write_text(text)
            self.cli("tools", "approve", "own")
        output = cleanup.enter_context((self.folder / "dev.log").open("wb"))
        self.dev = cleanup.enter_context(Child([*TOWPATH, "dev"], cwd=self.folder, output=output))
        announced = self.folder / ".towpath/endpoints.json"
        eventually(announced.exists, 300)
        found = json.loads(announced.read_text())
        self.url, self.key = found["gateway"], found["api_key"]
        self.cli("ingest", "knowledge", "--into", "policies")
        headers = {"Authorization": f"Bearer {self.key}", "A2A-Version": "1.0"}
        self._http = cleanup.enter_context(httpx2.Client(base_url=self.url, headers=headers, timeout=300))
        client = {"bootstrap.servers": found["kafka"], "log_level": 0}
        self._producer, self._consumer = Producer(client | {"linger.ms": 0}), Consumer(client | {"group.id": "timer"})
        cleanup.callback(self._consumer.close)
        partitions = self._consumer.list_topics("answers", 30).topics["answers"].partitions
        self._consumer.assign([TopicPartition("answers", one, OFFSET_END) for one in partitions])
        self._consumer.poll(2)
        self._prose, self._at = " ".join(json.loads(line)["text"] for line in corpus.read_text().splitlines()), 0

    def prose(self, chars):
        self._at += chars
        assert self._at <= len(self._prose), "the corpus is too small"
        return self._prose[self._at - chars : self._at]

    def cli(self, *words):
        done = subprocess.run([*TOWPATH, *words], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def http(self, path, body=None):
        reply = self._http.post(path, json=body) if body else self._http.get(path)
        assert reply.status_code == 200 and "error" not in reply.json(), reply.text
        return reply.json()

    def send(self, texts, agent):
        keys = {uuid.uuid4().hex: text for text in texts}
        for key, text in keys.items():
            self._producer.produce("tickets", json.dumps({"id": key, "text": text, "agent": agent}), key)
        return set(keys)

    def next_result(self):
        result = json.loads(self._consumer.poll(stack.SILENCE_LIMIT_S).value())
        assert result["status"] in ("answered", "needs_input"), result
        return result

    def on_the_topic(self, *texts, agent="support"):
        waiting = self.send(texts, agent)
        while waiting:
            waiting.discard((result := self.next_result())["id"])
        return result


async def timed(feature, size, ways, given=lambda: None, is_right=lambda _: True):
    figures = {}
    for name, way in ways.items():
        times = []
        for _ in range(3 if name in ("cli", "console") else 7):
            argument, began = given(), time.perf_counter()
            if asyncio.iscoroutine(reply := way(argument)):
                reply = await reply
            times.append(time.perf_counter() - began)
            assert is_right(reply), (feature, size, name, reply)
        figures[name] = round(1000 * statistics.median(times))
    stack.report(feature=feature, size=size, **figures)


def ways_to_ask(shop, client, page, agent):
    """Each gives the answer's text."""

    def a2a(text):
        message = {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [{"text": text}]}
        call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        task = shop.http(f"/a2a/{agent}", call)["result"]["task"]
        return (task["artifacts"][0] if "artifacts" in task else task["status"]["message"])["parts"][0]["text"]

    def chat(text):
        reply = shop.http("/v1/chat/completions", {"model": agent, "messages": [{"role": "user", "content": text}]})
        return reply["choices"][0]["message"]["content"]

    async def python(text):
        return (await (await client.submit(agent, text)).result()).text

    async def console(text):
        await show(page, "ask")
        await page.get_by_role("combobox").select_option(agent)
        await page.get_by_label("Question").fill(text)
        await page.get_by_role("button", name="Send").click()
        return await page.locator(".answer .said").first.inner_text()

    return {
        "topic": lambda text: shop.on_the_topic(text, agent=agent)["text"],
        "http": lambda text: shop.http("/v1/runs", {"agent": agent, "text": text, "wait_s": 60})["result"]["text"],
        "a2a": a2a,
        "chat": chat,
        "client": python,
        "cli": lambda text: shop.cli("ask", agent, text),
        "console": console,
    }


async def asking(shop, client, page):
    def answers(chars):
        """After other prose the agent may well say that it does not know."""
        return lambda text: bool(text) if chars else ANSWER in text

    ways = ways_to_ask(shop, client, page, "support")
    for chars in REQUEST_CHARS:
        await timed("ask", chars, ways, lambda n=chars: f"{shop.prose(n)}\n{QUESTION}".strip(), answers(chars))
        await timed("scan", chars, {"cli": lambda text: shop.cli("scan", text)}, lambda n=chars: shop.prose(n or 30))


async def acting(shop, client, page):
    def did(count):
        return lambda text: text.split().count("did") == count

    jobs = itertools.count()
    for count in SUB_TASKS:
        ways = ways_to_ask(shop, client, page, "planned")
        await timed("team", count, ways, lambda count=count: f"plan{next(jobs)} {count}", did(count))
    for count in TOOL_ROWS:
        ways = ways_to_ask(shop, client, page, "clerk")
        await timed("mcp", count, ways, lambda count=count: f"job{next(jobs)}-{count} with own__rows", did(count))

    async def answered_after(decision):
        if asyncio.iscoroutine(decision):
            await decision
        assert shop.next_result()["reviewed"]

    def waiting():
        return shop.http("/v1/reviews?limit=1")

    ways = {
        "http": lambda review: answered_after(shop.http(f"/v1/reviews/{review}/decision", {"verdict": "approved"})),
        "client": lambda review: answered_after(client.approve(review)),
        "cli": lambda review: answered_after(shop.cli("review", "approve", review)),
    }
    for count in REVIEWS:
        shop.send([f"job{next(jobs)}" for _ in range(count - waiting()["total"])], "careful")
        eventually(lambda count=count: waiting()["total"] == count)
        await timed("approve", count, ways, lambda: waiting()["reviews"][0]["id"])


async def documents(shop, *_):
    def http(text):
        shop.http("/v1/knowledge/papers/documents", {"id": uuid.uuid4().hex, "text": text})

    def cli(text):
        (file := shop.folder / f"{uuid.uuid4().hex}.txt").write_text(text)
        shop.cli("ingest", file, "--into", "papers")

    searches = {
        "http": lambda text: shop.http("/v1/knowledge/papers/search", {"text": text}),
        "cli": lambda text: shop.cli("search", "papers", text),
    }
    for chars in DOCUMENT_CHARS:
        await timed("ingest", chars, {"http": http, "cli": cli}, lambda chars=chars: shop.prose(chars))
        await timed("search", chars, searches, lambda: shop.prose(80))


async def show(page, place, ready="main h1"):
    """From a fresh load of the console."""
    await page.goto(f"#/{place}")
    await page.reload()
    await page.locator(ready).first.wait_for()


async def operating(shop, client, page):
    def ways(*words, path=None, place=None, ready="main h1"):
        found = {"cli": lambda _: shop.cli(*words)}
        found |= {"http": lambda _: shop.http(path)} if path else {}
        return found | ({"console": lambda _: show(page, place, ready)} if place is not None else {})

    def an_address_in_the_vault():
        shop.on_the_topic(f"I am {(address := f'{uuid.uuid4().hex}@example.com')}. {QUESTION}")
        return address

    for before, runs in itertools.pairwise((0, *RUNS)):
        run = shop.on_the_topic(*[QUESTION] * (runs - before))["run_id"]
        one = ways("runs", "show", run, path=f"/v1/runs/{run}/detail", place=f"runs/{run}", ready=".said")
        features = {
            "one run": one | {"client": lambda _, run=run: client.run(run).result()},
            "runs": ways("runs", "list", path="/v1/runs", place="runs", ready="tbody tr"),
            "reviews": ways("review", "list", path="/v1/reviews", place="reviews"),
            "dead letters": ways("dlq", "list", path="/v1/dead-letters", place="dead-letters"),
            "spend": ways("spend", path="/v1/spend", place="spend"),
            "status": ways("status", path="/console/api/topology", place=""),
            "audit verify": ways("audit", "verify"),
            "audit export": {"cli": lambda _: shop.cli("audit", "export", uuid.uuid4().hex)},
            "replay one": ways("replay", run),
            "eval": ways("eval"),
        }
        for feature, found in features.items():
            await timed(feature, runs, found)
        await timed("forget", runs, {"cli": lambda address: shop.cli("forget", address)}, an_address_in_the_vault)


def idle(shop, when):
    dev = psutil.Process(shop.dev.pid)
    time.sleep(10)
    family = {f"{one.name()} {one.pid}": one for one in (dev, *dev.children(recursive=True))}
    with stack.cpu_seconds(family) as spent:
        time.sleep(IDLE_S)
    shares = {name: round(100 * used / IDLE_S, 1) for name, used in spent.items() if name != "other"}
    stack.report(idle=when, percent_of_a_core=round(sum(shares.values()), 1), of=shares)


async def through_the_gateway(shop, *parts):
    async with (
        chromium() as browser,
        tab(browser, shop.url) as page,
        towpath.Client(shop.url, api_key=shop.key) as client,
    ):
        page.set_default_timeout(120_000)
        await page.goto(f"#key={shop.key}")
        await page.get_by_role("button", name="Sign out").wait_for()
        for part in parts:
            await part(shop, client, page)


async def main(corpus, parts):
    with contextlib.ExitStack() as cleanup:
        shop = Shop(cleanup, corpus)
        if "idle" in parts:
            idle(shop, "after its start")
        await through_the_gateway(shop, *(part for part in (asking, documents, operating) if part.__name__ in parts))
        if "idle" in parts:
            idle(shop, "with its gateway running")
    if "acting" in parts:
        with contextlib.ExitStack() as cleanup:
            model = cleanup.enter_context(stack.Stub(kind=StaffModel))
            await through_the_gateway(Shop(cleanup, corpus, model.url), acting)


if __name__ == "__main__":
    parser, every = argparse.ArgumentParser(description=__doc__), ("idle", "asking", "documents", "operating", "acting")
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--parts", nargs="+", choices=every, default=every)
    asyncio.run(main(**vars(parser.parse_args())))
