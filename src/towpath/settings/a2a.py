"""Agents elsewhere: those that this project's agents may ask, and those that call them."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr

from towpath.settings.fields import Name, Seconds, Section, Url, is_in_the_clear
from towpath.settings.mcp import Effect
from towpath.settings.sources import DEFAULT_TENANT


def _public(jwk: dict[str, Any]) -> dict[str, Any]:
    import jwt

    if jwk.get("kty") not in ("OKP", "EC", "RSA") or "d" in jwk:
        raise ValueError("write a public key as a JWK: `kty` is OKP, EC or RSA, and there is no `d`")
    try:
        jwt.PyJWK(jwk)
    except (jwt.PyJWTError, ValueError, TypeError, KeyError):
        raise ValueError("this JWK is not a whole key; copy it again") from None
    return jwk


def _base(url: str) -> str:
    parts = urlsplit(url)
    if is_in_the_clear(url):
        raise ValueError("tasks and credentials would travel in the clear; write an https:// URL")
    if parts.username or parts.query or parts.fragment:
        raise ValueError("write the address alone, with no user, query or fragment")
    return url.removesuffix("/.well-known/agent-card.json")


PublicKey = Annotated[dict[str, Any], AfterValidator(_public)]
BaseUrl = Annotated[Url, AfterValidator(_base)]


class RemoteAgent(Section):
    url: BaseUrl
    """Takes JSON-RPC, and has the card under it. Nothing else is called."""
    key: PublicKey
    """The JWK that must have signed its card."""
    description: str = Field(min_length=1)
    """What the model is told of it. The card's own words are never shown."""
    api_key: SecretStr | None = None
    """Sent as a bearer credential."""
    effect: Effect = "irreversible"
    """Of asking it, which is denied, reviewed or run like a tool's."""
    timeout: Seconds = 120
    """For one task."""


class CallingAgent(Section):
    key: PublicKey
    """The JWK that must have signed its card."""
    tenant: Name = DEFAULT_TENANT
    """Of that credential."""


class A2aSettings(Section):
    url: BaseUrl | None = None
    """Where others reach the gateway, for its cards. The default is the address that it listens on."""
    remotes: dict[Name, RemoteAgent] = Field(default_factory=dict)
    """Agents may list these under `delegates`."""
    callers: dict[str, CallingAgent] = Field(default_factory=dict)
    """By the name of a credential, which then works over A2A only with its card."""
