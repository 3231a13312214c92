"""Writes a run's HTML report and its CSV tables."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from memtrader.backtest import frames
from memtrader.backtest.results import Results
from memtrader.errors import NothingScoredError, RunFolderError
from memtrader.files import replace_file, replacing
from memtrader.journal.decisions import DecisionRecord
from memtrader.journal.folder import DECISIONS, EQUITY, REPORT, ROUND_TRIPS, TRADES, RunFolder
from memtrader.journal.frames import COLUMNS, table_row
from memtrader.journal.run import Run
from memtrader.report.page.render import render
from memtrader.report.safe_csv import csv_rows, write_csv


def account_tables(results: Results) -> dict[str, pd.DataFrame]:
    """Return the tables of trades, daily equity and round trips, keyed by the name of their CSV file."""
    return {
        TRADES: frames.trades_frame(results),
        EQUITY: frames.equity_frame(results).reset_index(),
        ROUND_TRIPS: frames.round_trips_frame(results),
    }


def write_tables(results: Results, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in (tables := account_tables(results)).items():
        write_csv(frame, folder / name)
    return [folder / name for name in tables]


def write_files(run: Run, folder: Path, findings: str = "") -> list[Path]:
    """Write the report and the CSV files, and return their paths, with the report's first.

    A run with no scored day gets no tables of trades or equity.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _write_decisions(run, folder)
        try:
            results = run.results()
        except NothingScoredError:
            results = None
        tables = write_tables(results, folder) if results else []
        replace_file(folder / REPORT, render(run, results, findings))
    except OSError as error:
        raise RunFolderError(
            f"The report cannot be written to {folder}: {error.strerror or error}. "
            f"For another folder: memtrader report {run.path} --out DIR"
        ) from error
    return [folder / REPORT, folder / DECISIONS, *tables]


def _write_decisions(run: Run, folder: Path) -> None:
    """Write decisions.csv and, if the run's own folder lacks it, decisions.jsonl, from one reading of the journal."""
    own = RunFolder(run.path)
    with replacing(folder / DECISIONS) as file:
        file.write(csv_rows([COLUMNS]))

        def written() -> Iterator[DecisionRecord]:
            for lines in run.decision_batches():
                file.write(csv_rows(map(table_row, lines)))
                yield from lines

        if folder == run.path and not own.decisions.exists():
            own.save_decisions(written())
        else:
            deque(written(), maxlen=0)
