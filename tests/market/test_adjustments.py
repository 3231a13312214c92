"""Tests that a file's own columns of splits and dividends adjust its prices, exactly once."""

import math
import random
from pathlib import Path

import pandas as pd
import pytest

from memtrader import DataError, make_dataset, score_decisions
from memtrader.market.dataset import Dataset
from tests.datasets import DAYS, write_bars


def closes(header, *rows, settings=""):
    write_bars("ACME", rows, header)
    Path("data/dataset.toml").write_text(settings)
    return [round(bar.close, 4) for bar in Dataset(Path("data")).bars("ACME")]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("date,close,divCash,splitFactor", [(60, 0, 1), (60, 0, 1), (50, 0, 1.2), (50, 0, 1), (48, 2, 1)]),
        ("date,PRC,DIVAMT,CFACPR", [(60, "", 1.2), (60, "", 1.2), (50, "", 1), (50, "", 1), (48, 2, 1)]),
        ("date,close,adj_factor", [(60, 2), (60, 2), (50, 2.4), (50, 2.4), (48, 2.5)]),
        ("date,close,pre_close", [(60, 59), (60, 60), (50, 50), (50, 50), (48, 48)]),
        ("date,close,pre_close,adj_factor", [(60, 59, 2), (60, 60, 2), (48, 48, 2.5)]),
        ("date,Close,Dividends,Stock Splits", [(50, 0, 0), (50, 0, 0), (50, 0, 0), (48, 2, 0)]),
        ("date,Close,Adj Close,Dividends", [(50, 50, 0), (50, 50, 0), (48, 48, 2)]),
        ("date,close,split", [(96, ""), (96, ""), (48, "2:1")]),
        ("date,close,dividend", [(50, ""), (50, ""), (50, ""), ("", 2), (48, "")]),
        ("date,close,splitFactor", [(60, 1), (60, 1), (60, 1.25), (48, 1), (48, 1)]),
        ("date,close,splitFactor", [(60, 1), (60, 1), ("", 1.25), (48, 1)]),
        ("date,PRC,FACPR", [(60, ""), (60, ""), (48, 0.25)]),
        ("date,PRC,RET", [(50, "C"), (50, 0), (48, 0)]),
        ("date,prccd,ajexdi,trfd", [(100, 2, 0.96), (100, 2, 0.96), (50, 1, 0.96), (50, 1, 0.96), (48, 1, 1)]),
        ("date,Close,AdjustmentFactor", [(60, 1), (60, 1), (48, 0.8), (48, 1)]),
        ("date,close,money,factor", [(60, 9, 1), (60, 9, 1), (60, 9, 1), (48, 9, 1.25)]),
        ("date,Close,Dividends,Capital Gains", [(50, 0, 0), (50, 0, 0), (50, 0, 0), (48, 0.5, 1.5)]),
        ("date,close,closeadj", [(50, 48), (48, 48)]),
        # These have been adjusted already.
        ("date,Close,Adj Close,Dividends", [(50, 48, 0), (50, 48, 0), (48, 48, 2)]),
        ("date,close,adjClose,divCash,splitFactor", [(100, 48, 0, 1), (50, 48, 0, 2), (50, 48, 0, 1), (48, 48, 2, 1)]),
        ("date,Close,Dividends,Stock Splits", [(48, 0, 0), (48, 0, 4), (48, 2, 0), (48, 0, 0)]),
        ("date,close,adj_factor", [(48, 2), (48, 2), (48, 2.5)]),
    ],
)
def test_a_stock_that_only_split_and_paid_is_flat(header, rows):
    assert set(closes(header, *rows)) == {48}


def test_a_dividend_that_the_prices_neither_show_nor_hide_is_asked_about():
    rows = [(50, 0), (51, 0), (49.5, 0), (50.5, 0.25), (52, 0)]
    with pytest.raises(DataError, match=f'line 5: nothing shows whether the prices before {DAYS[3]}.*prices = "raw"'):
        closes("date,close,dividend", *rows)
    assert closes("date,close,dividend", *rows, settings='prices = "adjusted"')[2] == 49.5
    assert closes("date,close,dividend", *rows, settings='prices = "raw"')[2] == 49.25


@pytest.mark.parametrize(
    ("header", "rows", "cause"),
    [
        ("date,close,split", [(60, ""), (60, ""), (60, ""), (48, "4:5")], "moves the other way"),
        ("date,close,split_factor", [(60, 0.8), (60, 0.8), (48, 1)], "repeated day after day"),
        ("date,close,dividend", [(60, 0.5)] * 4, "repeated day after day"),
        ("date,close,pre_close", [(60, 60), None, (55, 55)], "If rows are missing"),
    ],
)
def test_a_column_that_does_not_fit_its_prices_is_refused(header, rows, cause):
    with pytest.raises(DataError, match=cause):
        closes(header, *rows)


def random_history(rng):
    """Return a table of raw prices with their events, and the factor that adjusts each of its rows."""
    close, rows, ratios = rng.uniform(80, 400), [], []
    for n, day in enumerate(DAYS[:60]):
        split = rng.choice([2, 3, 1.5, 1.05, 0.2]) if n and rng.random() < 0.03 else 1
        dividend = round(close / split * rng.uniform(0.002, 0.03), 2) if n and rng.random() < 0.06 else 0
        restated = close / split - dividend
        ratios.append(restated / close)
        opening = round(restated * math.exp(rng.gauss(0, 0.006)), 2)
        close = round(opening * math.exp(rng.gauss(0, 0.015)), 2)
        rows.append((day, opening, close, dividend, split, restated))
    table = pd.DataFrame(rows, columns=["date", "open", "close", "dividend", "split", "restated"])
    return table, pd.Series([math.prod(ratios[n + 1 :]) for n in range(len(ratios))])


@pytest.mark.slow
def test_raw_prices_with_their_splits_and_dividends_score_as_adjusted_ones_do():
    changed = 0
    for seed in range(12):
        table, factor = random_history(rng := random.Random(seed))
        raw = table[["date", "open", "close"]]
        adjusted = raw.assign(open=raw["open"] * factor, close=raw["close"] * factor)
        forms = {
            "adjusted": adjusted,
            "tiingo": raw.assign(divCash=table["dividend"], splitFactor=table["split"]),
            "crsp": raw.assign(DIVAMT=table["dividend"], CFACPR=table["split"].prod() / table["split"].cumprod()),
            "tushare": raw.assign(adj_factor=factor / factor[0]),
            "exchange": raw.assign(pre_close=table["restated"]),
            "both": raw.assign(adjClose=adjusted["close"], divCash=table["dividend"], splitFactor=table["split"]),
            "yfinance": adjusted.assign(**{"Dividends": table["dividend"], "Stock Splits": table["split"]}),
        }
        decisions = pd.DataFrame({"date": DAYS[:60], "action": rng.choices(["buy", "sell", "hold"], [3, 1, 3], k=60)})
        data = make_dataset({f"T{n}": form for n, form in enumerate(forms.values())}, out=f"data-{seed}")
        every = pd.concat(decisions.assign(ticker=f"T{n}") for n in range(len(forms)))
        results = score_decisions(every, data=data)
        returns = dict(zip(forms, (own["agent"].cumulative_return for own in results.tickers.values()), strict=True))
        assert returns == pytest.approx(dict.fromkeys(forms, returns["adjusted"]), abs=1e-9), seed
        changed += factor[0] != 1
    assert changed >= 10
