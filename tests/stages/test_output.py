import json

from tests.stages.seen import sent
from towpath.harness.guards.reading import TOKEN
from towpath.testing import FunctionModel, ScriptedModel

DAYS = {"output": {"type": "object", "properties": {"days": {"type": "integer", "minimum": 1}}, "required": ["days"]}}
POLICY = {"refunds": "A refund takes 5 working days."}


async def test_a_reply_that_fits_gives_data(start):
    model = ScriptedModel('```json\n{"days": 5}\n```')
    harness = await start(
        model, agent=DAYS, sources={"tickets": {"topic": "tickets", "format": "json", "results": {"topic": "answers"}}}
    )
    result = await harness.ask("shop", "How long?", source="tickets")

    assert (result.status, result.data) == ("answered", '{"days":5}')
    [record] = harness.log.records("answers")
    assert json.loads(record.value)["data"] == {"days": 5}
    assert '"minimum":1' in model.requests[0].system


async def test_a_reply_that_does_not_fit_is_repaired(start):
    model = ScriptedModel('{"days": 0}', '{"days": 5}')
    result = await (await start(model, agent=DAYS)).ask("shop", "How long?")

    assert result.data == '{"days":5}'
    assert '$.days breaks the rule "minimum": 1.' in sent(model.requests[1])


async def test_there_are_two_repairs_at_most(start):
    model = ScriptedModel("Five.", "{}", '{"days": NaN}')
    result = await (await start(model, agent=DAYS)).ask("shop", "How long?")

    assert (result.status, result.data, len(model.requests)) == ("needs_input", None, 3)


async def test_an_abstention_needs_no_data(start):
    result = await (await start(ScriptedModel("I don't know which order."), agent=DAYS)).ask("shop", "How long?")

    assert (result.status, result.data) == ("needs_input", None)


async def test_data_holds_no_figure_that_the_sources_lack(start):
    model = ScriptedModel(*(f'A refund takes 5 working days [E1].\n{{"days": {days}}}' for days in (9, 5)))
    result = await (await start(model, agent=DAYS, documents=POLICY)).ask("shop", "How long does a refund take?")

    assert (result.text, result.data) == ("A refund takes 5 working days [E1].", '{"days":5}')
    assert result.citations[0].document_id == "refunds"


async def test_a_sentence_in_the_data_goes_through_the_gate(start):
    notes = "Every lamp has a lifetime warranty.", "A refund takes 5 working days."
    model = ScriptedModel(*(f'A refund takes 5 working days [E1].\n{{"days": 5, "note": "{one}"}}' for one in notes))
    result = await (await start(model, agent=DAYS, documents=POLICY)).ask("shop", "How long does a refund take?")

    assert json.loads(result.data)["note"] == notes[1]


async def test_a_token_passes_for_an_address_and_is_revealed_in_data(start):
    model = FunctionModel(lambda request: json.dumps({"to": TOKEN.search(request.question)[0]}))
    harness = await start(model, agent={"output": {"properties": {"to": {"type": "string", "format": "email"}}}})
    result = await harness.ask("shop", "Write to ada@example.org")

    assert TOKEN.fullmatch(json.loads(result.data)["to"])
    assert json.loads((await harness.revealed(result)).data) == {"to": "ada@example.org"}
