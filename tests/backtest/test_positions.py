"""The limit on the number of positions, and the least holding period."""

import random

import pytest

from memtrader.backtest.ledger import round_trips
from memtrader.backtest.sessions import Instruction
from memtrader.backtest.views import portfolio_in_words
from memtrader.rules import Action, Moment, Protocol
from tests.accounts import bars_of
from tests.backtest.test_portfolio import FLAT, free, hours_in, random_portfolio, trades, weights
from tests.datasets import DAYS

BUY, SELL, HOLD = Action
WEEKS = bars_of(*[FLAT] * 8)
TWO_MARKETS = {"hours": {"NY": hours_in("New York"), "T": hours_in("Tokyo")}}


def buy(conviction):
    return Instruction(None, BUY, conviction)


def flat(**decided):
    return {ticker: (WEEKS, made) for ticker, made in decided.items()}


def hit(scored):
    return [(DAYS.index(limit.day), limit.ticker, limit.name) for limit in scored.limits]


def days_traded(scored, ticker="A"):
    return [day for day, *_ in trades(scored, ticker)]


def test_the_surest_signals_get_the_places_and_share_the_whole_pot():
    tickers = {f"T{n:02}": (WEEKS, [buy(0.5 + n / 100)]) for n in range(20)}
    scored = free(tickers, max_positions=3)
    assert weights(scored, 0) == [0] * 17 + [1 / 3] * 3
    assert list(portfolio_in_words(scored))[::2] == [
        "The number of positions is limited, so the tickers share one pot of cash.",
        "The portfolio's rules stepped in: max_positions kept a position from opening 17 times.",
    ]


def test_ties_go_to_the_larger_weight_and_then_by_the_alphabet():
    assert weights(free(flat(C=[BUY], A=[BUY], B=[BUY]), max_positions=1), 0) == [0, 1, 0]
    assert weights(free(flat(A=[0.2], B=[0.4]), max_positions=1), 0) == [0, 0.4]


def test_a_position_keeps_its_place_and_a_dropped_signal_must_be_given_again():
    tickers = flat(A=[buy(0.5), HOLD, SELL], B=[HOLD, buy(0.9), HOLD], C=[HOLD, HOLD, buy(0.6)])
    scored = free(tickers, max_positions=1)
    assert [weights(scored, day) for day in range(3)] == [[1, 0, 0], [1, 0, 0], [0, 0, 1]]
    assert hit(scored) == [(1, "B", "max_positions")]


def test_a_weekly_rebalance_goes_by_the_latest_convictions():
    tickers = flat(A=[HOLD, buy(0.9), buy(0.5)], B=[HOLD, HOLD, buy(0.7)])
    scored = free(tickers, max_positions=1, rebalance="weekly")
    assert (weights(scored, 5), hit(scored)) == ([0, 1], [(5, "A", "max_positions")])


def test_tokyo_cannot_have_the_place_that_new_york_frees_later_that_day():
    scored = free(flat(NY=[BUY, SELL], T=[HOLD, BUY, BUY]), market=TWO_MARKETS, max_positions=1)
    assert [weights(scored, day) for day in range(3)] == [[1, 0], [0, 0], [0, 1]]


def test_cash_is_kept_for_a_later_market_only_while_a_place_is_free():
    assert weights(free(flat(NY=[BUY], T=[BUY]), market=TWO_MARKETS, max_positions=1), 0) == [0, 1]
    assert weights(free(flat(NY=[BUY], T=[BUY]), market=TWO_MARKETS, max_positions=2), 0) == [0.5, 0.5]


@pytest.mark.parametrize(
    ("made", "days"),
    [
        ([BUY, SELL], [0, 3]),
        ([BUY, 0.0], [0, 3]),
        ([BUY, SELL, None], [0, 3]),
        ([BUY, SELL, BUY], [0]),
        ([BUY, SELL, HOLD, BUY], [0]),
        ([BUY, HOLD, HOLD, SELL], [0, 3]),
        ([0.5, 0.4, 0.3, 0.0], [0, 1, 2, 3]),
    ],
)
def test_an_early_exit_waits_unless_a_later_decision_replaces_it(made, days):
    assert days_traded(free(flat(A=made), min_holding_days=3)) == days


def test_a_reversal_waits_and_starts_a_new_period():
    scored = free(flat(A=[BUY, SELL, HOLD, BUY]), min_holding_days=2, allow_short=True)
    assert [(trip.entry.position, trip.days_held) for trip in scored.round_trips] == [(1, 2), (-1, 2), (1, 3)]
    assert hit(scored) == [(1, "A", "min_holding_days"), (3, "A", "min_holding_days")]
    assert scored.round_trips[0].exit.decision.day == DAYS[1]


def test_a_halt_does_not_count_as_a_day_held():
    tickers = {"A": (bars_of(FLAT, None, FLAT, FLAT), [BUY, SELL]), "B": (bars_of(*[FLAT] * 4), [])}
    assert days_traded(free(tickers, min_holding_days=2)) == [0, 3]


@pytest.mark.parametrize("rule", ["stop_loss", "max_drawdown"])
def test_a_loss_limit_closes_at_once_and_cancels_a_waiting_reversal(rule):
    bars = bars_of(FLAT, (100, 80, 100, 80), *[(80, 80)] * 5)
    scored = free({"A": (bars, [BUY, SELL])}, min_holding_days=4, allow_short=True, cooldown=1, **{rule: 0.1})
    assert trades(scored)[1:] == [(1, 90, rule) if rule == "stop_loss" else (2, 80, rule)]


def test_under_finllm_a_hold_waits_like_a_sell():
    scored = free(flat(A=[BUY], B=[BUY]), Protocol.FINLLM, Moment.CLOSE, min_holding_days=2, max_positions=1)
    assert (days_traded(scored), days_traded(scored, "B"), scored.metrics_basis) == ([0, 2], [], "backtrader")


def test_a_later_start_carries_in_the_places_and_the_rest_of_a_holding_period():
    tickers = flat(A=[buy(0.5), SELL], B=[HOLD, HOLD, buy(0.9)])
    scored = free(tickers, market={"start": DAYS[2]}, max_positions=1, min_holding_days=4)
    assert (days_traded(scored), hit(scored)) == ([2, 4], [(2, "B", "max_positions")])


@pytest.mark.slow
def test_random_portfolios_never_hold_too_many_positions_or_close_one_too_soon():
    full, closed = 0, 0
    for seed in range(400):
        most = 1 + seed % 2
        portfolio, decisions = random_portfolio(random.Random(seed), max_positions=most, min_holding_days=3)
        for ticker, own in decisions.items():
            for each in own:
                portfolio.instruct(ticker, each)
        for at, day, phase, _ in portfolio.market.events:
            portfolio.advance((at, day, phase + 1))
            count = sum(bool(holding.shares) for holding in portfolio.ledger.holdings.values())
            assert count <= most, seed
            full += count == most
        for ticker, sleeve in portfolio.ledger.sleeves.items():
            for trip in round_trips(ticker, sleeve, portfolio.market.bars[ticker]):
                if trip.exit and trip.exit.cause == "decision":
                    assert trip.days_held >= 3, seed
                    closed += 1
    assert min(full, closed) > 100
