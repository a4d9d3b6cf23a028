"""Credentials are dropped, since a token is revealed to whoever asked. Towpath tokenises those that this misses."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from towpath.kube.cluster import Object
from towpath.kube.objects import containers_of

DROPPED = "[redacted]"
MIN_SECRET_CHARS = 6  # a shorter value would be found in ordinary words

_SECRET_NAME = r"(?:pass|pwd|secret|token|key|credential|auth(?!or)|dsn|salt|licen[cs]e|cookie|private)"
_IS_SECRET = re.compile(_SECRET_NAME, re.IGNORECASE)
# Narrower, since a field such as `secretName` or `topologyKey` holds none.
_SECRET_FIELD = re.compile(r"(?:pass(?:wo?r?d|phrase)|pwd|secret|token|(?:api|access|secret|private)[_-]?key)$", re.I)
_PLAIN = re.compile(r"\d{1,6}[a-zA-Z]{0,2}|[A-Za-z]{1,12}|(?:\w+://)?[a-z][a-z.-]{0,80}(?::\d{1,5})?[a-z/]{0,40}|")
_FLAG = r"--[\w-]{0,40}(?i:password|secret|token|api-?key)[ =]"
_ARGUMENT = re.compile(rf"""{_FLAG}["']?(?!-)([^\s"']+)""")
_ASSIGNED = re.compile(
    rf"""( {_FLAG}
         | \b[A-Z_]{{0,40}}{_SECRET_NAME.upper()}[A-Z_]{{0,20}}=
         | (?i:passw(?:or)?d|pwd|secret|token|(?:api|access)[_-]?key)(?:=|["']:\ ?|:\ ?(?=\S*[\d_@!]))
         | (?i:bearer|basic)\ (?=\S*[\d=]) )
         (?:"[^"]*"|'[^']*'|[^\s"']+)""",
    re.VERBOSE,
)
_IN_A_URL = re.compile(r"(?<=://)([^\s:/@]{0,128}:)[^\s/]{1,256}(?=@)")
_RUN = re.compile(r"[A-Za-z0-9+/]{40,}={0,2}|[A-Za-z0-9]{20,}")
_NOISE = ("managedFields", "kubectl.kubernetes.io/last-applied-configuration")
_FREE_TEXT = ("message", "command", "args", "path")  # elsewhere, a value such as "postgres" is a name
_OPAQUE = ("data", "binaryData", "stringData")


def secrets_in(one: Object) -> Iterator[str]:
    """The values that its containers are given under a name or a flag that says secret."""
    for container in containers_of(one):
        values = [one.get("value", "") for one in container.get("env", ()) if _IS_SECRET.search(one["name"])]
        values += _ARGUMENT.findall(" ".join([*container.get("command", ()), *container.get("args", ())]))
        yield from (one for one in values if len(one) >= MIN_SECRET_CHARS and not ("://" in one or one[0] == "/"))


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, DROPPED)
    text = _IN_A_URL.sub(rf"\1{DROPPED}", _ASSIGNED.sub(rf"\1{DROPPED}", text))
    return _RUN.sub(lambda run: DROPPED if _is_random(run[0]) else run[0], text)


def _is_random(run: str) -> bool:
    """Unlike a digest, a path or a class name, it has both capitals and digits."""
    return sum(map(str.isupper, run)) >= 2 and sum(map(str.isdigit, run)) >= 2


def redacted(node: Any, secrets: Collection[str] = (), key: str = "") -> Any:
    """An object without its data, and with only such env values as are plainly harmless."""
    if isinstance(node, list):
        flags = [
            isinstance(one, str) and one.startswith("-") and "=" not in one and _IS_SECRET.search(one) for one in node
        ]
        pairs = zip(node, [False, *flags], strict=False)
        return [DROPPED if after else redacted(one, secrets, key) for one, after in pairs]
    if isinstance(node, str):
        return DROPPED if _SECRET_FIELD.search(key) else scrubbed(node, secrets if key in _FREE_TEXT else ())
    if not isinstance(node, dict):
        return node
    if key in _OPAQUE:
        return dict.fromkeys(node, DROPPED)
    if "name" in node and isinstance(value := node.get("value"), str):
        is_harmless = _PLAIN.fullmatch(value) and not _IS_SECRET.search(node["name"]) and value not in secrets
        return node if is_harmless else node | {"value": DROPPED}
    return {
        name: DROPPED if key == "annotations" and _IS_SECRET.search(name) else redacted(value, secrets, name)
        for name, value in node.items()
        if name not in _NOISE
    }
