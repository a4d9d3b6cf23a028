"""A pause holds runs, loses none, and stops their clocks."""

import asyncio
import contextlib
import json
from dataclasses import replace

import pytest

from tests.gateway.rig import echo
from tests.models.test_admission import settling, until
from tests.pauses.conftest import DAY, SOURCES, pause, resume, statuses
from tests.projects import UNREACHED_MODEL
from tests.teams.conftest import plain
from towpath.errors import RetryLaterError
from towpath.harness.delivery.pauses import read_pauses
from towpath.schemas.public import Request
from towpath.schemas.records import AuditRecord
from towpath.service import pausing, runs
from towpath.service.asking import Asking
from towpath.service.reading import values
from towpath.service.rebuilding import rebuild
from towpath.testing import call

TWO = plain("clerk", tools=["note"], authority="autonomous"), plain("porter")


def done(request):
    return f"did {request.question}"


async def test_a_paused_agent_holds_up_no_other_and_is_audited(team):
    h = await team(done, *TWO, delivery={"max_active_runs": 1})
    assert await pause(h, "agent", "clerk", reason="Ask ada@example.org")
    assert not await pause(h, "agent", "clerk")
    for number in range(8):  # more turns than a source may have waiting
        h.submit("clerk", f"c{number}", id=f"c{number}", conversation="chat")
    h.submit("clerk", "alone", id="alone")
    assert (await h.ask("porter", "p", conversation="other")).status == "answered"

    run, [standing] = await runs.find(h.backend, "alone"), await read_pauses(h.backend.store)
    assert (run.status, run.note, standing.held) == ("paused", "The agent `clerk` is paused.", 2)
    assert "ada@" not in standing.reason
    await h.advance(3600)
    await resume(h, "agent", "clerk")
    assert set((await statuses(h)).values()) == {"answered"}
    assert [one.question for one in h.requests if one.question[0] == "c"] == [f"c{number}" for number in range(8)]
    events = [one async for one in values(h.backend, h.backend.topology.audit_log, AuditRecord) if one.kind == "pause"]
    assert sorted(json.loads(one.messages[0].text)["act"] for one in events) == ["paused", "resumed"]
    assert not [key for key in await h.backend.store.command("KEYS", "*") if b"held" in key or b"backlog" in key]


async def test_a_source_is_paused_alone_and_a_run_waits_for_every_pause_on_it(team):
    h = await team(done, *TWO, sources=SOURCES)
    await pause(h, "source", "other")
    await pause(h, "agent", "clerk")
    h.submit("clerk", "x", id="both", source="other")
    assert (await h.ask("porter", "x")).status == "answered"
    await resume(h, "agent", "clerk")
    assert (await runs.find(h.backend, "both")).note == "The source `other` is paused."
    await resume(h, "source", "other")
    assert (await statuses(h))["both"] == "answered"


async def test_a_run_in_flight_stops_before_its_next_call_and_can_be_cancelled(team):
    async def reply(request):
        await pause(h, "agent", "clerk")
        return call("note", text="x")

    h = await team(reply, *TWO)
    h.submit("clerk", "x", id="a")
    await h.settle()
    assert (await statuses(h), h.made) == ({"a": "paused"}, [])
    await runs.cancel(h.backend, (await runs.find(h.backend, "a")).run_id)
    await h.settle()
    assert (await statuses(h), h.made) == ({"a": "cancelled"}, [])
    assert (await read_pauses(h.backend.store))[0].held == 0


@pytest.mark.parametrize(("down_after_s", "status"), [(20, "answered"), (45, "expired")])
async def test_a_resumed_run_has_the_time_that_it_had_left_and_no_more(team, down_after_s, status):
    is_down = True

    def reply(request):
        if is_down:
            raise RetryLaterError("down")
        return "up"

    h = await team(reply, plain("clerk", limits={"ttl": 100}))
    h.submit("clerk", "x", id="a")
    await h.settle()
    await h.advance(60)
    await pause(h, "agent", "clerk")
    await h.advance(1000)
    await resume(h, "agent", "clerk")
    is_down = False
    await h.advance(down_after_s)
    assert await statuses(h) == {"a": status}


def delegating(request):
    if request.question == "go":
        return "all done" if request.messages[-1].role == "tool" else call("ask_clerk", task="part")
    return done(request)


