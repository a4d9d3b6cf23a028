import pytest

from tests.stages.seen import label_of, sent, with_window
from towpath.connectors.chat import ChatReply
from towpath.testing import FunctionModel, ScriptedModel, call, say

REFUNDS = "You can return an unused item within 30 days. A refund takes five working days."
DOCUMENTS = {"refunds": REFUNDS, "boats": "Narrowboats must carry a fire extinguisher."}
QUESTION = "How long does a refund take?"
GOOD = "A refund takes five working days [E1]."
ORDERS = '''
from towpath import ToolError, tool

@tool(effect="read")
def find(id: int):
    """Find an order."""
    if id != 1182:
        raise ToolError("The order service said 404.")
    return {"status": "shipped"}
'''


async def test_a_cited_answer_is_delivered_with_verbatim_quotes_and_plain_marks(start):
    model = ScriptedModel("Refunds take 5 working days【E1】. Unused items can be returned for 30 days (E1).")
    harness = await start(model, documents=DOCUMENTS)
    result = await harness.ask("shop", QUESTION)

    assert (result.status, result.confidence) == ("answered", 1)
    assert result.text == "Refunds take 5 working days[E1]. Unused items can be returned for 30 days [E1]."
    assert [(one.label, one.document_id, one.chunk_id, one.quote) for one in result.citations] == [
        ("E1", "refunds", "refunds#1", "A refund takes five working days."),
        ("E1", "refunds", "refunds#1", "You can return an unused item within 30 days."),
    ]


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ("A refund takes five working days [E7].", "cites E7"),
        ("A refund takes five working days.", "cites nothing"),
        (f"{GOOD} We also send a voucher and a bottle of champagne.", "says little"),
        ("A refund takes 9 working days [E1].", "has a number"),
        ("A refund takes a few working days [E2].", "says little"),
        ("For a refund within five working days, ring +1 415 555 2671 [E1].", "has a number"),
        ("I don't know exactly, but it takes 90 days.", "no source has"),
        ("", "empty"),
        ("word " * 20_001, "too long"),
    ],
    ids=lambda text: text[:50],
)
async def test_an_unsupported_answer_is_sent_back_with_the_reason(start, wrong, advice):
    model = ScriptedModel(wrong, GOOD)
    harness = await start(model, documents=DOCUMENTS, agent={"limits": {"tokens": 10**6}}, **with_window(100_000))
    result = await harness.ask("shop", QUESTION)

    assert (result.status, result.text) == ("answered", GOOD)
    assert advice in model.requests[1].messages[-1].text


async def test_evidence_that_was_left_out_cannot_be_cited(start):
    model = FunctionModel(lambda _: "Mind the gates and the sill [E6].")
    documents = {f"lock-{n}": f"Lock {n} is deep. " + "Mind the gates and the sill. " * 20 for n in range(6)}
    harness = await start(model, documents=documents, **with_window(1600))
    result = await harness.ask("shop", "What should I mind?")

    assert "E6" in (await harness.decision(result)).layout.left_out
    assert result.status == "needs_input"
    assert "cites E6" in sent(model.requests[1])


@pytest.mark.parametrize(
    ("limits", "spent", "turns"), [({}, 0, 3), ({"turns": 2}, 0, 2), ({}, 40_000, 1), ({}, 39_900, 1)]
)
async def test_after_two_repairs_or_with_none_affordable_the_agent_needs_input(start, limits, spent, turns):
    model = FunctionModel(lambda _: ChatReply(say("It takes 90 days [E1].").parts, input_tokens=spent))
    harness = await start(model, documents=DOCUMENTS, agent={"limits": limits})
    result = await harness.ask("shop", QUESTION)

    assert (result.status, result.citations, len(model.requests)) == ("needs_input", (), turns)
    assert "90" not in result.text


async def test_an_abstention_or_a_question_back_is_delivered_without_a_repair(start):
    replies = [
        "I don't know. The policies do not cover order 77.",
        "**I don\u2019t know** how long an exchange takes.",
        "I'm sorry, but I do not have enough information about that.",
        "Unfortunately, I don't know. Returns are open for 30 days [E1], but exchanges are not mentioned.",
        "Happy to help! Which item did you return?",
    ]
    harness = await start(ScriptedModel(*replies), documents={"refunds": REFUNDS})
    for reply in replies:
        result = await harness.ask("shop", "When is order 77 exchanged?")
        assert (result.status, result.text) == ("needs_input", reply)


