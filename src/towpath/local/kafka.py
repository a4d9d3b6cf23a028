"""The local Apache Kafka: one JVM that is both broker and KRaft controller."""

import base64
import uuid
from collections.abc import Mapping
from pathlib import Path

from towpath.errors import UnreachableError
from towpath.local.downloads import kafka_jars
from towpath.local.process import Child
from towpath.local.server import HOST, START_LIMIT_S, Server, java_command, server_environment

JVM_OPTIONS = (
    "-Xmx512m",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSS",
)

PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "log.dirs": "data",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "num.network.threads": "1",
    "num.io.threads": "2",
    "background.threads": "2",
    "group.coordinator.threads": "1",
    "log.cleaner.dedupe.buffer.size": str(8 * 2**20),
    "metric.reporters": "",
    # A killed broker cannot register again until its old session ends, which by default takes 9 s.
    "broker.heartbeat.interval.ms": "1000",
    "broker.session.timeout.ms": "4000",
    # Otherwise an idle controller writes and syncs an empty record twice a second.
    "metadata.max.idle.interval.ms": "0",
}


class LocalKafka(Server):
    name = "Kafka"

    def __init__(self, folder: Path, port: int, controller_port: int, properties: Mapping[str, str]) -> None:
        super().__init__(folder, port)
        self.bootstrap = f"{HOST}:{port}"
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")  # if its data is new
        controller = f"{HOST}:{controller_port}"
        self._properties = {
            **PROPERTIES,
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.bootstrap}",
            # A static quorum is not recorded in the log, so the port may differ at the next start.
            "controller.quorum.voters": f"1@{controller}",
            **properties,
        }

    def prepare(self) -> list[str | Path]:
        config = self.folder / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in self._properties.items()))
        java = java_command(JVM_OPTIONS, kafka_jars())
        if not (self.folder / "data" / "meta.properties").exists():
            tool = [*java, "kafka.tools.StorageTool", "format", f"--cluster-id={self.cluster_id}", "-c", config.name]
            with self.log.open("wb") as output:
                if Child(tool, cwd=self.folder, env=server_environment(), output=output).wait(START_LIMIT_S):
                    raise UnreachableError(f"The local Kafka could not be formatted. The cause is in {self.log}.")
        return [*java, "kafka.Kafka", config.name]
