"""The one place where Kafka's address and security become client settings."""

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from towpath.errors import ProjectError, UnreachableError
from towpath.settings.servers import KafkaSettings, Tls

REQUEST_LIMIT_S = 5
GREETING_LIMIT_S = 0.5
NEW_PARTITIONS_EVERY_S = 5  # librdkafka would look for them every five minutes

_SECRET_SETTING = re.compile(r"password|passphrase|secret|\.pem$|oauthbearer\.config|jaas")
_USUAL_REMEDY = "start it, or correct `kafka` in towpath.yaml"
_ACL_REMEDY = "use this process's own credential, with the grants that `towpath topics acls` lists"
_REMEDIES = {
    KafkaError._AUTHENTICATION: "correct `kafka.sasl` in towpath.yaml",
    KafkaError._SSL: "correct `kafka.tls` in towpath.yaml",
}

Client = TypeVar("Client")


def greet(client: Consumer | Producer, topic: str) -> None:
    """Once it has metadata, librdkafka asks for a producer id or a first offset at once, not after half a second.

    The first reply may come over the bootstrap connection, which it then drops, leaving it no broker to ask.
    """
    with contextlib.suppress(KafkaException):
        for _ in range(2):
            client.list_topics(topic, GREETING_LIMIT_S)


class ClientConfig:
    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._last_error: KafkaError | None = None

    def open(
        self, kind: Callable[[dict[str, Any]], Client], role: Mapping[str, Any] = {}, tunable: Mapping[str, Any] = {}
    ) -> Client:
        """The user's `options` outrank `tunable`, but not `role`, which the guarantees rest on."""
        options = {
            "bootstrap.servers": self.settings.bootstrap,
            "client.id": "towpath",
            "log_level": 0,
            "enable.metrics.push": False,
            "allow.auto.create.topics": False,
            "reconnect.backoff.ms": 20,  # a new client waits half of it between the bootstrap server and a broker
            "reconnect.backoff.max.ms": 1000,
            "socket.keepalive.enable": True,
            "topic.metadata.refresh.interval.ms": NEW_PARTITIONS_EVERY_S * 1000,
            "metadata.max.age.ms": 900_000,  # its usual value; it would shrink with the interval
            **self._security(),
            **tunable,
            **self.settings.options,
            **role,
            "error_cb": self._note,
        }
        try:
            return kind(options)
        except (KafkaException, TypeError, ValueError, AttributeError) as error:  # the binding checks some keys itself
            cause = self._one_line(error.args[0].str() if isinstance(error, KafkaException) else str(error))
            raise ProjectError(
                f"a Kafka client refuses its settings ({cause}); correct `kafka` in towpath.yaml"
            ) from None

    def unreachable(self, error: KafkaError | None = None) -> UnreachableError:
        # A request only times out. Why it did is in what a connection last reported.
        if self._last_error and (error is None or error.code() < 0):
            error = self._last_error
            cause = self._one_line(re.sub(r"^\S+: | \(after \d+ms.*", "", error.str()))
            remedy = _REMEDIES.get(error.code(), _USUAL_REMEDY)
        elif error is None or error.code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT):
            # A listener that expects TLS or SASL just hangs up, which librdkafka does not count as an error.
            cause, remedy = "no answer", "check that it runs, and that `kafka.tls` and `kafka.sasl` match its listener"
        else:
            cause = error.name()
            remedy = _ACL_REMEDY if "AUTHORIZATION" in cause else _USUAL_REMEDY
        return UnreachableError(f"Kafka at {self.settings.bootstrap} cannot be used ({cause}); {remedy}")

    def denied(self, operation: str, topic: str) -> ProjectError:
        user = f"`{self.settings.sasl.username}`" if self.settings.sasl else "of this process"
        return ProjectError(f"the Kafka user {user} may not {operation.lower()} {topic}; {_ACL_REMEDY}")

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error

    def _one_line(self, text: str) -> str:
        """librdkafka quotes values that it refuses, and a token endpoint's reply."""
        for name, value in (self._security() | self.settings.options).items():
            if _SECRET_SETTING.search(name) and value:
                text = text.replace(str(value), "***")
        return " ".join(text.split())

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
