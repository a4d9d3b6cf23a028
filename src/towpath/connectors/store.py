"""Redis, with the calls of all tasks sharing one round trip and one sync of its log."""

import asyncio
import contextlib
import hashlib
import logging
import time
from collections.abc import AsyncIterator
from typing import Any, Self
from urllib.parse import urlsplit

import redis.asyncio
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import NoScriptError, RedisError, ResponseError

from towpath.connectors.log import Log
from towpath.connectors.marks import BEHIND, Marks
from towpath.connectors.patience import patiently, report
from towpath.errors import ProjectError, TowpathError, UnreachableError

ROUND_TRIP_LIMIT_S = 10
MAX_BATCH_COMMANDS = 1000
SCANNED_KEYS = 256  # at once; a caller may pass them all to a script, which blocks Redis
CHECK_EVERY_S = 0.01  # at most; the check rides on a round trip that is made anyway
MARK_EVERY_S = 1.0
DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}

Argument = bytes | str | int | float
_Call = tuple[tuple[Argument, ...], "asyncio.Future[Any]"]
log = logging.getLogger("towpath")


class _BehindError(UnreachableError):
    pass


class Store:
    def __init__(self, client: redis.asyncio.Redis, prefix: str, address: str = "memory") -> None:
        self.prefix = f"{prefix}:"
        self._client = client
        self._address = address
        self._connection: AbstractConnection | None = None
        self._calls: list[_Call] = []
        self._sender: asyncio.Task[None] | None = None
        self._scripts: dict[str, str] = {}  # source to SHA-1, for those loaded on this connection
        self.marks: Marks | None = None
        self._checked_at: float | None = None  # on this connection
        self._marking, self._working = 0, False

    @classmethod
    def at(cls, url: str, prefix: str) -> Self:
        try:
            client = redis.asyncio.Redis.from_url(url, protocol=2, socket_timeout=None, socket_connect_timeout=3)
            client.connection_pool.make_connection()  # type: ignore[no-untyped-call]  # only this checks the options
        except (ValueError, TypeError, RedisError):
            problem = "`redis` in towpath.yaml is not a URL, or has an option that the client refuses"
            raise ProjectError(f"{problem}; write redis://HOST:PORT, or rediss:// for TLS") from None
        return cls(client, prefix, urlsplit(url).netloc.rpartition("@")[2])

    def watch(self, log: Log, topic: str) -> None:
        """From now on, refuse a server that holds less than it once did."""
        self.marks = Marks(log, topic, self.prefix)

    async def is_behind(self) -> bool:
        try:
            await self.command("PING")
        except _BehindError:
            return True
        return False

    @contextlib.asynccontextmanager
    async def unwatched(self) -> AsyncIterator["Store"]:
        """Another connection, for the one who repairs such a server."""
        store = Store(self._client, self.prefix.removesuffix(":"), self._address)
        try:
            yield store
        finally:
            await store.close()

    async def mark(self) -> None:
        """On return, no process will accept a Redis that lacks what this one has written so far."""
        if self.marks is None:
            return
        self._marking += 1
        try:
            await self.marks.publish(await self.command("INCR", f"{self.prefix}marks:1:count"))
            await self.command("PING")  # if Redis was swapped before Kafka had the mark, others have let it pass
        finally:
            self._marking -= 1

    @contextlib.asynccontextmanager
    async def marking(self) -> AsyncIterator[None]:
        """For a worker's life, with a last mark for what it wrote while it drained."""

        async def keep() -> None:
            while True:
                try:
                    await self.mark()
                except TowpathError as error:
                    report(str(error))
                await asyncio.sleep(MARK_EVERY_S)

        self._working, keeping = True, asyncio.create_task(keep())
        try:
            yield
            with contextlib.suppress(TimeoutError, TowpathError):
                await asyncio.wait_for(self.mark(), MARK_EVERY_S)
        finally:
            keeping.cancel()

    async def command(self, *words: Argument) -> Any:
        return await patiently(lambda: self._queue(words))

    async def run(self, source: str, *arguments: Argument) -> Any:
        """Run a Lua script, which finds the key prefix in `P`."""
        return await patiently(lambda: self._queue(("EVALSHA", self._loaded(source), 0, *arguments)))

    async def scan(self, pattern: str) -> AsyncIterator[list[bytes]]:
        """The keys that match, under the prefix."""
        cursor = None
        while cursor != b"0":
            found = await self.command("SCAN", cursor or 0, "MATCH", self.prefix + pattern, "COUNT", SCANNED_KEYS)
            cursor = b"%d" % int(found[0])
            yield found[1]

    async def check_durable(self) -> None:
        """Refuse a server that could forget a write which it has acknowledged."""
        await self.command("PING")
        try:
            reply = await self._queue(("CONFIG", "GET", *DURABLE))
        except UnreachableError:
            log.warning("Redis at %s hides its settings; make sure that they are %s", self._address, DURABLE)
            return
        found = {name.decode(): value.decode() for name, value in zip(reply[::2], reply[1::2], strict=True)}
        if wrong := [f"{name} {value}" for name, value in DURABLE.items() if found.get(name) != value]:
            raise ProjectError(f"Redis at {self._address} could lose acknowledged writes; set {' and '.join(wrong)}")

    async def close(self) -> None:
        if self._sender:
            self._sender.cancel()
            await asyncio.wait([self._sender])
        await self._disconnect()

    def _loaded(self, source: str) -> str:
        if source not in self._scripts:
            whole = f"local P = '{self.prefix}'\n{source}"
            self._scripts[source] = hashlib.sha1(whole.encode(), usedforsecurity=False).hexdigest()
            self._queue(("SCRIPT", "LOAD", whole)).cancel()  # its failure shows in the call that follows
        return self._scripts[source]

    def _queue(self, words: tuple[Argument, ...]) -> "asyncio.Future[Any]":
        reply: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._calls.append((words, reply))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send())
        return reply

    async def _send(self) -> None:
        while self._calls:
            calls, self._calls = self._calls[:MAX_BATCH_COMMANDS], self._calls[MAX_BATCH_COMMANDS:]
            try:
                outcomes = await self._round_trip([words for words, _ in calls])
            except Exception as error:  # whatever it is, each caller must hear of it
                await self._disconnect()
                outcomes = [error] * len(calls)
            for (_, reply), outcome in zip(calls, outcomes, strict=True):
                if reply.done():
                    continue
                if isinstance(outcome, Exception):
                    reply.set_exception(self._fault(outcome))
                else:
                    reply.set_result(outcome)

    async def _round_trip(self, commands: list[tuple[Argument, ...]]) -> list[Any]:
        if self.marks and self._checked_at is None:
            # Connected first: a mark that is published after this read is confirmed on the server that we then have.
            await self._checked(self.marks, [])
            await self.marks.read()
            await self._checked(self.marks, [])
            self._checked_at = 0
        if self.marks and (self._marking or time.monotonic() - (self._checked_at or 0) >= CHECK_EVERY_S):
            return await self._checked(self.marks, commands)
        async with asyncio.timeout(ROUND_TRIP_LIMIT_S):
            return await self._exchange(commands)

    async def _checked(self, marks: Marks, commands: list[tuple[Argument, ...]]) -> list[Any]:
        """No reply is given out unless the check passes."""
        check = marks.check(is_writer=self._working or self._marking > 0, after_writes=bool(commands))
        async with asyncio.timeout(ROUND_TRIP_LIMIT_S):
            *outcomes, verdict = await self._exchange([*commands, check])
        if isinstance(verdict, Exception):
            raise verdict
        marks.passed(verdict)
        self._checked_at = time.monotonic()
        return outcomes

    async def _exchange(self, commands: list[tuple[Argument, ...]]) -> list[Any]:
        if self._connection is None:
            self._connection = self._client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
            # Or one caller's lone surrogate would fail every call that shares its round trip.
            self._connection.encoder.encoding_errors = "backslashreplace"
        connection = self._connection
        await connection.send_packed_command(connection.pack_commands(commands), check_health=False)
        outcomes = []
        for _ in commands:
            try:
                outcomes.append(await connection.read_response())
            except ResponseError as error:
                if isinstance(error, NoScriptError):
                    self._scripts.clear()
                outcomes.append(error)
        return outcomes

    def _fault(self, error: Exception) -> TowpathError:
        if isinstance(error, TowpathError):  # of Kafka, where the marks are
            return UnreachableError(str(error))
        if isinstance(error, ResponseError) and str(error) == BEHIND:
            return _BehindError(
                f"Redis at {self._address} has lost writes: it was emptied, restored from a backup, or failed over "
                "to a replica that lagged; run `towpath rebuild`"
            )
        # A refusal (out of memory, read-only, loading) is an outage too: it is no fault of the record in hand.
        if isinstance(error, ResponseError):
            return UnreachableError(f"Redis at {self._address} refuses: {str(error).partition(' script:')[0][:200]}")
        return UnreachableError(
            f"Redis at {self._address} cannot be reached ({type(error).__name__}); "
            "start it, or correct `redis` in towpath.yaml"
        )

    async def _disconnect(self) -> None:
        connection, self._connection, self._checked_at = self._connection, None, None
        self._scripts.clear()
        if connection:
            with contextlib.suppress(RedisError, OSError):
                await connection.disconnect(nowait=True)
