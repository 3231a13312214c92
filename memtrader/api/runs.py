"""Reading and scoring."""

from dataclasses import replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from memtrader.config import Config, Settings, given
from memtrader.errors import ConfigError, DataError
from memtrader.journal.run import Run
from memtrader.market.dataset import Dataset
from memtrader.rules import Moment
from memtrader.tables.dates import DateOrder
from memtrader.tables.frames import as_files

if TYPE_CHECKING:
    import pandas as pd

    from memtrader.backtest.results import Results


def open_run(path: str | Path) -> Run:
    """Read a run. It may still be in progress, and its dataset may be gone."""
    return Run(path)


def score_decisions(
    decisions: "pd.DataFrame | str | Path",
    *,
    data: str | PathLike[str] | None = None,
    ticker: str | None = None,
    start: str | date | None = None,
    end: str | date | None = None,
    protocol: str | None = None,
    made_at: str | None = None,
    date_order: str | None = None,
    settings: Settings | None = None,
) -> "Results":
    """Score a table of another tool's decisions against a dataset's prices. By default each is made at the close."""
    from memtrader.backtest.decisions_file import read_decisions
    from memtrader.backtest.outside import OutsideDecisions
    from memtrader.backtest.scoring import score

    named = {"run.data": data, "run.tickers": ticker, "run.start": start, "run.end": end, "run.protocol": protocol}
    config = Config().for_scoring({**(settings or {}), **given(named)}, also=("run.data",))
    if config.run.data is None:
        raise ConfigError("A file of decisions needs prices to be scored. Pass --data DIR.")
    for flag, value, choices in (("--made-at", made_at, Moment), ("--date-order", date_order, DateOrder)):
        if value not in (None, *choices):
            raise ConfigError(f"{flag} is {' or '.join(choices)}, not {value!r}.")
    dataset, wanted = Dataset(config.run.data), config.run.tickers
    with as_files({"decisions": decisions}) as (path,):
        rows = read_decisions(path, wanted or dataset.companies, DateOrder(date_order) if date_order else None)
        if absent := [ticker for ticker in wanted if ticker not in rows]:
            raise DataError(f"{path} has no decision for {absent[0]}, only for {', '.join(rows)}.")
    rows = {ticker: rows[ticker] for ticker in wanted or rows}
    outside = OutsideDecisions(rows, dataset, config.run.protocol, Moment(made_at or Moment.CLOSE))
    evidence = replace(outside.evidence(config.run.start, config.run.end), training_cutoff=config.llm.training_cutoff)
    return score(evidence, config.run.protocol, config.backtest)
