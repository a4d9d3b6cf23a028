"""Three brokers with TLS, SCRAM and the authorizer, and a project on them whose every process has its own user."""

import contextlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from tests.pipeline import TOWPATH, Pipeline, eventually
from tests.transport.groups import Broker
from tests.transport.secured import certify
from towpath.local.endpoints import Endpoints
from towpath.local.kafka import LocalKafka
from towpath.local.process import Child
from towpath.local.redis import LocalRedis
from towpath.local.server import HOST, free_ports
from towpath.settings.servers import KafkaSettings

ADMIN = "admin"


def password_of(user):
    return f"password-of-{user}"


class Brokers:
    """They talk to each other, and the test looks on, through a plain listener. Towpath is given only the other."""

    def __init__(self, folder):
        self.authority = str(folder / "ca.crt")
        certify(folder, "broker", certify(folder, "ca"))
        (folder / "broker.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.crt").read_text())
        redis_port, *ports = free_ports(10)
        plain, secure, controllers = ports[:3], ports[3:6], ports[6:]
        shared = {
            "controller.quorum.voters": ",".join(f"{n}@{HOST}:{port}" for n, port in enumerate(controllers)),
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(folder / "broker.pem"),
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{ADMIN}",
            "offsets.topic.replication.factor": "3",
            "broker.session.timeout.ms": "9000",  # Kafka's default
            "controller.quorum.fetch.timeout.ms": "5000",  # a busy machine is no reason for an election
            "num.network.threads": "2",
        }
        self.nodes = []
        for node in range(3):
            listeners = f"PLAINTEXT://{HOST}:{plain[node]},SASL://{HOST}:{secure[node]}"
            own = {"node.id": str(node), "advertised.listeners": listeners}
            own["listeners"] = f"{listeners},CONTROLLER://{HOST}:{controllers[node]}"
            self.nodes.append(LocalKafka(folder / f"kafka{node}", plain[node], controllers[node], shared | own))
            self.nodes[-1].cluster_id = self.nodes[0].cluster_id
        self.redis = LocalRedis(folder / "redis", redis_port)
        self.bootstrap = ",".join(f"{HOST}:{port}" for port in secure)
        self.endpoints = Endpoints(",".join(node.bootstrap for node in self.nodes), self.redis.url)

    @contextlib.contextmanager
    def running(self):
        servers = [self.redis, *self.nodes]
        try:
            with ThreadPoolExecutor(len(servers)) as pool:
                list(pool.map(lambda server: server.start(), servers))
            self.inside = Broker(self.endpoints.kafka)
            eventually(lambda: len(self.inside.admin.list_topics(timeout=30).brokers) == 3)
            yield self
        finally:
            self.inside = None
            for server in servers:
                server.kill()

    def add_users(self, users):
        how = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        changes = [UserScramCredentialUpsertion(user, how, password_of(user).encode()) for user in users]
        for reply in self.inside.admin.alter_user_scram_credentials(changes).values():
            reply.result(60)

    def kafka(self, user, password):
        sasl = {"mechanism": "SCRAM-SHA-512", "username": user, "password": password}
        return {"bootstrap": self.bootstrap, "tls": {"ca": self.authority}, "sasl": sasl}

    def settings_of(self, user):
        return KafkaSettings.model_validate(self.kafka(user, password_of(user)))


class Separated(Pipeline):
    def __init__(self, folder, brokers, model_url, **options):
        kafka = brokers.kafka("${KAFKA_USER}", "${KAFKA_PASSWORD}")
        super().__init__(folder, brokers.endpoints, model_url, apply=False, kafka=kafka, **options)
        upstream = {"topic.metadata.refresh.interval.ms": 5000}
        self.producer = brokers.inside.producer(upstream)

    def user(self, principal):
        return principal if principal == ADMIN else f"{self.prefix}-{principal}"

    def run_as(self, principal, *words, status=0):
        command, env = [*TOWPATH, *words], self._environment(principal)
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True, timeout=90)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def start_as(self, principal, *words):
        log = self.folder / f"{principal}-{len(self.workers)}.log"
        with log.open("wb") as output:
            process = Child([*TOWPATH, *words], cwd=self.folder, env=self._environment(principal), output=output)
        process.log = log
        self.workers.append(process)
        return process

    def wait_for(self, processes):
        eventually(lambda: all(" ready" in one.log.read_text() or not one.alive for one in processes), 120, self.logs)
        assert all(one.alive for one in processes), self.logs()

    def reread_results(self):
        """From the start, with the partitions that there are now."""
        self._reader.close()
        self._reader, self.received = None, []
        self.poll(1)

    def _environment(self, principal):
        user = self.user(principal)
        return os.environ | {"KAFKA_USER": user, "KAFKA_PASSWORD": password_of(user)}
