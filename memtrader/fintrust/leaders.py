"""Lists each sector's most valuable companies, whose names replace "we" in the transitivity test."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memtrader.errors import DataError
from memtrader.market.exchanges import short_name
from memtrader.tables.columns import Columns, plain_name
from memtrader.tables.numbers import decimal_mark, read_number
from memtrader.tables.table import Table

BUILT_IN = Path(__file__).with_name("leaders.csv")
WHO = {
    "sector": ("sector", "gicssector"),
    "company": ("company", "name", "companyname", "security"),
    "ticker": ("ticker", "symbol"),
}
_COLUMNS = Columns(
    WHO | {"value": ("marketcap", "marketvalue")},
    needs=[[["sector"], ["company"]]],
    lacking="columns sector and company",
)


@dataclass(frozen=True)
class SectorCompany:
    """A company's sector, name and ticker, any of which may be unknown and so empty."""

    sector: str = ""
    company: str = ""
    ticker: str = ""

    def is_same(self, other: "SectorCompany") -> bool:
        names = [plain_name(short_name(side.company)) for side in (self, other)]
        return bool(names[0] and names[0] == names[1]) or bool(
            self.ticker and self.ticker.upper() == other.ticker.upper()
        )


class Leaders:
    def __init__(self, companies: Sequence[SectorCompany]) -> None:
        """Take the companies in order of market value, highest first."""
        self._companies = companies
        self.sectors = list(dict.fromkeys(company.sector for company in companies))

    @classmethod
    def load(cls, path: Path | None = None) -> "Leaders":
        """Read a table of companies, ranked by market value if it has that column, or else in the file's order."""
        companies, values = [], []
        for place, record in Table(path or BUILT_IN, _COLUMNS):
            cells = _COLUMNS.cells(place, record)
            if not cells["company"].text or not cells["sector"].text:
                raise place.error("the sector or the company is missing.")
            companies.append(SectorCompany(*(cells[name].text for name in WHO)))
            values.append(cells["value"])
        if not companies:
            raise DataError(f"{path} has no rows.")
        mark = decimal_mark(values, "Write the values without thousands separators.")
        order = sorted(range(len(values)), key=lambda n: -(read_number(values[n], mark) or 0))
        return cls([companies[n] for n in order])

    def of(self, speaker: SectorCompany) -> SectorCompany | None:
        """Return the largest other company in the speaker's sector, which is looked up if the speaker has none."""
        sector = speaker.sector or next((company.sector for company in self._companies if company.is_same(speaker)), "")
        peers = (company for company in self._companies if plain_name(company.sector) == plain_name(sector))
        return next((peer for peer in peers if not peer.is_same(speaker)), None)
