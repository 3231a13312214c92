"""How well each run's memory forecast direction and size, and whether sizing by its forecasts lowers risk.

    python benchmarks/memory_record.py RUN...

The two portfolios hold every ticker, from one fill to the next and before costs. One weighs them by 1 / the trailing
volatility, and the other by 1 / the volatility that memory expects.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from memtrader import open_run
from memtrader.journal.decisions import Prices
from memtrader.journal.folder import RunFolder
from memtrader.stats.bootstrap import Interval, interval

VOLATILITIES = "SELECT ticker, date, json_extract(context, '$.volatility'), volatility FROM days WHERE scored"


def portfolios(path: Path) -> list[np.ndarray]:
    with RunFolder(path).journal() as journal:
        prices = Prices(journal)
        rows = [
            (day, move.stock, 1 / trailing, 1 / (expected or trailing))
            for ticker, day, trailing, expected in journal.rows(VOLATILITIES)
            if trailing and (move := prices.move(ticker, day))
        ]
    days, returns, *weights = pd.DataFrame(rows).pipe(lambda frame: [frame[column] for column in frame])
    return [((returns * own).groupby(days).sum() / own.groupby(days).sum()).to_numpy() for own in weights]


def in_words(figure: Interval, form: str) -> str:
    return f"{figure.estimate:{form}} ({figure.low:{form}} to {figure.high:{form}}), detects {figure.detectable:{form}}"


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        record, (trailing, expected) = open_run(path).patterns().record, portfolios(path)
        change = interval(lambda own, other: own.std(axis=-1) / other.std(axis=-1) - 1, expected, trailing)
        print(f"{path}: {record.forecasts:,} forecasts on {len(trailing)} dates")
        print(f"  direction {in_words(record.direction, '+.3f')}\n  size {in_words(record.size, '+.3f')}")
        print(f"  volatility {trailing.std() * 252**0.5:.2%}, which memory changes by {in_words(change, '+.2%')}")
