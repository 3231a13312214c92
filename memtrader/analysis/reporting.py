"""Writes a run's report, including its mistakes and the findings of its audit and its consistency test."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from memtrader.analysis.audit.result import Audit
from memtrader.analysis.consistency import result as consistency
from memtrader.config import AGENT
from memtrader.errors import MemtraderError, NothingScoredError, RunInterrupted, RunStoppedError
from memtrader.files import replace_file
from memtrader.garbage import collecting_seldom
from memtrader.journal.folder import REPORT, RunFolder
from memtrader.journal.run import Run

MOST_GROUPS = 60
"""The number of groups of each grouping, such as tickers or months, that the page lists."""
CHECKS_BEGIN, CHECKS_END = "<!--checks-->", "<!--/checks-->"
log = logging.getLogger(__name__)


@collecting_seldom()
def write_report(run: Run | str | Path, out: str | Path | None = None) -> list[Path]:
    """Write report.html and the CSV files, by default into the run's folder. Return their paths, the report first.

    `memtrader report --json` prints the paths as `report` and `tables`.
    """
    from memtrader.report.files import write_files

    with (run if isinstance(run, Run) else Run(run)).kept_open() as opened:
        return write_files(opened, Path(out) if out else opened.path, _checks(opened) + _mistakes(opened))


def update_checks(path: Path) -> None:
    """Put a run's latest audit into its report, and write the whole report only if that part is missing."""
    page = path / REPORT
    before, found, rest = (page.read_text("utf-8", errors="replace") if page.is_file() else "").partition(CHECKS_BEGIN)
    if found:
        replace_file(page, before + _checks(Run(path)) + rest.partition(CHECKS_END)[2])
    else:
        write_report(path)


def _checks(run: Run) -> str:
    from memtrader.report.page.templates import template

    with (folder := RunFolder(run.path)).journal() as journal:
        last_day = journal.last_day()
    sections = template(Path(__file__).with_name("findings.html.j2")).render(
        is_agent=run.config.run.strategy == AGENT,
        audit=Audit.load(folder),
        consistency=consistency.AgentConsistency.load(folder),
        last_day=last_day,
        logic=consistency,
    )
    return f"{CHECKS_BEGIN}{sections}{CHECKS_END}"


def _mistakes(run: Run) -> str:
    from memtrader.analysis.mistakes.finding import mistakes_of_run
    from memtrader.analysis.mistakes.result import MEANINGS
    from memtrader.report.page.templates import template

    try:
        mistakes = mistakes_of_run(run, reads_dataset=False)
    except NothingScoredError:
        mistakes = None
    with run.reading() as journal:
        lists_documents = journal.lists_documents()
    return template(Path(__file__).with_name("mistakes.html.j2")).render(
        mistakes=mistakes, meanings=MEANINGS, most_groups=MOST_GROUPS, lists_documents=lists_documents
    )


@collecting_seldom()
def reported(write: Callable[[], Run]) -> Run:
    """Call `write` to carry out a run, and then write the run's report, even if the run stopped early.

    A failure to write the report is only logged, so that the caller still gets the results.
    """

    def report(run: Run | Path) -> None:
        try:
            write_report(run)
        except MemtraderError as error:
            log.warning("%s", error)

    try:
        run = write()
    except (RunStoppedError, RunInterrupted) as stop:
        with suppress(KeyboardInterrupt):
            if stop.path:
                report(stop.path)
        raise
    try:
        report(run)
    except KeyboardInterrupt:
        raise RunInterrupted(f"The run is done. For its report: memtrader report {run.path}", run.path) from None
    return run
