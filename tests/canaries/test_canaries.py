import json

import pytest

from tests.canaries.conftest import priced, write_prompt
from tests.projects import UNREACHED_MODEL
from towpath.errors import ProjectError
from towpath.harness.models.canary_book import CanaryBook
from towpath.schemas.envelope import Ending, Envelope, Task, Usage
from towpath.schemas.records import AuditRecord
from towpath.service import reviews
from towpath.service.reading import values

HOURS = 3600


def task_of(number, conversation="", **fields):
    names = {"request_id": "r", "tenant": "t", "agent": "shop", "source": "s", "position": "p"}
    return Task(run_id=f"run{number}", conversation_key=conversation, **names, **fields)


async def observed(shop, side, count, *, status="answered", confidence=0.9, cost=100, took_s=10, conversation=""):
    """Runs that end so, in the canary's present step."""
    canary = (await CanaryBook(shop.backend.store).latest())["shop"]
    for number in range(count):
        began = shop.harness.clock.now_ms() - took_s * 1000
        task = task_of(f"{status}{number}", conversation, canary=canary.arm(side, canary.last.share), admitted_at=began)
        envelope = Envelope(task=task, stage="audit", usage=Usage(cost_micros=cost))
        await shop.harness.services.canaries.observe(envelope, Ending(status=status, confidence=confidence))


async def audited(shop):
    records = [one async for one in values(shop.backend, shop.backend.topology.audit_log, AuditRecord)]
    changes = sorted((one for one in records if one.kind == "canary"), key=lambda one: one.run_id)
    events = [json.loads(one.messages[0].text)["history"][-1] for one in changes]
    return [(event["state"], event["share"], event["by"]) for event in events]


async def at_full_share(shop, **candidate):
    await shop.start(**candidate)
    await shop.promote(force=True)
    return await shop.promote(force=True)


async def test_the_share_grows_and_no_conversation_leaves_the_candidate(shop):
    services = (await shop.open()).harness.services
    usual = services.briefings.current["shop"]

    def on_candidate(turn):
        tasks = (task_of(f"{turn}-{number}", f"c{number}") for number in range(4000))
        return {task.conversation_key for task in tasks if services.canaries.arm_for(task, usual).setup != usual}

    await shop.start(prompt="clerk@2")
    few = on_candidate(1)
    assert 120 < len(few) < 280 and on_candidate(2) == few
    await shop.promote(force=True)
    more = on_candidate(3)
    assert 850 < len(more) < 1150 and more > few
    await shop.promote(force=True)
    assert len(on_candidate(4)) == 4000
    await shop.roll_back()
    assert not on_candidate(5)
    steps = [("running", share, "ann") for share in (5, 25, 100)]
    assert await audited(shop) == [*steps, ("rolled_back", 100, "ann")]


async def test_runs_get_their_arms_prompt_and_are_counted_on_it(shop):
    await (await shop.open()).start(prompt="clerk@2")
    await shop.promote(force=True)
    first = await shop.answers(50)
    assert set(first) == {"main 1", "main 2"} and await shop.answers(50) == first
    status = await shop.status()
    assert [status[side]["conversations"] for side in ("control", "candidate")] == [
        first.count("main 1"),
        first.count("main 2"),
    ]
    assert status["control"]["accuracy"] == 1 and status["control"]["cost"] > 0


async def test_a_run_counts_once_and_a_conversation_as_its_mean(shop):
    await (await shop.open()).start(prompt="clerk@2")
    for _ in range(2):
        await observed(shop, "candidate", 3, conversation="c")
    await observed(shop, "candidate", 1, status="failed", conversation="c")
    await observed(shop, "candidate", 1, status="cancelled", conversation="d")
    book = CanaryBook(shop.backend.store)
    tally = (await book.comparison((await book.latest())["shop"])).candidate
    assert tally["accuracy"] == pytest.approx((1, 0.75, 0.75**2)) and tally["failures"].mean == pytest.approx(0.25)


@pytest.mark.parametrize(("verdict", "accuracy"), [("approved", 1), ("corrected", 0), ("rejected", 0)])
async def test_a_reviewers_verdict_counts_and_the_wait_for_it_does_not(shop, verdict, accuracy):
    await shop.open({"answer": {"citations": "none", "always_review": True}})
    await at_full_share(shop, prompt="clerk@2")
    shop.harness.submit("shop", "Hello?")
    await shop.harness.settle()
    await reviews.decide(shop.backend, (await reviews.waiting(shop.backend))[0], verdict, "bo", "Other.")
    await shop.harness.settle()
    candidate = (await shop.status())["candidate"]
    assert candidate["accuracy"] == accuracy and "latency" not in candidate


@pytest.mark.parametrize(
    ("worse", "named"),
    [
        ({"status": "needs_input"}, "accuracy: 0 is under 95%"),
        ({"confidence": 0.8}, "confidence: 0.8 is under 95%"),
        ({"took_s": 12}, "latency: 12.* is over 110%"),
        ({"cost": 106}, "cost: 0.000106 is over 105%"),
    ],
)
async def test_promotion_names_the_criterion_that_is_not_met(shop, worse, named):
    await (await shop.open(canary={"sample": 3})).start(model="dear")
    await observed(shop, "control", 3)
    await observed(shop, "candidate", 3, **worse)
    await shop.harness.advance(48 * HOURS)
    with pytest.raises(ProjectError, match=f"stays at 5%.*\n{named}[^\n]*$"):
        await shop.promote()
    assert "forced past" in (await shop.promote(force=True))["why"]


