"""What the vault keeps in Redis. Nothing has an expiry, and each digest is keyed and covers the tenant.

    PREFIX:vault:1:value:TENANT:TOKEN   the sealed entry
    PREFIX:vault:1:lookup:DIGEST        the token of a kind and normal form
    PREFIX:vault:1:link:DIGEST          the tokens that have a form, or for which a form is short
    PREFIX:vault:1:documented:TENANT    the tokens of the names that private documents have held

A token is random, so once it is gone from these, nothing can resolve it or link it to the value again.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import msgspec

from towpath.connectors.store import Argument, Store
from towpath.errors import StepError
from towpath.harness.guards.keys import Keys
from towpath.harness.guards.vault_keys import GUARD, Keyring, Ring
from towpath.harness.guards.vault_names import PERSON, form_of, short_forms

SAME, LONGER = "same", "longer"  # the two sorts of link

_TOKEN_BYTES = 8
_BATCH_VALUES = 256  # a script blocks Redis while it runs
_MAX_DRAWS = 64

# A place is the digest of an entry's lookup, then those of its links, with spaces between.
_PLACES = f"""{GUARD}
local function file(place, token)
  redis.call('SET', V .. 'lookup:' .. string.sub(place, 1, 32), token)
  for link in string.gmatch(place, ' (%x+)') do redis.call('SADD', V .. 'link:' .. link, token) end
end
local function unfile(place, token)
  local lookup = V .. 'lookup:' .. string.sub(place, 1, 32)
  if redis.call('GET', lookup) == token then redis.call('DEL', lookup) end
  for link in string.gmatch(place, ' (%x+)') do redis.call('SREM', V .. 'link:' .. link, token) end
