"""Who is asking, and the ways in which they can be refused."""

from dataclasses import dataclass
from typing import Literal, get_args

from towpath.errors import ProjectError
from towpath.settings.gateway import Role

ROLES: tuple[Role, ...] = get_args(Role)

Reason = Literal["unauthenticated", "forbidden", "not_found", "conflict", "too_large", "invalid", "rate_limited"]


class RefusedError(ProjectError):
    """The caller must change something, and not the operator. Each transport has its own code for each reason."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class Caller:
    name: str  # a key's name, or `oidc:` and a token's subject
    tenant: str
    roles: frozenset[Role]

    def require(self, *roles: Role) -> None:
        """Any one of them."""
        if self.roles.isdisjoint(roles):
            raise RefusedError("forbidden", f"this needs the role {' or '.join(roles)}; use a credential that has it")


def not_found(thing: str) -> RefusedError:
    """The same whether it is absent or another tenant's."""
    return RefusedError("not_found", f"there is no such {thing}; check its id, and the credential's tenant")
