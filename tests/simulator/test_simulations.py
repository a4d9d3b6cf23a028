"""To run other seeds: SEEDS=1000-1999 pytest tests/simulator -k storm -m 'not heavy'"""

import asyncio
import os
from dataclasses import fields, replace

import msgspec
import pytest

from tests.simulator.faults import Calm, Storm, StormWithPauses
from tests.simulator.invariants import check_all
from tests.simulator.world import AGENTS, Honest, Job, simulate
from towpath.harness.delivery.journal import Reply
from towpath.schemas.envelope import Part
from towpath.streams.moves import woken
from towpath.topology.routes import STAGES

TOOL_SETS = [(), ("look",), ("upsert",), ("charge",), ("charge",), ("charge", "upsert", "look")]
TEAMS = [  # an agent, and for each part that it hands out, that part's agent and those below it
    ("boss", "lead clerk clerk", "clerk"),
    ("lead", "clerk", "clerk", "checked"),
    ("planned", "clerk", "clerk", "clerk"),
    ("careful", "clerk", "clerk"),
    ("hasty", "clerk", "clerk"),
    ("checked",),
    ("junior",),
]


def mixed_jobs(chance):
    return [
        Job(
            f"job{number}",
            tools=chance.choice(TOOL_SETS),
            at_s=number * 0.001 + chance.choice([0, 0, 3, 8, 15]),
            conversation=chance.choice([None, None, "a", "b"]),
            ttl_s=chance.choice([None, None, None, 3, 12]),
            repeated=chance.random() < 0.2,
            conflicted=chance.random() < 0.1,
            cancel_after_s=chance.uniform(0, 8) if chance.random() < 0.15 else None,
        )
        for number in range(10)
    ]


def projected_jobs(chance):
    """Each has its keys picked in mid-turn, after a write."""
    alone = [replace(job, tools=("survey", "charge"), conversation=None) for job in mixed_jobs(chance)[:5]]
    return [*alone, Job("job5", ("survey", "charge"), agent="junior", supervised=True)]


def team_jobs(chance):
    def job(name, agent, *below, supervised=False, **facts):
        parts = [job(f"{name}.{n}", *part.split(), supervised=agent == "careful") for n, part in enumerate(below)]
        if agent == "planned":
            parts[-1].after = ("p0",)
        supervised |= agent == "junior"
        return Job(
            name,
            agent=agent,
            parts=tuple(parts),
            tools=chance.choice(TOOL_SETS[2 * supervised :]) if "tools" in AGENTS[agent] else (),
            supervised=supervised,
            approved=not supervised or chance.random() < 0.7,
            sent_back=agent == "checked" and chance.random() < 0.5,
            **facts,
        )

    return [
        job(
            f"job{number}",
            *shape,
            at_s=chance.choice([0, 0, 3, 8]),
            # A workflow tries an expired sub-task again, and a critic that expires withholds the answer.
            ttl_s=chance.choice([None, None, 8]) if shape[0] in ("careful", "hasty") else None,
            repeated=chance.random() < 0.2,
            cancel_after_s=chance.uniform(0, 10) if chance.random() < 0.25 else None,
        )
        for number, shape in enumerate(chance.sample(TEAMS, 3))
    ]


def storm(seed, sabotage=None, jobs=mixed_jobs, faults=Storm):
    try:
        return simulate(seed, jobs, faults, check_all, sabotage=sabotage)
    except AssertionError as failure:
        raise AssertionError(f"seed {seed}: {failure}") from failure


def chosen_seeds(usual="0-11"):
    first, _, last = os.environ.get("SEEDS", usual).partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.parametrize("jobs", [mixed_jobs, team_jobs, projected_jobs])
@pytest.mark.parametrize("seed", chosen_seeds())
def test_the_invariants_hold_in_a_storm(seed, jobs):
    calls = storm(seed, jobs=jobs).history.model_calls
    assert any(name.endswith(":picker") for name, *_ in calls) == (jobs is projected_jobs)


@pytest.mark.heavy
@pytest.mark.parametrize("jobs", [mixed_jobs, team_jobs])
@pytest.mark.parametrize("seed", range(12, 115))
def test_the_invariants_hold_in_more_storms(seed, jobs):
    storm(seed, jobs=jobs)


@pytest.mark.heavy
@pytest.mark.parametrize("jobs", [mixed_jobs, team_jobs])
@pytest.mark.parametrize("seed", chosen_seeds("0-5"))
def test_the_invariants_hold_through_pauses(seed, jobs):
    assert storm(seed, jobs=jobs, faults=StormWithPauses).history.pauses


@pytest.mark.parametrize("jobs", [mixed_jobs, team_jobs])
def test_a_seed_gives_the_same_history_each_time(jobs):
    first, second = storm(3, jobs=jobs), storm(3, jobs=jobs)
    assert first.history.appended == second.history.appended


