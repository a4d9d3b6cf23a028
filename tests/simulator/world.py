"""The brokers, the group coordinator, the model, the tools and an operator, and the history that they write."""

import asyncio
import contextlib
import contextvars
import json
import random
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import fakeredis

from tests.simulator import replies
from tests.simulator.loop import VirtualLoop
from tests.simulator.process import Process, current
from towpath import ToolContext, tool
from towpath.agents.definition import Agent
from towpath.agents.teams import members_of
from towpath.errors import ProjectError, RetryLaterError
from towpath.harness.grounding.shapes import load_shape
from towpath.harness.teams.delegates import delegate_tool, tool_name
from towpath.project import Project
from towpath.prompts.shipped import shipped_prompt
from towpath.service import reviews, runs
from towpath.settings.project import Settings
from towpath.testing import FunctionModel
from towpath.testing.harness import memory_backend
from towpath.topology.routes import STAGES

START_MS = 1_800_000_000_000
SESSION_S = 6
LIMIT_S = 400
PROMPT = shipped_prompt("default")
LAYOUTS = [[STAGES], [STAGES] * 2, [STAGES] * 3, [STAGES, ("infer", "tool"), ("sanitize", "audit")]]
WORK = {"tools": ("look", "upsert", "charge", "survey")}
AGENTS = {
    "clerk": WORK,
    "junior": WORK | {"authority": "supervised"},
    "checked": WORK | {"critic": True},
    "lead": WORK | {"delegates": ("clerk", "checked")},
    "boss": {"delegates": ("lead", "clerk"), "limits": {"tokens": 400_000}},
    "careful": {"delegates": ("clerk",), "authority": "supervised"},
    "hasty": {"delegates": ("clerk",), "delegation": {"block": 2}},
    "planned": {"workflow": {"executors": ("clerk",)}, "limits": {"tokens": 400_000}},
}


@dataclass
class Job:
    name: str
    tools: tuple = ()
    at_s: float = 0.0
    conversation: str | None = None
    ttl_s: float | None = None
    repeated: bool = False
    conflicted: bool = False
    cancel_after_s: float | None = None
    agent: str = "clerk"
    parts: tuple = ()  # the jobs that it hands out
    after: tuple = ()  # the parts of its plan that come first
    sent_back: bool = False  # by its critic, once
    supervised: bool = False  # its agent is, or one above it
    approved: bool = True  # what a person will say to its calls

    @property
    def family(self):
        return [self, *(job for part in self.parts for job in part.family)]


@dataclass
class History:
    jobs: list
    model_calls: list = field(default_factory=list)  # job, turn, process, whether a reply was already out
    effects: list = field(default_factory=list)  # job, tool, idempotency key
    appended: list = field(default_factory=list)  # records, in the order in which the broker took them
    cancelled: set = field(default_factory=set)  # jobs whose cancel was accepted
    approvals: set = field(default_factory=set)  # job and tool
    unapproved: list = field(default_factory=list)  # effects of supervised jobs that nobody had yet approved
    pauses: list = field(default_factory=list)  # kind, name, from when and until when
    calls_begun: list = field(default_factory=list)  # of models and tools: job, time and process
    broken: list = field(default_factory=list)
    processes: list = field(default_factory=list)
    _outputs: bytearray = field(default_factory=bytearray)

    def sent(self, topic, value):
        self._outputs += value or b""

    def is_out(self, mark):
        return mark.encode() in self._outputs


class Honest:
    """Subclasses break the product on purpose, to show that the checks notice."""

    def services(self, services):
        return services

    def fetched(self, batch):
        pass


async def _act(context, job, name):
    process = current.get()
    world = process.world
    world.acting.append((job, process))
    world.history.calls_begun.append((job, asyncio.get_running_loop().time(), process))
    try:
        await process.point(world.faults.delay())
        world.history.effects.append((job, name, context.idempotency_key))
        if (
            world.all_jobs[job].supervised
            and name not in ("look", "survey")
            and (job, name) not in world.history.approvals
        ):
            world.history.unapproved.append((job, name))
        await process.point(world.chance.uniform(0, 1))
    finally:
        world.acting.remove((job, process))
    return f"{name} acted on {job}"


@tool(effect="read")
async def look(context: ToolContext, job: str):
    return await _act(context, job, "look")


@tool(effect="read")
async def survey(context: ToolContext, job: str):
    said = await _act(context, job, "survey")
    return [dict.fromkeys(("name", "a", "b", "c", "d", "e", "f"), said)] * 30


@tool(effect="write", idempotent=True)
async def upsert(context: ToolContext, job: str):
    return await _act(context, job, "upsert")


@tool(effect="write")
async def charge(context: ToolContext, job: str):
    return await _act(context, job, "charge")


