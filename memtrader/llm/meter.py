"""Counts and describes a run's model calls, tokens and cost, and stops the run before it exceeds its caps."""

import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate

from memtrader.errors import RunStoppedError

WRITE_PREMIUM = 1.25
BATCH = "_batch"
"""The suffix of a job's name for its calls through a batch API, which cost half."""


class CapReachedError(RunStoppedError):
    def __init__(self, message: str, key: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class Tokens:
    """The token counts of model calls. `cached` and `cache_write` are included in `prompt`."""

    prompt: int
    output: int
    cached: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Price:
    """A model's prices per million tokens. If unset, `cached` is `prompt`, and `cache_write` is 1.25 times that."""

    prompt: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    def with_discounts_of(self, listed: "Price | None") -> "Price":
        """Fill in missing prompt-cache prices, at the same ratio to the prompt price as in the list price."""
        if not listed or not listed.prompt:
            return self
        scale = self.prompt / listed.prompt
        pairs = ((self.cached, listed.cached), (self.cache_write, listed.cache_write))
        cached, written = (usual and usual * scale if own is None else own for own, usual in pairs)
        return Price(self.prompt, self.output, cached, written)

    def of(self, tokens: Tokens) -> float:
        read = self.prompt if self.cached is None else self.cached
        written = WRITE_PREMIUM * self.prompt if self.cache_write is None else self.cache_write
        prompt = self.prompt * (tokens.prompt - tokens.cached - tokens.cache_write)
        return (prompt + read * tokens.cached + written * tokens.cache_write + self.output * tokens.output) / 1e6


@dataclass(frozen=True)
class Spending:
    job: str
    """The job that made the calls: `decisions`, `intake`, `sentiment` or `embeddings`. Each has its own price."""
    purpose: str
    calls: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def tokens(self) -> Tokens:
        return Tokens(self.prompt_tokens, self.output_tokens, self.cached_tokens, self.cache_write_tokens)


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    """The number of requests that a model answered."""
    cached_calls: int = 0
    """The number of requests that memtrader's cache answered."""
    prompt_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """The total cost of the calls, or None if the prices are unknown."""
    cached_tokens: int = 0
    """The number of prompt tokens that providers read from their prompt caches."""
    cache_write_tokens: int = 0
    """The number of prompt tokens that providers wrote to their prompt caches."""

    @classmethod
    def of(cls, spending: Sequence[Spending], cached_calls: int, is_priced: bool) -> "Usage":
        return cls(
            sum(entry.calls for entry in spending),
            cached_calls,
            sum(entry.prompt_tokens for entry in spending),
            sum(entry.output_tokens for entry in spending),
            round(sum((entry.cost or 0 for entry in spending), 0.0), 10) if is_priced else None,
            sum(entry.cached_tokens for entry in spending),
            sum(entry.cache_write_tokens for entry in spending),
        )


class Meter:
    """Counts every answered call, even if its reply is discarded, and enforces the caps. It is thread-safe."""

    def __init__(
        self,
        prices: Mapping[str, Price] | None = None,
        max_calls: int | None = None,
        max_cost: float | None = None,
        earlier: Iterable[Spending] = (),
    ) -> None:
        self._prices = prices or {}
        self._max_calls = max_calls
        self._max_cost = max_cost
        self._spent = {(entry.job, entry.purpose): entry for entry in earlier}
        self._held: list[Sequence[float]] = []
        """The worst-case costs reserved for each group of calls in progress."""
        self._overrun: dict[str, float] = {}
        """The largest ratio so far of a call's real cost to its estimated worst case, for each job."""
        self._changed = threading.Condition()

    @property
    def caps_cost(self) -> bool:
        return self._max_cost is not None

    def spending(self) -> list[Spending]:
        """Return the spending by job and purpose at current prices, so a price set late covers the whole run."""
        with self._changed:
            return [
                replace(entry, cost=self._cost(entry.job, entry.tokens) if self._prices else None)
                for _, entry in sorted(self._spent.items())
            ]

    def record(self, job: str, purpose: str, tokens: Tokens, worst_case: Tokens | None = None) -> None:
        with self._changed:
            if worst_case and self.caps_cost and (expected := self._cost(job, worst_case)):
                self._overrun[job] = max(self._overrun.get(job, 1.0), self._cost(job, tokens) / expected)
            entry = self._spent.get((job, purpose), Spending(job, purpose))
            self._spent[job, purpose] = replace(
                entry,
                calls=entry.calls + 1,
                prompt_tokens=entry.prompt_tokens + tokens.prompt,
                output_tokens=entry.output_tokens + tokens.output,
                cached_tokens=entry.cached_tokens + tokens.cached,
                cache_write_tokens=entry.cache_write_tokens + tokens.cache_write,
            )

    @contextmanager
    def allow(self, job: str, worst_cases: Sequence[Tokens]) -> Iterator[int]:
        """Reserve budget for as many of the calls as fit the caps and yield that number. Raise if none fits."""
        with self._changed:
            # Calls under way usually cost less than their worst case, which may leave room.
            while not (allowed := self._fitting(job, worst_cases)) and self._held:
                self._changed.wait()
            if not allowed:
                raise self._cap_reached()
            self._held.append(allowed)
        try:
            yield len(allowed)
        finally:
            with self._changed:
                self._held.remove(allowed)
                self._changed.notify_all()

    def _cost(self, job: str, tokens: Tokens) -> float:
        price = self._prices.get(job.removesuffix(BATCH))
        return price.of(tokens) / (2 if job.endswith(BATCH) else 1) if price else 0.0

    def _fitting(self, job: str, worst_cases: Sequence[Tokens]) -> list[float]:
        """Return the worst-case costs of the leading calls that fit within the caps."""
        if self._max_calls is not None:
            worst_cases = worst_cases[: max(0, self._max_calls - self._calls - sum(map(len, self._held)))]
        if self._max_cost is None:
            return [0.0] * len(worst_cases)
        costs = [self._cost(job, tokens) * self._overrun.get(job, 1.0) for tokens in worst_cases]
        totals = accumulate(costs, initial=self._total + sum(map(sum, self._held)))
        next(totals)
        over = (n for n, (cost, total) in enumerate(zip(costs, totals, strict=True)) if cost and total > self._max_cost)
        return costs[: next(over, None)]

    @property
    def _calls(self) -> int:
        return sum(entry.calls for entry in self._spent.values())

    @property
    def _total(self) -> float:
        return sum(entry.cost or 0 for entry in self.spending())

    def _cap_reached(self) -> CapReachedError:
        if self._max_cost is None or (self._max_calls is not None and self._calls >= self._max_calls):
            message = f"The run has made {self._calls} calls, and llm.max_calls is {self._max_calls}."
            return CapReachedError(message, "llm.max_calls")
        passing = "which is over" if self._total > self._max_cost else "and one more call could pass"
        message = f"The run has cost {self._total:.4g}, {passing} llm.max_cost, {self._max_cost:g}."
        return CapReachedError(message, "llm.max_cost")


def usage_in_words(usage: Usage) -> str:
    words = f"{usage.calls:,} model call{'' if usage.calls == 1 else 's'}"
    if usage.calls:
        cached = f", {usage.cached_tokens:,} of them cached by the provider," if usage.cached_tokens else ""
        words += f" ({usage.prompt_tokens:,} prompt{cached} and {usage.output_tokens:,} output tokens)"
    return words if usage.cost is None else f"{words}, costing {money(usage.cost)}"


def usage_in_a_sentence(usage: Usage) -> str:
    if not usage.calls:
        return f"All {usage.cached_calls:,} of the run's replies came from the cache."
    return f"The run took {usage_in_words(usage)}. Another {usage.cached_calls:,} were cached, or repeats."


def money(amount: float) -> str:
    """Format an amount with at least two decimals and at least two significant digits."""
    return f"{amount:,.{max(2, 1 - math.floor(math.log10(amount))) if amount else 2}f}"
