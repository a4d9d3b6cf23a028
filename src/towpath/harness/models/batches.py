"""The batch lane, as a run meets it: its call is queued, it parks, and it is woken to take the reply."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from towpath.connectors.batch_api import PROVIDERS, SdkModel
from towpath.connectors.chat import ChatRequest
from towpath.connectors.store import Store
from towpath.errors import RetryLaterError, StepError
from towpath.harness.chores import Chore
from towpath.harness.delivery.journal import Journal
from towpath.harness.guards.keys import Keys
from towpath.harness.models.batch_book import BatchBook, Call
from towpath.harness.models.batch_courier import Courier
from towpath.harness.models.dispatch import Answer, Dispatcher
from towpath.harness.models.prices import usage_of
from towpath.harness.models.registry import ModelRegistry
from towpath.schemas.envelope import Envelope
from towpath.settings.project import Settings
from towpath.topology.routes import INFER

ROUND_EVERY_S = 1.0
WINDOW_MS = 25 * 3_600_000  # the providers' day, and an hour to send and to fetch
UNTENDED_MS = 60_000
PAUSES_MS = (0, 600_000, 3_600_000)  # before each try; a provider's full queue is a common cause of failure

log = logging.getLogger("towpath")


@dataclass(frozen=True, slots=True)
class Pending:
    """The run is parked with its clock stopped, until `journal.wake` or this time. It then asks again."""

    until_ms: int
    note: str


class Batches:
    def __init__(
        self,
        dispatcher: Dispatcher,
        models: ModelRegistry,
        settings: Settings,
        journal: Journal,
        store: Store,
        keys: Keys,
        now_ms: Callable[[], int],
    ) -> None:
        self._dispatcher, self._models, self._now_ms = dispatcher, models, now_ms
        self._book = BatchBook(store, journal.worker, keys, now_ms)
        self._courier = Courier(self._book, models, dispatcher, journal, now_ms)
        self._has_source = any(source.batch for source in settings.sources.values())
        self._warned: set[str] = set()

    @property
    def chores(self) -> list[Chore]:
        return [Chore(self._courier.do_round, ROUND_EVERY_S, INFER)] if self._has_source else []

    async def ask(self, envelope: Envelope, tier: Sequence[str], request: ChatRequest) -> Answer | Pending:
        if not self._has_source:  # the run has outlived its source's `batch`, and no chore will fetch its reply
            await self._courier.do_round()
        call = await self._book.look(envelope)
        if call.state == "reply":
            with contextlib.suppress(RetryLaterError):  # it was broken off, and would be the same at each retry
                return self._answer(call, request)
        if call.state in ("queued", "batched"):
            return self._pending(call.model, call.tries)
        may_queue = call.state in ("", "again") and call.tries < len(PAUSES_MS)
        name = next((one for one in tier if self._dispatcher.can_pay(envelope.task, one)), None) if may_queue else None
        if name and await self._queue(envelope, name, request, call):
            return self._pending(name, call.tries + 1)
        return await self._dispatcher.ask(envelope.task, tier, request)

    async def _queue(self, envelope: Envelope, name: str, request: ChatRequest, call: Call) -> bool:
        settings, model = self._models.settings(name), self._models.client(name)
        if isinstance(model, SdkModel) and settings.provider in PROVIDERS:
            from towpath.connectors.provider_http import encode

            if await self._book.queue(envelope, name, settings, encode(model.body(request)), PAUSES_MS[call.tries]):
                return True
        if name not in self._warned:
            self._warned.add(name)
            log.warning("model `%s` has no batch API, so batch sources call it live, at the full price", name)
        return False

    def _pending(self, name: str, tries: int) -> Pending:
        note = f"Waiting for a batch of model `{name}`" + (f", try {tries} of {len(PAUSES_MS)}." if tries > 1 else ".")
        return Pending(self._now_ms() + (WINDOW_MS if self._has_source else UNTENDED_MS), note)

    def _answer(self, call: Call, request: ChatRequest) -> Answer:
        settings, model = self._models.settings(call.model), self._models.client(call.model)
        if not isinstance(model, SdkModel):
            raise StepError("model_not_listed", f"model `{call.model}` has changed its provider; redrive")
        reply = model.reply(request, call.reply)
        return Answer(call.model, settings.model, reply, usage_of(request, reply, settings, batch=True))