async def test_a_team_and_the_turns_behind_it_outlast_the_expiry_of_keys(team, expiring):
    h = await team(delegating, plain("boss", delegates=["clerk"]), *TWO)
    expiring(h)
    await h.ask("porter", "first", conversation="chat")
    await pause(h, "agent", "clerk")
    h.submit("boss", "go", id="top", conversation="chat")
    h.submit("porter", "next", id="next", conversation="chat")
    await h.settle()
    top = await runs.find(h.backend, "top")
    await h.advance(3600)
    assert await runs.find(h.backend, "top") == top  # a look at its children would cost it time
    for _ in range(12):
        await h.advance(4 * DAY)
    waiting = [run for run in await runs.latest(h.backend) if not run.ended]
    assert sorted(run.status for run in waiting) == ["delegated", "paused", "queued"]
    assert {await pausing.notice_for(h.backend, run.run_id) for run in waiting} == {"The agent `clerk` is paused."}
    assert all(h.clock.now_ms() / 1000 - run.updated_at.timestamp() < 17 * DAY for run in waiting)

    await resume(h, "agent", "clerk")
    assert set((await statuses(h)).values()) == {"answered"}
    assert [one.text for one in h.requests[-1].messages][::2] == ["first", "go", "next"]


async def test_a_parent_that_is_held_after_its_child_has_reported_keeps_its_time(team):
    async def reply(request):
        if request.question == "part":
            await pause(h, "agent", "boss")
        return delegating(request)

    h = await team(reply, plain("boss", delegates=["clerk"]), *TWO)
    h.submit("boss", "go", id="top")
    await h.settle()
    assert await statuses(h) == {"top": "paused", "top/1.0": "answered"}
    await h.advance(DAY)
    await resume(h, "agent", "boss")
    assert (await statuses(h))["top"] == "answered"


@pytest.mark.parametrize(
    "bound",
    [
        {"delivery": {"max_active_runs": 2}},
        {"model": UNREACHED_MODEL | {"requests_per_minute": 100_000, "tokens_per_minute": 80_000}},
    ],
    ids=["cap", "quota"],
)
async def test_resumed_runs_go_oldest_first_within_their_allowance_and_ahead_of_new_ones(team, bound):
    most = 0

    async def reply(request):
        nonlocal most
        most = max(most, await h.backend.store.command("ZCARD", "towpath:active"))
        if request.question == "0":
            h.submit("clerk", "8")
        return "did"

    h = await team(reply, plain("clerk", limits={"ttl": 30}), **bound)
    await pause(h, "agent", "clerk")
    for number in range(8):
        h.submit("clerk", str(number))
        await h.advance(100)
    await resume(h, "agent", "clerk")
    order = [int(one.question) for one in h.requests]
    assert most == 2 and all(abs(place - number) <= 1 for place, number in enumerate(order))
    assert [one.status for one in await h.results()] == ["answered"] * 9


def down_for_stuck(request):
    if request.question == "stuck":
        raise RetryLaterError("down")
    return "did"


async def test_a_resumed_source_has_its_share_while_older_runs_of_another_wait_for_room(team):
    h = await team(down_for_stuck, *TWO, sources=SOURCES, delivery={"max_active_runs": 2})
    await pause(h, "agent", "clerk")
    for _ in range(3):
        h.submit("clerk", "stuck")
    await h.settle()
    await h.advance(1)
    h.submit("clerk", "x", id="held", source="other")
    await h.settle()
    await resume(h, "agent", "clerk")
    assert (await statuses(h))["held"] == "answered"
    assert (await h.ask("clerk", "new", source="other")).status == "answered"
    assert await h.backend.store.command("ZCARD", "towpath:active") == 2


async def test_a_resumed_agent_does_not_wait_for_the_quota_of_another(team):
    models = {"scarce": UNREACHED_MODEL | {"tokens_per_minute": 40_000}, "main": UNREACHED_MODEL}
    agents = plain("clerk", model="low", limits={"ttl": 30}), plain("porter")
    h = await team(down_for_stuck, *agents, models=models, tiers={"low": ["scarce"], "standard": ["main"]})
    await pause(h, "source", "default")
    for agent, text in (("clerk", "stuck"), ("clerk", "behind"), ("porter", "x")):
        h.submit(agent, text, id=text)
        await h.advance(1)
    assert (await read_pauses(h.backend.store))[0].held == 3
    await resume(h, "source", "default")
    assert await statuses(h) == {"stuck": "retrying", "behind": "paused", "x": "answered"}


