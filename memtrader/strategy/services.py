"""The models and memories that a run provides to its strategy. No model is loaded before it is used."""

from collections.abc import Mapping, Sequence
from copy import deepcopy

from memtrader.llm.session import ModelSession
from memtrader.memory.bank import MemoryBank
from memtrader.strategy.activity import Activity
from memtrader.strategy.memory import LayeredMemory
from memtrader.strategy.model import Model


class Services:
    def __init__(self, models: ModelSession, banks: Mapping[str, MemoryBank]) -> None:
        self._models, self._banks = models, banks
        self.begin(())

    def begin(self, tickers: Sequence[str]) -> None:
        """Start recording the strategy's activity in a new step, in which it decides these tickers."""
        self._tickers, self.activity = tickers, Activity()
        self.model = Model(self._models, tickers, self.activity)

    def copy(self, models: ModelSession) -> "Services":
        """Return services with other models and a copy of the memories, which leaves these as they are."""
        return Services(models, deepcopy(self._banks))

    def memory(self, ticker: str, day_number: int) -> LayeredMemory:
        self._banks[ticker].advance(day_number)
        return LayeredMemory(ticker, self._banks, self._models, self.activity.recalled[ticker])

    def end(self) -> Activity:
        if self.activity.fault:
            raise self.activity.fault
        self.activity.events = {ticker: self._banks[ticker].take_events() for ticker in self._tickers}
        return self.activity
