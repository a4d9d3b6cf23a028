"""Taking batches to a provider, and bringing their results back. docs/spend.md lists the crash points."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Container, Sequence

from towpath.connectors.batch_api import (
    EXCHANGE_LIMIT_S,
    NO_BATCH_API,
    BatchApi,
    Fate,
    SdkModel,
    Sending,
    batch_api,
)
from towpath.connectors.chat import ChatRequest
from towpath.errors import RetryLaterError, StepError, TowpathError, place_of
from towpath.harness.delivery.journal import Journal
from towpath.harness.models.batch_book import CALLS_AT_ONCE, Batch, BatchBook, TakenOverError
from towpath.harness.models.dispatch import Dispatcher
from towpath.harness.models.prices import usage_of
from towpath.harness.models.registry import ModelRegistry
from towpath.schemas.envelope import Task

DOUBT_MS = 2 * EXCHANGE_LIMIT_S * 1000  # a batch that has not appeared this long after its intent never will
STALE_INTENT_MS = 60_000
SHORTEST_PAUSE_MS = 2000
LONGEST_POLL_MS = 300_000
LONGEST_PAUSE_MS = 3_600_000
MAX_FAILURES = 34  # in a row, which takes about a day
STUCK_MS = 7 * 86_400_000

_ANY_REQUEST = ChatRequest("", (), (), 0)  # a reply's usage does not depend on what was asked
log = logging.getLogger("towpath")


class Courier:
    def __init__(
        self,
        book: BatchBook,
        models: ModelRegistry,
        dispatcher: Dispatcher,
        journal: Journal,
        now_ms: Callable[[], int],
    ) -> None:
        self._book, self._models, self._dispatcher, self._journal = book, models, dispatcher, journal
        self._now_ms = now_ms
        self._one_round = asyncio.Lock()  # a claim is the worker's, so it does not keep two of its tasks apart

    async def do_round(self) -> None:
        async with self._one_round:
            await self._book.sweep()
            while await self._book.gather():
                pass
            while batch := await self._book.claim():
                with contextlib.suppress(TakenOverError):
                    await self._tend(batch)

    async def _tend(self, batch: Batch) -> None:
        progress = batch.progress
        try:
            is_finished = await self._advance(batch)
        except TakenOverError:
            raise
        except Exception as error:  # a server can answer anything, and that must not stop the worker
            problem = error if isinstance(error, TowpathError) else f"{type(error).__name__}{place_of(error)}"
            progress.failures += 1
            log.warning("batch %s of model `%s` is held up: %s", batch.name, batch.model, problem)
            is_finished, pause_ms = False, min(LONGEST_PAUSE_MS, SHORTEST_PAUSE_MS * 2**progress.failures)
        else:
            pause_ms = min(LONGEST_POLL_MS, max(SHORTEST_PAUSE_MS, (self._now_ms() - progress.sent_at) // 10))
        if not is_finished:
            if progress.failures < MAX_FAILURES and not 0 < progress.sent_at < self._now_ms() - STUCK_MS:
                return await self._book.release(batch, pause_ms)
            log.warning(
                "batch %s is given up; delete it at the provider (%s)", batch.name, progress.batch_id or "no id"
            )
            await self._settle_rest(batch, "again")
        return await self._book.drop(batch)

    async def _advance(self, batch: Batch) -> bool:
        """As far as it can go now. Says whether nothing is left of the batch."""
        progress, settings = batch.progress, self._models.settings(batch.model)
        api = batch_api(settings, self._models.client(batch.model))
        if not progress.receipt and (api is None or self._book.lane(batch.model, settings) != batch.lane):
            await self._settle_rest(batch, "again")  # its bodies were written for another model
            return True
        if api is None:
            raise StepError(NO_BATCH_API, "the model's new provider cannot fetch it; restore `provider`")
        if not progress.receipt:
            return await self._send(batch, api)
        if not progress.settled:
            if not progress.batch_id and not await self._find(batch, api):
                return False
            if not await api.has_ended(progress.batch_id):
                progress.failures = 0
                return False
            await self._collect(batch, api)
        await api.delete(progress.receipt, progress.batch_id)
        return True

    async def _send(self, batch: Batch, api: BatchApi) -> bool:
        progress = batch.progress
        lines = [api.line(f"{batch.name}-{call}", body) async for call, body in self._book.bodies(batch)]
        if not lines:
            return True
        try:
            progress.receipt = await api.prepare(batch.name, lines)
            progress.count, progress.sent_at = len(lines), self._now_ms()
            await self._book.save(batch)
            if self._now_ms() > progress.sent_at + STALE_INTENT_MS:  # another worker could soon take it for absent
                await self._take_back(batch, api)
                raise RetryLaterError("Redis was slow to record it")
            progress.batch_id = await api.create(progress.receipt, lines)
        except RetryLaterError as error:
            if progress.receipt and error.reason == "rate_limit":
                await self._take_back(batch, api)
            raise
        except StepError as error:
            if error.code == NO_BATCH_API:
                await self._book.turn_off(batch.lane)
            log.warning("%d calls of a batch source are made live, at the full price: %s", len(lines), error)
            await self._settle_rest(batch, "live")
            return not progress.receipt
        return False

    async def _find(self, batch: Batch, api: BatchApi) -> bool:
        progress = batch.progress
        is_last_look = self._now_ms() > progress.sent_at + DOUBT_MS  # judged before the search, which takes time
        search = await api.find(Sending(batch.name, progress.count, progress.receipt, progress.sent_at))
        if search.batch_id:
            progress.batch_id = search.batch_id
            await self._book.save(batch)
        elif is_last_look and not search.undecided:
            await self._take_back(batch, api)
            raise RetryLaterError("it never reached the provider, and will be sent again")
        return bool(search.batch_id)

    async def _take_back(self, batch: Batch, api: BatchApi) -> None:
        receipt, batch.progress.receipt, batch.progress.sent_at = batch.progress.receipt, "", 0
        await self._book.save(batch)
        await api.delete(receipt, "")

    async def _collect(self, batch: Batch, api: BatchApi) -> None:
        fates: list[tuple[str, Fate, bytes]] = []
        seen: set[str] = set()
        replies = 0
        async with contextlib.aclosing(api.outcomes(batch.progress.batch_id)) as outcomes:
            async for custom_id, fate, reply in outcomes:
                seen.add(call := custom_id.removeprefix(f"{batch.name}-"))
                fates.append((call, fate, reply))
                replies += fate == "reply"
                if len(fates) == CALLS_AT_ONCE:
                    await self._settle(batch, fates)
                    fates = []
        await self._settle(batch, fates)
        if replies < (count := batch.progress.count):
            log.warning(
                "batch %s answered %d of %d calls; the provider says why", batch.progress.batch_id, replies, count
            )
        await self._settle_rest(batch, "again", seen)

    async def _settle_rest(self, batch: Batch, fate: Fate, seen: Container[str] = ()) -> None:
        async for calls in self._book.calls(batch):
            await self._settle(batch, [(call, fate, b"") for call in calls if call not in seen])
        batch.progress.settled = True
        await self._book.save(batch)

    async def _settle(self, batch: Batch, fates: Sequence[tuple[str, Fate, bytes]]) -> None:
        settled = await self._book.settle(batch, fates)
        for (_, task), (_, fate, reply) in zip(settled, fates, strict=True):
            if task and fate == "reply":
                self._charge(task, batch.model, reply)
        await asyncio.gather(*(self._journal.wake(run_id) for run_id, _ in settled if run_id))

    def _charge(self, task: Task, name: str, raw: bytes) -> None:
        """Here, and not when the run takes the reply: a run that was cancelled meanwhile is billed too."""
        model = self._models.client(name)
        assert isinstance(model, SdkModel)
        with contextlib.suppress(StepError, RetryLaterError):  # the run deals with one that is unreadable or broken off
            usage = usage_of(_ANY_REQUEST, model.reply(_ANY_REQUEST, raw), self._models.settings(name), batch=True)
            self._dispatcher.charge(task, name, usage)