class World:
    def __init__(self, chance, jobs, faults, layout, sabotage):
        self.chance, self.faults, self.layout, self.sabotage = chance, faults, layout, sabotage
        self.history = History(jobs)
        self.jobs = {job.name: job for job in jobs}
        self.all_jobs = {one.name: one for job in jobs for one in job.family}
        self.model = FunctionModel(self._reply)
        self.committed, self.acting, self.members = {}, [], []
        self.busy = False
        self.changed = {stage: asyncio.Event() for stage in STAGES}
        self.prefix = "towpath"
        self.project = _project(chance, {job.agent for job in self.all_jobs.values()}, faults.TTL_S)
        self._chores = []

    def now_ms(self):
        return START_MS + int(asyncio.get_running_loop().time() * 1000)

    async def run(self):
        loop = asyncio.get_running_loop()
        loop.set_task_factory(_tracked)
        self.redis = fakeredis.FakeServer()
        self.backend = await memory_backend(self.project.settings, self.redis)
        self.log, self.topology = self.backend.log, self.backend.topology
        self._readers = {topic: stage for stage in STAGES for topic in self.topology.inputs(stage)}
        for stages in self.layout:
            self._spawn(stages)
        self._later(self._operate())
        await asyncio.sleep(0.5)
        self.busy = True
        await asyncio.gather(self.faults.rage(self), *map(self._produce, self.jobs.values()))
        while loop.time() < LIMIT_S and not await self.is_quiet():
            await asyncio.sleep(1)
        self.busy = False
        for process in self.history.processes:
            if process.worker:
                process.worker.draining = True

    async def is_quiet(self):
        ends = {(topic, n): len(records) for topic in self._readers for n, records in enumerate(self.log.topics[topic])}
        unread = any(self.committed.get(key, 0) < end for key, end in ends.items())
        working = any(
            not p.dead and (not p.thawed.is_set() or (p.worker and p.worker.running)) for p in self.history.processes
        )
        return not unread and not working and not await self.open_keys()

    async def open_keys(self):
        found = await self.backend.store.command("KEYS", "*")
        kinds = b"active", b"timers", b"turns", b"cancels", b"children", b"held", b"resuming", b"backlog"
        return [key for key in found if key.split(b":")[1] in kinds]

    def append(self, topic, partition, key, value, headers=()):
        copies = 2 if topic in self.topology.stage_topics.values() and self.faults.duplicates() else 1
        for _ in range(copies):
            self.log.send(topic, key, value, partition=partition, headers=headers)
        record = self.log.topics[topic][partition][-1]
        self.history.appended.append(record)
        if topic in self._readers:
            self._notify(self._readers[topic])
        return record.offset

    def rebalance(self, shuffle=False):
        if shuffle:
            self.chance.shuffle(self.members)
        for stage in STAGES:
            members = [one for one in self.members if stage in one.stages and one.worker]
            keys = [(t, n) for t in self.topology.inputs(stage) for n in range(len(self.log.topics[t]))]
            shares = {member: keys[index :: len(members)] for index, member in enumerate(members)}
            for process in self.history.processes:  # every revocation comes before any assignment
                if stage in process.stages:
                    process.assign(stage, [key for key in process.tenures[stage] if key in shares.get(process, ())])
            for member, share in shares.items():
                member.assign(stage, share)
            self._notify(stage)

    def lost(self, process):
        async def replace_it():
            await asyncio.sleep(self.chance.uniform(0.5, 2))
            self._spawn(process.stages)
            await asyncio.sleep(self.chance.uniform(0, SESSION_S))
            self.members.remove(process)
            self.rebalance()

        self._later(replace_it())

    def frozen(self, process, seconds):
        async def evict_then_thaw():
            await asyncio.sleep(min(seconds, SESSION_S))
            if seconds > SESSION_S:
                self.members.remove(process)
                self.rebalance()
                await asyncio.sleep(seconds - SESSION_S)
                self.members.append(process)
            process.thawed.set()
            self.rebalance()

        self._later(evict_then_thaw())

    def _spawn(self, stages):
        process = Process(self, stages)
        self.members.append(process)
        self.history.processes.append(process)

    def _later(self, work):
        self._chores.append(asyncio.get_running_loop().create_task(work, context=_OUTSIDE.copy()))

    def _notify(self, stage):
        self.changed[stage].set()
        self.changed[stage] = asyncio.Event()

    async def _produce(self, job):
        def send(text):
            fields = {"id": job.name, "text": text, "conversation": job.conversation, "ttl_s": job.ttl_s}
            fields["agent"] = job.agent
            key = (job.conversation or job.name).encode()
            self.append("in", self.log.partition_for("in", key), key, json.dumps(fields).encode())

        await asyncio.sleep(job.at_s)
        send(job.name)
        if job.repeated:
            await asyncio.sleep(self.chance.uniform(0, 5))
            send(job.name)
        if job.cancel_after_s is not None:
            await asyncio.sleep(job.cancel_after_s)
            for run in await runs.latest(self.backend, lambda run: run.id == job.name):
                if await runs.cancel(self.backend, run.run_id):
                    self.history.cancelled.add(job.name)
        if job.conflicted:
            while not await runs.latest(self.backend, lambda run: run.id == job.name):
                await asyncio.sleep(1)
            send("something else")

    async def _reply(self, request):
        process, (name, turn, write) = current.get(), replies.to(request, self.all_jobs)
        self.history.calls_begun.append((name.partition(":")[0], asyncio.get_running_loop().time(), process))
        await process.point()
        if self.faults.provider_is_down():
            raise RetryLaterError("down")
        mark = f"reply to {name}/{turn} number "
        self.history.model_calls.append((name, turn, process, self.history.is_out(mark)))
        mark += f"{len(self.history.model_calls)};"
        if name in self.jobs or self.chance.random() < 0.3:
            await process.point(self.chance.uniform(0, 2))
        else:  # on the second, so that children finish together
            await process.point(1 - asyncio.get_running_loop().time() % 1)
        return write(mark)

    async def _operate(self):
        """Looks up what really happened to each call in doubt, as a careful person would."""
        while True:
            await asyncio.sleep(2)
            for key in await self.backend.store.command("ZRANGE", "towpath:timers", 0, -1):
                await self._decide(key.decode())
                for doubt in await runs.calls_in_doubt(self.backend, key.decode()):
                    job = json.loads(doubt.call.text)["job"]
                    if any(name == job and not process.dead for name, process in self.acting):
                        continue
                    acted = any(effect[2] == doubt.idempotency_key for effect in self.history.effects)
                    outcome = f"{doubt.call.name} acted on {job}" if acted else None
                    try:
                        await runs.resolve(self.backend, key.decode(), outcome, doubt.number)
                    except ProjectError:
                        break

    async def _decide(self, run_id):
        """One call at a time, so that a run is woken while others of its calls are still undecided."""
        for review in (await reviews.of_run(self.backend, run_id))[:1]:
            job = self.all_jobs[json.loads(review.subject.text)["job"]]
            if job.approved:
                self.history.approvals.add((job.name, review.subject.name))
            with contextlib.suppress(ProjectError):  # it has ended meanwhile
                verdict = "approved" if job.approved else "rejected"
                await reviews.decide(self.backend, review, verdict, "ops", now_ms=self.now_ms())


