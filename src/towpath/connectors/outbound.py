"""The environment's proxy and certificates, read in the same way for every HTTP client.

Left to themselves, httpx sets up each proxy that is named, even one that its address would not use, and fails on a
SOCKS one; aiohttp speaks HTTP to it.
"""

import contextlib
import functools
import os
import ssl
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from towpath.errors import ProjectError
from towpath.settings.fields import has_scheme

_PORTS = {"http": 80, "https": 443}


def httpx_options(url: str) -> dict[str, Any]:
    """For a client that calls no other host."""
    return {"proxy": proxy_for(url), "verify": tls(), "trust_env": False}


def proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), getproxies()
    kind, host = parts.scheme if parts.scheme in proxies else "all", parts.hostname or ""
    if kind not in proxies or proxy_bypass(f"{host}:{parts.port or _PORTS.get(parts.scheme)}"):
        return None
    if any(_covers(entry.strip(), url) for entry in proxies.get("no", "").lower().split(",")):
        return None
    return _usable(kind, proxies[kind], f"add {host} to NO_PROXY")


def check_environment() -> None:
    """To explain why a client that cannot be given `httpx_options` could not be made."""
    tls()
    for kind, proxy in getproxies().items():
        if kind in (*_PORTS, "all"):
            _usable(kind, proxy, "unset it")


def tls() -> ssl.SSLContext:
    """Shared, since reading the certificates blocks for about 25 ms."""
    return _tls_from(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _tls_from(*_places: str | None) -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError:
        raise ProjectError("SSL_CERT_FILE names no readable file of PEM certificates; correct or unset it") from None


def _covers(entry: str, url: str) -> bool:
    """The forms in NO_PROXY that httpx knows and the standard library does not."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    with contextlib.suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    origin = f"{parts.scheme}://{host}"
    return any(fnmatchcase(form, entry) for form in (host, origin, f"{origin}:{parts.port}"))


def _usable(kind: str, proxy: str, remedy: str) -> str:
    """The message leaves out the proxy's address, which may hold a password."""
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not has_scheme(proxy, *_PORTS):
        problem = f"{kind.upper()}_PROXY names no HTTP proxy, and SOCKS is not supported"
        raise ProjectError(f"{problem}; write http://HOST:PORT, or {remedy}")
    return proxy