async def test_an_abstention_delivers_no_claim_that_its_sources_lack(start):
    model = ScriptedModel("I don't know when, but your refund is approved. Which order is it?")
    result = await (await start(model, documents=DOCUMENTS)).ask("shop", QUESTION)

    assert (result.status, result.text) == ("needs_input", "I don't know. Which order is it?")


async def test_a_failed_call_is_no_source_but_an_abstention_may_name_it(start):
    model = ScriptedModel(call("find", id=1), "The service said 404 [T1].", "I don't know: the service said 404.")
    harness = await start(model, tools=ORDERS, cites=True, agent={"tools": ["find"]})

    assert (await harness.ask("shop", "Where is my order?")).text == "I don't know: the service said 404."


@pytest.mark.parametrize(
    "body",
    [
        r'{"note": "The pump is working \ud83d"}',
        r'{"pump\ud83d": "working"}',
        r'{"note": "We came by on Monday. The pump is working \ud83d"}',
    ],
)
async def test_a_result_whose_json_has_half_a_character_is_checked_like_any_other(start, body):
    tools = f'from towpath import tool\n@tool(effect="read")\ndef fetch():\n    "Fetch."\n    return {body!r}\n'
    model = ScriptedModel(call("fetch"), "The pump should be working fine [T1].", *["The pump is working [T1]."] * 2)
    result = await (await start(model, tools=tools, cites=True, agent={"tools": ["fetch"]})).ask("shop", "How is it?")

    assert result.error is None
    assert all(citation.quote in body for citation in result.citations)


async def test_a_number_from_an_earlier_question_may_be_repeated(start):
    model = ScriptedModel("What would you like to know?", call("find", id=1182), "Order 1182 has shipped [T1].")
    harness = await start(model, tools=ORDERS, cites=True, agent={"tools": ["find"]})
    await harness.ask("shop", "It is about order 1182.", conversation="a")
    result = await harness.ask("shop", "Where is the order?", conversation="a")

    assert result.status == "answered"
    assert [citation.document_id for citation in result.citations] == ["tool:find"]


async def test_one_unsupported_sentence_is_enough_to_withhold_an_answer_and_none_of_it_is_passed_on(start):
    def reply(request):
        return f"{REFUNDS} [{label_of(request, 'refunds')}] We also send champagne."

    harness = await start(FunctionModel(reply), documents=DOCUMENTS, agent={"answer": {"min_confidence": 0}})
    result = await harness.ask("shop", "How long does a refund take in Peru?")
    assert (result.status, "champagne" in result.text) == ("needs_input", False)
    assert "Peru" in result.text


@pytest.mark.parametrize(
    "sentence", [f"{GOOD} ", "A refund takes five working days " + "𠮷" * 10 + "[E1]. ", "🙂" * 999 + GOOD]
)
async def test_the_longest_answer_fits_in_its_records(start, sentence):
    answer = (sentence * (100_000 // len(sentence))).strip()
    harness = await start(ScriptedModel(answer))
    result = await harness.ask("shop", QUESTION)
    assert (result.status, result.text == answer) == ("answered", True)


@pytest.mark.parametrize(("verdict", "status"), [("1: supported", "answered"), ("Looks fine!", "needs_input")])
async def test_the_low_tier_can_judge_claims_within_the_runs_budget_and_audit(start, verdict, status):
    def reply(request):
        return verdict if "<case" in sent(request) else "Your refund should arrive within five working days [E1]."

    limits = {"limits": {"turns": 1}}
    harness = await start(FunctionModel(reply), documents=DOCUMENTS, agent=limits, grounding={"entailment": "low"})
    result = await harness.ask("shop", QUESTION)
    paid = [message for message in (await harness.decision(result)).messages if message.usage]
    assert (result.status, [message.role for message in paid]) == (status, ["agent", "helper"])
    assert (result.usage.turns, result.usage.tokens) == (1, sum(message.usage.tokens for message in paid))
