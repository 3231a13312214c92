import math
from datetime import date

import numpy as np
import pytest

from memtrader.backtest.config import BacktestConfig, PortfolioConfig
from memtrader.backtest.scoring import ScoringInput, score
from memtrader.backtest.sessions import Instruction, Market
from memtrader.market.prices import Bar
from memtrader.rules import Action, Moment, Protocol
from memtrader.stats.bootstrap import deflated_sharpe, interval, sharpe, yearly_gap
from tests.datasets import DAYS, news, walk, write_dataset
from tests.simulations import RULES, no_edge, timing_rank


def scored(actions, bars, cutoff=None, **account):
    decisions = {"A": [Instruction(*pair) for pair in actions.items()]}
    evidence = ScoringInput(decisions, Moment.BEFORE_OPEN, Market({"A": bars}), training_cutoff=cutoff)
    return score(evidence, Protocol.REALISTIC, BacktestConfig(**account), PortfolioConfig())


def bars_of(days, seed=0):
    return [Bar(*row) for row in walk(days, seed)]


def foresight(bars, sign=1):
    return {bar.day: Action.BUY if sign * (bar.close - bar.open) > 0 else Action.SELL for bar in bars}


def test_with_no_edge_the_intervals_cover_zero_about_95_times_in_100():
    rng, covered = np.random.default_rng(1), []
    for _ in range(300):
        agent, held = no_edge(rng, 60)
        found = (interval(lambda r: sharpe(r, 252), agent), yearly_gap(agent, held, 252))
        covered.append([not each.excludes_zero for each in found if each])
    # Three standard errors of a share of 300 are 0.04.
    assert np.mean([each for each in covered if len(each) == 2], axis=0) == pytest.approx([0.95, 0.95], abs=0.04)


def test_the_interval_of_a_mean_is_the_textbook_one_and_widens_with_dependence_and_with_more_comparisons():
    gaps, zero = np.random.default_rng(0).normal(0, 0.01, 2000), np.zeros(2000)
    plain = yearly_gap(gaps, zero, 1)
    assert plain.high - plain.estimate == pytest.approx(1.96 * 0.01 / math.sqrt(2000), rel=0.12)
    assert plain.detectable / (plain.high - plain.estimate) == pytest.approx(2.80 / 1.96, rel=0.01)
    of_five = yearly_gap(gaps, zero, 1, comparisons=5)
    assert (of_five.high - of_five.low) / (plain.high - plain.low) == pytest.approx(2.576 / 1.96, rel=0.01)
    in_fours = yearly_gap(np.repeat(gaps[:500], 4), zero, 1)
    assert (in_fours.high - in_fours.low) / (plain.high - plain.low) == pytest.approx(2, rel=0.15)


def test_the_deflated_sharpe_ratio_gives_its_papers_example():
    assert deflated_sharpe(2.5 / math.sqrt(250), 1250, -3, 10, 100, 0.5 / 250) == pytest.approx(0.9004, abs=2e-4)


def test_foresight_beats_every_random_timing_and_its_reverse_none():
    bars = bars_of(DAYS[:80])
    best, worst = (scored(foresight(bars, sign), bars).statistics for sign in (1, -1))
    assert (best.random_policies.policies, best.random_policies.beaten, worst.random_policies.beaten) == (1000, 1, 0)
    assert best.return_gap.low > 0 > worst.return_gap.high
    assert best.sharpe_gap.low > 0
    assert worst.break_even_bps == {"cash": None, "buy_and_hold": None}


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_that_reacts_to_a_random_walk_ranks_in_the_top_5_percent_about_that_often(rule):
    rng = np.random.default_rng(2)
    ranks = [rank for _ in range(1000) if (rank := timing_rank(rng, RULES[rule], 35)) is not None]
    # Three standard errors of a share of 1,000 are 0.02.
    assert np.mean(np.array(ranks) >= 0.95) == pytest.approx(0.05, abs=0.022)


