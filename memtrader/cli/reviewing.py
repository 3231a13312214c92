"""The commands that read a run. They call no model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from memtrader.cli import options
from memtrader.cli.options import parse_settings
from memtrader.cli.output import print_json, print_results, print_view
from memtrader.errors import ConfigError, DataError


def score(
    source: Annotated[Path, Argument(metavar="RUN_OR_FILE", help="A run folder, or another tool's decisions.")],
    data: options.Data = None,
    ticker: Annotated[str | None, Option(metavar="T", help="Score this ticker alone.")] = None,
    start: options.Start = None,
    end: options.End = None,
    protocol: options.Protocol = None,
    made_at: Annotated[
        str | None, Option(metavar="WHEN", help="When a file's decisions were made: close (default) or before-open.")
    ] = None,
    date_order: Annotated[
        str | None, Option(metavar="ORDER", help="How a file writes dates such as 03/04/2025: mdy or dmy.")
    ] = None,
    settings: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Score a run again, or score a file of decisions."""
    from memtrader.api import given, open_run, score_file

    flags = {"run.tickers": ticker, "run.start": start, "run.end": end, "run.protocol": protocol}
    chosen = {**parse_settings(settings), **given(flags)}
    if not source.exists():
        raise DataError(f"{source} does not exist.")
    if not source.is_dir():
        results = score_file(source, {**chosen, **given({"run.data": data})}, made_at, date_order)
    elif data or made_at or date_order:
        raise ConfigError("A run holds its own prices and times. --data, --made-at and --date-order are for files.")
    else:
        results = open_run(source).results(chosen)
    print_results(results, as_json)


def log(run: options.RunPath, as_json: options.Json = False) -> None:
    """List a run's scored decisions."""
    from memtrader.api import open_run
    from memtrader.report.decision_views import log_view

    lines = open_run(run).decisions()
    if as_json:
        for line in lines:
            print_json(line)
    else:
        print_view([log_view(lines)])


def show(
    run: options.RunPath,
    ticker: Annotated[str, Argument(metavar="TICKER", help="One of the run's tickers.")],
    date: Annotated[str, Argument(metavar="DATE", help="The decision's day, as 2025-03-04.")],
    as_json: options.Json = False,
) -> None:
    """Show one decision: the memories recalled, the prompt, the reply and the outcome."""
    from memtrader.api import open_run
    from memtrader.report.decision_views import show_view

    day = open_run(run).decision(ticker, date)
    if as_json:
        print_json(day)
    else:
        print_view(show_view(day))
