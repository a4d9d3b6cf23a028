import asyncio
import json
from datetime import date

import pytest

from tests.models.workers import PRICED, REPLY, Provider, Workers, now_ms, virtual
from tests.projects import UNREACHED_MODEL
from tests.stages.conftest import start as start
from towpath.errors import ProjectError, StepError
from towpath.harness.models.spend import DAY_MS, Counts, day_of, read_spend, read_standings
from towpath.schemas.envelope import Task, Usage
from towpath.service import dlq
from towpath.settings.spending import Budget
from towpath.testing import FunctionModel

CENT = 10_000


def spent(workers, since=date(2027, 1, 1)):
    return read_spend(workers.stores[0], since, now_ms())


@virtual
async def test_spend_is_summed_over_workers_by_tenant_agent_model_and_day():
    workers = Workers({"main": Provider()}, count=2, each=PRICED, chores=False)
    await workers.backlog(3)
    await asyncio.sleep(DAY_MS / 1000)
    await workers.ask(tenant="bolt", agent="shop/summariser")
    for worker in workers.all:
        await worker.close()

    today = {("bolt", "shop", "main"): Counts(1, 100, 100, 0, CENT)}
    assert await spent(workers) == today | {("acme", "shop", "main"): Counts(3, 300, 300, 0, 3 * CENT)}
    assert await spent(workers, day_of(now_ms())) == today


@pytest.mark.parametrize("interrupted", [False, True])
@virtual
async def test_a_flush_whose_reply_is_lost_counts_once(interrupted):
    workers = Workers({"main": Provider()}, each=PRICED, chores=False)
    await workers.ask()
    workers.stores[0].loses_replies = 1
    flush = asyncio.create_task(workers.all[0].close())
    await asyncio.sleep(0.01)
    if interrupted:
        flush.cancel()
    await workers.ask()
    await workers.all[0].close()
    assert [counts.cost_micros for counts in (await spent(workers)).values()] == [2 * CENT]


@virtual
async def test_a_flood_on_three_workers_passes_a_budget_by_less_than_one_call():
    main = Provider(latency_s=3)
    workers = Workers({"main": main}, count=3, each=PRICED, budgets={"all": {"dollars": 0.205}})
    outcomes = await workers.backlog(45)
    assert len(main.times) == 21
    assert [outcome.code for outcome in outcomes if isinstance(outcome, Exception)] == ["budget_spent"] * 24


@virtual
async def test_a_budget_stops_only_what_it_covers_and_only_for_its_period():
    budgets = {"acme": {"dollars": 0.02, "per": "day", "tenant": "acme"}, "dear": {"dollars": 0.01, "model": "main"}}
    workers = Workers({"main": Provider(), "spare": Provider()}, each=PRICED, budgets=budgets, chores=False)
    assert [(await workers.ask()).model for _ in range(2)] == ["main", "spare"]
    with pytest.raises(StepError, match="budget `acme`"):
        await workers.ask()
    await workers.ask(tenant="bolt")
    await asyncio.sleep(DAY_MS / 1000)
    assert (await workers.ask()).model == "spare"


@virtual
async def test_what_is_charged_elsewhere_counts_on_every_worker():
    workers = Workers({"main": Provider()}, count=2, each=PRICED, budgets={"all": {"dollars": 1}})
    task = Task(run_id="r", request_id="r", tenant="acme", agent="shop", source="s", position="")
    assert workers.all[1].can_pay(task, "main")
    workers.all[0].charge(task, "main", Usage(cost_micros=100 * CENT))
    await asyncio.sleep(2.1)
    assert not workers.all[1].can_pay(task, "main")


@virtual
async def test_the_claims_of_a_dead_worker_lapse():
    main = Provider(latency_s=1000)
    workers = Workers({"main": main}, count=2, each=PRICED, budgets={"all": {"dollars": 0.01}}, chores=False)
    abandoned = asyncio.create_task(workers.ask())
    await asyncio.sleep(1)
    main.latency_s = 0
    await workers.run(worker=1)
    assert 30 <= main.times[1] < 32
    abandoned.cancel()


@virtual
async def test_the_burn_rate_alert_comes_once_when_the_projection_passes_80_percent(caplog):
    workers = Workers({"main": Provider()}, count=2, each=PRICED, budgets={"daily": {"dollars": 0.1, "per": "day"}})
    for calls, alerts in ((3, 0), (2, 1), (2, 1)):  # at noon, so the day is on course for twice as much
        await workers.backlog(calls)
        await asyncio.sleep(2.1)
        assert caplog.text.count("budget `daily` is on course") == alerts
    [standing] = await read_standings(workers.stores[0], workers.settings.budgets, now_ms())
    assert (standing.spent_micros, standing.is_burning) == (7 * CENT, True)


@pytest.mark.parametrize(
    ("price", "scope", "problem"),
    [
        ({}, {}, "has no price"),
        (PRICED, {"tenant": "acne"}, "unknown tenant"),
        (PRICED, {"model": "x"}, "unknown model"),
    ],
)
async def test_a_budget_that_could_never_run_out_is_refused(start, price, scope, problem):
    with pytest.raises(ProjectError, match=problem):
        await start(Provider(), models={"main": UNREACHED_MODEL | price}, budgets={"b": {"dollars": 1} | scope})


async def test_a_spent_budget_fails_the_run_which_can_be_redriven_once_it_is_raised(start):
    models = {"main": UNREACHED_MODEL | PRICED}
    harness = await start(FunctionModel(lambda _: REPLY), models=models, budgets={"b": {"dollars": 0.01}})
    await harness.ask("shop", "One")
    result = await harness.ask("shop", "Two")
    assert (result.status, result.error.code, result.error.retryable) == ("failed", "budget_spent", True)

    dispatcher = harness.services.dispatcher
    dispatcher.settings = dispatcher.settings.model_copy(update={"budgets": {"b": Budget(dollars=1)}})
    await dlq.redrive(harness.backend, await harness.dead_letters())
    await harness.settle()
    assert [(one.status, one.attempt) for one in await harness.results() if one.id == result.id][-1] == ("answered", 2)


@pytest.mark.heavy
def test_the_command_shows_what_a_worker_spent_on_real_servers(pipeline, model):
    main = {"provider": "openai", "model": "test", "base_url": model.url, "tokens_per_minute": 600_000} | PRICED
    p = pipeline(models={"main": main}, budgets={"all": {"dollars": 0.01}}, response_cache={"keep": "1h"})
    worker = p.start_worker()
    for count, text in enumerate(["one", "one", "two", "three"], 1):
        p.send(f"job{count}", text=text)
        results = p.results(count)
    assert results["job4"]["error"]["code"] == "budget_spent"
    assert worker.stop() == 0

    total, budget = map(json.loads, p.cli("spend", "--by", "agent", "--json").stdout.splitlines())
    assert total == {"agent": "clerk", **Counts(2, 200, 20, 0, 11_000, 1)._asdict()}
    assert (budget["spent_micros"], budget["state"]) == (11_000, "spent")
    shown = p.cli("spend").stdout
    print(shown)
    assert "$0.0110 in all" in shown
