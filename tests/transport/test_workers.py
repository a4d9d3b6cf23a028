"""Worker processes that are killed, added, split by stage and filled up."""

import time

import pytest

from tests.pipeline import eventually
from towpath.connectors.kafka_group import WAITING_RECORDS
from towpath.topology.routes import STAGES


def send_many(p, count, tool=""):
    jobs = [f"job{number}" for number in range(count)]
    for job in jobs:
        p.send(job, tool, flush=False)
    assert p.producer.flush(30) == 0
    return jobs


def test_block_the_first_of_five_and_kill_the_worker_and_there_are_five_results(pipeline, model, broker):
    p = pipeline(partitions=1)
    worker = p.start_worker()
    model.held.add("first")
    p.send("first")
    eventually(lambda: model.open_calls and p.records("infer"))
    send_many(p, 4)
    p.results(4)
    eventually(lambda: p.committed("audit") == {0: 4})
    worker.kill()
    assert p.committed("infer") == {0: 0}

    model.held.clear()
    p.start_worker()
    assert p.results(5)["first"]["text"] == "done first"
    eventually(lambda: broker.caught_up(p))
    assert len(p.records(p.results_topic)) == 5
    assert model.repeated == {("first", 0): 2}


@pytest.mark.heavy
def test_a_record_whose_output_cannot_be_produced_is_held_through_a_kill(pipeline, model, broker):
    p = pipeline(partitions=1)
    worker = p.start_worker()
    p.send("before")
    eventually(lambda: p.committed("audit") == {0: 1})
    broker.delete(p.results_topic)
    jobs = send_many(p, 11)
    eventually(lambda: broker.ends(f"{p.prefix}.audit") == [12] and "holding work" in p.logs())
    worker.kill()
    assert p.committed("audit") == {0: 1}

    broker.create(name=p.results_topic)
    p.start_worker()
    assert p.results(11).keys() == set(jobs)
    assert model.repeated == {}
    assert p.records("dlq.audit") == []


def test_every_envelope_crosses_its_topic_and_an_undecodable_record_holds_up_nothing(pipeline, broker):
    p = pipeline()
    p.start_worker()
    p.send("good", "look", partition=0)
    p.producer.produce(p.requests, b"\xff{not json", partition=0)
    p.send("also-good", "look", partition=0)
    broker.fill(f"{p.prefix}.retrieve", ["not an envelope"])
    assert {result["status"] for result in p.results(2).values()} == {"answered"}
    eventually(lambda: broker.caught_up(p))
    per_run = {"assemble": 2, "infer": 2, "tool": 1, "validate": 1, "audit": 1}
    assert {stage: sum(broker.ends(f"{p.prefix}.{stage}")) / 2 for stage in per_run} == per_run
    assert [len(p.records(topic)) for topic in (p.results_topic, "dlq.sanitize", "dlq.retrieve")] == [2, 1, 1]


def test_a_worker_added_under_load_repeats_no_call_and_no_effect(pipeline, model, broker):
    p = pipeline()
    first = p.start_worker()
    model.held |= {f"job{number}" for number in range(30)}
    for number in range(30, 60):
        p.hold(f"job{number}")
    jobs = send_many(p, 60, "charge")
    eventually(lambda: len(model.open_calls) == len(p.effects()) == 30)

    second = p.start_worker(wait=False)

    def keep_sending_until_it_works():
        jobs.append(f"job{len(jobs)}")
        p.send(jobs[-1], "charge")
        return str(second.pid) in {pid for _, _, pid in p.effects()}

    eventually(keep_sending_until_it_works, 60, p.logs)
    model.held.clear()
    for number in range(30, 60):
        p.release(f"job{number}")
    assert {result["status"] for result in p.results(len(jobs)).values()} == {"answered"}
    eventually(lambda: broker.caught_up(p))
    assert sorted(job for job, _, _ in p.effects()) == sorted(jobs)
    assert len(p.records(p.results_topic)) == len(jobs)
    assert model.repeated == {}
    assert first.alive


@pytest.mark.heavy
def test_a_full_stage_keeps_to_its_concurrency_and_outlasts_the_poll_interval(pipeline, servers, model, broker):
    poll_interval_s, total = 6, 2 * WAITING_RECORDS + 100
    p = pipeline(
        kafka={"bootstrap": servers.kafka, "options": {"max.poll.interval.ms": poll_interval_s * 1000}},
        stages={"infer": {"partitions": 1, "concurrency": 8}},
    )
    p.start_worker()
    model.held |= {f"job{number}" for number in range(total)}
    send_many(p, total)
    eventually(lambda: broker.ends(f"{p.prefix}.infer") == [total], 90)
    members = broker.members(f"{p.prefix}.infer")
    time.sleep(poll_interval_s + 3)
    assert len(model.calls) == len(model.open_calls) == 8
    assert broker.members(f"{p.prefix}.infer") == members != []

    model.held.clear()
    p.results(total, 90)
    assert model.repeated == {}
    assert "cannot read" not in p.logs()


@pytest.mark.heavy
def test_one_worker_holds_two_thousand_slow_calls_on_two_partitions(pipeline, model, broker):
    p = pipeline(partitions=2)
    p.start_worker()
    model.held |= {f"job{number}" for number in range(2000)}
    send_many(p, 2000)
    eventually(lambda: len(model.open_calls) == 2000, 100, p.logs)
    model.held.clear()
    assert {result["status"] for result in p.results(2000, 100).values()} == {"answered"}
    eventually(lambda: broker.caught_up(p))
    assert model.repeated == {}


@pytest.mark.heavy
def test_moving_to_one_process_per_stage_keeps_the_offsets(pipeline, model, broker):
    p = pipeline()
    whole = p.start_worker()
    send_many(p, 10, "charge")
    p.results(10)
    eventually(lambda: broker.caught_up(p))
    assert whole.stop() == 0

    for stage in STAGES:
        p.start_worker(stage, wait=False)
    eventually(lambda: p.logs().count("Worker ready") == 1 + len(STAGES), 120, p.logs)
    p.send("later", "charge")
    assert p.results(11)["later"]["text"] == "done later"
    eventually(lambda: broker.caught_up(p))
    # A stage that read its topic again would have sent its outputs again.
    per_run = {"assemble": 2, "infer": 2, "tool": 1, "validate": 1, "audit": 1}
    assert {stage: sum(broker.ends(f"{p.prefix}.{stage}")) / 11 for stage in per_run} == per_run
    assert len(p.effects()) == 11
