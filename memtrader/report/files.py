"""Writes the files for reading a run: the report, and the tables as CSV."""

from pathlib import Path

from memtrader.errors import NothingScoredError, RunFolderError
from memtrader.files import replace_file
from memtrader.journal import frames
from memtrader.journal.run import Run
from memtrader.report.page.render import render
from memtrader.report.safe_csv import write_csv

REPORT = "report.html"


def write_files(run: Run, folder: Path, findings: str = "") -> list[Path]:
    """The report comes first. A run with no scored day has no trades or equity yet."""
    try:
        results = run.results()
    except NothingScoredError:
        results = None
    tables = {"decisions.csv": frames.decisions_frame(run.decisions())}
    if results:
        tables |= {"trades.csv": frames.trades_frame(results), "equity.csv": frames.equity_frame(results).reset_index()}
    page = render(run, results, findings)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        replace_file(folder / REPORT, page)
        for name, frame in tables.items():
            write_csv(frame, folder / name)
    except OSError as error:
        raise RunFolderError(
            f"The report cannot be written to {folder}: {error.strerror or error}. "
            f"For another folder: memtrader report {run.path} --out DIR"
        ) from error
    return [folder / name for name in (REPORT, *tables)]
