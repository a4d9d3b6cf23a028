"""What a worker counts, on the in-process runner."""

import math
import random
import socket

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from tests.monitoring.scraping import Samples
from tests.stages.conftest import start  # noqa: F401
from tests.stages.test_review import DOCUMENTS, GOOD, QUESTION, WRONG
from towpath.cli import towpath
from towpath.cli.operate import _address, _listener
from towpath.errors import ProjectError
from towpath.harness.context.slots import Room, lay_out
from towpath.harness.delivery.meter import STEP_BOUNDS_S, Meter
from towpath.harness.telemetry.outcomes import MAX_PROMPTS, Outcomes
from towpath.schemas.envelope import Ending, Envelope, Kind, Message, Part, Role, Task
from towpath.schemas.public import Request
from towpath.service.worker_metrics import worker_metrics
from towpath.streams.worker import Worker
from towpath.testing import ScriptedModel

# ruff: noqa: F811


def watch(harness):
    services = harness.services
    services.watchers.append(outcomes := Outcomes(services.briefings.latest.__contains__, services.now_ms))
    return lambda: Samples(worker_metrics(Worker(services, services.topology.consumers), outcomes))


async def test_a_contradicted_claim_counts_once_for_its_run_with_the_confidence_that_it_ended_on(start):
    h = await start(ScriptedModel(WRONG, WRONG, GOOD, GOOD), documents=DOCUMENTS)
    scrape = watch(h)
    results = [await h.ask("shop", QUESTION) for _ in range(2)]
    found = scrape()
    assert (found("runs_total"), found("hallucinations_total", agent="shop", prompt="default@1")) == (2, 1)
    assert found("confidence_sum") == pytest.approx(sum(one.confidence for one in results))
    assert found("model_calls_total") == found("slot_use_count", slot="evidence") == 4
    assert found("tokens_total", kind="input") == sum(one.usage.input_tokens for one in results)
    assert [found("cache_lookups_total", cache="retrieval", outcome=one) for one in ("miss", "hit")] == [1, 1]


async def test_what_a_model_leaks_is_counted_and_no_label_comes_from_a_request(start):
    h = await start(
        ScriptedModel("Write to kim@example.org. " + "And so on. " * 2500), agent={"limits": {"tokens": 10**6}}
    )
    scrape = watch(h)
    result = await h.ask("shop", "I am lee@example.org.", conversation="planted", metadata={"planted": "planted"})
    assert (await h.decision(result)).earlier, "the reply was to be long enough to leave the envelope"
    topic = h.backend.topology.sources["default"].topic
    h.produce(topic, h.backend.codec.encode(Request(id="planted", text="Hi.", agent="planted"), topic))
    await h.settle()
    found = scrape()
    assert (found("output_pii_total"), found("steps_failed_total", consumer="sanitize")) == (1, 1)
    assert "planted" not in str(found.all)


def test_names_in_envelopes_from_elsewhere_make_a_bounded_number_of_series():
    outcomes = Outcomes("known".__eq__, lambda: 0)
    task = Task(run_id="r", request_id="r", tenant="t", agent="", source="s", position="")
    for name in map(str, range(3 * MAX_PROMPTS)):
        ending = Ending(status="failed")
        outcomes.ended(Envelope(task=replace(task, agent=name), stage="audit", prompt=name, ending=ending))
    assert (len(outcomes.runs), sum(outcomes.runs.values())) == (MAX_PROMPTS + 1, 3 * MAX_PROMPTS)


async def test_rounding_moves_no_step_to_another_bucket_and_the_sum_little(start):
    chance, meter = random.Random(1), Meter()
    times = [int(2 ** chance.uniform(0, 21)) for _ in range(5000)] + [2**n + d for n in range(1, 20) for d in (-1, 0)]
    for ms in times:
        meter.note("infer", "", ms)
    await meter.report((await start(ScriptedModel())).backend.store, 0)
    for bound, (_, count) in zip((*STEP_BOUNDS_S, math.inf), meter.seconds.buckets(("infer",)), strict=True):
        assert sum(ms / 1000 < bound for ms in times) <= count <= sum(ms / 1000 <= bound for ms in times)
    assert meter.seconds.sums["infer",] == pytest.approx(sum(times) / 1000, rel=0.01)


@pytest.mark.parametrize(
    ("role", "kind", "slot"), [(Role.RETRIEVAL, Kind.EVIDENCE, "evidence"), (Role.TOOL, Kind.TOOL_RESULT, "results")]
)
def test_a_slot_fills_with_what_it_holds_and_is_full_once_something_is_cut(role, kind, slot):
    def filled(count):
        parts = tuple(Part(kind=kind, label=str(number), text="word " * 120) for number in range(count))
        lay_out([Message(role=role, parts=parts)], Room(8000, 500, 8000, 0, 100), 0, found := {})
        return found

    assert filled(0) == {}
    assert 0.09 < filled(1)[slot] < 0.13 and 0.45 < filled(5)[slot] < 0.65
    assert filled(11) == {slot: 1}


@pytest.mark.parametrize(
    ("given", "host"), [("9100", "127.0.0.1"), (" 0.0.0.0:9100", "0.0.0.0"), ("[::]:9100", "::"), ("a.b:9100", "a.b")]
)
def test_a_bare_port_means_loopback(given, host):
    assert _address(None, None, given) == (host, 9100)


@pytest.mark.parametrize("given", ["", ":9100", "localhost", "70000", "http://localhost:9100", "::1:9100", "a..b:1"])
def test_an_address_that_is_none_is_refused(given):
    done = CliRunner().invoke(towpath, ["monitor", "--listen", given])
    assert done.exit_code == 2 and "HOST:PORT, such as" in done.output


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ProjectError, match=r"in use.*--listen"):
        _listener(taken.getsockname())
