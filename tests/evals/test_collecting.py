import asyncio

import pytest
from msgspec.structs import replace

from tests.evals.conftest import outcome_of
from towpath.errors import ProjectError
from towpath.evals import Case, evaluate
from towpath.evals.agreement import agreement, reviewed_answers
from towpath.evals.collecting import Wanted, case_of, collect
from towpath.service import reviews
from towpath.service.recordings import Recording, Selection, recordings
from towpath.testing import FunctionModel, Harness, ScriptedModel, call

LOOK = call("find_order", order=7)
SHIPPED = "Order 7 has shipped [T1]."


async def only_case(harness, wanted):
    (case,) = await collect(harness.backend, Selection(), wanted)
    return Case.model_validate_json(case.model_dump_json(exclude_defaults=True))


async def passes(project, case, *replies):
    return (await evaluate(project, [case], stand_in=ScriptedModel(*replies))).outcomes[0].scores.correctness


async def decide(harness, verdict, text=""):
    await harness.settle()
    (review,) = await reviews.waiting(harness.backend)
    await reviews.decide(harness.backend, review, verdict, "reviewer", text)
    await harness.settle()
    return review


async def test_a_run_with_personal_data_becomes_a_case_of_tokens_that_still_passes(shop):
    def reply(request):
        token = request.question.split()[-1]
        return f"{token} has 3 orders [T1]." if request.messages[1:] else call("orders_of", email=token)

    async with Harness(shop(), model=FunctionModel(reply)) as harness:
        await harness.ask("clerk", "I am ann@example.com", id="r1")
        case = await only_case(harness, Wanted(["r1"]))
        with pytest.raises(ProjectError, match="no ended run or review is named `r2`"):
            await only_case(harness, Wanted(["r2"]))

    assert "ann@" not in case.model_dump_json()
    assert "<EMAIL_" in case.expect.reference
    assert (await evaluate(shop(), [case], stand_in=FunctionModel(reply))).outcomes[0].passed


async def test_a_documents_token_matches_from_its_file_and_from_the_live_base_which_gains_no_record(shop, tmp_path):
    (tmp_path / "knowledge").mkdir()
    (tmp_path / "knowledge/help.md").write_text("Complaints go to desk@example.com by e-mail.")
    project = shop(model=None, agent={"knowledge": ["policies"], "tools": []})
    async with Harness(project) as harness:
        await harness.ingest("knowledge", into="policies")
        await harness.ask("clerk", "Where do complaints go?", id="r1")
        case, log = await only_case(harness, Wanted(["r1"])), harness.log
        assert "<EMAIL_" in case.expect.reference
        assert (await evaluate(project, [case])).outcomes[0].passed

        (tmp_path / "knowledge/help.md").unlink()
        before = {topic: len(log.records(topic)) for topic in log.topics}
        assert (await evaluate(project, [case], live=harness.backend)).outcomes[0].passed
        assert {topic: len(log.records(topic)) for topic in log.topics} == before
    with pytest.raises(ProjectError, match="`policies` of tenant `default` is empty"):
        await outcome_of(project, None, text="Hi")


async def test_a_case_that_asks_about_a_person_finds_their_passage_in_the_live_base(shop, tmp_path):
    (tmp_path / "staff.md").write_text("Complaints go to desk@example.com by e-mail.")
    project = shop(model=None, agent={"knowledge": ["policies"], "tools": []})
    async with Harness(project) as harness:
        await harness.ingest("staff.md", into="policies")
        assert (await harness.ask("clerk", "Do complaints go to desk@example.com?", id="r1")).status == "answered"
        case = await only_case(harness, Wanted(["r1"]))

        assert (await evaluate(project, [case], live=harness.backend)).outcomes[0].passed


async def test_an_answer_that_is_longer_than_a_request_may_be_becomes_a_case(shop):
    async with Harness(shop(), model=ScriptedModel(LOOK, SHIPPED)) as harness:
        await harness.ask("clerk", "Order 7?")
        run = await anext(recordings(harness.backend, Selection()))
    table = "| web-1 | Running |\n" * 14_000  # as rules may deliver

    delivered = replace(run.decision, ending=replace(run.decision.ending, text=table))

    assert case_of([Recording(run.task, delivered, run.messages)]).expect.reference == table.strip()


async def test_a_corrected_call_is_expected_as_corrected(shop):
    much, less, done = *(call("refund", order=7, cents=cents) for cents in (900, 500)), "Refunded 500 cents [T1]."
    async with Harness(shop(), model=ScriptedModel(much, done)) as harness:
        harness.submit("clerk", "Refund order 7")
        review = await decide(harness, "corrected", '{"order": 7, "cents": 500}')
        case = await only_case(harness, Wanted([review.id]))

    assert case.tools[0].result == "Refunded 500 cents."
    assert await passes(shop(), case, less, done)
    assert not await passes(shop(), case, much, "I don't know.")


async def test_a_rejected_answer_must_not_come_back(shop):
    project = shop(agent={"answer": {"always_review": True}})
    async with Harness(project, model=ScriptedModel(LOOK, SHIPPED)) as harness:
        harness.submit("clerk", "Has order 7 arrived?")
        await decide(harness, "rejected")
        case = await only_case(harness, Wanted(reviews=True))

    assert not await passes(project, case, LOOK, SHIPPED)
    assert await passes(project, case, LOOK, "I don't know.")


async def test_hallucinations_and_the_slowest_runs_are_picked_out(shop):
    script = ScriptedModel(LOOK, "Order 7 has shipped in 12 boxes [T1].", SHIPPED, "Which order?", "Which one?")

    async def reply(request):
        harness.clock.advance(60 if request.question == "Slow" else 0)
        return await script.complete(request)

    async with Harness(shop(), model=FunctionModel(reply)) as harness:
        for text in ("Order 7?", "Slow", "Quick"):
            await harness.ask("clerk", text)
        false, slow = await asyncio.gather(
            only_case(harness, Wanted(hallucinations=True)), only_case(harness, Wanted(slowest=1))
        )

    assert (false.expect.wrong, false.tools[0].result) == (
        ("Order 7 has shipped in 12 boxes.",),
        "Order 7 has shipped.",
    )
    assert (slow.text, slow.expect.status) == ("Slow", "needs_input")


async def test_a_judge_that_passes_everything_agrees_no_more_than_chance(shop):
    project = shop(agent={"answer": {"always_review": True}})
    async with Harness(project, model=ScriptedModel(*[LOOK, SHIPPED] * 4)) as harness:
        for verdict in ("approved", "approved", "approved", "rejected"):
            harness.submit("clerk", "Order 7?")
            await decide(harness, verdict)
        runs = await reviewed_answers(recordings(harness.backend, Selection()), 10)

    found = await agreement(project, "standard", runs, stand_in=FunctionModel(lambda _: "VERDICT: PASS"))

    assert (found.agreement.value, found.kappa, found.passed_wrongly.value) == (0.75, 0, 1)
    assert found.agreement.low < 0.35