TURNS = [Job("job0", ("charge",), conversation="a"), Job("job1", at_s=0.001, conversation="a")]
JOIN = [Job("job0", agent="lead", parts=(Job("job0.0", ("charge",)), Job("job0.1")))]


@pytest.mark.parametrize(
    ("layout", "jobs"),
    [
        pytest.param([STAGES], TURNS, id="one process"),
        pytest.param([(stage,) for stage in STAGES], TURNS, id="one process per stage", marks=pytest.mark.heavy),
        pytest.param([STAGES], [Job("job0", ("survey", "charge"))], id="a projection", marks=pytest.mark.heavy),
        pytest.param([STAGES], JOIN, id="a join", marks=pytest.mark.heavy),
    ],
)
def test_the_invariants_hold_for_a_kill_at_each_point(layout, jobs):
    def run(kill_at):
        return simulate(1, lambda _: jobs, lambda _: Calm(kill_at), check_all, layout=layout)

    points = run(None).faults.points
    assert points > 50
    for point in range(1, points + 1, 1 if len(layout) == 1 else 3):  # with seven processes, each run is slow
        try:
            assert any(process.dead for process in run(point).history.processes)
        except AssertionError as failure:
            raise AssertionError(f"a kill at point {point}: {failure}") from failure


class JournalThatForgets(Honest):
    def services(self, services):
        real = services.journal.begin

        async def begin(envelope):
            reply = await real(envelope)
            return Reply("go") if envelope.stage == "infer" and reply.verdict != "done" else reply

        services.journal.begin = begin
        return services


class IntentsThatAreIgnored(Honest):
    def services(self, services):
        async def intend(*_, **__):
            return Reply("go")

        services.journal.intend = intend
        return services


class AcknowledgesBeforeItWorks(Honest):
    def fetched(self, batch):
        for tenure, record in batch:
            tenure.finish(record.offset)


class DoesNotWaitForTheBroker(Honest):
    def services(self, services):
        real = services.log.send

        async def at_once():
            return 0

        def send(*arguments, **options):
            real(*arguments, **options)
            return asyncio.ensure_future(at_once())

        services.log.send = send
        return services


class JoinsOnTheFirstReport(Honest):
    def services(self, services):
        real = services.journal.reports

        async def renamed(data, name):
            message = await services.transcripts.unpack(data)
            report = msgspec.structs.replace(message.report, name=name)
            return await services.transcripts.pack(msgspec.structs.replace(message, report=report))

        async def reports(parent, names):
            found = await real(parent, names)
            return [
                one or (any(found) and await renamed(max(found), name)) for name, one in zip(names, found, strict=True)
            ]

        services.journal.reports = reports
        return services


class IgnoresARejection(Honest):
    def services(self, services):
        class Lax(type(services.tool_calls)):
            async def make(self, envelope, index, call, grant, decision, *, may_start):
                return await super().make(envelope, index, call, grant, Part(kind="approved"), may_start=may_start)

        return replace(services, tool_calls=Lax(*(getattr(services.tool_calls, one.name) for one in fields(Lax))))


@pytest.mark.parametrize(
    ("sabotage", "jobs", "complaint"),
    [
        (JournalThatForgets, mixed_jobs, "asked again|repeated by sound workers"),
        (IntentsThatAreIgnored, mixed_jobs, "charged twice"),
        (AcknowledgesBeforeItWorks, mixed_jobs, "lost"),
        (DoesNotWaitForTheBroker, mixed_jobs, "lost|unaudited"),
        (JoinsOnTheFirstReport, team_jobs, "joined wrongly"),
        (IgnoresARejection, team_jobs, "ran unapproved"),
    ],
)
def test_the_simulator_catches_a_broken_product_and_names_the_seed(sabotage, jobs, complaint):
    with pytest.raises(AssertionError, match=rf"seed \d+: .*({complaint})"):
        for seed in range(100):
            storm(seed, sabotage(), jobs)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "broken", "complaint"),
    [
        ("towpath.harness.delivery.journal.scopes_of", lambda task: "agent:none", "went on while"),
        ("towpath.streams.moves.woken", lambda parked, now: _with_its_clock_running(parked, now), "ended as|joined"),
    ],
)
def test_the_simulator_catches_a_pause_that_holds_nothing_or_stops_no_clock(monkeypatch, name, broken, complaint):
    monkeypatch.setattr(name, broken)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(20):
            storm(seed, faults=StormWithPauses)


def _with_its_clock_running(parked, now):
    moved = woken(parked, now)
    since_admission = parked.task.admitted_at + parked.task.ttl_ms
    return msgspec.structs.replace(moved, deadline=since_admission) if parked.waits_for == "pause" else moved
