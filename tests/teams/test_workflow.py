import json

import pytest

from tests.projects import UNREACHED_MODEL, write_project
from tests.teams.conftest import plain, role_of, told
from towpath.project import load_project
from towpath.service import reviews
from towpath.testing import call

FACTS = {"refunds": "A refund takes five working days.", "shipping": "Shipping is free for large parcels."}
QUESTIONS = {"refunds": "How long does a refund take?", "shipping": "Is shipping free for large parcels?"}
PLAN = [{"id": name, "task": question} for name, question in QUESTIONS.items()]
SHOP = {"name": "shop", "knowledge": ["facts"], "workflow": None}
NO_FAULTS = {"faults": []}


def scripted(plans=(PLAN,), critiques=(NO_FAULTS,), executor=None):
    """Each role's replies in order; the last is repeated."""
    plans, critiques = list(plans), list(critiques)

    def quote(request):
        return " ".join(
            f"{part.text[:-1]} [{part.label}]."
            for part in request.evidence[: 9 if role_of(request) == "synthesizer" else 1]
        )

    def reply(request):
        if role_of(request) == "planner":
            return json.dumps({"tasks": plans.pop(0) if plans[1:] else plans[0]})
        if role_of(request) == "critic":
            return json.dumps(critiques.pop(0) if critiques[1:] else critiques[0])
        return executor(request) if executor and role_of(request) != "synthesizer" else quote(request) or "All done."

    return reply


def asked(h, role):
    return [request.question for request in h.requests if role_of(request) == role]


def major(name, problem="Too vague."):
    return {"faults": [{"id": name, "severity": "major", "problem": problem}]}


async def test_the_synthesizers_citations_lead_to_the_original_evidence(team):
    h = await team(scripted(), SHOP, documents=FACTS)
    result = await h.ask("shop", "Refunds and shipping?")

    assert [role_of(request) for request in h.requests] == ["planner", "executor", "executor", "critic", "synthesizer"]
    assert {(one.document_id, one.quote) for one in result.citations} == set(FACTS.items())
    assert {signal.name: signal.value for signal in (await h.decision(result)).ending.signals}["critic"] == 1


async def test_an_agents_budget_covers_its_members(team):
    models = {"main": UNREACHED_MODEL | {"price": {"input": 1000, "output": 1000}}}
    h = await team(scripted(), SHOP, documents=FACTS, models=models, budgets={"b": {"dollars": 0.01, "agent": "shop"}})
    result = await h.ask("shop", "Refunds and shipping?")

    assert result.status != "answered" and [role_of(request) for request in h.requests] == ["planner"]


async def test_the_critic_sends_back_only_what_failed_and_what_rested_on_it(team):
    plan = [*PLAN, {"id": "later", "task": "How long does a refund take, again?", "after": ["refunds"]}]
    h = await team(scripted([plan], [major("refunds"), NO_FAULTS]), SHOP, documents=FACTS)
    assert (await h.ask("shop", "Refunds and shipping?")).status == "answered"

    again = asked(h, "executor")[3:]
    assert len(again) == 2
    assert again[0].startswith(QUESTIONS["refunds"]) and "Too vague." in again[0]
    assert FACTS["refunds"][:-1] in again[1]


@pytest.mark.parametrize(
    ("bad", "advice"),
    [
        ([PLAN[0], PLAN[0]], "have the id"),
        ([PLAN[0] | {"after": ["nothing"]}], "not in the plan"),
        ([PLAN[0] | {"after": ["shipping"]}, PLAN[1] | {"after": ["refunds"]}], "wait for each other"),
        ([{"id": f"t{n}", "task": "x"} for n in range(65)], "may have 1 to 64"),
    ],
)
async def test_nothing_runs_until_the_plan_is_a_sound_graph(team, bad, advice):
    h = await team(scripted([bad]), plain("shop", workflow=True))
    result = await h.ask("shop", "Go.")
    assert (result.status, asked(h, "executor"), len(asked(h, "planner"))) == ("needs_input", [], 3)
    assert advice in asked(h, "planner")[1]


async def test_a_sub_task_that_stays_unsettled_stops_the_workflow_and_is_named(team):
    h = await team(scripted(critiques=[major("shipping")]), SHOP, documents=FACTS)
    result = await h.ask("shop", "Refunds and shipping?")
    assert (result.status, asked(h, "synthesizer"), len(asked(h, "executor"))) == ("needs_input", [], 4)
    assert QUESTIONS["shipping"] in result.text and QUESTIONS["refunds"] not in result.text


async def test_a_sub_task_that_wrote_something_is_never_done_again(team):
    def executor(request):
        return "Noted." if told(request) else call("note", text="once")

    agent = plain("shop", workflow=True, authority="autonomous", tools=["note"])
    h = await team(scripted([PLAN[:1]], [major("refunds")], executor), agent)
    result = await h.ask("shop", "Go.")
    assert (h.made, "may have acted" in result.text) == (["once"], True)


CLASH = {"faults": [], "conflicts": [["refunds", "shipping"]]}


