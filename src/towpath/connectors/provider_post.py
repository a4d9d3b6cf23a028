"""Posting with headers that never change, straight through the HTTP client that the providers' SDKs use.

An SDK builds each request anew, which takes over twice the CPU of sending it. Only clouds that sign calls need that.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import aiohttp
from yarl import URL

from towpath.connectors.outbound import proxy_for, tls
from towpath.connectors.provider_http import CONNECT_TIMEOUT_S, KEEP_ALIVE_S, MAX_CONNECTIONS


class Answer(NamedTuple):
    status_code: int
    headers: Mapping[str, str]
    content: bytes


class Poster:
    def __init__(self, url: str, *headers: Mapping[str, object]) -> None:
        """Later headers replace earlier ones, and one whose value is not text is left out."""
        merged = {name.lower(): value for some in headers for name, value in some.items()}
        self._headers = {name: value for name, value in merged.items() if isinstance(value, str)}
        self._url, proxy = URL(url), proxy_for(url)
        self._proxy = URL(proxy) if proxy else None
        if self._url.raw_user or self._url.raw_password:  # aiohttp signs in with these, and refuses a second way
            self._headers.pop("authorization", None)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=MAX_CONNECTIONS, keepalive_timeout=KEEP_ALIVE_S, ssl=tls()),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT_S),
        )

    async def post(self, body: bytes) -> Answer:
        # Not among the session's own headers, which a proxy would be sent too.
        async with self._session.post(
            self._url, data=body, headers=self._headers, proxy=self._proxy, allow_redirects=False
        ) as response:
            return Answer(response.status, response.headers, await response.read())

    async def close(self) -> None:
        await self._session.close()
