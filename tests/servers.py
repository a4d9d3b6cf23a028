"""A pytest plugin: one real Kafka and one real Redis for the whole run."""

import contextlib

import docker
import pytest

from towpath.local.endpoints import Endpoints
from towpath.local.redis import DURABILITY
from towpath.local.stack import LocalStack


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    if docker_answers():
        with containers() as endpoints:
            yield endpoints
    else:
        with LocalStack(tmp_path_factory.mktemp("servers")) as stack:
            yield stack.endpoints


def docker_answers():
    try:
        with contextlib.closing(docker.from_env(timeout=2)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextlib.contextmanager
def containers():
    from testcontainers.community.kafka import KafkaContainer
    from testcontainers.community.redis import RedisContainer

    kafka = KafkaContainer().with_kraft().with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
    for setting in ("REPLICATION_FACTOR", "MIN_ISR"):
        kafka.with_env(f"KAFKA_TRANSACTION_STATE_LOG_{setting}", "1")
    redis = RedisContainer("redis:8").with_command(" ".join(f"--{key} {value}" for key, value in DURABILITY.items()))
    for container in (kafka, redis):
        container.ports = dict.fromkeys(container.ports, ("127.0.0.1", None))
    with kafka, redis:
        yield Endpoints(kafka.get_bootstrap_server(), f"redis://127.0.0.1:{redis.get_exposed_port(6379)}/0")
