"""Security that is set once reaches every client, and a wrong setting gives one line."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from tests.transport.secured import KEY_PASSWORD, PASSWORD
from towpath.local.server import HOST, free_ports

WRONG = "wrong-password-9"
PROMPTLY_S = 45
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]


def check_refusals(command, cases):
    """Each case is a pipeline and what its one line must hold. They mostly wait, so they run together."""

    def check(case):
        p, *expected = case
        began = time.monotonic()
        done = p.cli(*command, check=False)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
        assert all(words in done.stderr for words in expected), done.stderr
        assert not any(secret in done.stderr for secret in (WRONG, PASSWORD, KEY_PASSWORD))
        assert time.monotonic() - began < PROMPTLY_S

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, cases))


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["tls", "mutual", *MECHANISMS])
def test_security_set_once_carries_a_request(secured, secured_pipeline, kind):
    p = secured_pipeline(kafka=secured.sasl(kind) if kind in MECHANISMS else getattr(secured, kind)(), partitions=1)
    p.start_worker()
    [result] = p.rows("ask", "clerk", "hello")
    assert (result["status"], result["text"]) == ("answered", "done hello")
    assert p.logs().count("\n") == 1, p.logs()


@pytest.mark.heavy
def test_wrong_credentials_and_certificates_each_give_one_line(secured, secured_pipeline):
    cases = [
        (secured.sasl("PLAIN", WRONG), "Invalid username or password", "correct `kafka.sasl`"),
        (secured.sasl("SCRAM-SHA-512", WRONG), "invalid credentials", "correct `kafka.sasl`"),
        (secured.sasl("OAUTHBEARER", WRONG), "invalid_client", "correct `kafka.sasl`"),
        (secured.tls(ca="stranger"), "certificate verify failed", "correct `kafka.tls`"),
        (secured.tls("MUTUAL"), "`kafka"),
        (secured.mutual(WRONG), "ssl.key.location", "correct `kafka`"),
        ({"bootstrap": secured.at["SASL"]}, "`kafka.tls` and `kafka.sasl` match"),
    ]
    check_refusals(["topics", "apply"], [(secured_pipeline(kafka=kafka, apply=False), *said) for kafka, *said in cases])


def test_a_worker_that_cannot_start_says_why_in_one_line(pipeline, servers):
    applied, closed = pipeline(partitions=1), f"{HOST}:{free_ports(1)[0]}"

    def changed(**settings):
        p = pipeline(apply=False)
        p.rewrite(**applied.settings | settings)
        return p

    def with_options(options):
        return changed(kafka={"bootstrap": servers.kafka, "options": options})

    cases = [
        (changed(kafka={"bootstrap": closed}), closed, "Connection refused", "start it"),
        (changed(redis=f"redis://:{WRONG}@{closed}/0"), f"Redis at {closed}", "start it"),
        (with_options({"sasl.pasword": WRONG}), "sasl.pasword", "correct `kafka`"),
        (with_options({"acks": 1}), "acks", "correct `kafka`"),
        (with_options({"max.poll.interval.ms": 1000}), "session.timeout.ms", "correct `kafka`"),
        (with_options({"stats_cb": "print"}), "stats_cb", "correct `kafka`"),
    ]
    check_refusals(["worker"], cases)


@pytest.mark.heavy
def test_a_worker_refuses_a_redis_that_does_not_sync_every_write(secured, secured_pipeline):
    with redis.Redis.from_url(secured.stack.endpoints.redis) as client:
        client.config_set("appendfsync", "everysec")
        try:
            check_refusals(["worker"], [(secured_pipeline(partitions=1), "set appendfsync always")])
        finally:
            client.config_set("appendfsync", "always")
