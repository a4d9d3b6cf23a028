import json
import re

import pytest
from click.testing import CliRunner

from tests.teams.conftest import role_of
from towpath.cli import build
from towpath.service import runs
from towpath.templates import create_project
from towpath.testing import FunctionModel, Harness, call

REFUND, ORDER = "How long does a refund take?", "Where is order A17?"


@pytest.fixture
def shop(tmp_path):
    create_project(tmp_path, "team")
    with (tmp_path / "towpath.yaml").open("a") as settings:
        settings.write("pii: {names: false}\n")
    return tmp_path


def with_a_model(shop):
    lines = (shop / "towpath.yaml").read_text().splitlines(keepends=True)
    starts = ("# models", "# tiers", "#  ")
    text = "".join(line[2:] if line.startswith(starts) else line for line in lines)
    (shop / "towpath.yaml").write_text(text.replace("MODEL_NAME", "a-model"))
    return shop


def best(text, choices):
    """The key of the choice that shares most words with the text."""

    def stems(words):
        return {word[:5] for word in re.findall(r"\w{4,}", words.lower())}

    return max(choices, key=lambda key: len(stems(text) & stems(choices[key])))


def by_rule(request):
    """It knows only what its prompt, its tools' descriptions and its evidence say."""
    role, question = role_of(request), request.question
    if role == "coordinator":
        intent = "several parts" if question.count("?") > 1 else question
        return call(best(intent, {tool.name: tool.description for tool in request.tools}), task=question)
    if role == "planner":
        asked = json.loads(question)
        parts = enumerate(re.findall(r"\S[^?]*\?", asked["request"]))
        return json.dumps({"tasks": [{"id": f"p{n}", "task": t, "agent": best(t, asked["agents"])} for n, t in parts]})
    if role == "critic":
        unquoted = [one["id"] for one in json.loads(question)["answers"] if not one["quotes"]]
        return json.dumps({"faults": [{"id": one, "severity": "major", "problem": "No quote."} for one in unquoted]})
    if role == "synthesizer":
        return " ".join(f"{part.text} [{part.label}]" for part in request.evidence)
    if request.tools and (order := re.search(r"\b[A-Z]\d+", question)):
        found = re.search(r"Order \w+ [^.]*\.", "".join(part.text for part in request.messages[-1].parts))
        return f"{found[0]} [T1]" if found else call(request.tools[0].name, order=order[0])
    known = {f"{s} [{part.label}]": s for part in request.evidence for s in re.findall(r"[A-Z][^.\n]*\.", part.text)}
    return best(question, known)


async def test_the_team_routes_checks_plans_and_cites_the_original_sources(shop):
    async with Harness(with_a_model(shop), model=FunctionModel(by_rule)) as h:
        await h.ingest("knowledge", into="policies")
        simple, both = await h.ask("support", REFUND), await h.ask("support", f"{REFUND} {ORDER}")
        trees = [await runs.tree(h.backend, await runs.find(h.backend, one.id)) for one in (simple, both)]

    assert (simple.status, both.status) == ("answered", "answered")
    assert [one.quote for one in both.citations] == [simple.citations[0].quote, "Order A17 has left the warehouse."]
    assert "five working days" in simple.text and "billing" in both.citations[0].document_id
    assert [[run.agent for run in tree] for tree in trees] == [
        ["support", "billing", "billing.critic"],
        [
            "support",
            "cases",
            "cases.planner",
            "billing",
            "billing.critic",
            "orders",
            "cases.critic",
            "cases.synthesizer",
        ],
    ]


async def test_without_a_model_each_agent_that_needs_one_says_how_to_set_it(shop):
    async with Harness(shop) as h:
        await h.ingest("knowledge", into="policies")
        for agent in ("support", "billing", "cases"):
            result = await h.ask(agent, REFUND)
            assert (result.status, result.error.code, "towpath.yaml" in result.text) == (
                "failed",
                "no_chat_model",
                True,
            )
        assert (await h.ask("orders", "How long does delivery take?")).status == "answered"


def test_it_passes_its_check_with_a_note_until_a_model_is_set(shop, monkeypatch):
    monkeypatch.chdir(shop)
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    before = CliRunner().invoke(build.check)
    with_a_model(shop)
    after = CliRunner().invoke(build.check)
    assert (before.exit_code, "add a model to towpath.yaml" in before.output) == (0, True)
    assert (after.exit_code, "note" in after.output) == (0, False)
