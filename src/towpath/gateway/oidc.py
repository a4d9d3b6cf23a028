"""An identity provider's tokens."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

import httpx2
import jwt

from towpath.connectors.outbound import httpx_options
from towpath.errors import UnreachableError
from towpath.service.callers import Caller
from towpath.service.reviews import MAX_NAME_CHARS
from towpath.settings.gateway import Oidc

KEYS_FRESH_S = 300  # so a key that the issuer withdraws stops working
KEYS_USABLE_S = 3600  # while the issuer is down
FETCH_EVERY_S = 10  # at most, or tokens that name unknown keys could flood the issuer
FETCH_LIMIT_S = 5
CLOCK_SKEW_S = 30


class Tokens:
    def __init__(self, settings: Oidc, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings, self._clock = settings, clock
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fetched_at = self._tried_at = -math.inf
        self._fetching = asyncio.Lock()

    async def caller(self, token: str) -> Caller | None:
        settings = self._settings
        try:
            key = await self._key(jwt.get_unverified_header(token).get("kid"))
            if key is None:
                return None
            claims = jwt.decode(
                token,
                key.key,
                settings.algorithms,
                audience=settings.audience,
                issuer=[settings.issuer],
                leeway=CLOCK_SKEW_S,
                options={"require": ["exp", "iss", "aud", "sub"]},
            )
        except (jwt.PyJWTError, TypeError, ValueError, RecursionError):  # a key of another type than `alg` too
            return None
        tenant, held = (
            settings.tenant or _claim(claims, settings.tenant_claim or ""),
            _claim(claims, settings.roles_claim),
        )
        held = held.split() if isinstance(held, str) else held if isinstance(held, list) else []
        roles = frozenset(role for value, granted in settings.roles.items() if value in held for role in granted)
        name = f"oidc:{claims['sub']}"
        is_sound = isinstance(tenant, str) and claims["sub"] and name.isprintable() and len(name) <= MAX_NAME_CHARS
        return Caller(name, tenant, roles) if is_sound else None

    async def _key(self, key_id: str | None) -> jwt.PyJWK | None:
        if key_id not in self._keys or self._clock() - self._fetched_at > KEYS_FRESH_S:
            async with self._fetching:
                if self._clock() - self._tried_at > FETCH_EVERY_S:
                    await self._fetch()
        if self._clock() - self._fetched_at > KEYS_USABLE_S:
            raise UnreachableError(f"{self._settings.jwks_url} gives no signing keys; check `gateway.oidc.jwks_url`")
        return self._keys.get(key_id)

    async def _fetch(self) -> None:
        url = self._settings.jwks_url
        try:
            async with asyncio.timeout(FETCH_LIMIT_S), httpx2.AsyncClient(**httpx_options(url)) as client:
                reply = (await client.get(url)).raise_for_status()
            keys = jwt.PyJWKSet.from_dict(reply.json()).keys
        except (httpx2.HTTPError, TimeoutError, jwt.PyJWTError, ValueError, AttributeError):
            return
        finally:
            self._tried_at = self._clock()
        self._keys = {key.key_id: key for key in keys if key.public_key_use in (None, "sig")}
        self._fetched_at = self._clock()


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A claim's own name may have dots, as a URL does."""
    if name in claims:
        return claims[name]
    outer, _, rest = name.partition(".")
    return _claim(claims[outer], rest) if isinstance(claims.get(outer), dict) else None
