"""The one place where Kafka's address and security become client settings."""

from typing import Any

from confluent_kafka import KafkaError

from towpath.errors import UnreachableError
from towpath.settings.servers import KafkaSettings, Tls

REQUEST_LIMIT_S = 5


class ClientConfig:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._last_error = ""

    def build(self, role: dict[str, Any] | None = None, *, tunable: dict[str, Any] | None = None) -> dict[str, Any]:
        """The user's `options` outrank `tunable`, but not `role`, which the guarantees rest on."""
        return {
            "bootstrap.servers": self.settings.bootstrap,
            "client.id": "towpath",
            "log_level": 0,
            "error_cb": self._note,
            "enable.metrics.push": False,
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 1000,
            "socket.keepalive.enable": True,
            **self._security(),
            **(tunable or {}),
            **self.settings.options,
            **(role or {}),
        }

    def unreachable(self, error: KafkaError | None = None) -> UnreachableError:
        cause = self._last_error or (error.name() if error else "no answer")
        return UnreachableError(
            f"Kafka at {self.settings.bootstrap} cannot be used ({cause}); start it, or correct `kafka` in towpath.yaml"
        )

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = " ".join(error.str().partition(": ")[2].partition(" (after ")[0].split())

    def _security(self) -> dict[str, Any]:
        sasl = self.settings.sasl
        tls = sasl is not None if self.settings.tls is None else self.settings.tls
        options: dict[str, Any] = {"security.protocol": ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT")}
        if isinstance(tls, Tls):
            options |= {
                "ssl.ca.location": tls.ca and str(tls.ca),
                "ssl.certificate.location": tls.certificate and str(tls.certificate),
                "ssl.key.location": tls.key and str(tls.key),
                "ssl.key.password": tls.key_password and tls.key_password.get_secret_value(),
            }
        if sasl:
            password = sasl.password and sasl.password.get_secret_value()
            options["sasl.mechanism"] = sasl.mechanism
            if sasl.mechanism == "OAUTHBEARER":
                options |= {
                    "sasl.oauthbearer.method": "oidc",
                    "sasl.oauthbearer.client.id": sasl.username,
                    "sasl.oauthbearer.client.secret": password,
                    "sasl.oauthbearer.token.endpoint.url": sasl.token_url,
                    "sasl.oauthbearer.scope": sasl.scope,
                }
            else:
                options |= {"sasl.username": sasl.username, "sasl.password": password}
        return {name: value for name, value in options.items() if value is not None}
