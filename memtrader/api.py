"""Run, resume and score in one call each: what the command line and Python programs both use."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from memtrader.analysis.comparison.comparing import RunComparison, compare
from memtrader.analysis.model_check import Checkup, checkup
from memtrader.analysis.reporting import reported
from memtrader.config import Config, Settings, chosen_config, given
from memtrader.engine.estimate import Estimate, estimate
from memtrader.engine.estimate_views import duration_in_words
from memtrader.engine.fetching import with_fetched_data
from memtrader.engine.loop import Progress
from memtrader.engine.runner import Runner
from memtrader.errors import ConfigError, DataError
from memtrader.journal.folder import RunFolder
from memtrader.journal.run import Run
from memtrader.llm.backend import Backend
from memtrader.llm.usage_views import usage_in_words
from memtrader.market.dataset import Dataset
from memtrader.market.synth import synthesize
from memtrader.rules import Moment
from memtrader.tables.dates import DateOrder

if TYPE_CHECKING:
    from memtrader.backtest.results import Results

DEMO_DAYS = 40
DEMO_WARMUP = 5
log = logging.getLogger(__name__)


def run_backtest(
    tickers: str | Iterable[str] | None = None,
    *,
    data: str | Path | None = None,
    start: str | date | None = None,
    end: str | date | None = None,
    warmup: int | None = None,
    protocol: str | None = None,
    model: str | None = None,
    config: Config | str | Path | None = None,
    settings: Settings | None = None,
    memory_from: str | Path | None = None,
    out: str | Path | None = None,
    backend: Backend | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Run:
    """Run the agent over a dataset, which is fetched if none is given.

    Named arguments beat `settings`, which beat `config`, which beats the defaults.
    """
    window = {"run.tickers": tickers, "run.data": data, "run.start": start, "run.end": end, "run.warmup": warmup}
    named = given({**window, "run.protocol": protocol, "run.memory_from": memory_from, "llm.model": model})
    chosen = chosen_config(config, {**(settings or {}), **named}, backend)
    folder = RunFolder.unused(Path(out) if out else None, "-".join(chosen.run.tickers[:3]))
    if chosen.run.data is None and chosen.run.tickers:
        chosen = with_fetched_data(chosen, backend)
        ahead = estimate(chosen, backend)
        days = f"{ahead.days} trading day(s) from {ahead.start} to {ahead.end}, after {ahead.warmup_days} of warm-up"
        log.info("The run has %s, and about %s. %s", days, usage_in_words(ahead.usage), duration_in_words(ahead))
    return reported(lambda: Runner(folder, backend, progress).start(chosen))


def estimate_backtest(
    config: Config | str | Path | None = None, *, settings: Settings | None = None, backend: Backend | None = None
) -> Estimate:
    """The calls, tokens and cost that a run would take. No model is called, and no run is written."""
    chosen = chosen_config(config, settings or {}, backend)
    if chosen.run.data is None and chosen.run.tickers:
        chosen = with_fetched_data(chosen, backend, will_call=False)
    return estimate(chosen, backend)


def check_models(
    config: Config | str | Path | None = None, *, settings: Settings | None = None, backend: Backend | None = None
) -> Checkup:
    """Try the models with a few requests."""
    return checkup(chosen_config(config, settings or {}, backend), backend)


def run_demo(out: Path | None, settings: Settings, progress: Callable[[Progress], None] | None = None) -> Run:
    """A short run on the fictional market, which is kept inside the run folder."""
    folder = RunFolder.unused(out, "demo")
    with TemporaryDirectory() as data:
        tickers = synthesize(Path(data), companies=1, days=DEMO_DAYS)
        demo = {"run.tickers": tickers, "run.warmup": DEMO_WARMUP, **settings, "run.data": data}
        return reported(lambda: Runner(folder, report=progress).start(Config().with_settings(demo), keep_data=True))


def resume_run(
    path: str | Path,
    *,
    end: str | date | None = None,
    settings: Settings | None = None,
    backend: Backend | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Run:
    """Continue a run from its last whole day. A later `end` extends it, up to the day after its last bar."""
    changes = {**(settings or {}), **given({"run.end": end})}
    return reported(lambda: Runner(RunFolder(Path(path)), backend, progress).resume(changes))


def open_run(path: str | Path) -> Run:
    """Read a run. It may still be in progress, and its dataset may be gone."""
    return Run(path)


def compare_runs(*runs: Run | str | Path) -> RunComparison:
    return compare([run if isinstance(run, Run) else Run(run) for run in runs])


def score_file(path: Path, settings: Settings, made_at: str | None = None, date_order: str | None = None) -> "Results":
    """Score another tool's decisions against the prices in `run.data`."""
    from memtrader.backtest.decisions_file import read_decisions
    from memtrader.backtest.outside import OutsideDecisions
    from memtrader.backtest.scoring import score

    config = Config().for_scoring(settings, also=("run.data",))
    if config.run.data is None:
        raise ConfigError(f"{path} is a decisions file, which needs prices to be scored. Pass --data DIR.")
    for flag, value, choices in (("--made-at", made_at, Moment), ("--date-order", date_order, DateOrder)):
        if value not in (None, *choices):
            raise ConfigError(f"{flag} is {' or '.join(choices)}, not {value!r}.")
    dataset, wanted = Dataset(config.run.data), config.run.tickers
    signals = read_decisions(path, wanted or dataset.companies, DateOrder(date_order) if date_order else None)
    if absent := [ticker for ticker in wanted if ticker not in signals]:
        raise DataError(f"{path} has no decision for {absent[0]}, only for {', '.join(signals)}.")
    signals = {ticker: signals[ticker] for ticker in wanted or signals}
    decisions = OutsideDecisions(signals, dataset, config.run.protocol, Moment(made_at or Moment.CLOSE))
    evidence = replace(decisions.evidence(config.run.start, config.run.end), training_cutoff=config.llm.training_cutoff)
    return score(evidence, config.run.protocol, config.backtest)
