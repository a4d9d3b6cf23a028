"""How spend is laid out in Redis (see spend.lua), and reading it. Days and months are UTC's."""

import asyncio
import calendar
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from typing import NamedTuple

from towpath.connectors.store import Store
from towpath.settings.fields import owner_of
from towpath.settings.spending import Budget

DAY_MS = 86_400_000
KEPT_DAYS = 400  # as in spend.lua
ALERT_SHARE = 0.8
SHORTEST_SAMPLE = 0.1  # of a period; a projection from less would raise the alert on its first few calls

_EPOCH = date(1970, 1, 1)


class Spender(NamedTuple):
    tenant: str
    agent: str
    model: str


class Counts(NamedTuple):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # of the input, read from the provider's prompt cache
    cost_micros: int = 0
    cache_hits: int = 0  # replies from the response cache, which are not among the calls

    def plus(self, other: "Counts") -> "Counts":
        return Counts._make(map(int.__add__, self, other))


class Account(NamedTuple):
    """Where a budget's spend is summed. It is kept for any scope, so a new budget counts what came before it."""

    period: str
    scope: str


class Standing(NamedTuple):
    name: str
    budget: Budget
    period: str
    spent_micros: int
    projected_micros: int  # by the period's end, at its rate so far

    @property
    def is_burning(self) -> bool:
        return self.projected_micros > self.budget.micros * ALERT_SHARE


Tally = dict[tuple[int, Spender], Counts]  # by days since the epoch


def day_of(now_ms: int) -> date:
    return _EPOCH + timedelta(now_ms // DAY_MS)


def account_of(budget: Budget, now_ms: int) -> Account:
    scope = f"{budget.tenant or '*'} {budget.agent or '*'} {budget.model or '*'}"
    return Account(_periods(day_of(now_ms))[budget.per], scope)


def accounts_of(spender: Spender, now_ms: int) -> Iterator[Account]:
    for period in _periods(day_of(now_ms)).values():
        for scope in itertools.product(*((name, "*") for name in spender._replace(agent=owner_of(spender.agent)))):
            yield Account(period, " ".join(scope))


def costs_in(tally: Tally) -> Counter[Account]:
    costs: Counter[Account] = Counter()
    for (day, spender), counts in tally.items():
        for account in accounts_of(spender, day * DAY_MS) if counts.cost_micros else ():
            costs[account] += counts.cost_micros
    return costs


def increases(tally: Tally) -> Iterator[tuple[str, str, int]]:
    """Key, field and amount."""
    for (day, spender), counts in tally.items():
        for counter, amount in zip(Counts._fields, counts, strict=True):
            if amount:
                yield f"spend:1:{day_of(day * DAY_MS)}", " ".join((*spender, counter)), amount
    for account, micros in costs_in(tally).items():
        yield f"cost:1:{account.period}", account.scope, micros


def standing(name: str, budget: Budget, spent_micros: int, now_ms: int) -> Standing:
    today, elapsed = day_of(now_ms), now_ms % DAY_MS / DAY_MS
    if budget.per == "month":
        elapsed = (today.day - 1 + elapsed) / calendar.monthrange(today.year, today.month)[1]
    projected = round(spent_micros / max(elapsed, SHORTEST_SAMPLE))
    return Standing(name, budget, account_of(budget, now_ms).period, spent_micros, projected)


async def read_spend(store: Store, since: date, now_ms: int) -> dict[Spender, Counts]:
    """From the start of that day until now, for all workers."""
    today = day_of(now_ms)
    days = (today - timedelta(back) for back in range(min((today - since).days + 1, KEPT_DAYS)))
    sums: defaultdict[Spender, Counter[str]] = defaultdict(Counter)
    for found in await asyncio.gather(*(store.command("HGETALL", f"{store.prefix}spend:1:{day}") for day in days)):
        for field, amount in zip(found[::2], found[1::2], strict=True):
            *spender, counter = field.decode().split(" ")
            sums[Spender(*spender)][counter] += int(amount)
    return {spender: Counts._make(found[name] for name in Counts._fields) for spender, found in sums.items()}


async def read_standings(store: Store, budgets: Mapping[str, Budget], now_ms: int) -> list[Standing]:
    found = []
    for name, budget in budgets.items():
        period, scope = account_of(budget, now_ms)
        spent = await store.command("HGET", f"{store.prefix}cost:1:{period}", scope)
        found.append(standing(name, budget, int(spent or 0), now_ms))
    return found


def _periods(day: date) -> dict[str, str]:
    return {"day": day.isoformat(), "month": day.isoformat()[:7]}
