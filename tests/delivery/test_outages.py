"""Servers that go away, or forget."""

import time

import redis

from tests.pipeline import eventually


def forget_everything(p):
    with redis.Redis.from_url(p.servers.redis) as client:
        client.eval(
            "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end", 0, f"{p.prefix}:*"
        )


def test_runs_parked_by_a_provider_outage_hold_no_offsets_and_outlive_their_worker(pipeline, model):
    p = pipeline()
    worker = p.start_worker()
    model.status = 503
    for number in range(20):
        p.send(f"job{number}")
    eventually(lambda: len({record.key().split(b"/")[0] for record in p.records("parked")}) == 20)
    eventually(lambda: sum(p.committed("sanitize").values()) == 20 and sum(p.committed("infer").values()) >= 20)
    assert worker.stop() == 0

    model.status = 200
    p.start_worker()
    assert {result["status"] for result in p.results(20).values()} == {"answered"}
    assert p.records("dlq.infer") == []


def test_workers_halt_when_redis_forgets_and_a_rebuild_repeats_no_effect_and_no_result(pipeline, model):
    p = pipeline()
    worker = p.start_worker()
    p.send("before", "charge")
    p.results(1)
    p.hold("cut-off")
    p.send("cut-off", "charge", conversation="c")
    p.send("queued", conversation="c")
    eventually(lambda: len(p.effects()) == 2 and p.rows("runs", "list", "--status", "queued"))
    worker.kill()
    p.release("cut-off")
    forget_everything(p)

    refused = p.start_worker(wait=False)
    assert refused.wait(30) == 1
    assert "towpath rebuild" in refused.log.read_text()
    p.cli("rebuild")
    p.start_worker()
    p.send("before", "charge")
    p.send("after", "charge")
    assert set(p.results(2)) == {"before", "after"}
    eventually(lambda: p.rows("runs", "list", "--status", "in_review"))
    p.cli("runs", "resolve", "cut-off", "--acted", "charged")
    assert p.results(4)["queued"]["text"] == "done queued after cut-off"
    assert (len(p.received), sorted(job for job, _, _ in p.effects())) == (4, ["after", "before", "cut-off"])

    forget_everything(p)  # this time under a worker that is running
    p.send("before", "charge")
    p.send("held")
    eventually(lambda: "towpath rebuild" in p.workers[-1].log.read_text())
    time.sleep(1)
    assert len(p.poll()) == 4
    p.cli("rebuild")
    assert p.results(5)["held"]["status"] == "answered"
    assert (len(p.received), len(p.effects())) == (5, 3)
    assert "journal is whole" in p.cli("rebuild").stdout


def test_a_worker_with_another_secret_is_refused(pipeline):
    p = pipeline()
    p.start_worker().stop()
    p.rewrite(secret="t" * 32)
    assert "another `secret`" in p.cli("worker", check=False).stderr