async def test_each_share_needs_its_own_time_and_sample(shop):
    await (await shop.open(canary={"sample": 3})).start(model="dear")
    await observed(shop, "control", 3)
    await observed(shop, "candidate", 3, cost=105)
    await shop.harness.advance(47 * HOURS)
    with pytest.raises(ProjectError, match=r"wait: 47\.00 of 48\.00 hours"):
        await shop.promote()
    await shop.harness.advance(HOURS)
    promoted = await shop.promote()
    assert promoted["share"] == 25
    assert [line.partition(":")[0] for line in promoted["unmet"]] == ["wait", "sample", "sample"]


@pytest.mark.parametrize("worse", [{"status": "failed"}, {"confidence": 0.6}])
async def test_a_regression_is_rolled_back_even_with_all_the_traffic(shop, worse):
    await (await shop.open()).start(model="dear")
    await shop.promote(force=True)
    await observed(shop, "control", 30)
    await shop.promote(force=True)
    assert await shop.answer() == "dear 1"
    await observed(shop, "candidate", 30, **worse)
    await shop.harness.settle()
    assert await shop.answer() == "main 1"
    assert ("confidence" if "confidence" in worse else "accuracy") in (await shop.status())["why"]
    assert (await audited(shop))[-1] == ("rolled_back", 100, "a worker")


async def test_one_conversation_that_keeps_failing_rolls_nothing_back(shop):
    await (await shop.open()).start(model="dear")
    await observed(shop, "control", 30)
    await observed(shop, "candidate", 20)
    await observed(shop, "candidate", 60, status="failed", conversation="stuck")
    await shop.harness.settle()
    assert (await shop.status())["state"] == "running"


@pytest.mark.parametrize(
    ("candidate", "told", "agent", "settings", "answer"),
    [
        ({"prompt": "clerk@2"}, "set `prompt: clerk@2`", {"prompt": "clerk@2"}, {}, "main 2"),
        (
            {"model": "dear"},
            "add `dear: [dear]` under `tiers` in towpath.yaml, and set `model: dear`",
            {"model": "dear"},
            {"tiers": {"standard": ["main"], "dear": ["dear"]}},
            "dear 1",
        ),
    ],
)
async def test_the_edit_that_it_names_ends_the_canary(shop, candidate, told, agent, settings, answer):
    assert told in (await at_full_share(await shop.open(), **candidate))["edit"]
    assert await shop.answer() == answer
    await shop.change(agent, **settings)
    assert await shop.answer() == answer
    assert (await shop.status())["state"] == "adopted"


async def test_files_that_change_midway_win_at_once_and_then_end_it(shop):
    await at_full_share(await shop.open(), prompt="clerk@2")
    write_prompt(shop.folder, 3)
    await shop.change({"prompt": "clerk@3"})
    assert await shop.answer() == "main 3"
    status = await shop.status()
    assert (status["state"], status["candidate"]["conversations"]) == ("running", 0)
    await shop.harness.advance(300)
    await shop.answer()
    await shop.change({"prompt": "clerk@1"})
    assert ((await shop.status())["state"], await shop.answer()) == ("superseded", "main 1")


async def test_it_is_not_promoted_from_files_whose_control_has_changed(shop):
    await (await shop.open()).start(prompt="clerk@2")
    write_prompt(shop.folder, 3)
    shop.write({"prompt": "clerk@3"})
    with pytest.raises(ProjectError, match="have changed since its canary began"):
        await shop.promote(force=True)


async def test_its_keys_expire_and_without_them_the_files_serve(shop):
    await at_full_share(await shop.open(), prompt="clerk@2")
    assert await shop.answer() == "main 2"
    store = shop.backend.store
    keys = await store.command("KEYS", "towpath:canary:1:*")
    assert len(keys) == 3 and min([await store.command("TTL", key) for key in keys]) > 0
    await store.command("DEL", *keys)
    await shop.harness.settle()
    assert await shop.answer() == "main 1"


async def test_a_change_from_a_stale_reading_is_refused(shop):
    await (await shop.open()).start(prompt="clerk@2")
    book = CanaryBook(shop.backend.store)
    stale = (await book.latest())["shop"]
    await shop.roll_back()
    assert not await book.change(stale, stale.after(stale.last))
    assert not await book.change(None, stale)


async def test_a_workflow_is_refused_since_no_member_would_try_the_candidate(shop):
    await shop.open({"workflow": True})
    with pytest.raises(ProjectError, match="take no canary"):
        await shop.start(model="dear")


async def test_only_what_is_approved_listed_and_allowed_is_tried(shop):
    await shop.open({"limits": {"cost": 1}}, models=shop.settings["models"] | {"free": UNREACHED_MODEL})
    write_prompt(shop.folder, 3, approved=False)
    write_prompt(shop.folder, 4, rules="Guess.")
    for candidate, problem in [
        ({"prompt": "clerk@3"}, "is not approved"),
        ({"prompt": "clerk@4"}, "changes the Rules"),
        ({"prompt": "clerk@9"}, "unknown prompt"),
        ({"prompt": "clerk@1"}, "already uses"),
        ({"model": "main"}, "already uses"),
        ({"model": "deer"}, "did you mean `dear`"),
        ({"model": "barred"}, "does not serve"),
        ({"model": "free"}, "has no `price`"),
    ]:
        with pytest.raises(ProjectError, match=problem):
            await shop.start(**candidate)
    await shop.start(model="dear")
    with pytest.raises(ProjectError, match="already has a canary"):
        await shop.start(prompt="clerk@2")


async def test_a_candidate_model_that_is_barred_midway_is_neither_called_nor_promoted(shop):
    await (await shop.open()).start(model="dear")
    await shop.promote(force=True)
    await shop.change(models={"main": priced(1), "dear": priced(2, agents=["other"])})
    assert set(await shop.answers(30)) == {"main 1"}
    with pytest.raises(ProjectError, match="does not serve"):
        await shop.promote(force=True)
