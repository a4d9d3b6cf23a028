"""SIGTERM. `Child.wait` kills a worker that outstays its limit, which shows as a status other than 0."""

import os
import signal
import time

import pytest

from tests.pipeline import eventually
from towpath.streams.faust_runner import HANDOVER_AFTER_S

EXIT_LIMIT_S = 25


def test_a_drain_finishes_its_steps_and_no_call_is_repeated(pipeline, model, broker):
    p = pipeline(delivery={"drain": 120})
    leaving = p.start_worker()
    model.held.add("thinking")
    p.hold("writing")
    p.send("thinking")
    p.send("writing", "charge")
    eventually(lambda: model.open_calls and p.effects())
    leaving.terminate()
    p.start_worker()
    p.send("meanwhile")
    assert p.results(1).keys() == {"meanwhile"}
    assert leaving.alive

    model.held.clear()
    p.release("writing")
    assert leaving.wait(EXIT_LIMIT_S) == 0
    assert {result["status"] for result in p.results(3).values()} == {"answered"}
    eventually(lambda: broker.caught_up(p))
    assert (model.repeated, len(p.effects()), len(p.records(p.results_topic))) == ({}, 1, 3)


@pytest.mark.heavy
def test_past_the_drain_a_worker_exits_and_another_finishes_the_run(pipeline, model):
    p = pipeline(delivery={"drain": HANDOVER_AFTER_S + 0.5}, partitions=1)
    leaving = p.start_worker()
    model.held.add("job")
    p.send("job")
    eventually(lambda: model.open_calls)
    assert leaving.stop(EXIT_LIMIT_S) == 0
    assert "did not finish within the drain" in p.logs()
    assert p.committed("infer")[0] <= 0

    model.held.clear()
    p.start_worker()
    assert p.results(1)["job"]["text"] == "done job"


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["kafka", "redis"])
def test_a_worker_exits_in_time_while_a_server_is_down_and_loses_nothing(secured, secured_pipeline, model, name):
    p, server = secured_pipeline(delivery={"drain": 2}, partitions=1), getattr(secured.stack, name)
    worker = p.start_worker()
    model.held.add("job")
    p.send("job")
    eventually(lambda: model.open_calls)
    server.kill()
    try:
        model.held.clear()
        eventually(lambda: not model.open_calls)
        assert worker.stop(EXIT_LIMIT_S) == 0, p.logs()
        assert "Traceback" not in p.logs()
    finally:
        server.start()
    p.start_worker()
    assert p.results(1)["job"]["text"] == "done job"


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["redis", "kafka"])
def test_a_worker_whose_start_up_waits_for_a_server_exits_in_time(secured, secured_pipeline, name):
    p = secured_pipeline(partitions=1)
    server, worker = getattr(secured.stack, name).pid, p.start_worker(wait=False)
    # The epoch is the last check before a worker begins to wait outages out, and loading the SDK comes next.
    while not any(record.key() == b"epoch" for record in p.records("schemas")):
        assert worker.alive, p.logs()
    os.kill(server, signal.SIGSTOP)
    try:
        time.sleep(1)
        assert worker.stop(EXIT_LIMIT_S) == 0, p.logs()
    finally:
        os.kill(server, signal.SIGCONT)
    assert "Traceback" not in p.logs()
