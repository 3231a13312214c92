from pydantic import Field

from memtrader.rules import Protocol
from memtrader.settings import Section


class BacktestConfig(Section):
    cash: float = Field(100_000.0, gt=0)
    """The starting cash, split equally among the tickers."""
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
