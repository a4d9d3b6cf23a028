import ipaddress
import json
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import redis
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.local.owners import owner, survivors
from towpath.errors import ProjectError, UnreachableError
from towpath.local.endpoints import running
from towpath.local.stack import LocalStack, use_or_start

LIMIT_S = 30


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with LocalStack(tmp_path_factory.mktemp("project") / ".towpath") as stack:
        stack.announce()
        yield stack


def write(endpoints, name):
    """Stores `name` in both servers; in Kafka, in a transaction."""
    with redis.Redis.from_url(endpoints.redis) as client:
        client.set(name, name)
    admin = AdminClient({"bootstrap.servers": endpoints.kafka})
    admin.create_topics([NewTopic(name, 1)])[name].result(LIMIT_S)
    producer = Producer({"bootstrap.servers": endpoints.kafka, "transactional.id": name})
    producer.init_transactions(LIMIT_S)
    producer.begin_transaction()
    producer.produce(name, name)
    producer.commit_transaction(LIMIT_S)
    assert_kept(endpoints, name)  # a commit is acknowledged before its marker is written


def assert_kept(endpoints, name):
    with redis.Redis.from_url(endpoints.redis) as client:
        assert client.get(name) == name.encode()
    with Consumer({"bootstrap.servers": endpoints.kafka, "group.id": name, "enable.auto.commit": False}) as consumer:
        consumer.assign([TopicPartition(name, 0, OFFSET_BEGINNING)])
        assert consumer.poll(LIMIT_S).value() == name.encode()


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_every_listener_is_on_loopback(stack):
    for server, expected in ((stack.kafka, 2), (stack.redis, 1)):
        sockets = psutil.Process(server.pid).net_connections()
        assert sum(socket.status == psutil.CONN_LISTEN for socket in sockets) == expected
        assert all(ipaddress.ip_address(socket.laddr.ip).is_loopback for socket in sockets)


def test_redis_is_durable_and_its_password_is_private(stack):
    with redis.Redis.from_url(stack.endpoints.redis, decode_responses=True) as client:
        config = client.config_get()
    expected = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction", "save": ""}
    assert {key: config[key] for key in expected} == expected
    assert config["requirepass"] not in " ".join(psutil.Process(stack.redis.pid).cmdline()) + repr(stack.endpoints)
    assert (mode(stack.state), mode(stack.state / "endpoints.json")) == (0o700, 0o600)
    with pytest.raises(redis.AuthenticationError), redis.Redis("127.0.0.1", stack.redis.port, retry=None) as stranger:
        stranger.ping()


def test_other_commands_join_an_announced_stack_and_cannot_start_a_second(stack):
    announced = json.loads((stack.state / "endpoints.json").read_text())
    assert announced == {"kafka": stack.endpoints.kafka, "redis": stack.endpoints.redis}
    with use_or_start(stack.state) as endpoints:
        assert endpoints == stack.endpoints
    with pytest.raises(ProjectError, match="already running"), LocalStack(stack.state):
        pass
    assert running(stack.state) == stack.endpoints
    assert stack.kafka.alive


def test_killed_servers_come_back_on_the_same_ports_with_their_data(stack):
    write(stack.endpoints, "drill")
    for server in (stack.kafka, stack.redis):
        server.kill()
        assert not server.alive
        server.start()
    assert_kept(stack.endpoints, "drill")


def test_a_command_that_arrives_before_the_announcement_joins_after_it(tmp_path):
    def command():
        with use_or_start(tmp_path) as endpoints:
            return endpoints

    with ThreadPoolExecutor(1) as pool, LocalStack(tmp_path) as dev:
        waiting = pool.submit(command)
        time.sleep(0.3)
        assert not waiting.done()
        dev.announce()
        assert waiting.result(LIMIT_S) == dev.endpoints


def test_a_second_project_runs_beside_the_first_and_stops_alone(stack, tmp_path):
    with LocalStack(tmp_path) as second:
        second.announce()
        processes = [psutil.Process(second.kafka.pid), psutil.Process(second.redis.pid)]
        admins = [AdminClient({"bootstrap.servers": each.endpoints.kafka}) for each in (stack, second)]
        assert len({admin.list_topics(timeout=LIMIT_S).cluster_id for admin in admins}) == 2
        with redis.Redis.from_url(second.endpoints.redis) as client:
            client.set("second", "second")
    assert survivors(processes) == []
    assert not (tmp_path / "endpoints.json").exists()
    with redis.Redis.from_url(stack.endpoints.redis) as client:
        assert client.get("second") is None


def test_a_command_waits_for_a_temporary_owner_and_then_finds_its_data(tmp_path, capsys):
    def second_command():
        with use_or_start(tmp_path) as endpoints:
            assert_kept(endpoints, "first")

    with ThreadPoolExecutor(1) as pool:
        with use_or_start(tmp_path) as endpoints:
            second = pool.submit(second_command)
            write(endpoints, "first")
            time.sleep(0.2)
            assert "Waiting for another towpath command" in capsys.readouterr().err
        second.result()


def test_killing_the_owner_leaves_no_process_and_a_file_that_is_not_trusted(tmp_path):
    script = """
        import pathlib, sys, time
        from towpath.local.stack import LocalStack
        with LocalStack(pathlib.Path(sys.argv[1])) as stack:
            stack.announce()
            print("ready", flush=True)
            time.sleep(60)
    """
    with owner(script, tmp_path) as process:
        descendants = psutil.Process(process.pid).children(recursive=True)
        assert {"java", "redis-server"} <= {descendant.name() for descendant in descendants}
        assert running(tmp_path) is not None
        process.kill()
    assert survivors(descendants) == []
    assert (tmp_path / "endpoints.json").exists()
    assert running(tmp_path) is None


def test_a_broker_that_cannot_start_names_its_log_and_leaves_nothing(tmp_path):
    before = set(psutil.Process().children())
    with (
        pytest.raises(UnreachableError, match=r"kafka/server\.log"),
        LocalStack(tmp_path, kafka_properties={"num.io.threads": "many"}),
    ):
        pass
    assert "num.io.threads" in (tmp_path / "kafka/server.log").read_text()
    assert set(psutil.Process().children()) <= before
