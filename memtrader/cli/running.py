"""The commands that run the agent."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from memtrader.cli import options
from memtrader.cli.options import parse_settings
from memtrader.cli.output import print_results, progress_bar, say
from memtrader.errors import MemtraderError, RunStoppedError

if TYPE_CHECKING:
    from memtrader.runs.loop import Progress
    from memtrader.runs.run import Run


def demo(
    out: options.Out = None, model: options.Model = None, settings: options.Set = None, as_json: options.Json = False
) -> None:
    """Run a small local model on a fictional market. It needs no key."""
    from memtrader.api import given, run_demo

    chosen = {**parse_settings(settings), **given({"llm.model": model})}
    _run(lambda progress: run_demo(out, chosen, progress), as_json)


def backtest(
    tickers: Annotated[list[str] | None, Argument(metavar="TICKER...", help="The tickers to trade.")] = None,
    data: options.Data = None,
    start: options.Start = None,
    end: options.End = None,
    warmup: Annotated[int | None, Option(metavar="N", help="Unscored days before the start. Default: 20.")] = None,
    protocol: options.Protocol = None,
    model: options.Model = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="A TOML config. Flags beat it.")] = None,
    settings: options.Set = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Let the agent decide each day of a window, and score it."""
    from memtrader.api import run_backtest

    _run(
        lambda progress: run_backtest(
            tickers or None,
            data=data,
            start=start,
            end=end,
            warmup=warmup,
            protocol=protocol,
            model=model,
            config=config,
            settings=parse_settings(settings),
            out=out,
            progress=progress,
        ),
        as_json,
    )


def resume(run: options.RunPath, settings: options.Set = None, as_json: options.Json = False) -> None:
    """Continue a stopped run from its last whole day."""
    from memtrader.api import resume_run

    _run(lambda progress: resume_run(run, settings=parse_settings(settings), progress=progress), as_json)


def _run(write: Callable[[Callable[["Progress"], None]], "Run"], as_json: bool) -> None:
    try:
        with progress_bar() as progress:
            run = write(progress)
    except KeyboardInterrupt as interrupt:
        raise RunStoppedError(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", [])])) from None
    results = run.results()
    print_results(results, as_json, run=str(run.path))
    if results.decisions["failed"] == sum(results.decisions.values()):
        raise MemtraderError(f"Every decision failed. To see why: memtrader log {run.path}")
    say(f"To read the decisions: memtrader log {run.path}")
