"""Decides which ticker each row of a file belongs to, so that no company's row is taken for another's."""

import re
from functools import lru_cache
from pathlib import Path

from memtrader.errors import DataError
from memtrader.market.exchanges import same_ticker, ticker_in
from memtrader.market.flaws import Flaws
from memtrader.tables.cells import Place, Record, text_of
from memtrader.tables.columns import Found

OF_OTHERS = "row(s) are about other tickers and are left out"
OF_NOBODY = "row(s) name no ticker that can be read and are left out"
UNNAMED = "row(s) name no ticker, though others do, and are taken for this one's"


class TickerNeededError(DataError):
    pass


class Owners:
    def __init__(self, path: Path, wanted: str | None, flaws: Flaws) -> None:
        self._path = path
        self._wanted = wanted
        self._flaws = flaws
        self._named: set[str] = set()
        """The tickers named by the rows so far, leaving out rows that matched the wanted ticker."""
        self._has_matched = False
        self._company: str | None = None
        self._unnamed: list[tuple[Place, bool]] = []

    def of_row(self, place: Place, record: Record, found: Found, is_bar: bool) -> tuple[str, ...]:
        if "ticker" in found:
            if not (named := _names(record[found["ticker"][0]])):
                self._unnamed.append((place, is_bar))
            return self.of(place, named)
        if "company" in found and (company := text_of(record[heading := found["company"][0]])):
            if company != (self._company or company):
                raise place.error(
                    f"the column {heading} has both {self._company} and {company}. If those are companies, import the "
                    f"file with --column ticker={heading}, and if not, with --column ticker="
                )
            self._company = company
        return self.of(place, ())

    def of(self, place: Place, named: tuple[str, ...]) -> tuple[str, ...]:
        if not self._wanted:
            self._named.update(named)
            if not (tickers := _tickers(named)):
                self._flaws.add(OF_NOBODY, place)
            return tickers
        if not named or any(same_ticker(self._wanted, ticker) for ticker in _tickers(named)):
            self._has_matched = True
            return (self._wanted,)
        self._named.update(named)
        self._flaws.add(OF_OTHERS, place)
        return ()

    def check(self) -> None:
        """Raise DataError if the rows could not be assigned to tickers. Call this after the last row."""
        listed = ", ".join(sorted(self._named)[:8])
        if self._wanted and self._named and not self._has_matched:
            raise DataError(
                f"{self._path} is about {listed}, and not {self._wanted}. To take it for {self._wanted} all the same, "
                "import it with --column ticker="
            )
        if not self._wanted and not _tickers(tuple(self._named)) and OF_NOBODY in self._flaws.places:
            if self._named:
                raise DataError(f"{self._path} names {listed}, where tickers such as MSFT or VOD.L are needed.")
            raise TickerNeededError(f"{self._path} does not say which ticker it is about. Pass --ticker.")
        for place, is_bar in self._unnamed if self._wanted and self._named else ():
            if is_bar:
                raise place.error("the row names no ticker, and the file has several. Name one in every row.")
            self._flaws.add(UNNAMED, place)


def _names(value: object) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(name for item in value for name in _names(item))
    if isinstance(value, dict):
        value = value.get("ticker") or value.get("symbol")
    return _split(text_of(value))


@lru_cache(maxsize=2**16)
def _split(text: str) -> tuple[str, ...]:
    # NA and NAN are tickers, so only an empty cell names none.
    return tuple(filter(None, map(str.strip, re.split(r"[,;|'\"\[\]]", text))))


@lru_cache(maxsize=2**16)
def _tickers(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(ticker_in, names))))
