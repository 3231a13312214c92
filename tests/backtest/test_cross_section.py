import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress, spearmanr

from memtrader import Signal, compare_runs, run_ablation, run_sweep, score_decisions
from memtrader.backtest.verdict import Call, verdict
from tests.datasets import DAYS, news, walk, write_dataset
from tests.models import Scripted
from tests.simulations import panel_coverage

TICKERS = [f"T{letter}" for letter in "ABCDEFGHIJ"]
WINDOW = DAYS[1:46]
PRICES = {ticker: walk(DAYS[:46], seed) for seed, ticker in enumerate([*TICKERS, "SPY"])}
OPENS, CLOSES = (
    pd.DataFrame({ticker: [row[n] for row in rows] for ticker, rows in PRICES.items()}, DAYS[:46]) for n in (1, 2)
)
SIGNALS = pd.DataFrame(np.random.default_rng(0).random((45, 10)).round(3) / 10, WINDOW, TICKERS)


@pytest.fixture
def data():
    return write_dataset(Path("data"), PRICES, settings='benchmark = "SPY"')


def scored(data, signals=SIGNALS, column="weight", **arguments):
    table = signals.stack().rename_axis(["date", "ticker"]).reset_index(name=column)
    return score_decisions(table.dropna(), data=data, **{"made_at": "before-open"} | arguments)


def mean_ic(signals, returns):
    days = [day for day in signals.index if returns.loc[day].notna().any()]
    return np.mean([spearmanr(signals.loc[day], returns.loc[day, TICKERS], nan_policy="omit")[0] for day in days])


def test_the_rank_correlations_are_scipys(data):
    section = scored(data).statistics.cross_section
    assert section.rank_ic.estimate == pytest.approx(mean_ic(SIGNALS, OPENS.shift(-1) / OPENS))
    assert section.gap_ic.estimate == pytest.approx(mean_ic(SIGNALS, OPENS / CLOSES.shift()))
    assert section.decay["5"].estimate == pytest.approx(mean_ic(SIGNALS, OPENS.shift(-5) / OPENS))
    assert (section.dates, section.decay["1"]) == (44, section.rank_ic)


@pytest.mark.parametrize(
    ("arguments", "returns"),
    [({"made_at": "close"}, OPENS.shift(-2) / OPENS.shift(-1)), ({"protocol": "finllm"}, CLOSES.shift(-1) / CLOSES)],
)
def test_the_return_starts_at_the_fill(data, arguments, returns):
    assert scored(data, **arguments).statistics.cross_section.rank_ic.estimate == pytest.approx(
        mean_ic(SIGNALS, returns)
    )


def test_weights_of_every_other_day_are_ranked_against_both_days(data):
    seldom, opens = SIGNALS.iloc[::2], OPENS.loc[WINDOW[::2]]
    found = scored(data, seldom).statistics.cross_section.rank_ic
    assert found.estimate == pytest.approx(mean_ic(seldom, opens.shift(-1) / opens))


def test_a_weight_stands_until_it_changes_and_one_tickers_extra_row_moves_no_horizon(data):
    seldom = SIGNALS.iloc[::2].copy()
    seldom[TICKERS[:3]] = seldom[TICKERS[:3]].iloc[0].tolist()
    sparse = seldom.where(seldom != seldom.shift()).reindex(WINDOW)
    sparse.loc[WINDOW[1::2], "TJ"] = seldom["TJ"].tolist()[:-1]
    found = scored(data, sparse, whole_book=False).statistics.cross_section.rank_ic
    assert found.estimate == scored(data, seldom).statistics.cross_section.rank_ic.estimate


def test_a_files_convictions_rank_its_buys_whatever_the_sizing(data):
    table = SIGNALS.stack().rename_axis(["date", "ticker"]).reset_index(name="conviction").assign(action="buy")
    found = score_decisions(table, data=data, made_at="before-open").statistics.cross_section.rank_ic
    assert found.estimate == pytest.approx(mean_ic(SIGNALS, OPENS.shift(-1) / OPENS))