async def test_the_runs_of_two_pauses_that_are_over_go_oldest_first(team):
    h = await team(down_for_stuck, *TWO, delivery={"max_active_runs": 1})
    for agent in ("clerk", "porter"):
        await pause(h, "agent", agent)
    for number, agent in enumerate(("porter", "clerk") * 2):
        h.submit(agent, str(number))
        await h.advance(1)
    await pausing.resume(h.backend, "agent", "porter", "ops", now_ms=h.clock.now_ms())
    await resume(h, "agent", "clerk")
    assert [one.question for one in h.requests] == list("0123")


async def test_a_resume_between_seeing_the_pause_and_parking_loses_no_run(team):
    h = await team(done, *TWO)
    admit = h.services.journal.admit

    async def overtaken(*arguments):
        reply = await admit(*arguments)
        await pausing.resume(h.backend, "agent", "clerk", "ops")
        return reply

    h.services.journal.admit = overtaken
    await pause(h, "agent", "clerk")
    assert (await h.ask("clerk", "x")).status == "answered"


async def test_past_its_limit_a_pause_leaves_requests_on_their_topic(team):
    h = await team(done, *TWO, delivery={"max_held_runs": 2})
    await pause(h, "agent", "clerk")
    for name in "abc":
        h.submit("clerk", name)

    async def is_full():
        return len(await statuses(h)) == 2

    async with settling(h):
        await until(is_full)
        await asyncio.sleep(0.1)
        assert (await read_pauses(h.backend.store))[0].held == 2
    await resume(h, "agent", "clerk")
    assert len(await h.results()) == 3


async def test_a_rebuild_brings_back_the_pause_and_its_runs_and_no_pause_that_is_over(team):
    h = await team(done, *TWO)
    await pause(h, "agent", "porter")
    await resume(h, "agent", "porter")
    await pause(h, "agent", "clerk", reason="why")
    h.submit("clerk", "a", id="a")
    h.submit("clerk", "b", id="b", conversation="chat")
    h.submit("clerk", "c", id="c", conversation="chat")
    await h.settle()
    before = await read_pauses(h.backend.store)
    await h.backend.store.command("FLUSHALL")
    await rebuild(h.backend)
    await h.services.journal.renew()
    await h.advance(3600)
    assert (await read_pauses(h.backend.store), h.requests) == (before, [])
    await resume(h, "agent", "clerk")
    assert await statuses(h) == dict.fromkeys("abc", "answered")


async def test_a_run_that_has_not_begun_takes_the_prompt_that_was_mended_meanwhile(team):
    h = await team(done, *TWO)
    await pause(h, "agent", "clerk")
    h.submit("clerk", "a")
    await h.settle()
    project = h.project
    project.prompts["clerk"] = replace(project.prompts["clerk"], role="Mended.")
    await h.services.briefings.load(project)
    await resume(h, "agent", "clerk")
    assert "Mended." in h.requests[0].system


async def test_a_waiting_caller_is_told_of_the_pause_for_each_row(team, monkeypatch):
    monkeypatch.setattr("towpath.service.asking.CHECK_SERVERS_AFTER_S", 0.05)
    h = await team(done, *TWO)
    await pause(h, "agent", "clerk")
    rows = [Request(id=name, text=name, agent="clerk", conversation="chat") for name in "ab"]

    async def work():
        while True:
            await h.settle()
            await asyncio.sleep(0.01)

    working = asyncio.create_task(work())
    async with asyncio.timeout(10), contextlib.aclosing(Asking(h.backend, "default").outcomes(rows)) as outcomes:
        told = [one async for one in outcomes]
    working.cancel()
    assert [(one.status, "`clerk` is paused" in one.text) for one in told] == [("paused", True)] * 2


async def test_over_http_an_operator_pauses_and_resumes_for_their_own_tenant_alone(serve):
    served = await serve(echo())
    paused = await served.post("/v1/pauses/agent/shop", reason="why")
    assert [(one["reason"], one["for_every_tenant"]) for one in paused.json()["pauses"]] == [("why", False)]
    run = (await served.post("/v1/runs", text="hi", id="a", wait_s=0.5)).json()
    assert (run["status"], run["note"]) == ("paused", "The agent `shop` is paused.")
    assert (await served.ask("hi", "other"))["status"] == "answered"
    assert (await served.get("/v1/pauses", "other")).json() == {"pauses": []}
    assert (await served.post("/v1/pauses/agent/shop/resume", "other")).status_code == 409
    assert (await served.post("/v1/pauses/source/default", "other")).status_code == 404
    await served.post("/v1/pauses/agent/shop/resume")
    assert (await served.get("/v1/runs/a", wait_s=5)).json()["status"] == "answered"
