"""Counts a run's calls, tokens and cost, and holds it to its caps."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from memtrader.errors import RunStoppedError


class CapReachedError(RunStoppedError):
    def __init__(self, message: str, key: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class Tokens:
    prompt: int
    output: int


@dataclass(frozen=True)
class Price:
    """For a million tokens."""

    prompt: float
    output: float

    def of(self, tokens: Tokens) -> float:
        return (self.prompt * tokens.prompt + self.output * tokens.output) / 1e6


@dataclass(frozen=True)
class Spending:
    job: str
    """`decisions`, `intake`, `sentiment` or `embeddings`: each may have a model and a price of its own."""
    purpose: str
    calls: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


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

    @classmethod
    def of(cls, spending: Sequence[Spending], cached_calls: int, is_priced: bool) -> "Usage":
        return cls(
            sum(entry.calls for entry in spending),
            cached_calls,
            sum(entry.prompt_tokens for entry in spending),
            sum(entry.output_tokens for entry in spending),
            round(sum((entry.cost or 0 for entry in spending), 0.0), 10) if is_priced else None,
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
        self._held: list[float] = []
        """The worst-case cost of each call that is under way."""
        self._changed = threading.Condition()

    @property
    def caps_cost(self) -> bool:
        return self._max_cost is not None

    def spending(self) -> list[Spending]:
        """At today's prices, so that prices which are set late still cover the whole run."""
        with self._changed:
            return [
                replace(entry, cost=self._cost(entry.job, Tokens(entry.prompt_tokens, entry.output_tokens)))
                if self._prices
                else replace(entry, cost=None)
                for _, entry in sorted(self._spent.items())
            ]

    def record(self, job: str, purpose: str, tokens: Tokens) -> None:
        with self._changed:
            entry = self._spent.get((job, purpose), Spending(job, purpose))
            self._spent[job, purpose] = replace(
                entry,
                calls=entry.calls + 1,
                prompt_tokens=entry.prompt_tokens + tokens.prompt,
                output_tokens=entry.output_tokens + tokens.output,
            )

    @contextmanager
    def allow(self, job: str, worst_cases: Sequence[Tokens]) -> Iterator[int]:
        """How many of these calls, one at least, can go out now with no risk of passing a cap."""
        with self._changed:
            # Calls under way usually cost less than their worst case, which may leave room.
            while (refusal := self._refusal(self._cost(job, worst_cases[0]))) and self._held:
                self._changed.wait()
            if refusal:
                raise refusal
            allowed = []
            for cost in (self._cost(job, tokens) for tokens in worst_cases):
                if self._refusal(cost):
                    break
                allowed.append(cost)
                self._held.append(cost)
        try:
            yield len(allowed)
        finally:
            with self._changed:
                for cost in allowed:
                    self._held.remove(cost)
                self._changed.notify_all()

    def _cost(self, job: str, tokens: Tokens) -> float:
        return self._prices[job].of(tokens) if job in self._prices else 0.0

    def _refusal(self, next_cost: float) -> CapReachedError | None:
        calls = sum(entry.calls for entry in self._spent.values())
        if self._max_calls is not None and calls + len(self._held) >= self._max_calls:
            message = f"The run has made {calls} calls, and llm.max_calls is {self._max_calls}."
            return CapReachedError(message, "llm.max_calls")
        if self._max_cost is not None and next_cost:
            cost = sum(entry.cost or 0 for entry in self.spending())
            if cost + sum(self._held) + next_cost > self._max_cost:
                passing = "which is over" if cost > self._max_cost else "and one more call could pass"
                message = f"The run has cost {cost:.4g}, {passing} llm.max_cost, {self._max_cost:g}."
                return CapReachedError(message, "llm.max_cost")
        return None
