"""Computes a position's stop-loss, trailing-stop and take-profit levels, and whether prices reach them."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from memtrader.backtest.config import PortfolioConfig
from memtrader.backtest.ledger import Holding, StopName

# Levels are rounded to this many digits, so that a low of exactly 90 reaches a stop at 10% below 100.
DIGITS = 12


class StopLevel(NamedTuple):
    name: StopName
    level: float
    is_below: bool

    @property
    def kind(self) -> Literal["stop", "limit"]:
        """The type of order that a broker needs for this level."""
        return "limit" if self.name == "take_profit" else "stop"


def stops_of(holding: Holding, config: PortfolioConfig) -> list[StopLevel]:
    """Return a position's exit levels: the tighter of its stop-loss and trailing stop, and then its take-profit."""
    side = holding.side

    def stop(name: StopName, reference: float, move: float) -> StopLevel:
        return StopLevel(name, float(f"{reference * (1 + side * move):.{DIGITS}g}"), is_below=side * move < 0)

    losses = [stop("stop_loss", holding.entry, -config.stop_loss)] if config.stop_loss else []
    losses += [stop("trailing_stop", holding.best, -config.trailing_stop)] if config.trailing_stop else []
    stops = [max(losses, key=lambda loss: side * loss.level)] if losses else []
    stops += [stop("take_profit", holding.entry, config.take_profit)] if config.take_profit else []
    return [stop for stop in stops if stop.level > 0] if side else []


def reached(stops: Sequence[StopLevel], low: float, high: float) -> StopLevel | None:
    """Return the first stop that a price range reaches. If a bar reaches both, the loss is assumed to come first."""
    return next((stop for stop in stops if (low <= stop.level if stop.is_below else high >= stop.level)), None)
