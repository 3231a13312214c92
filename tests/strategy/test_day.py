"""What a strategy can reach, with New York, Tokyo and a coin in one run."""

from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from memtrader import audit_run, run_backtest
from memtrader.engine.steps import Step, whole_days
from tests.datasets import DAYS, news, write_dataset

WEEKDAYS = DAYS[:5]
EVERY_DAY = [WEEKDAYS[0] + timedelta(days=n) for n in range(5)]
# In the first week of March 2025, in hours after the date's midnight in UTC.
DECIDES = {"7203.T": -0.5, "BTC-USD": 0, "ACME": 14}
CLOSES = {"7203.T": 6.5, "BTC-USD": 24, "ACME": 21, "SPY": 21}
FIRST = datetime(2025, 3, 3, tzinfo=UTC)
# Each price and headline holds the minute at which it becomes known, on top of this.
MARK = 7_000_000


def at(day, hours):
    return datetime.combine(day, time(), UTC) + timedelta(hours=hours)


def mark(moment):
    return MARK + (moment - FIRST) // timedelta(minutes=1)


@pytest.fixture
def world():
    prices = {t: [(day, *[mark(at(day, hours))] * 2) for day in WEEKDAYS] for t, hours in CLOSES.items()}
    prices["JPY=X"] = [(day, 150, 150) for day in WEEKDAYS]
    moments = [FIRST + timedelta(minutes=173 * n) for n in range(40)]
    stories = [news(moment.isoformat(), str(mark(moment))) for moment in moments]
    return write_dataset(Path("data"), prices, dict.fromkeys(DECIDES, stories), 'benchmark = "SPY"')


class Keeper:
    def __init__(self):
        self.days = []

    def decide(self, day):
        self.days.append(day)
        return {}


def marks(value, seen):
    """Every mark that public attributes, calls and the bases of arrays lead to."""
    if id(value) in seen or isinstance(value, type | date | None):
        return
    seen[id(value)] = value
    if isinstance(value, int | float | str):
        text = str(value).removesuffix(".0")
        yield from [int(text)] if text.isdigit() and MARK <= int(text) < 2 * MARK else []
    elif isinstance(value, pd.DataFrame):
        for array in (value.values, value.index.values, *(value[name].values for name in value)):
            yield from marks(array, seen)
    elif isinstance(value, np.ndarray):
        days = [mark(at(day, 0)) for day in pd.DatetimeIndex(value.ravel()).date] if value.dtype.kind == "M" else None
        yield from marks([days or value.ravel().tolist(), value.base], seen)
    elif isinstance(value, list | tuple | set | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from marks(item, seen)
    elif isinstance(value, partial):  # A bank's vector search, which needs vectors to be called.
        yield from marks([value.args, value.keywords], seen)
    elif callable(value):
        for arguments in ((), (10**6,), *((ticker,) for ticker in CLOSES)):
            if value.__name__ not in ("ask", "sentiments", "remember", "recall"):
                try:
                    answer = value(*arguments)
                except (TypeError, ValueError, AttributeError, KeyError):
                    continue
                yield from marks(answer, seen) if value.__name__ not in ("scaled", "inherited") else ()
    else:
        for name in (name for name in dir(value) if not name.startswith("_") and type(value).__module__ != "builtins"):
            yield from marks(getattr(value, name), seen)


def test_each_market_is_decided_at_its_own_instant_and_sees_all_that_is_known_by_then(world):
    run_backtest(["ACME", "7203.T", "BTC-USD"], data=world, strategy=(keeper := Keeper()), warmup=0)
    expected = [(at(day, hours), day, (ticker,)) for day in WEEKDAYS for ticker, hours in DECIDES.items()]
    assert [(day.now, day.date, day.tickers) for day in keeper.days] == expected
    for day in keeper.days:
        for ticker, hours in CLOSES.items():
            assert list(day.bars(ticker).index.date) == [d for d in WEEKDAYS if at(d, hours) <= day.now]
    for ticker in DECIDES:
        days = [day for day in keeper.days if day.tickers == (ticker,)]
        read = [document.published_at for day in days for document in day.documents(ticker)]
        assert read == [t for t in (FIRST + timedelta(minutes=173 * n) for n in range(40)) if t <= days[-1].now]


def test_nothing_public_holds_the_future_even_once_the_run_is_over(world):
    run_backtest(list(DECIDES), data=world, strategy=(keeper := Keeper()), warmup=0)
    for day in keeper.days[3:]:
        assert mark(day.now) - 173 <= max(marks(day, {})) <= mark(day.now)


def test_changing_what_a_day_returned_changes_nothing_else(world):
    class Vandal:
        def decide(self, day):
            bars, before = day.bars("ACME"), day.bars("ACME").to_numpy().tolist()
            bars.iloc[:, :] = 1.0
            day.documents("ACME").clear()
            day.market("ACME").recent_bars(9).clear()
            day.account.positions["ACME"] = -1
            assert repr(day.bars("ACME").to_numpy().tolist()) == repr(before)
            return {}

    runs = [run_backtest("ACME", data=world, strategy=kind, warmup=0, out=kind.__name__) for kind in (Vandal, Keeper)]
    assert runs[0].results().metrics == runs[1].results().metrics
    assert runs[0].decisions() == runs[1].decisions()
    assert len({run.decision("ACME", WEEKDAYS[3])["position"] for run in runs}) == 1


def test_bars_have_the_datasets_columns_from_its_first_day_whatever_the_warmup():
    Path("data/prices").mkdir(parents=True)
    rows = "".join(f"{day},{10 + n},{12 + n},{9 + n},{11 + n},{100 * n}\n" for n, day in enumerate(DAYS[:6]))
    Path("data/prices/ACME.csv").write_text(f"date,open,high,low,close,volume\n{rows}")
    run_backtest("ACME", data="data", strategy=(keeper := Keeper()), start=DAYS[5], warmup=0)
    written = pd.read_csv("data/prices/ACME.csv", index_col="date", parse_dates=True)[:5]
    pd.testing.assert_frame_equal(keeper.days[0].bars("ACME"), written, check_dtype=False, check_index_type=False)


def test_the_audit_scrambles_every_market_from_one_instant(world):
    class Follower:
        def decide(self, day):
            return {t: "buy" if day.bars("SPY").close.sum() % 2 else "sell" for t in day.tickers}

    class Burglar:
        """It reads New York's bar of the same date, which is hours away when Tokyo decides."""

        def decide(self, day):
            close = next(bar.close for bar in day._timelines["ACME"].history.bars if bar.day == day.date)
            return {"7203.T": "buy" if close == int(close) else "sell"} if "7203.T" in day.tickers else {}

    for kind, passes in ((Follower, True), (Burglar, False)):
        run = run_backtest(list(DECIDES), data=world, strategy=kind, warmup=0, out=kind.__name__)
        assert audit_run(run.path, strategy=kind, days=2).passed is passes


def test_dates_whose_steps_overlap_are_written_together():
    steps = [Step(at(DAYS[0], hours), DAYS[n], ()) for hours, n in ((21, 0), (23.75, 1), (24, 0), (45, 1), (69, 2))]
    assert list(whole_days(steps)) == [steps[:4], steps[4:]]