def test_only_a_result_that_is_too_good_to_be_true_gets_a_warning_of_leaks():
    bars = bars_of(DAYS[:30])
    assert "code that reads later prices" in "".join(scored(foresight(bars), bars).warnings)
    rising = [Bar(bar.day, bar.open * 1.02**n, bar.close * 1.02**n) for n, bar in enumerate(bars)]
    held = scored(dict.fromkeys(DAYS[:30], Action.BUY), rising)
    assert held.metrics["agent"].sharpe_ratio > 8
    assert "too good" not in "".join([*held.warnings, *scored(foresight(bars, -1), bars).warnings])


def test_at_the_break_even_cost_backtrader_finds_the_lead_gone():
    bars = bars_of(DAYS[:40])
    costs = scored(foresight(bars), bars).statistics.break_even_bps
    over_cash, over_holding = (scored(foresight(bars), bars, cost_bps=cost).metrics for cost in costs.values())
    assert over_cash["agent"].cumulative_return == pytest.approx(0, abs=1e-4)
    assert over_holding["agent"].cumulative_return == pytest.approx(
        over_holding["buy_and_hold"].cumulative_return, abs=1e-4
    )


def test_always_buying_has_a_beta_of_one_and_nothing_to_rank():
    bars = bars_of(DAYS[:40])
    found = scored(dict.fromkeys(DAYS[:40], Action.BUY), bars).statistics
    assert (found.beta, found.return_gap, found.random_policies) == ({"buy_and_hold": pytest.approx(1)}, None, None)


def test_years_and_the_sides_of_the_cutoff_have_their_own_returns():
    days = [date(2024, 12, 30), date(2024, 12, 31), date(2025, 1, 2), date(2025, 1, 3)]
    bars = [Bar(day, *prices) for day, prices in zip(days, [(100, 110), (110, 120), (120, 90), (90, 60)], strict=True)]
    found = scored({days[0]: Action.BUY}, bars, cutoff=days[0], cost_bps=0).statistics
    assert [
        (part.name, part.days, part.cumulative_return["agent"]) for part in (*found.years, *found.around_cutoff)
    ] == [
        ("2024", 2, pytest.approx(0.2)),
        ("2025", 2, pytest.approx(-0.5)),
        ("up to the cutoff", 1, pytest.approx(0.1)),
        ("after the cutoff", 3, pytest.approx(60 / 110 - 1)),
    ]


@pytest.mark.parametrize(
    ("cutoff", "label", "words"),
    [
        ("", "unknown", "cutoff is unknown"),
        ("2026-01-01", "before", "may remember"),
        ("2024-01-01", "after", "is after"),
    ],
)
def test_a_window_is_labelled_by_the_training_cutoff(tmp_path, backtest, cli, cutoff, label, words):
    run = backtest("ACME", write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:2])}))
    assert run.results({"llm.training_cutoff": cutoff or None}).statistics.memorisation == label
    assert words in cli("score", run.path, "--set", f"llm.training_cutoff={cutoff}").out


def test_momentum_and_sentiment_trade_on_what_the_agent_saw(tmp_path, backtest):
    closes = [100] * 20 + [110, 90, 99, 120, 132]
    rows = [(day, before, close) for day, before, close in zip(DAYS, [100, *closes], closes, strict=False)]
    moods = [(22, "positive"), (23, "positive"), (23, "negative"), (24, "negative")]
    documents = [news(f"{DAYS[n]}T08:00:00Z", f"Story {n} is {mood}", sentiment=mood) for n, mood in moods]
    data = write_dataset(tmp_path / "data", {"ACME": rows}, {"ACME": documents})
    metrics = backtest("ACME", data, start=DAYS[21], settings={"backtest.cost_bps": 0}).results().metrics
    # Momentum is long after the closes of 110 and 120. Sentiment buys on one day, holds on a tie, and sells.
    assert metrics["momentum"].cumulative_return == pytest.approx(90 / 110 * 132 / 120 - 1)
    assert metrics["sentiment"].cumulative_return == pytest.approx(120 / 90 - 1)
