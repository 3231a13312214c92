"""Two simple memories, against which the layered one is measured. They use the agent's own prompt and model."""

from typing import Any

from memtrader.agent.trader import Trader
from memtrader.market.documents import Kind
from memtrader.memory.bank import Recalled, cosines
from memtrader.memory.layers import Layer, Memory

RECENT_DAYS = 20
NEAREST = 5
SETTINGS: dict[str, Any] = {
    **{f"memory.{layer}.{key}": value for layer in Layer for key, value in (("top_k", 0), ("decay", 1))},
    "memory.links": 0,
    "memory.patterns": False,
    "agent.prompt_tokens": 100_000,
}
"""A baseline forgets nothing, has neither links nor patterns, and is given all the room that it needs."""


class _Baseline(Trader):
    def recall(self) -> list[Recalled]:
        """Return all of today's documents, and the baseline's choice of earlier memories."""
        self._context = self._gather_context()
        self._context.filing, today = None, [memory for _, memory in self._today]
        earlier = [memory for memory in self._bank.live if memory.id not in self._context.today]
        chosen = {memory.id for memory in self._choose(today, earlier)} if today else set()
        situation = self._setup.vectors.of_situation(self._leading)
        recalled = self._bank.recall([situation], situation, self._context.today, chosen)
        return sorted(recalled, key=lambda each: each.id)

    def _choose(self, today: list[Memory], earlier: list[Memory]) -> list[Memory]:
        raise NotImplementedError


class RecentNews(_Baseline):
    """Shows all the news of the last 20 trading days."""

    def _choose(self, today: list[Memory], earlier: list[Memory]) -> list[Memory]:
        return [memory for memory in earlier if memory.kind == Kind.NEWS and self._bank.age(memory) <= RECENT_DAYS]


class FlatStore(_Baseline):
    """Shows the five memories of any age or kind that have the highest cosine with one of today's documents."""

    def _choose(self, today: list[Memory], earlier: list[Memory]) -> list[Memory]:
        best = cosines(earlier, [memory.vector for memory in today]).max(axis=1)
        return [earlier[n] for n in (-best).argsort(kind="stable")[:NEAREST]]


BASELINES: dict[str, type[Trader]] = {"recent_news": RecentNews, "flat_store": FlatStore}