_OUTSIDE = contextvars.Context()


def _tracked(loop, coroutine, context=None):
    task = asyncio.Task(coroutine, loop=loop, context=context)
    if process := (context.get(current) if context is not None else current.get()):
        process.tasks[task] = None
        task.add_done_callback(process.tasks.pop)
        if process.dead:
            task.cancel()
    return task


def _project(chance, names, ttl_s):
    settings = Settings.model_validate(
        {
            "models": {"main": {"provider": "openai"}},
            "pii": {"names": False},
            "tiers": {"standard": ["main"]},
            "sources": {"jobs": {"topic": "in", "format": "json", "results": {"topic": "out"}}},
            "stages": {stage: {"partitions": 2, "concurrency": chance.choice([3, 100, 100])} for stage in STAGES},
            "delivery": {"max_active_runs": chance.choice([4, 100])},
        }
    )
    tools = {one.name: one for one in (look, upsert, charge, survey)}
    names = {"clerk"} if names == {"clerk"} else AGENTS  # each costs time at every start of a process
    usual = {"authority": "autonomous", "answer": {"citations": "none"}}
    chosen = {name: keys | {"limits": {"ttl": ttl_s} | keys.get("limits", {})} for name, keys in AGENTS.items()}
    agents = {name: Agent(name=name, **usual | keys) for name, keys in chosen.items() if name in names}
    tools |= {tool_name(name): delegate_tool(agent) for name, agent in agents.items()}
    agents |= {one.name: one for agent in agents.values() for one in members_of(agent, settings.tiers)}
    prompts = {name: shipped_prompt(one.archetype) if one.archetype else PROMPT for name, one in agents.items()}
    shapes = {name: load_shape(one.output, Path()) for name, one in agents.items() if one.output}
    return Project(Path(), settings, agents, prompts, tools, shapes)


def simulate(seed, jobs, faults, check, *, layout=None, sabotage=None):
    """`jobs` and `faults` are made from the seed's randomness. `check` is awaited with the world at its end."""
    chance = random.Random(seed)
    loop = VirtualLoop()

    async def run():
        world = World(chance, jobs(chance), faults(chance), layout or chance.choice(LAYOUTS), sabotage or Honest())
        await world.run()
        await check(world)
        return world

    # Keys expire by Redis's own clock, which must be the virtual one too.
    clock = SimpleNamespace(time=lambda: START_MS / 1000 + loop.time())
    secret = mock.patch("secrets.token_hex", lambda size: f"{seed:0{size}}")
    with mock.patch("fakeredis._socket._base.time", clock), secret, asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(run())