@pytest.mark.parametrize("rules", [{"when_unsure": "review"}, {"always_review": True}])
async def test_a_conflict_on_equal_evidence_goes_to_a_person_with_both_sides(team, rules):
    h = await team(scripted(critiques=[CLASH]), SHOP | {"answer": rules}, documents=FACTS)
    h.submit("shop", "Refunds and shipping?")
    await h.settle()
    (review,) = await reviews.waiting(h.backend)
    assert {one.quote for one in review.facts()["citations"]} == set(FACTS.values())
    await reviews.decide(h.backend, review, "corrected", "ops", "Five working days [E1].")
    await h.settle()
    (result,) = await h.results()
    assert (result.status, [one.document_id for one in result.citations]) == ("answered", ["refunds"])


@pytest.mark.parametrize(
    ("role", "keys"),
    [
        ("planner", {"workflow": None}),
        ("synthesizer", {"workflow": None}),
        ("agent", {"archetype": "coordinator", "delegates": ["worker"]}),
    ],
)
async def test_an_agent_that_is_always_reviewed_lets_no_members_doubt_out_unseen(team, role, keys):
    doubt, usual = "I don't know, but you will surely be paid back.", scripted()

    def reply(request):
        if role_of(request) == role:
            return doubt
        return call("ask_worker", task="Refunds?") if role_of(request) == "coordinator" else usual(request)

    rules = {"citations": "none", "always_review": True}
    h = await team(reply, {"name": "shop", "answer": rules} | keys, plain("worker"))
    h.submit("shop", "Refunds and shipping?")
    await h.settle()
    assert await h.results() == []
    (review,) = await reviews.waiting(h.backend)
    await reviews.decide(h.backend, review, "approved", "ops", "")
    await h.settle()
    assert [(one.status, one.text) for one in await h.results()] == [("needs_input", doubt)]


@pytest.mark.parametrize("named", [False, True], ids=["its own synthesizer", "a named one"])
async def test_a_teams_answer_that_repairs_did_not_mend_is_a_persons_to_decide(team, named):
    usual, rules = scripted(), {"answer": {"when_unsure": "review"}}
    writer = {"name": "writer", "archetype": "synthesizer"} | rules
    agents = (SHOP | {"workflow": {"synthesizer": "writer"}}, writer) if named else (SHOP | rules,)

    def reply(request):
        return "A refund takes 99 days [E1]." if role_of(request) == "synthesizer" else usual(request)

    h = await team(reply, *agents, documents=FACTS)
    h.submit("shop", "Refunds and shipping?")
    await h.settle()
    (review,) = await reviews.waiting(h.backend)
    await reviews.decide(h.backend, review, "corrected", "ops", "Five working days.")
    await h.settle()
    (result,) = await h.results()
    assert (result.status, result.text, result.reviewed) == ("answered", "Five working days.", True)
    assert result.confidence is None


async def test_a_conflict_is_settled_for_the_clearly_better_evidence(team):
    def executor(request):
        is_shaky = request.question == QUESTIONS["shipping"] and len(request.messages) < 5
        return "It takes 99 days [E1]." if is_shaky else f"{request.evidence[0].text[:-1]} [E1]."

    h = await team(scripted(critiques=[CLASH], executor=executor), SHOP, documents=FACTS)
    result = await h.ask("shop", "Refunds and shipping?")
    assert (result.status, [one.document_id for one in result.citations]) == ("answered", ["refunds"])


@pytest.mark.parametrize(
    ("critiques", "status", "agreement", "turns"),
    [
        ([NO_FAULTS], "answered", 1, 1),
        ([{"faults": [{"id": "answer", "severity": "minor", "problem": "Terse."}]}], "answered", 0.5, 1),
        ([major("answer"), NO_FAULTS], "answered", 1, 2),
        ([major("some other id")], "needs_input", 0, 3),
        ([{"no": "verdict"}], "needs_input", None, 1),
    ],
)
async def test_one_agent_with_a_critic(team, critiques, status, agreement, turns):
    h = await team(
        scripted(critiques=critiques), {"name": "shop", "knowledge": ["facts"], "critic": None}, documents=FACTS
    )
    result = await h.ask("shop", QUESTIONS["refunds"])
    signals = {signal.name: signal.value for signal in (await h.decision(result)).ending.signals}
    assert (result.status, signals.get("critic"), result.usage.turns) == (status, agreement, turns)


async def test_a_member_cannot_be_asked_from_outside_and_its_owner_needs_no_naming(team):
    h = await team(
        scripted(), plain("shop", critic=True), sources={"default": {"topic": "towpath.requests", "format": "json"}}
    )
    h.produce("towpath.requests", b'{"id": "a", "text": "Hi."}')
    assert (await h.ask("shop.critic", "Hi.")).error.code == "unknown_agent"
    assert [result.status for result in await h.results() if result.id == "a"] == ["answered"]


@pytest.mark.parametrize(
    ("line", "members"), [("", 0), ("critic:", 1), ("critic: false", 0), ("workflow:", 4), ("workflow: yes", 4)]
)
def test_each_stage_of_growth_is_one_line(tmp_path, line, members):
    write_project(tmp_path, agents=[])
    (tmp_path / "agents" / "shop.yaml").write_text(f"name: shop\n{line}\n")
    assert len(load_project(tmp_path).agents) == 1 + members
