"""The registry of services that have past news."""

from collections.abc import Iterator
from datetime import date, timedelta
from pkgutil import resolve_name
from typing import NamedTuple, Protocol

from memtrader.errors import ConfigError
from memtrader.keys import load_keys, read_key
from memtrader.tables.cells import Record

ARCHIVES = {
    "alpaca": "alpaca:Alpaca",
    "finnhub": "finnhub:Finnhub",
    "alphavantage": "alpha_vantage:AlphaVantage",
    "gdelt": "gdelt:Gdelt",
}
"""The "module:Class" of each news service in this package. The class is built with the values of its `keys`."""
CHOICES = ("auto", *ARCHIVES, "yahoo", "none")


class NewsTopic(NamedTuple):
    ticker: str
    name: str


class Archive(Protocol):
    name: str
    keys: tuple[str, ...]
    step: timedelta | None
    """The number of days that a slow service is asked for at a time, or None to ask for all the days at once."""
    limits: str
    """A warning about the limitations of this service's news, or "" for none."""

    def news(self, company: NewsTopic, first: date, last: date, warnings: list[str]) -> Iterator[Record]: ...


def open_archive(choice: str) -> Archive | None:
    """Return the chosen news service, or None for `yahoo` and `none`. `auto` picks the first with keys, or GDELT."""
    if choice not in CHOICES:
        raise ConfigError(f"--news is one of {', '.join(CHOICES)}, not {choice!r}.")
    load_keys()
    for name, place in ARCHIVES.items():
        kind = resolve_name(f"{__package__}.{place}")
        keys = [read_key(key) for key in kind.keys]
        if choice == name or (choice == "auto" and (any(keys) or not keys)):
            if not all(keys):
                raise ConfigError(f"News from {name} needs {' and '.join(kind.keys)} in the environment or in .env.")
            archive: Archive = kind(*keys)
            return archive
    return None