def test_long_short_is_the_top_fifth_less_the_bottom_after_costs(data):
    signals = SIGNALS + np.arange(10) * 1e-6
    ranks = signals.rank(axis=1).iloc[:-1]
    weights = ((ranks > 8).astype(float) - (ranks < 3)) / 2
    gross = (weights * (OPENS.shift(-1) / OPENS - 1)).loc[weights.index].sum(axis=1)
    traded = weights.diff().fillna(weights).abs().sum(axis=1)
    settings = {"backtest.cost_bps": 7, "backtest.borrow_rate": 0.02}
    found = scored(data, signals, settings=settings).statistics.cross_section.long_short
    assert found.estimate == pytest.approx(252 * (gross - 0.0007 * traded).mean() - 0.02)


def test_tickers_that_tie_share_their_places(data):
    actions = pd.DataFrame([["buy"] * 5 + ["hold"] * 4 + ["sell"]] * 45, WINDOW, TICKERS)
    free = {"backtest.cost_bps": 0, "backtest.borrow_rate": 0}
    returns = (OPENS.shift(-1) / OPENS - 1).loc[WINDOW[:-1], TICKERS]
    expected = returns @ ([0.2] * 5 + [-0.125] * 4 + [-0.5])
    found = scored(data, actions, "action", settings=free).statistics.cross_section.long_short
    assert found.estimate == pytest.approx(252 * expected.mean())


def test_perfect_foresight_has_a_rank_ic_of_one(data):
    foresight = (OPENS.shift(-1) / OPENS).loc[WINDOW, TICKERS].fillna(1) / 20
    found = scored(data, foresight).statistics.cross_section.rank_ic
    assert (found.low, found.high) == pytest.approx((1, 1))


def test_alpha_is_the_regressions_intercept(data):
    results = scored(data)
    fit = linregress(results.returns.of["benchmark"], results.returns.of["agent"])
    assert results.statistics.alpha.estimate == pytest.approx(252 * fit.intercept)


def test_nine_tickers_have_no_cross_section_and_ten_are_said_to_be_survivors(data):
    narrow, wide = scored(data, SIGNALS[TICKERS[:9]]), scored(data)
    assert narrow.to_dict()["statistics"]["cross_section"] is None
    assert [any(n.code == "survivorship" for n in each.notices) for each in (narrow, wide)] == [False, True]


class Convinced:
    def __init__(self, sign=1):
        self.sign = sign

    def decide(self, day):
        leans = self.sign * (SIGNALS.loc[day.date] - 0.05)
        signals = {t: Signal("buy" if lean > 0 else "sell", conviction=abs(lean)) for t, lean in leans.items()}
        return signals | ({"TA": Signal("failed")} if day.date.day % 5 == 0 else {})


def test_a_run_is_ranked_by_its_signed_convictions_without_its_failures_and_runs_are_paired(data, backtest, cli):
    one, other = (backtest(TICKERS, data, strategy=Convinced(sign), start=WINDOW[0]) for sign in (1, -1))
    signals = SIGNALS.copy()
    signals.loc[[day for day in WINDOW if day.day % 5 == 0], "TA"] = np.nan
    expected = mean_ic(signals, OPENS.shift(-1) / OPENS)
    assert one.results().statistics.cross_section.rank_ic.estimate == pytest.approx(expected)
    (pair,) = compare_runs(one, other).to_dict()["paired"]
    assert pair["cross_section"]["rank_ic"]["estimate"] == pytest.approx(-2 * expected)

    named = other.path.rename("=a_b|50%&<i>")
    printed = cli("compare", one.path, named, "--out", "tables").out
    assert f"rank IC would have to exceed {pair['cross_section']['rank_ic']['detectable']:.3f}" in printed
    markdown, latex = (Path("tables", name).read_text() for name in ("paper.md", "paper.tex"))
    assert r"=a\_b\|50%\&\<i\>" in markdown
    assert r"{=a\_b|50\%\&\ensuremath{<}i\ensuremath{>}}" in latex
    assert all(f"{-2 * expected:+.3f} (" in text and "run.warmup = 0" in text for text in (markdown, latex))
    lines = {
        (line["kind"], line["name"]): line for line in csv.DictReader(Path("tables/paper.csv").read_text().splitlines())
    }
    assert float(lines["difference", "rank_ic"]["estimate"]) == pytest.approx(-2 * expected)
    assert lines["difference", "rank_ic"]["row"].startswith("'=a_b")
    assert lines["setting", "run.data"]["value"] == "data"


