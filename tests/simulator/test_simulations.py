"""To run other seeds: SEEDS=1000-1999 pytest tests/simulator -k storm -m 'not heavy'"""

import asyncio
import os

import pytest

from tests.simulator.faults import Calm, Storm
from tests.simulator.invariants import check_all
from tests.simulator.world import Honest, Job, simulate
from towpath.harness.delivery.journal import Reply
from towpath.topology.routes import STAGES

TOOL_SETS = [(), ("look",), ("upsert",), ("charge",), ("charge",), ("charge", "upsert", "look")]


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


def storm(seed, sabotage=None):
    try:
        return simulate(seed, mixed_jobs, Storm, check_all, sabotage=sabotage)
    except AssertionError as failure:
        raise AssertionError(f"seed {seed}: {failure}") from failure


def chosen_seeds():
    first, _, last = os.environ.get("SEEDS", "0-29").partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.parametrize("seed", chosen_seeds())
def test_the_invariants_hold_in_a_storm(seed):
    storm(seed)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(30, 300))
def test_the_invariants_hold_in_more_storms(seed):
    storm(seed)


def test_a_seed_gives_the_same_history_each_time():
    first, second = storm(3), storm(3)
    assert first.history.appended == second.history.appended


@pytest.mark.parametrize(
    "layout",
    [
        pytest.param([STAGES], id="one process"),
        pytest.param([(stage,) for stage in STAGES], id="one process per stage", marks=pytest.mark.heavy),
    ],
)
def test_the_invariants_hold_for_a_kill_at_each_point(layout):
    def run(kill_at):
        jobs = [Job("job0", ("charge",), conversation="a"), Job("job1", at_s=0.001, conversation="a")]
        return simulate(1, lambda _: jobs, lambda _: Calm(kill_at), check_all, layout=layout)

    points = run(None).faults.points
    assert points > 50
    for point in range(1, points + 1):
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


@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [
        (JournalThatForgets, "asked again|repeated by sound workers"),
        (IntentsThatAreIgnored, "charged twice"),
        (AcknowledgesBeforeItWorks, "lost"),
        (DoesNotWaitForTheBroker, "lost|unaudited"),
    ],
)
def test_the_simulator_catches_a_broken_product_and_names_the_seed(sabotage, complaint):
    with pytest.raises(AssertionError, match=rf"seed \d+: .*({complaint})"):
        for seed in range(100):
            storm(seed, sabotage())
