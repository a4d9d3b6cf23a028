"""Calling the first model of a tier that can answer."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from towpath.connectors.chat import ChatReply, ChatRequest
from towpath.connectors.store import Store
from towpath.errors import RetryLaterError, StepError, UnreachableError
from towpath.harness.chores import Chore
from towpath.harness.guards.keys import Keys
from towpath.harness.models.holds import READ_EVERY_S, Holds
from towpath.harness.models.ledger import FLUSH_EVERY_S, Budgets, Ledger
from towpath.harness.models.line import ACCOUNT_FAULTS, Line
from towpath.harness.models.prices import dearest_micros
from towpath.harness.models.registry import ModelRegistry
from towpath.harness.models.response_cache import FREE, Outcome, ReplyCache, is_reusable
from towpath.harness.models.spend import Counts, Spender
from towpath.harness.models.throttle import NotYetError
from towpath.schemas.envelope import Message, Task, Usage
from towpath.settings.project import Settings
from towpath.topology.routes import INFER

TOO_LONG = "model_context_too_long"
# Faults of one model. Any other is the request's, and is not shopped round: it may be a content filter's.
FALLS_BACK = (*ACCOUNT_FAULTS, TOO_LONG, "model_bad_reply", "model_not_listed", "budget_spent")
LAST_FLUSH_LIMIT_S = 2
SHOWN_FOR_S = 5  # how long `towpath status` takes a worker's word on a breaker or a quota

log = logging.getLogger("towpath")


@dataclass(frozen=True, slots=True)
class Answer:
    model: str  # its name in the registry
    version: str  # and at its provider
    reply: ChatReply
    usage: Usage
    kept: Message | None = None  # in a replay: the reply as it was recorded, which is not scanned again


class Dispatcher:
    def __init__(
        self,
        models: ModelRegistry,
        settings: Settings,
        store: Store,
        keys: Keys,
        now_ms: Callable[[], int],
        chance: Random,
    ) -> None:
        self.settings = settings  # replaced on a reload
        self._models, self._store, self._now_ms = models, store, now_ms
        self._holds = Holds(store, now_ms)
        self._ledger = Ledger(store, chance.randbytes(8).hex(), now_ms)
        self._cache = ReplyCache(store, keys)
        self._lines: dict[str, Line] = {}
        self.totals: defaultdict[Spender, Counts] = defaultdict(Counts)  # since this worker started
        self.lookups = Counter(hit=0, miss=0)  # in the response cache

    @property
    def chores(self) -> list[Chore]:
        return [Chore(self._holds.read, READ_EVERY_S, INFER), Chore(self._flush, FLUSH_EVERY_S, INFER)]

    async def ask(self, task: Task, tier: Sequence[str], request: ChatRequest) -> Answer:
        """Raises RetryLaterError to park the run, or StepError to fail it. The run's deadline cancels it."""
        # With nothing else to try, a run fails on what the provider says now: the account may have been put right.
        despite_breaker = all(name in self._lines and self._lines[name].breaker.needs_a_person for name in tier)
        outages: list[RetryLaterError] = []
        faults: list[StepError] = []
        too_small = 0
        for name in tier:
            try:
                line = self._line(name)
                if line.model.window <= too_small:
                    continue
                if outages or faults:
                    line.throttle.window.expect_overflow(self._now_ms())
                return Answer(name, line.model.model, *await self._reuse_or_call(line, task, request, despite_breaker))
            except RetryLaterError as error:
                outages.append(error)
                if isinstance(error, NotYetError):
                    if error.reason == "rate_limit":
                        self._holds.place(name, "quota", error.after_s + SHOWN_FOR_S)
                    break
            except StepError as error:
                if error.code not in FALLS_BACK:
                    raise
                faults.append(error)
                too_small = line.model.window if error.code == TOO_LONG else too_small
        if outages:
            raise min(outages, key=lambda outage: outage.after_s)
        raise next((fault for fault in faults if fault.code == TOO_LONG), faults[0])  # a higher tier may take it

    def can_pay(self, task: Task, model: str) -> bool:
        """False if a budget that covers the call is spent. For calls made elsewhere, as is the next."""
        try:
            self._ledger.check(self._budgets(task, model))
        except StepError:
            return False
        return True

    def charge(self, task: Task, model: str, usage: Usage) -> None:
        """Add to what has been spent."""
        counts = Counts(1, usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cost_micros)
        self._ledger.add(spender := _spender(task, model), counts)
        self.totals[spender] = self.totals[spender].plus(counts)

    def set_aside(self) -> dict[str, bool]:
        """Whether each breaker refuses calls now. One that is open lets the next call try, once its wait is over."""
        now, breakers = self._now_ms(), {name: line.breaker for name, line in self._lines.items()}
        return {name: one.is_open and one.blocks(now) for name, one in breakers.items()}

    async def close(self) -> None:
        """Write out what is held."""
        for line in self._lines.values():
            line.throttle.close()
        try:
            async with asyncio.timeout(LAST_FLUSH_LIMIT_S):
                await self._ledger.flush(self.settings.budgets)
        except (TimeoutError, UnreachableError):
            log.warning("Redis cannot be reached, so `towpath spend` will lack this worker's last calls")

    def _line(self, name: str) -> Line:
        model, line = self._models.settings(name), self._lines.get(name)
        if line is None:
            line = self._lines[name] = Line(name, model, self._holds, self._store, self._now_ms)
        elif line.model is not model:
            line.follow(model)
        return line

    def _budgets(self, task: Task, model: str) -> Budgets:
        return {name: one for name, one in self.settings.budgets.items() if one.covers(*_spender(task, model))}

    async def _reuse_or_call(self, line: Line, task: Task, request: ChatRequest, despite_breaker: bool) -> Outcome:
        call, keep_s = partial(self._call, line, task, request, despite_breaker), self.settings.response_cache.keep
        if keep_s is None or not is_reusable(task, request):
            return await call()
        reply, usage = await self._cache.through(task, line.model, request, keep_s, call)
        self.lookups["hit" if usage is FREE else "miss"] += 1
        if usage is FREE:
            self._ledger.add(_spender(task, line.name), Counts(cache_hits=1))
        return reply, usage

    async def _call(self, line: Line, task: Task, request: ChatRequest, despite_breaker: bool) -> Outcome:
        claim = None
        if budgets := self._budgets(task, line.name):
            claim = await self._ledger.claim(budgets, dearest_micros(request, line.model))
        try:
            client = self._models.client(line.name)
            reply, usage = await line.call(client, task, request, despite_breaker=despite_breaker)
            self.charge(task, line.name, usage)
            return reply, usage
        finally:
            if claim:
                self._ledger.release(claim)

    async def _flush(self) -> None:
        await self._ledger.flush(self.settings.budgets)
        for line in list(self._lines.values()):
            await line.throttle.quota.flush()
        for name, is_open in self.set_aside().items():
            if is_open:
                self._holds.place(name, "breaker", SHOWN_FOR_S)
        await self._holds.share()


def _spender(task: Task, model: str) -> Spender:
    """A helper's calls are its agent's."""
    return Spender(task.tenant, task.set_up_as, model)
