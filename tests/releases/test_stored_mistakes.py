"""`mistakes` reads the runs that the releases stored."""

from pathlib import Path
from statistics import fmean

import pytest

from memtrader import mistakes, open_run
from tests.datasets import snapshot


@pytest.mark.slow
@pytest.mark.usefixtures("released", "variants")
def test_every_stored_run_is_grouped_as_its_log_reads_and_stays_as_it_is():
    reflections = 0
    for path in (journal.parent for journal in Path().glob("*/journal.sqlite")):
        before, run = snapshot(path), open_run(path)
        outcomes = [line["outcome"] for line in run.decisions() if line["outcome"]]
        if earned := [outcome["earned"] for outcome in outcomes if outcome["earned"] is not None]:
            overall = mistakes(path).overall
            # With a longer horizon, the log holds back the last days' earnings until it has their verdicts.
            if run.config.agent.horizon == 1:
                assert (overall.count, overall.earned.estimate) == (len(earned), pytest.approx(fmean(earned))), path
            for day in overall.worst:
                assert day.reflection == run.decision(day.ticker, day.date)["reflection"]
                reflections += bool(day.reflection)
        assert snapshot(path) == before
    assert reflections > 5
