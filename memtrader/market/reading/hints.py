"""What a user can say about a file that the file does not say itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, tzinfo

from memtrader.market.documents import Kind
from memtrader.tables.dates import DateOrder


@dataclass(frozen=True)
class Hints:
    calendar_of: Callable[[str], str | None]
    """By ticker. None where the exchange is not known."""
    ticker: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """By field, the file's heading for it, or "" for none."""
    date_order: DateOrder | None = None
    decimal: str | None = None
    timezone: tzinfo | None = None
    """Written into the times that have no zone."""
    dataset_zone: tzinfo | None = None
    """That in which a run will read the times that still have none."""
    kind: Kind | None = None
    published: date | datetime | None = None
    """Of a filing."""
    sheet: str | None = None
    encoding: str | None = None
    exact_times: bool = False
    """A time of day is real, however many documents share it."""
    in_dataset: bool = False
    """The file lies in a dataset folder, so there is no command line to take options."""
    is_market_news: bool = False
    """Its documents are for every ticker, whichever ones they name."""

    def fix(self, option: str, setting: str | None = None) -> str:
        if not self.in_dataset:
            return f"Pass {option}."
        return f"Put {setting} in dataset.toml." if setting else f"Use memtrader data import with {option}."

    @property
    def order_fix(self) -> str:
        return self.fix("--date-order mdy, dmy or ymd", 'date_order = "mdy", "dmy" or "ymd"')
