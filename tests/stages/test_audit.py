import pytest

from towpath.connectors.chat import ChatReply
from towpath.errors import RetryLaterError, StepError
from towpath.harness.audit.chain import hash_of, is_whole
from towpath.schemas.records import AuditRecord
from towpath.service import runs
from towpath.testing import ScriptedModel


@pytest.mark.parametrize(
    ("status", "text", "replies"),
    [
        ("answered", "Hello", ["Hi."]),
        ("needs_input", "Hello", ["I don't know."]),
        ("refused", "Hello", [ChatReply((), stop="refusal")]),
        ("failed", "Hello", [StepError("bad_key", "the key is wrong")]),
        ("failed", " ", []),
        ("expired", "Hello", [RetryLaterError("busy", 9000)]),
        ("cancelled", "Hello", [RetryLaterError("busy", 9000)]),
    ],
)
async def test_every_kind_of_ending_has_a_chain_that_its_result_names(start, status, text, replies):
    harness = await start(ScriptedModel(*replies))
    backend = harness.backend
    request_id = harness.submit("shop", text)
    await harness.settle()
    if status == "cancelled":
        await runs.cancel(backend, (await runs.find(backend, request_id)).run_id)
    await harness.advance(601)

    [result] = await harness.results()
    chain = await runs.audit_chain(backend, result.run_id)
    request, decision = [await backend.codec.decode(record, AuditRecord) for record in chain]
    assert result.status == decision.ending.status == status
    assert (request.kind, request.task.request_id, decision.kind) == ("request", request_id, "decision")
    assert (decision.previous, result.audit_hash) == (hash_of(chain[0]), hash_of(chain[1]))
    assert await is_whole(chain, result.audit_hash, backend.codec)


async def test_a_chain_that_was_changed_cut_or_mixed_is_not_whole(start):
    harness = await start(ScriptedModel("It is 10.", "Other."))
    result, other = await harness.ask("shop", "How much?"), await harness.ask("shop", "What else?")
    first, second = await runs.audit_chain(harness.backend, result.run_id)
    others = await runs.audit_chain(harness.backend, other.run_id)

    for chain in (
        [first.replace(b"shop", b"shoe"), second],
        [first, second.replace(b"It is 10", b"It is 99")],
        [second, first],
        [others[0], second],
        [first, second, second],
        [first],
        [first, second + b"\0"],
        [second],
        others,
        [],
    ):
        assert not await is_whole(chain, result.audit_hash, harness.backend.codec)
