"""Scores decisions on prices that are written out in a test."""

from datetime import timedelta

from memtrader.backtest.config import BacktestConfig, PortfolioConfig
from memtrader.backtest.scoring import ScoringInput, score
from memtrader.backtest.sessions import Instruction, Market
from memtrader.market.prices import Bar
from memtrader.rules import Action, Moment, Protocol
from tests.datasets import DAYS


def bars_of(*prices):
    """(open, close) or (open, close, high, low) for each day, or None for a day without a bar."""
    return [Bar(day, *own) for day, own in zip(DAYS, prices, strict=False) if own]


def instruction(day, made):
    """From an action, None for a failure, a weight, or an instruction with no day."""
    if isinstance(made, float):
        return Instruction(day, Action.BUY if made > 0 else Action.SELL, weight=made)
    return made._replace(day=day) if isinstance(made, Instruction) else Instruction(day, made)


def results(tickers, protocol=Protocol.REALISTIC, made_at=Moment.BEFORE_OPEN, benchmark=None, market=None, **config):
    """`tickers` has each one's bars, and what was decided for each bar."""
    bars = {ticker: own for ticker, (own, _) in tickers.items()}
    decisions = {t: list(map(instruction, (bar.day for bar in own), made)) for t, (own, made) in tickers.items()}
    delistings = {ticker: own[-1].day + timedelta(days=1) for ticker, own in bars.items()}
    market = Market(bars, delistings=delistings, **market or {})
    rules = PortfolioConfig(**{key: config.pop(key) for key in PortfolioConfig.model_fields.keys() & config.keys()})
    evidence = ScoringInput(decisions, made_at, market, benchmark and ("INDEX", benchmark))
    return score(evidence, protocol, BacktestConfig(**config), rules)
