"""A broker with a listener for each kind of security, the certificates for it, and a token endpoint."""

import base64
import contextlib
import ipaddress
import json
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.transport.groups import Broker
from towpath.local.kafka import LocalKafka
from towpath.local.server import HOST, free_ports
from towpath.local.stack import LocalStack

USER, PASSWORD, KEY_PASSWORD = "clerk", "right-password-7", "key-password-3"
_MODULES = "org.apache.kafka.common.security"
_LOGINS = {
    "PLAIN": f'{_MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";',
    "SCRAM-SHA-256": f"{_MODULES}.scram.ScramLoginModule required;",
    "SCRAM-SHA-512": f"{_MODULES}.scram.ScramLoginModule required;",
    # The broker's built-in validator checks a token's claims and expiry, and wants no signature.
    "OAUTHBEARER": f'{_MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
}


def certify(folder, name, issuer=None, password=None):
    """Writes NAME.crt and NAME.key. Without an issuer, it is an authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer, signing_key = issuer or (subject, key)
    certificate = (
        x509.CertificateBuilder(signer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.BasicConstraints(ca=issuer is None, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), critical=False)
        .sign(signing_key, hashes.SHA256())
    )
    lock = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    pem = serialization.Encoding.PEM
    (folder / f"{name}.crt").write_bytes(certificate.public_bytes(pem))
    (folder / f"{name}.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
    return subject, key


class _Tokens(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        known = self.headers["Authorization"] == "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        parts = {"alg": "none"}, {"sub": USER, "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
        token = "".join(
            base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
        )
        body = json.dumps({"access_token": token} if known else {"error": "invalid_client"}).encode()
        self.send_response(200 if known else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_): ...


class Secured:
    def __init__(self, folder):
        self.folder = folder
        authority = certify(folder, "ca")
        certify(folder, "stranger")
        certify(folder, "broker", authority)
        certify(folder, "client", authority, KEY_PASSWORD)
        (folder / "broker.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.crt").read_text())

        self.stack = LocalStack(folder / "state")
        protocols = {"PLAINTEXT": "PLAINTEXT", "TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
        plain, controller, *others = self.stack.kafka.port, *sorted(set(free_ports(6)) - self._taken())[:4]
        self.at = {name: f"{HOST}:{port}" for name, port in zip(protocols, [plain, *others], strict=True)}
        listeners = ",".join(f"{name}://{address}" for name, address in self.at.items())
        properties = {
            "listeners": f"{listeners},CONTROLLER://{HOST}:{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())) + ",CONTROLLER:PLAINTEXT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(folder / "broker.pem"),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(folder / "ca.crt"),
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(_LOGINS),
            **{f"listener.name.sasl.{name.lower()}.sasl.jaas.config": login for name, login in _LOGINS.items()},
        }
        self.stack.kafka = self.stack.servers[0] = LocalKafka(self.stack.kafka.folder, plain, controller, properties)

    def _taken(self):
        return {self.stack.kafka.port, self.stack.redis.port}

    @contextlib.contextmanager
    def running(self):
        with self.stack, ThreadingHTTPServer((HOST, 0), _Tokens) as tokens:
            threading.Thread(target=tokens.serve_forever, daemon=True).start()
            self.token_url = f"http://{HOST}:{tokens.server_port}/token"
            broker = Broker(self.stack.endpoints.kafka)
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                user = UserScramCredentialUpsertion(USER, ScramCredentialInfo(mechanism, 4096), PASSWORD.encode())
                broker.admin.alter_user_scram_credentials([user])[USER].result(60)
            del broker  # it would keep knocking while a test has Kafka stopped
            try:
                yield self
            finally:
                tokens.shutdown()

    def tls(self, listener="TLS", ca="ca", **more):
        return {"bootstrap": self.at[listener], "tls": {"ca": str(self.folder / f"{ca}.crt"), **more}}

    def mutual(self, key_password=KEY_PASSWORD):
        client = self.folder / "client"
        return self.tls("MUTUAL", certificate=f"{client}.crt", key=f"{client}.key", key_password=key_password)

    def sasl(self, mechanism, password=PASSWORD):
        endpoint = {"token_url": self.token_url, "scope": "kafka"} if mechanism == "OAUTHBEARER" else {}
        return self.tls("SASL") | {"sasl": {"mechanism": mechanism, "username": USER, "password": password, **endpoint}}
