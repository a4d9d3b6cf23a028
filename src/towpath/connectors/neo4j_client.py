"""Transactions on Neo4j, each with a time limit, and its faults as Towpath's."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any, LiteralString

import neo4j
from neo4j import exceptions

from towpath.errors import ProjectError, TowpathError, UnreachableError
from towpath.settings.graph import Neo4jSettings

CONNECT_LIMIT_S = 5
REPLY_MARGIN_S = 5  # after a transaction's own limit, for the server to say that it has passed
MAX_TRANSACTIONS = 16  # at once; the rest queue here, where no time limit runs

_OUTAGES = (
    exceptions.ServiceUnavailable,
    exceptions.SessionExpired,
    exceptions.ConnectionPoolError,
    exceptions.TransientError,
    OSError,  # which TimeoutError is
)
# Neo4j blames the client for these, but another try can succeed.
_PASSING = ("EquivalentSchemaRule", "Transaction.", "EntityNotFound", "NotALeader", "AuthenticationRateLimit")


class Transaction:
    def __init__(self, inner: neo4j.AsyncTransaction) -> None:
        self._inner = inner

    async def run(self, query: LiteralString, /, **parameters: Any) -> list[dict[str, Any]]:
        """The query is a literal, so that text from outside can enter only as a parameter."""
        return await (await self._inner.run(query, parameters)).data()


class Neo4j:
    def __init__(self, settings: Neo4jSettings) -> None:
        assert settings.url, "a local server must be started and filled in first"
        self._url, self._database = settings.url, settings.database
        self._room = asyncio.Semaphore(MAX_TRANSACTIONS)
        try:
            self._driver = neo4j.AsyncGraphDatabase.driver(
                settings.url,
                auth=(settings.username, settings.password.get_secret_value()) if settings.password else None,
                connection_timeout=CONNECT_LIMIT_S,
                telemetry_disabled=True,
                notifications_min_severity="OFF",
            )
        except exceptions.ConfigurationError as error:
            raise ProjectError("the `url` under `neo4j` is not valid; write only a scheme, host and port") from error
        # On a cluster, a read must see this process's earlier writes.
        self._bookmarks = neo4j.AsyncGraphDatabase.bookmark_manager()

    @contextlib.asynccontextmanager
    async def transaction(self, limit_s: float, *, write: bool) -> AsyncIterator[Transaction]:
        """Committed when the block ends. It is never retried here."""
        mode = neo4j.WRITE_ACCESS if write else neo4j.READ_ACCESS
        try:
            async with (
                self._room,
                asyncio.timeout(limit_s + REPLY_MARGIN_S),
                self._driver.session(
                    database=self._database, default_access_mode=mode, bookmark_manager=self._bookmarks
                ) as session,
                await session.begin_transaction(timeout=limit_s) as inner,
            ):
                yield Transaction(inner)
        except _OUTAGES as error:
            raise self._unreachable(type(error).__name__) from None
        except exceptions.Neo4jError as error:
            # Only its code is passed on: its message may quote a parameter.
            raise self._fault(error.code or "") from None

    async def close(self) -> None:
        await self._driver.close()

    def _fault(self, code: str) -> TowpathError:
        if ".DatabaseError." in code or any(mark in code for mark in _PASSING):
            return self._unreachable(code)
        remedy = "check `username`, `password` and `database` under `neo4j`, and that the server is 5.26 or later"
        return ProjectError(f"Neo4j at {self._url} refused with {code}; {remedy}")

    def _unreachable(self, cause: str) -> UnreachableError:
        return UnreachableError(f"Neo4j at {self._url} is not serving ({cause}); check that it is running")
