"""What a rebuild keeps of an older Redis, and what it does not let come back."""

import json

import pytest

from towpath.errors import ProjectError, RetryLaterError
from towpath.harness.delivery import identity
from towpath.harness.delivery.reset import Reset
from towpath.harness.guards.reading import TOKEN
from towpath.harness.knowledge.history import read_history
from towpath.service import api_keys, pausing, privacy, rebuilding, reviews, runs
from towpath.testing import FunctionModel, ScriptedModel, call


async def back_up(backend):
    store = backend.store
    if store.marks is None:
        store.watch(backend.log, backend.topology.marks)
    return {key: await store.command("DUMP", key) for key in await store.command("KEYS", "*")}


async def restore(harness, backup):
    async with harness.backend.store.unwatched() as store:
        await store.command("FLUSHALL")
        for key, value in backup.items():
            if b":lease:" not in key and not key.endswith((b":grace", b":pulse")):  # these would have expired
                await store.command("RESTORE", key, 0, value)
    await harness.backend.store.close()
    counts = await rebuilding.rebuild(harness.backend)
    assert counts is not None and await rebuilding.rebuild(harness.backend) is None
    await harness.services.journal.renew()
    return counts


async def test_the_vault_is_kept_but_not_whoever_was_forgotten_since(office):
    o = await office(FunctionModel(lambda request: request.question))
    kept, gone = [await o.ask("clerk", f"{name}@example.com", conversation=name) for name in ("kept", "gone")]
    await o.ask("clerk", "hello", conversation="customer-7")
    backup = await back_up(o.backend)
    await privacy.forget(o.backend, "default", ["gone@example.com", "customer-7"], "ann")
    assert (await restore(o, backup))["tokens"] == 1
    assert (await o.revealed(kept)).text == "kept@example.com"
    assert TOKEN.fullmatch((await o.revealed(gone)).text)
    names = [identity.conversation_key(o.backend.keys, "default", one) for one in ("kept", "gone", "customer-7")]
    assert [len(await o.services.journal.memory(name)) for name in names] == [1, 0, 0]


async def test_a_revoked_key_stays_revoked_and_the_others_work(office):
    o = await office(ScriptedModel())
    secrets = [(await api_keys.create(o.backend, name, "default", ["admin"], "ann"))[1] for name in ("a", "b")]
    backup = await back_up(o.backend)
    await api_keys.revoke(o.backend, "a", "ann")
    await restore(o, backup)
    assert [bool(await api_keys.holder_of(o.backend, secret)) for secret in secrets] == [False, True]


async def test_an_old_timer_and_an_old_word_to_run_again_start_nothing(office):
    o = await office(ScriptedModel(call("pay")))
    o.break_tool("pay", "OSError")
    o.submit("clerk", "hi", id="a")
    await o.settle()
    await runs.resolve(o.backend, (await runs.find(o.backend, "a")).run_id, None)
    backup = await back_up(o.backend)
    await o.settle()
    await restore(o, backup)
    await o.services.journal.wake((await runs.find(o.backend, "a")).run_id)
    await o.advance(60)
    assert (len(o.tool_calls()), (await runs.find(o.backend, "a")).status) == (2, "in_review")


async def test_a_decision_and_a_cancel_in_the_backup_take_effect(office):
    def reply(request):
        if request.question == "wait":
            raise RetryLaterError("down")
        return call("pay")

    o = await office(FunctionModel(reply))
    o.services.project.tools["pay"].effect = "irreversible"
    o.submit("clerk", "pay", id="decided")
    o.submit("clerk", "wait", id="cancelled")
    await o.settle()
    await reviews.decide(o.backend, await reviews.find(o.backend, "decided"), "rejected", "ann")
    await runs.cancel(o.backend, (await runs.find(o.backend, "cancelled")).run_id)
    backup = await back_up(o.backend)
    await o.backend.store.mark()
    await restore(o, backup)
    await o.settle()
    assert (await o.statuses())["cancelled"] == "cancelled"
    assert not await reviews.waiting(o.backend) and not o.tool_calls()
    assert await runs.calls_in_doubt(o.backend, (await runs.find(o.backend, "decided")).run_id)  # it has woken


async def test_a_run_whose_status_never_followed_its_result_stays_ended(office):
    o = await office(FunctionModel(lambda _: "fine"))
    backup = await back_up(o.backend)
    await o.ask("clerk", "hi", id="a")
    for partition in o.log.topics["towpath.status"]:
        partition[:] = [record for record in partition if record.key.endswith(b"/open")]
    await o.backend.store.mark()
    await restore(o, backup)
    [ending] = o.log.records("towpath.audit")
    o.produce("towpath.audit", ending.value, key=ending.key)
    await o.settle()
    assert (len(await o.results()), (await runs.find(o.backend, "a")).status) == (1, "answered")


async def test_no_version_of_a_document_is_numbered_twice(office):
    o = await office(ScriptedModel())

    async def write(text):
        o.produce("towpath.documents", json.dumps({"id": "a", "base": "kb", "text": text}).encode())
        await o.settle()

    await write("One.")
    backup = await back_up(o.backend)
    await write("Two.")
    await o.backend.store.mark()
    await restore(o, backup)
    await write("One.")
    [versions] = (await read_history(o.log, o.backend.codec, "towpath.knowledge")).values()
    assert [one.document.version for one in versions] == [1, 2, 3]


async def test_a_pause_since_the_backup_holds_and_a_resumed_one_does_not(office):
    o = await office(FunctionModel(lambda _: "fine"))
    await pausing.pause(o.backend, "source", "other", "ann")
    backup = await back_up(o.backend)
    await pausing.resume(o.backend, "source", "other", "ann")
    await pausing.pause(o.backend, "source", "default", "ann")
    o.submit("clerk", "hi", id="held", source="default")
    await o.settle()
    await restore(o, backup)
    o.submit("clerk", "hi", id="free", source="other")
    await o.advance(60)
    assert await o.statuses() == {"free": "answered"}
    await pausing.resume(o.backend, "source", "default", "ann")
    await o.advance(1)
    assert await o.statuses() == {"free": "answered", "held": "answered"}


async def test_a_rebuild_that_was_overtaken_clears_nothing(office):
    o = await office(ScriptedModel(RetryLaterError("down"), "fine"))
    o.submit("clerk", "hi", id="a")
    await o.settle()
    await o.backend.store.command("DEL", "towpath:epoch")
    slow = Reset(o.backend.store)
    assert await slow.begin()
    await rebuilding.rebuild(o.backend)
    with pytest.raises(ProjectError, match="has taken over"):
        await slow.clear_journal()
    await o.advance(30)
    assert await o.statuses() == {"a": "answered"}
