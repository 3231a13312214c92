"""Records and describes an occasion on which a portfolio limit, such as a weight cap or a stop-loss, was hit."""

from dataclasses import asdict, dataclass
from datetime import date
from typing import Any, Literal

from memtrader.backtest.config import PortfolioConfig

Cap = Literal["target_volatility", "max_weight", "max_gross", "allow_short"]
LimitName = Cap | Literal["stop_loss", "trailing_stop", "take_profit", "max_drawdown", "cooldown"]


@dataclass(frozen=True)
class Limit:
    day: date
    ticker: str
    name: LimitName
    asked: float | None = None
    allowed: float | None = None
    """The weight that a cap allowed, in place of the weight that was `asked` for."""
    level: float | None = None
    price: float | None = None
    """The price at which a stop filled. It differs from the stop's `level` if the market gapped past that level."""
    drawdown: float | None = None

    def to_dict(self) -> dict[str, Any]:
        facts = {key: value for key, value in asdict(self).items() if value is not None and key != "day"}
        return {"date": str(self.day), **facts}

    def in_words(self, config: PortfolioConfig) -> str:
        if self.name == "cooldown":
            return "The decision was not followed, because the account was in its cooldown."
        if self.name == "max_drawdown":
            return (
                f"The account closed {self.drawdown:.1%} below its peak on {self.day}, so max_drawdown sent it to cash "
                f"for {config.cooldown} trading day(s)."
            )
        if self.level is not None:
            return f"The {self.name} at {self.level:.6g} closed the position on {self.day}, at {self.price:.6g}."
        return f"On {self.day}, {self.name} changed the weight from {self.asked:.1%} to {self.allowed:.1%}."
