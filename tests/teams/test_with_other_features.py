"""What holds for one agent holds for its team."""

import json

import pytest

from tests.projects import UNREACHED_MODEL, write_project
from tests.replay.conftest import checks_of
from tests.teams.conftest import plain, role_of, told
from tests.teams.test_workflow import PLAN, asked, scripted
from towpath.connectors.chat import ChatReply
from towpath.errors import ProjectError
from towpath.project import load_project
from towpath.schemas.envelope import Part
from towpath.service import dlq, reviews
from towpath.testing import FunctionModel, Harness, call

PRICED = UNREACHED_MODEL | {"price": {"input": 1000, "output": 1000}}
FRONT = {"name": "front", "archetype": "coordinator", "delegates": ["shop"], "authority": "autonomous"}
ONE_BY_ONE = [PLAN[0], PLAN[1] | {"after": [PLAN[0]["id"]]}]
WORKFLOW = ["planner", "executor", "executor", "critic", "synthesizer"]


@pytest.mark.parametrize(
    ("agents", "roles", "dear"),
    [
        *(([plain("shop", workflow=True)], WORKFLOW, dear) for dear in (1, 2, 3, 4)),
        ([plain("shop", critic=True)], ["agent", "critic"], 1),
        ([FRONT, plain("shop")], ["coordinator", "agent"], 1),
        ([FRONT, plain("shop", critic=True)], ["coordinator", "agent", "critic"], 1),
    ],
)
async def test_a_team_whose_budget_ran_out_is_redriven_from_where_it_stood(team, agents, roles, dear):
    def reply(request):
        if role_of(request) == "coordinator":
            parts = call("ask_shop", task="Go.").parts
        else:
            parts = (Part(text=scripted([ONE_BY_ONE])(request)),)
        return ChatReply(parts, input_tokens=5000 if len(h.requests) == dear else 1, output_tokens=1)

    h = await team(reply, *agents, model=PRICED, budgets={"all": {"dollars": 5, "per": "day"}})
    first = await h.ask(agents[0]["name"], "Go.")
    assert (first.status, first.error.code, len(h.requests)) == ("failed", "budget_spent", dear)

    for wait_s in (1, 86_400):  # too early, and then in the next period
        await h.advance(wait_s)
        (letter,) = await dlq.letters(h.backend, dlq.Selection(code="budget_spent"))
        await dlq.redrive(h.backend, [letter])
        await h.settle()
    last = (await h.results())[-1]
    assert (last.status, last.attempt, [role_of(request) for request in h.requests]) == ("answered", 3, roles)
    assert last.usage.input_tokens == 5000 + len(roles) - 1
    assert [check for check in (await checks_of(h)).values() if not check.identical] == []


@pytest.mark.parametrize("keys", [{"workflow": True}, {}])
async def test_a_continued_team_does_not_write_again_unasked(team, keys):
    def reply(request):
        if role_of(request) == "coordinator":
            return call("ask_shop", task="Go.")
        if role_of(request) == "planner":
            return json.dumps({"tasks": PLAN[:1]})
        return "I don't know which colour." if told(request) else call("note", text="refunded")

    shop = plain("shop", tools=["note"], authority="autonomous", **keys)
    h, name = await team(reply, shop, FRONT), "shop" if keys else "front"
    first = await h.ask(name, "Go.")
    assert (first.status, h.made) == ("needs_input", ["refunded"])

    h.submit(name, "Red.", continues=first.id)
    await h.settle()
    assert h.made == ["refunded"]
    (review,) = await reviews.waiting(h.backend)
    await reviews.decide(h.backend, review, "approved", "ann", now_ms=h.clock.now_ms())
    await h.advance(2)
    assert (h.made, len(await h.results())) == (["refunded", "refunded"], 2)
    assert [check for check in (await checks_of(h)).values() if not check.identical] == []


async def test_a_workflows_answer_passes_its_agents_check(tmp_path):
    def reply(request):
        if role_of(request) == "synthesizer":
            return "It is done." if asked(model, "synthesizer")[1:] else "It is guaranteed."
        return scripted()(request)

    check = "def promises(turn, draft):\n    return ['Promise nothing.'] * ('guaranteed' in draft.text)\n"
    write_project(tmp_path, agents=[plain("shop", workflow=True, check="checks.py:promises")])
    (tmp_path / "checks.py").write_text(check)
    async with Harness(tmp_path, model=(model := FunctionModel(reply))) as h:
        assert (await h.ask("shop", "Go.")).text == "It is done."


def test_a_named_synthesizer_needs_its_owners_check(tmp_path):
    shop = plain("shop", workflow={"synthesizer": "writer"}, check="rules.py:sound")
    write_project(tmp_path, agents=[shop, plain("writer", archetype="synthesizer")])
    (tmp_path / "rules.py").write_text("def sound(draft):\n    return []\n")
    with pytest.raises(ProjectError, match="give it the same `check`"):
        load_project(tmp_path)


@pytest.mark.parametrize(
    "agents",
    [
        [plain("shop", workflow=True, limits={"cost": 1})],
        [FRONT | {"limits": {"cost": 1}}, plain("shop", delegates=["far"]), plain("far", model="high")],
        [FRONT | {"limits": {"cost": 1}}, plain("shop", workflow=True)],
    ],
)
def test_a_cost_limit_needs_a_price_for_each_members_tier(tmp_path, agents):
    write_project(
        tmp_path,
        agents=agents,
        models={"main": PRICED, "large": UNREACHED_MODEL},
        tiers={"standard": ["main"], "high": ["large"]},
    )
    with pytest.raises(ProjectError, match="tier `high` has no `price`"):
        load_project(tmp_path)
