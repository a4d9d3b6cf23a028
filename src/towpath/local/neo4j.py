"""The local Neo4j Community server. It is under the GPL, so it is fetched and run as a separate process."""

import hashlib
import secrets
from pathlib import Path

from towpath.local.downloads import neo4j_jars
from towpath.local.server import HOST, Server, java_command

USERNAME = "neo4j"
HASH_ITERATIONS = 1024

JVM_OPTIONS = (
    "-Xmx768m",
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "--add-opens=java.base/java.io=ALL-UNNAMED",
    "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
)

# By default it reports usage, contacts a fleet manager and broadcasts on the local network.
QUIET = {
    "dbms.usage_report.enabled": "false",
    "dbms.fleet_manager.enabled": "false",
    "server.fleet_discovery.enabled": "false",
    "client.allow_telemetry": "false",
    "server.http.enabled": "false",
}

SETTINGS = {
    "server.default_listen_address": HOST,
    "server.default_advertised_address": HOST,
    "server.memory.pagecache.size": "128m",
    # Otherwise each database takes 256 MB of disk at once, and keeps up to 2 GB of logs.
    "db.tx_log.preallocate": "false",
    "db.tx_log.rotation.size": "16m",
    "db.tx_log.rotation.retention_policy": "keep_none",
    # Otherwise it lingers for ten seconds when told to stop, and so does the command that started it.
    "internal.dbms.bolt.netty_server_shutdown_quiet_period_duration": "0s",
}


class LocalNeo4j(Server):
    name = "Neo4j"

    def __init__(self, folder: Path, port: int) -> None:
        super().__init__(folder, port)
        self.url = f"bolt://{HOST}:{port}"
        # Kept, since Neo4j reads an initial password only when it creates its data.
        self._password_file = folder / "password"

    @property
    def password(self) -> str:
        """Known once it has been launched."""
        return self._password_file.read_text()

    def prepare(self) -> list[str | Path]:
        if not self._password_file.exists():
            self._choose_password()
        address = f"{HOST}:{self.port}"
        settings = SETTINGS | {"server.bolt.listen_address": address, "server.bolt.advertised_address": address} | QUIET
        (self.folder / "neo4j.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        java = java_command(JVM_OPTIONS, neo4j_jars())
        return [*java, "org.neo4j.server.Neo4jCommunity", f"--home-dir={self.folder}", f"--config-dir={self.folder}"]

    def _choose_password(self) -> None:
        """Write what `neo4j-admin dbms set-initial-password` would, without a second JVM or a secret in its argv."""
        password, salt = secrets.token_hex(24), secrets.token_bytes(32)
        digest = salt + password.encode()
        for _ in range(HASH_ITERATIONS):
            digest = hashlib.sha256(digest).digest()
        initial = self.folder / "data" / "dbms" / "auth.ini"
        initial.parent.mkdir(parents=True, exist_ok=True)
        initial.write_text(f"{USERNAME}:SHA-256,{digest.hex()},{salt.hex()},{HASH_ITERATIONS}:\n")
        draft = self._password_file.with_suffix(".draft")
        draft.touch(mode=0o600)
        draft.write_text(password)
        draft.replace(self._password_file)
