"""Dead letters, sent back."""

from towpath.errors import StepError
from towpath.service import dlq
from towpath.testing import ScriptedModel, call

BAD_KEY = StepError("model_key_refused", "the key was refused")


async def redrive_all(o):
    letters = await o.dead_letters()
    await dlq.redrive(o.backend, letters)
    await o.advance(1)
    return letters


async def test_a_redrive_resumes_at_the_failed_stage_with_a_fresh_deadline_and_repeats_nothing(office):
    model = ScriptedModel(call("pay"), BAD_KEY, "paid")
    o = await office(model)
    failed = await o.ask("clerk", "hi", id="a", metadata={"ticket": 7})
    assert (failed.status, failed.error.code, failed.error.stage) == ("failed", "model_key_refused", "infer")
    await o.advance(86400)

    letters = await redrive_all(o)
    await dlq.redrive(o.backend, letters)  # as after an interrupted command
    await o.settle()
    _, again = await o.results()
    assert (again.id, again.status, again.attempt, again.metadata) == ("a", "answered", 2, {"ticket": 7})
    assert again.run_id != failed.run_id
    assert (len(model.requests), len(o.tool_calls()), again.usage.turns) == (3, 1, 2)
    assert await o.dead_letters() == []


async def test_a_redrive_of_the_tool_stage_reuses_the_effect_that_was_recorded(office):
    o = await office(ScriptedModel(call("pay"), "paid"))
    with o.failing_after_tools():
        assert (await o.ask("clerk", "hi")).error.stage == "tool"
    await redrive_all(o)
    assert [result.status for result in await o.results()] == ["failed", "answered"]
    assert len(o.tool_calls()) == 1


async def test_a_redrive_that_fails_again_is_a_new_letter(office):
    o = await office(ScriptedModel(BAD_KEY, BAD_KEY, "fine"))
    await o.ask("clerk", "hi", conversation="c")
    await redrive_all(o)
    [letter] = await redrive_all(o)
    assert letter.attempt == 2
    assert [(r.attempt, r.status) for r in await o.results()] == [(1, "failed"), (2, "failed"), (3, "answered")]


async def test_an_ingress_letter_is_encrypted_and_runs_once_the_project_can_take_it(office):
    o = await office(ScriptedModel("fine"))
    o.produce("in", b'{"id": "a", "agent": "newcomer", "text": "write to customer@example.com"}')
    await o.settle()
    [stored] = o.log.records("towpath.dlq.sanitize")
    assert b"example.com" not in stored.value

    o.project.agents["newcomer"] = o.project.agents["clerk"]
    await redrive_all(o)
    assert [(r.attempt, r.status) for r in await o.results()] == [(1, "failed"), (2, "answered")]
    assert len(o.log.records("in")) == 1


async def test_a_result_that_its_topic_refuses_frees_the_conversation_and_is_published_by_a_redrive(office):
    model = ScriptedModel("first", "second")
    o = await office(model)
    send = o.log.send

    def refuses_first(topic, key, value, **rest):
        if topic == "out" and key == b"a":
            raise StepError("record_refused", "out refuses the record")
        return send(topic, key, value, **rest)

    o.log.send = refuses_first
    o.submit("clerk", "hi", id="a", conversation="c")
    assert (await o.ask("clerk", "and then", id="b", conversation="c")).text == "second"
    o.log.send = send
    [letter] = await redrive_all(o)
    assert letter.stage == "audit"
    assert {result.id: result.text for result in await o.results()} == {"a": "first", "b": "second"}