@pytest.mark.slow
def test_an_ablation_pairs_its_arms_rankings():
    documents = {t: [news(f"{day}T12:00:00Z", f"{t} wins order {day.day}") for day in DAYS[:26]] for t in TICKERS}
    data = write_dataset(Path("data"), {t: PRICES[t][:26] for t in TICKERS}, documents)
    settings = {"run.tickers": TICKERS, "run.data": data, "run.warmup": 0}
    ablation = run_ablation(settings=settings, arms="no_patterns,classic", out="out", backend=Scripted())
    full, _, classic = ablation.arms
    lead = full.cross_section.rank_ic.estimate - classic.cross_section.rank_ic.estimate
    assert classic.cross_section_gain.rank_ic.estimate == pytest.approx(lead)
    assert "a real difference in the rank IC" in repr(ablation)
    notes = Path("out/paper.md").read_text()
    assert "For The classic agent: agent.preset = classic" in notes
    assert "memory.patterns = false" in notes
    assert "max_news = 40" not in Path("out/classic/config.toml").read_text()


@pytest.mark.slow
def test_a_sweep_pairs_its_variants_rankings(data):
    Path("grid.toml").write_text(
        f'data = "data"\nstrategies = ["momentum"]\ntickers = [{json.dumps(TICKERS)}]\n[vary]\nstrategy.days = [2, 5]\n'
    )
    sweep = run_sweep("grid.toml", out="out")
    first, second, between = (difference.cross_section.rank_ic.estimate for difference in sweep.differences)
    assert between == pytest.approx(second - first)
    assert between != 0
    assert f"{between:+.3f} (" in Path("out/paper.tex").read_text()


@pytest.mark.parametrize("edge", [0.0, 0.1])
def test_the_intervals_cover_the_truth_on_panels_with_a_common_factor(edge):
    next_day, five_days = panel_coverage(np.random.default_rng(1), 300, 60, edge)
    assert 0.92 <= next_day <= 0.98
    assert 0.92 <= five_days <= 0.98


def test_too_few_days_for_any_interval_are_too_few_for_a_rank_ic(data):
    results = scored(data, (OPENS.shift(-1) / OPENS).loc[WINDOW[:15], TICKERS] / 20)
    assert (results.statistics.return_gap, results.statistics.cross_section.rank_ic) == (None, None)
    assert "beyond luck" not in repr(results)


def test_a_coins_range_allows_for_tickers_that_move_together(data):
    def said(calls):
        return next(sentence for sentence in verdict(scored(data), Counter(calls)) if "settled calls" in sentence)

    together = {Call(str(day), n % 2 == 0, True): 16 for n, day in enumerate(DAYS[:25])}
    apart = {Call(str(day), is_right, True): 8 for day in DAYS[:25] for is_right in (True, False)}
    assert ("30% to 70%" in said(together), "45% to 55%" in said(apart)) == (True, True)
    assert "coin" not in said(dict(list(together.items())[:15]))


@pytest.mark.parametrize(("name", "has_alpha"), [("^GSPC", False), ("^SP500TR", True), ("SPY", True)])
def test_no_alpha_is_given_against_an_index_without_dividends(name, has_alpha):
    results = scored(write_dataset(Path("data"), PRICES | {name: PRICES["SPY"]}, settings=f'benchmark = "{name}"'))
    assert (results.statistics.alpha is not None, "no dividends" not in repr(results)) == (has_alpha, has_alpha)
