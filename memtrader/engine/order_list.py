"""The orders for the next open, as a table, JSON or CSV."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.text import Text

from memtrader.results import Result
from memtrader.terminal import figures_table, printable

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class OrderLine:
    date: date
    ticker: str
    side: str | None
    """The side of the order: `buy` or `sell`, or None if there is nothing to trade."""
    weight: float
    """The ticker's current share of the equity, at the last close."""
    target_weight: float
    shares: float
    """The number of shares to trade, which is never negative."""
    target_shares: float
    """The number of shares to hold after the trade, which is negative for a short."""
    last_close: float
    currency: str
    stop: float | None
    """The day's stop-loss price. A new position's assumes a fill at the last close."""
    take_profit: float | None
    """The day's take-profit price. A new position's assumes a fill at the last close."""
    limits: list[str]
    """The names of the portfolio limits that were hit for this order."""


@dataclass(frozen=True, repr=False)
class Orders(Result):
    lines: list[OrderLine]
    account_size: float
    currency: str | None
    """The account's currency, or None if an exchange rate was given for every ticker's currency."""
    chain_head: str | None

    def to_dicts(self) -> list[dict[str, Any]]:
        """Return one dictionary for each ticker, as `orders --json` prints them."""
        shared = {"account_size": self.account_size, "chain_head": self.chain_head}
        return [asdict(line) | {"date": str(line.date)} | shared for line in self.lines]

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([line | {"limits": " ".join(line["limits"])} for line in self.to_dicts()])

    def view(self) -> Iterator[RenderableType]:
        days = " and ".join(sorted({str(line.date) for line in self.lines}))
        size = f"{self.account_size:,.2f} {self.currency or ''}".strip()
        yield Text(printable(f"Orders for the open of {days}, for an account of {size}"), style="bold")
        rows = [_cells(line) for line in self.lines]
        headings = [
            heading for heading in rows[0] if heading in ("Side", "Shares") or any(row[heading] for row in rows)
        ]
        yield figures_table(headings, [[row[heading] for heading in headings] for row in rows])
        yield from self.notes()

    def notes(self) -> Iterator[str]:
        yield (
            "Shares are sized on the last close, before costs, for an account that holds the run's weights now. The "
            "open will differ, and the run itself sizes on the open."
        )
        if self.chain_head:
            yield f"Chain head: {self.chain_head}"
            yield (
                "Published before the open, that hash proves that these and all earlier chained decisions were not "
                "changed later. It does not prove that anyone traded them, or that this was your only run."
            )


def _cells(line: OrderLine) -> dict[str, str]:
    def amount(number: float | None) -> str:
        return "" if number is None else f"{number:,.{2 if abs(number) >= 10 else 6}f}".rstrip("0").rstrip(".")

    return {
        "Ticker": printable(line.ticker),
        "Side": line.side or "none",
        "Shares": amount(line.shares) if line.side else "",
        "Last close": amount(line.last_close),
        "Weight": f"{line.weight:.1%}",
        "Target": f"{line.target_weight:.1%}",
        "Shares after": amount(line.target_shares),
        "Stop": amount(line.stop),
        "Take profit": amount(line.take_profit),
        "Limits": " ".join(line.limits),
    }
