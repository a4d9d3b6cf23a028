"""Where results and pending reviews are announced, and the chat channels that requests come from."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from towpath.settings.fields import Name, Section, has_scheme, is_in_the_clear
from towpath.settings.sources import DEFAULT_TENANT


def _address(given: SecretStr) -> SecretStr:
    url = given.get_secret_value().strip()
    # URL parsers disagree on which host these name.
    if not has_scheme(url, "http", "https") or re.search(r"[@\\\s]", urlsplit(url).netloc):
        raise ValueError("write a URL that starts with https:// and has no user name")
    if is_in_the_clear(url):
        raise ValueError("what is sent could be read in transit; write an https:// URL")
    return SecretStr(url)


def _host(given: str) -> str:
    if not re.fullmatch(r"[a-z0-9._-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*", host := given.strip().lower()):
        raise ValueError("write a host's whole name, with no scheme, port, path or *")
    return host


def _signing_key(given: SecretStr) -> SecretStr:
    secret = given.get_secret_value().strip()
    if not re.fullmatch(r"(whsec_)?([A-Za-z0-9+/]{4}){8,}([A-Za-z0-9+/]{2,3}={0,2})?", secret):
        raise ValueError("write 24 or more random bytes in base64, as `openssl rand -base64 32` prints")
    return SecretStr(secret)


def _word(given: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", secret := given.get_secret_value().strip()):
        raise ValueError("it is empty, or has a space or an odd character; copy it again from the app's settings")
    return SecretStr(secret)


Address = Annotated[SecretStr, AfterValidator(_address)]  # its path is often a credential


class Endpoint(Section):
    url: Address
    """It must be HTTPS, unless it is on loopback."""
    secret: Annotated[SecretStr, AfterValidator(_signing_key)]
    """Signs each delivery. Base64, with or without `whsec_` before it."""
    tenant: Name = DEFAULT_TENANT
    """Whose events it gets."""
    events: tuple[Literal["results", "reviews"], ...] = Field(default=("results", "reviews"), min_length=1)
    """`reviews` includes calls whose outcome is unknown."""
    format: Literal["json", "slack"] = "json"
    """`slack` is a message for an incoming webhook."""

    @property
    def host(self) -> str:
        return urlsplit(self.url.get_secret_value()).hostname or ""


class Webhooks(Section):
    allowed_hosts: tuple[Annotated[str, AfterValidator(_host)], ...] = ()
    """Each endpoint's host must be here, so that a URL from the environment cannot lead elsewhere."""
    endpoints: dict[Name, Endpoint] = Field(default_factory=dict)
    """The receivers, by name."""

    @model_validator(mode="after")
    def _only_allowed_hosts(self) -> Self:
        for name, endpoint in self.endpoints.items():
            if endpoint.host not in self.allowed_hosts:
                raise ValueError(f"endpoint `{name}` is on {endpoint.host}; add that to `allowed_hosts` if it is meant")
        return self


class SlackChannel(Section):
    kind: Literal["slack"]
    """The chat service."""
    agent: Name
    """The agent that answers."""
    tenant: Name = DEFAULT_TENANT
    """Of its requests."""
    reveal: bool = False
    """Post real values in place of tokens, for everyone in the thread to read. This is audited."""
    workspace: str = Field(pattern=r"^T[A-Z0-9]+$")
    """Its id, such as T0123ABCD. Events from any other are ignored."""
    signing_secret: Annotated[SecretStr, AfterValidator(_word)]
    """The app's, with which Slack signs its events."""
    bot_token: Annotated[SecretStr, AfterValidator(_word)]
    """The app's, for posting replies."""
    api_url: Address = SecretStr("https://slack.com/api")
    """Where replies are posted. The default is https://slack.com/api."""
