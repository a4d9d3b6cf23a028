"""Agent Cards: ours signed, and others' checked against a key that the project holds."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jwt
import msgspec
from a2a.types import AgentCard
from a2a.utils.signing import SignatureVerificationError, create_agent_card_signer, create_signature_verifier
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from jwt.algorithms import OKPAlgorithm

LIMITS = "urn:towpath:a2a:limits:1"  # an extension: under this key, a message's metadata has `depthLeft` and `msLeft`
CARD_HEADER = "Towpath-Agent-Card"  # the caller's own, in base64url


def signed_card(name: str, description: str, url: str, seed: bytes) -> bytes:
    """As JSON, the same at every replica."""
    private = Ed25519PrivateKey.from_private_bytes(seed)
    public = OKPAlgorithm.to_jwk(private.public_key(), as_dict=True)
    description = description or f"The agent {name}."
    limits = {"uri": LIMITS, "description": "The depth and the time that a task has left."}
    fields = {
        "name": name,
        "description": description,
        "version": version("towpath"),
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": True, "extensions": [limits]},
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {"list": ["submit"]}}}],
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": [{"id": name, "name": name, "description": description, "tags": [name]}],
    }
    key = jwt.PyJWK(OKPAlgorithm.to_jwk(private, as_dict=True))
    key_id = hashlib.sha256(private.public_key().public_bytes_raw()).hexdigest()[:16]
    protected: Any = {"kid": key_id, "alg": "EdDSA", "typ": "JOSE"}  # the SDK's type would have a null `jku` too
    card = create_agent_card_signer(key, protected, {"jwk": public})(ParseDict(fields, AgentCard()))
    return msgspec.json.encode(MessageToDict(card), order="sorted")


def verified(data: bytes, pinned: Mapping[str, Any]) -> AgentCard | None:
    """None unless that very key signed it. A key that the card names or points to counts for nothing."""
    key = jwt.PyJWK(dict(pinned))
    try:
        card = ParseDict(msgspec.json.decode(data, type=dict[str, Any]), AgentCard(), ignore_unknown_fields=True)
        create_signature_verifier(lambda *_: key, [key.algorithm_name])(card)
    except (SignatureVerificationError, ParseError, ValueError, OverflowError, RecursionError):
        return None
    return card


def as_header(card: bytes) -> str:
    return base64.urlsafe_b64encode(card).decode()


def from_header(value: str) -> bytes:
    try:
        return base64.urlsafe_b64decode(value + "==")
    except ValueError:
        return b""
