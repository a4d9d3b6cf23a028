"""Who may use the gateway, and how much."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from towpath.settings.fields import Name, Section, Url, is_in_the_clear

Role = Literal["submit", "read", "reveal", "review", "operate"]
# None that shares a secret: a public key could then be used to sign.
Algorithm = Literal["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]


def _protected(url: str) -> str:
    if is_in_the_clear(url):
        raise ValueError("whoever changed these keys in transit could sign in; write an https:// URL")
    return url


class Oidc(Section):
    issuer: str = Field(min_length=1)
    """What a token's `iss` must be."""
    audience: str = Field(min_length=1)
    """What a token's `aud` must hold."""
    jwks_url: Annotated[Url, AfterValidator(_protected)]
    """The issuer's `jwks_uri`."""
    algorithms: tuple[Algorithm, ...] = Field(default=("RS256", "ES256"), min_length=1)
    """Those that a token may be signed with."""
    tenant: Name | None = None
    """The tenant of every token. Give this or `tenant_claim`."""
    tenant_claim: str | None = None
    """The claim that names a token's tenant."""
    roles_claim: str = "roles"
    """It holds a list, or words with spaces between. Dots lead into an object, as in realm_access.roles."""
    roles: dict[str, tuple[Role, ...]] = Field(min_length=1)
    """The roles that each value of that claim grants."""

    @model_validator(mode="after")
    def _has_a_tenant(self) -> Self:
        if (self.tenant is None) == (self.tenant_claim is None):
            raise ValueError("give either `tenant` or `tenant_claim`")
        return self


class GatewaySettings(Section):
    oidc: Oidc | None = None
    """Accept an identity provider's tokens, besides API keys."""
    self_approval: bool = False
    """Whether a reviewer may approve or correct what their own request led to."""
    requests_per_second: float = Field(default=2000, gt=0)
    """For each caller, at each replica. More get 429."""
    max_waiting: int = Field(default=4000, ge=1)
    """Event streams and waits that one caller may hold open at one replica."""
    max_body_bytes: int = Field(default=1_000_000, ge=1024)
    """A larger body gets 413."""