end
"""
# The reply has the token that each value now has, or '' where the fresh one was another value's.
_ISSUE = f"""{_PLACES}
local tokens = {{}}
for i = 3, #ARGV, 4 do
  local place, older, fresh, sealed = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
  local token = redis.call('GET', V .. 'lookup:' .. string.sub(place, 1, 32))
    or redis.call('GET', V .. 'lookup:' .. older)
  if not token and redis.call('SET', V .. 'value:' .. ARGV[2] .. ':' .. fresh, sealed, 'NX') then
    token = fresh
    file(place, token)
  end
  tokens[#tokens + 1] = token or ''
end
return tokens
"""
_GET = f"""{GUARD}
local found = {{}}
for i = 2, #ARGV do found[i - 1] = redis.call('GET', V .. ARGV[i]) or '' end
return found
"""
_LINKED = f"""{GUARD}
local found = {{}}
for i = 3, #ARGV do
  local link = V .. 'link:' .. ARGV[i]
  found[i - 2] = redis.call('SCARD', link) <= tonumber(ARGV[2]) and redis.call('SMEMBERS', link) or {{}}
end
return found
"""
_DOCUMENT = f"""{GUARD}
for i = 3, #ARGV do
  if redis.call('EXISTS', V .. 'value:' .. ARGV[2] .. ':' .. ARGV[i]) == 1 then
    redis.call('SADD', V .. 'documented:' .. ARGV[2], ARGV[i])
  end
end
return 1
"""
_DOCUMENTED = f"""{GUARD}
local found = {{}}
for i = 3, #ARGV do
  found[i - 2] = #redis.call('SINTER', V .. 'link:' .. ARGV[i], V .. 'documented:' .. ARGV[2])
end
return found
"""
_ERASE = f"""{_PLACES}
for i = 3, #ARGV, 2 do
  redis.call('DEL', V .. 'value:' .. ARGV[2] .. ':' .. ARGV[i])
  redis.call('SREM', V .. 'documented:' .. ARGV[2], ARGV[i])
  unfile(ARGV[i + 1], ARGV[i])
end
return 1
"""
# An entry that was erased since it was read stays erased.
_MOVE = f"""{_PLACES}
local moved = 0
for i = 2, #ARGV, 6 do
  if redis.call('GET', V .. ARGV[i]) == ARGV[i + 2] then
    redis.call('SET', V .. ARGV[i], ARGV[i + 3])
    unfile(ARGV[i + 4], ARGV[i + 1])
    file(ARGV[i + 5], ARGV[i + 1])
    moved = moved + 1
  end
end
return moved
"""

T = TypeVar("T")


class Entry(msgspec.Struct, frozen=True):
    kind: str
    value: str  # as it was first written
    normal: str

    @property
    def form(self) -> str:
        return form_of(self.normal) if self.kind == PERSON else plain_form(self.value)


def plain_form(value: str) -> str:
    """Of anything but a name. It finds a value that the finder knew only by the words around it."""
    return " ".join(value.casefold().split())


class Entries:
    """Nothing is cached, so what one process erases is gone for all."""

    def __init__(
        self, store: Store, protectors: Sequence[Keys], random_bytes: Callable[[int], bytes] = secrets.token_bytes
    ) -> None:
        self._store, self._keyring, self._random_bytes = store, Keyring(store, protectors), random_bytes

    async def issue(self, tenant: str, entries: Sequence[Entry]) -> list[str]:
        def offers(batch: Sequence[Entry], ring: Ring) -> Iterator[Argument]:
            yield tenant
            for entry in batch:
                token = f"<{entry.kind}_{self._random_bytes(_TOKEN_BYTES).hex()}>"
                yield from (_place(ring.keys[0], tenant, entry), _lookup(ring.keys[-1], tenant, entry), token)
                yield _sealed(ring.keys[0], tenant, token, entry)

        tokens: dict[Entry, str] = {}
        for batch in _batches(entries):
            for _ in range(_MAX_DRAWS):
                replies, _ring = await self._keyring.run(_ISSUE, partial(offers, batch))
                tokens |= {entry: reply.decode() for entry, reply in zip(batch, replies, strict=True)}
                if not (batch := [entry for entry in batch if not tokens[entry]]):
                    break
            else:
                raise StepError("vault_failed", "every token drawn was taken; the source of randomness repeats itself")
        return [tokens[entry] for entry in entries]

    async def read(self, tenant: str, tokens: Iterable[str]) -> dict[str, Entry]:
        """Without the tokens that are not the tenant's."""
        entries = {}
        for batch in _batches(list(dict.fromkeys(tokens))):
            found, ring = await self._get([f"value:{tenant}:{token}" for token in batch])
            for token, sealed in zip(batch, found, strict=True):
                if sealed:
                    entries[token] = _opened(ring, tenant, token, sealed)
        return entries

    async def token_of(self, tenant: str, entry: Entry) -> str:
        """Empty if it has none."""
        found, _ = await self._keyring.run(
            _GET, lambda ring: (f"lookup:{_lookup(k, tenant, entry)}" for k in ring.keys)
        )
        return b"".join(found).decode()

    async def linked(self, tenant: str, links: Iterable[tuple[str, str]], most: int) -> dict[tuple[str, str], set[str]]:
        """The tokens of each sort and form; none where there are more than `most`."""

        def digests(batch: Sequence[tuple[str, str]], ring: Ring) -> list[Argument]:
            return [most, *(_link(key, tenant, *link) for link in batch for key in ring.keys)]

        linked = {}
        for batch in _batches(list(dict.fromkeys(links))):
            found, ring = await self._keyring.run(_LINKED, partial(digests, batch))
            each = len(ring.keys)
            for at, link in enumerate(batch):
                linked[link] = {token.decode() for some in found[at * each : (at + 1) * each] for token in some}
        return linked

    async def mark_documented(self, tenant: str, tokens: Sequence[str]) -> None:
        def marks(batch: Sequence[str], _: Ring) -> list[Argument]:
            return [tenant, *batch]

        for batch in _batches(tokens):
            await self._keyring.run(_DOCUMENT, partial(marks, batch))

    async def documented(self, tenant: str, forms: Sequence[str]) -> set[str]:
        """Those that are a name in a private document, or short for one."""

        def digests(ring: Ring) -> list[Argument]:
            links = ((sort, form) for form in forms for sort in (SAME, LONGER))
            return [tenant, *(_link(key, tenant, *link) for link in links for key in ring.keys)]

        if not forms:
            return set()
        counts, ring = await self._keyring.run(_DOCUMENTED, digests)
        each = 2 * len(ring.keys)
        return {form for at, form in enumerate(forms) if any(counts[at * each : (at + 1) * each])}

    async def erase(self, tenant: str, entries: Mapping[str, Entry]) -> None:
        def places(batch: Sequence[str], ring: Ring) -> Iterator[Argument]:
            yield tenant
            for token in batch:
                for key in ring.keys:
                    yield from (token, _place(key, tenant, entries[token]))

        for batch in _batches(list(entries)):
            await self._keyring.run(_ERASE, partial(places, batch))

    async def rotate(self, advance: Callable[[int], object] = lambda _: None) -> int:
        """Put every entry under a new key, or finish doing so. Gives the number of entries that this call moved."""
        moved, first = 0, True
        while (ring := await self._keyring.read()).keys[1:] or first or not self._keyring.is_up_to_date(ring):
            if not ring.keys[1:]:
                await self._keyring.begin_rotation(ring)
                continue
            first = False
            async for names in self._store.scan("vault:1:value:*"):
                count = await self._move(
                    [name.decode().removeprefix(f"{self._store.prefix}vault:1:") for name in names]
                )
                moved += count
                advance(count)
            await self._keyring.end_rotation(ring)
        return moved

    async def _move(self, names: Sequence[str]) -> int:
        while True:
            found, ring = await self._get(names)
            new, old = ring.keys[0], ring.keys[-1]
            moves: list[Argument] = []
            for name, sealed in zip(names, found, strict=True):
                if sealed and not new.has_sealed(sealed):
                    _, tenant, token = name.split(":")
                    entry = _opened(ring, tenant, token, sealed)
                    moves += [name, token, sealed, _sealed(new, tenant, token, entry)]
                    moves += [_place(old, tenant, entry), _place(new, tenant, entry)]
            if (moved := await self._store.run(_MOVE, ring.stored, *moves)) is not None:
                return int(moved)

    async def _get(self, names: Sequence[str]) -> tuple[list[bytes], Ring]:
        return await self._keyring.run(_GET, lambda _: names)


def _lookup(key: Keys, tenant: str, entry: Entry) -> str:
    return key.digest("vault lookup", *(_bytes(part) for part in (tenant, entry.kind, entry.normal)))


def _link(key: Keys, tenant: str, sort: str, form: str) -> str:
    return key.digest("vault link", *(_bytes(part) for part in (tenant, sort, form)))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _place(key: Keys, tenant: str, entry: Entry) -> str:
    form = entry.form
    links = [(SAME, form), *((LONGER, short) for short in (short_forms(form) if entry.kind == PERSON else ()))]
    return " ".join([_lookup(key, tenant, entry), *(_link(key, tenant, *link) for link in links)])


def _sealed(key: Keys, tenant: str, token: str, entry: Entry) -> bytes:
    return key.seal(_purpose(tenant, token), msgspec.json.encode(entry))


def _opened(ring: Ring, tenant: str, token: str, sealed: bytes) -> Entry:
    key = next((key for key in ring.keys if key.has_sealed(sealed)), ring.keys[0])
    return msgspec.json.decode(key.unseal(_purpose(tenant, token), sealed), type=Entry)


def _purpose(tenant: str, token: str) -> str:
    """An entry that is copied under another tenant or token does not open."""
    return f"vault {tenant} {token}"


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _BATCH_VALUES] for start in range(0, len(items), _BATCH_VALUES))
