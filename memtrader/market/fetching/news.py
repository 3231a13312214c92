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
"""Each one's module in this package, and its class, which is built with the values of its `keys`."""
CHOICES = ("auto", *ARCHIVES, "yahoo", "none")


class NewsTopic(NamedTuple):
    ticker: str
    name: str


class Archive(Protocol):
    name: str
    keys: tuple[str, ...]
    step: timedelta | None
    """A slow service is asked for so many days at a time, and each part is saved as it comes."""
    limits: str
    """What a user of its news must know."""

    def news(self, company: NewsTopic, first: date, last: date, warnings: list[str]) -> Iterator[Record]: ...


def open_archive(choice: str) -> Archive | None:
    """With `auto`, the first for which there are keys, or else the one that needs none."""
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
