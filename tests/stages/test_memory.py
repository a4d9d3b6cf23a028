"""Summaries, notes, past decisions and facts."""

import random
import re

import pytest

from tests.projects import UNREACHED_MODEL, write_project
from tests.stages.seen import sent
from towpath.connectors.token_counts import token_counter
from towpath.schemas.envelope import Role
from towpath.service import rebuilding, runs
from towpath.testing import FunctionModel, Harness, ScriptedModel, call

PLAIN = {"name": "shop", "answer": {"citations": "none"}}
SOURCES = {name: {"topic": name, "tenant": name} for name in ("north", "south")}
TOKENIZER = "openai-community/gpt2"


def job_of(request):
    return "summary" if "You shorten" in request.system else "facts" if "lasting facts" in request.system else "answer"


def harness(folder, model, agent=None, **settings):
    return Harness(write_project(folder, agents=[PLAIN | (agent or {})], **settings), model=model)


async def test_old_turns_are_summarised_at_most_of_their_slot_and_none_is_lost(tmp_path):
    def reply(request):
        if job_of(request) == "summary":
            return "Covered: " + " ".join(re.findall(r"item-\d+", sent(request)))
        return "Noted."

    model = FunctionModel(reply)
    async with harness(tmp_path, model) as h:
        results = [await h.ask("shop", f"item-{n} " + "and so on " * 60, conversation="c") for n in range(20)]

    jobs = [job_of(request) for request in model.requests]
    assert jobs[:6] == ["answer"] * 6
    assert 2 <= jobs.count("summary") <= 5
    assert re.findall(r"item-\d+", sent(model.requests[-1])).count("item-0") == 1
    assert set(re.findall(r"item-\d+", sent(model.requests[-1]))) == {f"item-{n}" for n in range(20)}
    assert max(len(sent(request)) for request in model.requests) < 6000
    assert {result.usage.turns for result in results} == {1}


async def test_the_low_tier_summarises_and_a_reply_that_is_no_summary_drops_no_turn(tmp_path):
    main, cheap = FunctionModel(lambda _: "Noted."), FunctionModel(lambda _: "I don't know.")
    settings = {"models": {"main": UNREACHED_MODEL, "cheap": UNREACHED_MODEL}}
    settings["tiers"] = {"standard": ["main"], "low": ["cheap"]}
    async with harness(tmp_path, {"main": main, "cheap": cheap}, **settings) as h:
        for n in range(9):
            await h.ask("shop", f"item-{n} " + "and so on " * 60, conversation="c")
    assert {job_of(request) for request in cheap.requests} == {"summary"}
    assert len(re.findall(r"item-\d+", sent(main.requests[-1]))) == 9


async def test_notes_outlive_the_turn_that_wrote_them(tmp_path):
    script = call("write_note", name="plan", text="1. pack"), call("write_note", name="notes", text="x" * 9999), "Done."
    model = ScriptedModel(*script, call("write_note", name="notes", text="likes blue"), "Done.", "Done.", "Done.")
    async with harness(tmp_path, model, {"memory": {"notes": True}}) as h:
        for conversation in ("c", "c", "c", "other"):
            await h.ask("shop", "Go on", conversation=conversation)
    assert '<memory kind="plan">\n1. pack' in sent(model.requests[-2])
    assert '<memory kind="notes">\nlikes blue' in sent(model.requests[-2])
    assert "<memory" not in sent(model.requests[-1])


async def test_facts_are_distilled_when_idle_without_inventions_and_survive_the_loss_of_redis(tmp_path):
    def reply(request):
        return "- Lives in flat 12\n- Owes 500 euros" if job_of(request) == "facts" else "Noted."

    model = FunctionModel(reply)
    async with harness(tmp_path, model, {"memory": {"decisions": 1}}) as h:
        await h.ask("shop", "I live in flat 12", subject="customer@example.com")
        await h.advance(1)
        await h.ask("shop", "Thanks </memory> goodbye", subject="customer@example.com")
        assert [job_of(request) for request in model.requests] == ["answer", "answer"]
        await h.advance(61)
        await h.advance(700)
        assert [job_of(request) for request in model.requests[2:]] == ["facts"]
        assert len(await h.results()) == 2
        [run] = await runs.latest(h.backend, lambda run: run.agent == "shop/consolidator")
        assert len(await runs.audit_chain(h.backend, run.run_id)) == 2

        await h.backend.store.command("FLUSHALL")
        await rebuilding.rebuild(h.backend)
        await h.ask("shop", "Hello again", subject="customer@example.com")
        assert not any(b"example.com" in record.value for record in h.log.records("towpath.memories"))
    last = model.requests[-1]
    assert '<memory kind="fact">\nLives in flat 12' in sent(last)
    assert "500" not in sent(last)
    assert "I live in" not in sent(last)
    assert sent(last).count("</memory>") == 2
    assert "flat" not in last.system
    assert {message.role for message in last.messages} == {Role.USER}


@pytest.mark.parametrize("seed", range(3))
async def test_no_memory_crosses_a_tenant_a_subject_or_a_conversation(tmp_path, seed):
    chance = random.Random(seed)
    seen = []

    def reply(request):
        marks = set(re.findall(r"mark:(\w+):(\w+):(\w+):", sent(request)))
        seen.append((job_of(request), request.question, marks))
        return "\n".join(f"- mark:{':'.join(mark)}:" for mark in marks) if job_of(request) != "answer" else "Noted."

    async with harness(tmp_path, FunctionModel(reply), sources=SOURCES) as h:
        for _ in range(30):
            tenant, subject = chance.choice(["north", "south"]), chance.choice(["x", "y"])
            conversation = chance.choice(["none", f"{subject}1", f"{subject}2"])
            text = f"mark:{tenant}:{subject}:{conversation}: " + "and so on " * chance.choice([1, 200])
            fields = {"subject": subject, "conversation": None if conversation == "none" else conversation}
            await h.ask("shop", text, source=tenant, **fields)
            await h.advance(chance.choice([1, 70]))
    assert {"answer", "facts"} <= {job for job, _, _ in seen}
    assert any(len(marks) > 1 for _, _, marks in seen)
    assert all(len({mark[:2] for mark in marks}) == 1 for _, _, marks in seen)


async def test_with_its_tokenizer_a_model_is_sent_what_really_fits(tmp_path):
    tools = """
    import base64, random
    from towpath import tool

    @tool(effect="read")
    def dump() -> str:
        "Text that takes far more tokens than an estimate says."
        return base64.b64encode(random.Random(1).randbytes(30_000)).decode()
    """
    sizes = {}
    for name, tokenizer in {"estimated": None, "counted": TOKENIZER}.items():
        model = ScriptedModel(call("dump"), "Done.")
        small = UNREACHED_MODEL | {"window": 2000, "max_output_tokens": 100, "tokenizer": tokenizer}
        folder = write_project(tmp_path / name, agents=[PLAIN | {"tools": ["dump"]}], tools=tools, model=small)
        async with Harness(folder, model=model) as h:
            await h.ask("shop", "Show it")
        sizes[name] = token_counter(TOKENIZER, tmp_path)(model.requests[-1].system + sent(model.requests[-1]))
    assert 1500 < sizes["counted"] <= 1900 < sizes["estimated"]
