from typing import Literal

from pydantic import Field

from memtrader.rules import LARGEST_WEIGHT, Protocol
from memtrader.settings import Section


class BacktestConfig(Section):
    cash: float = Field(100_000.0, gt=0)
    """The starting cash."""
    allow_short: bool = False
    """Under `realistic`, sell goes short instead of flat. `finllm` always shorts."""
    cost_bps: float | None = Field(None, ge=0, le=1000)
    """The cost of a trade, in basis points of its value. Unset means 5 under `realistic` and 0 under `finllm`."""
    borrow_rate: float | None = Field(None, ge=0, le=1)
    """The yearly cost of a short, as a fraction. Unset means 0.01 under `realistic` and 0 under `finllm`."""
    risk_free_rate: float = Field(0.0, ge=0, lt=1)
    """The yearly rate, as a fraction, that cash earns and the Sharpe ratio subtracts."""

    def fee(self, protocol: Protocol) -> float:
        default = 5.0 if protocol is Protocol.REALISTIC else 0.0
        return (default if self.cost_bps is None else self.cost_bps) / 10_000

    def borrow(self, protocol: Protocol) -> float:
        default = 0.01 if protocol is Protocol.REALISTIC else 0.0
        return default if self.borrow_rate is None else self.borrow_rate


class PortfolioConfig(Section):
    sizing: Literal["sleeves", "equal", "volatility", "conviction"] = "sleeves"
    """`sleeves` gives each ticker its own share of the cash. `equal`, `volatility` and `conviction` share one pot."""
    max_weight: float | None = Field(None, gt=0, le=LARGEST_WEIGHT)
    """The most of the equity that one ticker may be given, as a fraction. What is cut stays in cash."""
    max_gross: float = Field(1.0, gt=0, le=LARGEST_WEIGHT)
    """The most that longs and shorts may add up to, as a fraction of the equity. Above 1, the account may borrow."""
    target_volatility: float | None = Field(None, gt=0, le=2)
    """Scales the weights to this yearly volatility, such as 0.1, as far as the caps allow."""
    rebalance: Literal["on_change", "weekly", "monthly"] = "on_change"
    """When weights are set: `on_change` of a signal, or only on the first trading day `weekly` or `monthly`."""
    stop_loss: float | None = Field(None, gt=0, lt=1)
    """Closes a position that has lost this fraction of its entry price."""
    trailing_stop: float | None = Field(None, gt=0, lt=1)
    """Closes a position that has lost this fraction of its best close since the entry."""
    take_profit: float | None = Field(None, gt=0)
    """Closes a position that has gained this fraction of its entry price."""
    max_drawdown: float | None = Field(None, gt=0, lt=1)
    """Closes every position once the equity is this fraction below its peak."""
    cooldown: int = Field(20, ge=1)
    """The trading days for which the account then stays in cash."""

    @property
    def has_stops(self) -> bool:
        return bool(self.stop_loss or self.trailing_stop or self.take_profit)
