"""Counts a run's calls, tokens and cost, and holds it to its caps."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate

from memtrader.errors import RunStoppedError

WRITE_PREMIUM = 1.25
BATCH = "_batch"
"""After a job's name, for its calls through a batch API, which cost half."""


class CapReachedError(RunStoppedError):
    def __init__(self, message: str, key: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class Tokens:
    prompt: int
    output: int
    cached: int = 0
    cache_write: int = 0
    """These two are parts of the prompt's."""


@dataclass(frozen=True)
class Price:
    """For a million tokens."""

    prompt: float
    output: float
    cached: float | None = None
    cache_write: float | None = None
    """Where these are not known, a read costs as much as any token, and a write what OpenAI and Anthropic ask."""

    def with_discounts_of(self, listed: "Price | None") -> "Price":
        """The prices of cached tokens that it lacks, in the list's proportions."""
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
    """`decisions`, `intake`, `sentiment` or `embeddings`: each may have a model and a price of its own."""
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
    """Requests that a model answered."""
    cached_calls: int = 0
    """Requests that the cache answered."""
    prompt_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """None without prices."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    """Of the prompt tokens, those that providers read from their prefix caches, and those that they wrote there."""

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
    """Safe in threads. A call is counted when it is answered, whether or not its reply or its day is kept."""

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
        """For each group of calls that is under way, their worst-case costs."""
        self._overrun: dict[str, float] = {}
        """By job, the most by which a call has cost more than its worst case, as a factor."""
        self._changed = threading.Condition()

    @property
    def caps_cost(self) -> bool:
        return self._max_cost is not None

    def spending(self) -> list[Spending]:
        """At today's prices, so that prices which are set late still cover the whole run."""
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
        """How many of these calls, one at least, can go out now with no risk of passing a cap."""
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
        """The costs of the first calls, as far as they fit."""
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
