"""Works out a run's forward record, which counts only the decisions that were made before their open."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime

from memtrader.backtest.config import PortfolioConfig
from memtrader.backtest.forward import ForwardRecord, Period
from memtrader.backtest.portfolio import Instructions
from memtrader.backtest.sessions import Instruction, Market
from memtrader.config import Config
from memtrader.journal.database import Journal
from memtrader.journal.decisions import Prices, verdicts
from memtrader.journal.portfolio import portfolio_of, read_instructions, read_market
from memtrader.journal.records import Change
from memtrader.journal.timing import Timing
from memtrader.rules import FAILED, Action, Protocol, side_of

Timed = Mapping[date, Timing]


def forward_record(journal: Journal, prices: Prices, config: Config, tickers: Sequence[str]) -> ForwardRecord | None:
    """Return the record within the config's window and under its rules, or None if that has no forward day."""
    first, end = prices.timings.first, config.run.end or date.max
    if not first or first[0] > end or config.run.protocol is not Protocol.REALISTIC:
        return None
    start = max(first[0], config.run.start or date.min)
    timed = {ticker: prices.timings.since_first.get(ticker, {}) for ticker in tickers}
    within = {t: {day: timing for day, timing in own.items() if start <= day <= end} for t, own in timed.items()}
    in_time = {(t, str(day)) for t, own in within.items() for day, timing in own.items() if timing == "forward"}
    valid = verdicts(journal, prices, in_time)
    missed = sum(map(len, within.values())) - len(in_time)
    returns = None
    if any(journal.rows("SELECT 1 FROM bars WHERE ticker = ? AND date >= ? LIMIT 1", t, str(start)) for t in tickers):
        returns = _returns(journal, config, timed, start, first[1])
    return ForwardRecord(
        first_day=str(start),
        decisions={"forward": len(valid), "missed": missed, FAILED: len(in_time) - len(valid)},
        judged=sum(is_right is not None for is_right in valid),
        right=valid.count(True),
        always_late=[ticker for ticker, own in within.items() if own and "forward" not in own.values()],
        returns=returns,
        is_too_short=not returns or 2 * returns.days < journal.manifest().periods_per_year,
    )


def with_backtested(record: ForwardRecord, agent: Mapping[date, float], held: Mapping[date, float]) -> ForwardRecord:
    """Add the returns of the days before the record, from the growth of the whole run and of buying and holding."""
    if not (days := [day for day in agent if str(day) < record.first_day]):
        return record
    last = days[-1]
    return replace(record, backtested=Period(str(days[0]), str(last), len(days), agent[last] - 1, held[last] - 1))


def _returns(
    journal: Journal, config: Config, timed: Mapping[str, Timed], start: date, first_open: datetime
) -> Period | None:
    market = _from_entries(read_market(journal, timed, start, config.run.end), timed, first_open)
    if not market.days:
        return None
    market = market.of([ticker for ticker in timed if market.within[ticker] or ticker not in market.delisted])
    decided = read_instructions(journal, market.bars, config.run.end)
    known = {ticker: _as_known_in_time(own, timed[ticker]) for ticker, own in decided.items()}
    if _targets_follow_decisions_alone(config.portfolio, journal.manifest().changes):
        known = {ticker: _with_short_past(own, ticker, market) for ticker, own in known.items()}
    buys = {ticker: [Instruction(day, Action.BUY) for day in market.entries(ticker)] for ticker in market.bars}
    without_rules = config.model_copy(update={"portfolio": PortfolioConfig()})
    gains = _gain(config, market, known), _gain(without_rules, market.without_rule_changes(), buys)
    return Period(str(market.days[0]), str(market.days[-1]), len(market.days), *gains)


def _gain(config: Config, market: Market, instructions: Instructions) -> float:
    ledger = portfolio_of(config, market).follow(instructions).ledger
    return max(0.0, ledger.equity()) / ledger.terms.cash - 1


def _from_entries(market: Market, timed: Mapping[str, Timed], first_open: datetime) -> Market:
    """Remove each ticker's bars from the window until an open that could be traded in time, so nothing fills sooner."""
    bars = {}
    for ticker, within in market.within.items():
        hours, own = market.hours[ticker], timed[ticker]
        # On the first day, other markets may have opened before the record began.
        opens = (bar.day for bar in within if bar.day not in hours or hours[bar.day][0] >= first_open)
        if own.get(entry := next(opens, date.max)) == "missed":
            entry = next((day for day, timing in own.items() if day > entry and timing == "forward"), date.max)
        bars[ticker] = [bar for bar in market.bars[ticker] if not market.start <= bar.day < entry]
    return replace(market, bars=bars)


def _as_known_in_time(instructions: Sequence[Instruction], timed: Timed) -> list[Instruction]:
    """Put off each missed decision until the ticker's next valid forward decision, which is when orders catch up."""
    known: list[Instruction] = []
    waiting: list[Instruction] = []
    for instruction in instructions:
        if timed.get(instruction.day) == "missed":
            waiting.append(instruction)
        elif not waiting:
            known.append(instruction)
        elif instruction.action:
            known += [*(missed._replace(day=instruction.day) for missed in waiting), instruction]
            waiting = []
    return known


def _targets_follow_decisions_alone(rules: PortfolioConfig, changes: Sequence[Change]) -> bool:
    """Tell whether the run has never had a rule by which past prices or trades can overrule a decision."""
    keys = (key for change in changes for key in change.settings)
    was_changed = any(key.startswith(("portfolio.", "backtest.")) for key in keys)
    return not (was_changed or rules.has_stops or rules.max_drawdown or rules.max_positions or rules.min_holding_days)


def _with_short_past(instructions: list[Instruction], ticker: str, market: Market) -> list[Instruction]:
    """Replace the decisions before the window by a few on their last day, which set the same opening position.

    This saves trading through years of backtested days every morning.
    """
    past = [each for each in instructions if each.day < market.start]
    if not past or len((market.universe.spans or {}).get(ticker, ())) > 1:  # Leaving the universe closes a position.
        return instructions
    last_of_kind = {(each.action, each.weight and side_of(each.weight)): n for n, each in enumerate(past)}
    return [*(past[n]._replace(day=past[-1].day) for n in sorted(last_of_kind.values())), *instructions[len(past) :]]
