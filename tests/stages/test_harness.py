import re
from pathlib import Path

import pytest

from tests.projects import write_project
from towpath.errors import ProjectError, RetryLaterError
from towpath.templates import create_project
from towpath.testing import Harness, ScriptedModel

GUIDE = Path(__file__).parents[2] / "docs" / "testing.md"


async def test_the_starter_project_answers_from_its_knowledge_or_says_that_it_cannot(tmp_path):
    create_project(tmp_path)
    async with Harness(tmp_path) as harness:
        await harness.ingest("knowledge", into="policies")
        known = await harness.ask("support", "I am ada@example.org. How long does a refund take?")
        unknown = await harness.ask("support", "Who won the boat race?")
        trail = (await harness.decision(known)).trail

    assert (known.status, unknown.status) == ("answered", "needs_input")
    assert "five working days" in known.text
    assert all(citation.quote in (tmp_path / citation.document_id).read_text() for citation in known.citations)
    assert known.citations[0].document_id == "knowledge/refunds.md"
    assert trail == "sanitize retrieve assemble infer validate audit"


async def test_the_examples_in_the_guide_pass_in_the_starter_project(tmp_path, monkeypatch):
    create_project(tmp_path)
    agent = tmp_path / "agents" / "support.yaml"
    agent.write_text(agent.read_text().replace("# tools:", "tools:"))
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)), names)

    tests = [test for name, test in names.items() if name.startswith("test_")]
    assert len(tests) == 3
    for test in tests:
        await test()


@pytest.mark.parametrize(("model", "remedy"), [(None, "ScriptedModel"), ({"mian": ScriptedModel()}, "main")])
def test_no_configured_provider_is_left_without_a_stand_in(tmp_path, model, remedy):
    with pytest.raises(ProjectError, match=remedy):
        Harness(write_project(tmp_path, agents=[{"name": "shop"}]), model=model)


async def test_a_call_beyond_the_script_fails_the_test_once(start):
    model = ScriptedModel()
    harness = await start(model)
    with pytest.raises(AssertionError, match="more than its script"):
        await harness.ask("shop", "Hello")

    model.unused.append("Hi.")
    assert (await harness.ask("shop", "Hello")).text == "Hi."


async def test_asking_says_why_a_parked_run_has_no_result(start):
    harness = await start(ScriptedModel(RetryLaterError("busy", after_s=300)))
    with pytest.raises(AssertionError, match=r"retrying.*busy"):
        await harness.ask("shop", "Hello")


async def test_asking_never_returns_another_tenants_result_for_the_same_id(start):
    harness = await start(ScriptedModel("Ours.", "Theirs."), sources={"rival": {"topic": "rival", "tenant": "rival"}})
    await harness.ask("shop", "Hello", id="1")
    await harness.advance(1)
    await harness.ask("shop", "Hello", id="1", source="rival")

    assert (await harness.ask("shop", "Hello", id="1")).text == "Ours."
