"""Applies the portfolio rules, which turn decisions into trades in the ledger, one market open or close at a time."""

from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from enum import Flag, auto
from itertools import pairwise
from typing import Any

from memtrader.backtest.config import PortfolioConfig
from memtrader.backtest.ledger import Cause, Ledger, Order, Terms
from memtrader.backtest.levelling import Levelling
from memtrader.backtest.limits import Limit, StopLevel, reached, stops_of
from memtrader.backtest.positions import HoldingPeriods, Places
from memtrader.backtest.sessions import Instruction, Market, Phase, Turn, fill_day
from memtrader.backtest.weights import NEGLIGIBLE, Risk, Target, Weights, affordable, limited, pooled_weights
from memtrader.market.prices import Bar
from memtrader.rules import Action, Moment, Protocol, Schedule

Instructions = Mapping[str, Sequence[Instruction]]
"""Each ticker's decisions, in date order."""
SIZING_RULES = {"sizing", "max_positions", "max_weight", "max_gross", "target_volatility"}
"""The settings whose change resizes the positions that are open."""


class Records(Flag):
    """The daily history that a `Portfolio` keeps for each ticker, in addition to its trades."""

    NONE = 0
    WEIGHTS = auto()
    CLOSES = auto()
    """Record each ticker's equity and position at every close."""
    SIDES = auto()
    """Record the side that each ticker targets at every fill."""


class Portfolio:
    def __init__(
        self,
        market: Market,
        terms: Terms,
        config: PortfolioConfig,
        made_at: Moment,
        is_final: bool = False,
        records: Records = Records.CLOSES | Records.SIDES,
    ) -> None:
        """Start an account in cash. `config` has the rules as the market's last turn leaves them.

        `is_final` means that no trading day will follow the market's last one.
        """
        self._final_config, self._turns = config, deque[tuple[Turn, PortfolioConfig]]()
        """The turns that are still to come, each with the rules that it brings."""
        first = next((event.at for event in market.events if any(event.bars.values())), None) if market.turns else None
        members = market.turns[-1].after if market.turns else frozenset[str]()
        for turn in (turn for turn in reversed(market.turns) if first and turn.since >= first):
            self._turns.appendleft((turn, config))
            config, members = config.model_copy(update=turn.earlier_rules), turn.before
        self.market, self.config = market, config
        self.ledger = Ledger(market.bars, terms, members & market.bars.keys() or market.bars)
        self._levelling: Levelling | None = None
        self.is_pooled = config.is_pooled
        """Whether the tickers share the account's cash. This becomes true as soon as a decision names a weight."""
        self.targets = dict.fromkeys(market.bars, Target())
        self.limits: list[Limit] = []
        self.sides: dict[str, dict[date, int]] = defaultdict(dict)
        self.weights: dict[str, dict[date, float]] = defaultdict(dict)
        """Each ticker's fraction of the equity after each day's fill, starting from its first decision."""
        self.unscaled: list[date] = []
        """The days on which the volatility target was not applied, because the price history was too short."""
        self.ruined_on: date | None = None
        """The day on which the whole account's equity reached zero, and it was closed."""
        self._has_shorted = False
        self._rules, self._made_at, self._is_final, self._risk = terms.rules, made_at, is_final, Risk(market)
        self._records, self._is_realistic = records, terms.rules.protocol is Protocol.REALISTIC
        self._waiting: dict[str, deque[Instruction]] = {ticker: deque() for ticker in market.bars}
        self._expected: dict[str, float | None] = {}
        """The volatility forecast, if any, in each ticker's latest decision. Undecided tickers are absent."""
        self._due: dict[str, Cause] = {}
        """The tickers that must trade to their target at their next fill, each with the cause of the trade."""
        self._short_of: dict[str, set[str]] = {}
        """Maps each ticker whose order was cut for lack of cash to the tickers whose later trades may free some."""
        self._places = Places(config.max_positions) if config.max_positions else None
        self._holding_periods = HoldingPeriods(config.min_holding_days)
        self._periods: dict[str, int] = {}
        self._numbers = {day: n for n, day in enumerate(market.days)}
        self._nights = {day: (day - before).days for before, day in pairwise(market.days)}
        self._done, self._peak, self._cooling_until = 0, terms.cash, 0

    def instruct(self, ticker: str, instruction: Instruction) -> None:
        """Queue a decision until the first fill that it is in time for. Each ticker's decisions must come in order."""
        self._waiting[ticker].append(instruction)

    def follow(self, instructions: Instructions) -> "Portfolio":
        """Trade the decisions through the whole window. Decisions before the window set its opening positions."""
        self._waiting = {ticker: deque(instructions.get(ticker, ())) for ticker in self.market.bars}
        fills = (
            fill_day(self.market.bars[ticker], waiting[0].day, self._made_at, self._rules.protocol)
            for ticker, waiting in self._waiting.items()
            if waiting
        )
        if (first := min(filter(None, fills), default=date.max)) < self.market.start:
            market = self.market.before(first)
            earlier = Portfolio(market, self.ledger.terms, self._final_config, self._made_at, records=Records.NONE)
            self._waiting = earlier.follow(instructions)._waiting
            for turn, rules in list(earlier._turns)[: max(0, len(earlier._turns) - len(self._turns))]:
                earlier._turn(turn, rules, self._today)
            self.targets, self.is_pooled = earlier.targets, earlier.is_pooled
            self._places, self._holding_periods = earlier._places, earlier._holding_periods
            if self._places:
                self._places.keep(self.targets, earlier.ledger.holdings)
            for ticker in (t for t in self.targets if not self.market.universe.has(t, self._today)):
                self._drop(ticker)
            self._due = {ticker: "decision" for ticker, target in self.targets.items() if target.side}
            self._expected = {ticker: earlier._expected[ticker] for ticker in self._due}
            self._cooling_until = earlier._cooling_until - len(earlier.market.days)
        self.advance()
        return self

    def advance(self, until: tuple[datetime, date, int] | None = None) -> None:
        """Process each market event before `until`, which is a (time, day, phase). By default, process them all."""
        events = self.market.events
        while self._done < len(events) and (until is None or events[self._done][:3] < until):
            at, day, phase, of_event = events[self._done]
            self._done += 1
            bars: Any = of_event if all(of_event.values()) else {t: bar for t, bar in of_event.items() if bar}
            if phase is Phase.OPEN:
                if not self.ruined_on:
                    self.ledger.accrue(of_event, day, self._nights.get(day, 0), self.is_pooled)
                for ticker, rates in self.market.rates.items():
                    if ticker in bars:
                        self.ledger.revalue(ticker, rates.get(day) or rates[min(rates)])
                while bars and self._turns and self._turns[0][0].since < at:
                    self._turn(*self._turns.popleft(), day)
                self._open(day, bars)
            elif phase is Phase.RANGE:
                self._range(day, bars)
            else:
                self._close(day, bars)
                self._holding_periods.count_day(bars)
                if Records.CLOSES in self._records:
                    self.ledger.record(of_event, day)

    def go_on_in(self, market: Market) -> None:
        """Take the events that remain from another market, which has the same days and the same past."""
        self.market = self._risk.market = market

    def is_locked(self, ticker: str) -> bool:
        """Tell whether `min_holding_days` keeps the ticker's position from being closed now."""
        return self._holding_periods.is_locked(ticker)

    def position(self, ticker: str) -> int:
        """Return the ticker's position (1 long, 0 flat, -1 short) as it will be once its pending orders have filled."""
        side = self.ledger.holdings[ticker].side
        if ticker in self._due and not self.targets[ticker].side:
            side = 0
        if self._holding_periods.is_locked(ticker):
            return side
        # Under finllm, the decision that is about to be made replaces a deferred one, even if it is a hold.
        pending = [*(self._holding_periods.released(ticker) if self._is_realistic else ()), *self._waiting[ticker]]
        if pending and self.config.rebalance == "on_change" and not self._is_cooling(self._today):
            for instruction in pending:
                side = self._rules.position_after(side, instruction.action, instruction.weight)
        return side

    @property
    def _today(self) -> date:
        events = self.market.events
        return events[min(self._done, len(events) - 1)].day if events else date.min

    def _is_cooling(self, day: date) -> bool:
        return self._numbers.get(day, 0) < self._cooling_until

    def _turn(self, turn: Turn, rules: PortfolioConfig, day: date) -> None:
        """Go on under other rules or with other tickers, and keep the positions that are open."""
        was_pooled, self.config, self._holding_periods.least = self.is_pooled, rules, rules.min_holding_days
        if rules.is_pooled or turn.earlier_rules.keys() & {"sizing", "max_positions"}:
            self.is_pooled = rules.is_pooled or any(target.weight for target in self.targets.values())
        members = turn.after & self.targets.keys()
        if members and not self.is_pooled and (was_pooled or turn.before != turn.after):
            self._levelling = Levelling(self.ledger, members)
        for ticker, target in self.targets.items() if SIZING_RULES & turn.earlier_rules.keys() else ():
            if target.side and target.decision:
                self.targets[ticker] = replace(target, conviction=self._conviction(target.decision))
                self._due.setdefault(ticker, "rebalance")
        if "max_positions" in turn.earlier_rules:
            self._places = Places(rules.max_positions) if rules.max_positions else None
            for ticker in self._places.surplus(self.targets) if self._places else ():
                self.limits.append(Limit(day, ticker, "max_positions"))
                self._drop(ticker)
                self._due[ticker] = "rebalance"

    def _conviction(self, instruction: Instruction) -> float:
        is_weighed = self.config.sizing == "conviction" and instruction.conviction is not None
        return (instruction.conviction or 0.0) if is_weighed else 1.0

    def _open(self, day: date, bars: Mapping[str, Bar]) -> None:
        is_realistic, has_stops, opened = self._is_realistic, self.config.has_stops, []
        if is_realistic:
            self._take_instructions(day, bars)
        for ticker, bar in bars.items():
            if bar.open is None:
                continue
            opened.append(ticker)
            holding = self.ledger.holdings[ticker]
            holding.price = bar.open
            if not has_stops:
                continue
            is_leaving = is_realistic and ticker in self._due and self.targets[ticker].side != holding.side
            if not is_leaving and (stop := reached(stops_of(holding, self.config), bar.open, bar.open)):
                self._stop_out(ticker, day, stop, [Order(ticker, -holding.shares, stop.kind, stop.level)])
        if is_realistic:
            self._trade(day, opened, Phase.OPEN)

    def _range(self, day: date, bars: Mapping[str, Bar]) -> None:
        has_stops = self.config.has_stops
        for ticker, bar in bars.items():
            holding = self.ledger.holdings[ticker]
            if has_stops and (stops := stops_of(holding, self.config)):
                self._watch_stops(ticker, bar, stops)
            holding.price = bar.close
            if holding.shares * (bar.close - holding.best) > 0:
                holding.best = bar.close
        self._risk.complete(bars)
        if self.config.max_drawdown and bars:
            self._watch_drawdown(day, self.config.max_drawdown)

    def _close(self, day: date, bars: Mapping[str, Bar]) -> None:
        self._watch_solvency(day)
        if self.ruined_on:
            self._close_ruined(day, list(bars), Phase.CLOSE)
        last = self.market.ending.get(day, set()) & bars.keys()
        if self._is_realistic:
            filling = [ticker for ticker, bar in bars.items() if bar.open is None]
        else:  # A position opened at the final close could never be held, so nothing fills there.
            filling = [t for t in bars if t not in last or not (self._is_final or t in self.market.delisted)]
            self._take_instructions(day, filling)
        for ticker in (ticker for ticker in self.market.exits.get(day, ()) if ticker in bars):
            self._fill(ticker, day, 0.0, Phase.CLOSE, "universe")
            self._drop(ticker)
        self._trade(day, filling, Phase.CLOSE)
        for ticker in sorted(last & self.market.delisted):
            self._fill(ticker, day, 0.0, Phase.CLOSE, "delisting")
            self._drop(ticker)

    def _take_instructions(self, day: date, tickers: Collection[str]) -> None:
        latest = day - timedelta(days=self._is_realistic and self._made_at is Moment.CLOSE)
        is_member, periods = self.market.universe.has, self._holding_periods
        for ticker in tickers:
            waiting = self._waiting[ticker]
            while waiting and waiting[0].day <= latest:
                instruction = waiting.popleft()
                if is_member(ticker, day):
                    self._expected[ticker] = instruction.volatility
                    if not self._is_followed(ticker, instruction):
                        self._take(ticker, day, instruction)
            for instruction in periods.released(ticker) if periods.deferred else ():
                self._take(ticker, day, instruction)
        if self.config.rebalance != "on_change" and self._expected:
            period = Schedule(self.config.rebalance).period(day)
            for ticker in tickers:
                if self._periods.get(ticker) != period:
                    self._periods[ticker] = period
                    is_turning = self.targets[ticker].side != self.ledger.holdings[ticker].side
                    self._due.setdefault(ticker, "decision" if is_turning else "rebalance")

    def _is_followed(self, ticker: str, instruction: Instruction) -> bool:
        """Tell whether a decision only repeats the one that the ticker's position already follows, as most do."""
        target, shares = self.targets[ticker], self.ledger.holdings[ticker].shares
        return (
            (last := target.decision) is not None
            and instruction.action is last.action
            and instruction.weight is last.weight is instruction.conviction is last.conviction is None
            and (shares * target.side > 0 or not (target.side or shares))
            and not (self._places or self._cooling_until or self.config.min_holding_days or self.market.turns)
        )

    def _take(self, ticker: str, day: date, instruction: Instruction) -> None:
        target, action = self.targets[ticker], instruction.action
        weight = instruction.weight if action else None
        if weight is None and action in (Action.HOLD, None) and self._is_realistic:
            return
        side = self._rules.position_after(target.side, action, weight)
        conviction = self._conviction(instruction) if side else 1.0
        self._holding_periods.deferred.pop(ticker, None)
        if self._holding_periods.is_locked(ticker) and (side != target.side or not (weight or conviction)):
            self._holding_periods.deferred[ticker] = instruction
            self.limits.append(Limit(day, ticker, "min_holding_days"))
            return
        if weight and not side:
            self.limits.append(Limit(day, ticker, "allow_short", weight, 0.0))
        if side and self._is_cooling(day):
            self.limits.append(Limit(day, ticker, "cooldown"))
            return
        if side and self._places:
            self._places.signals[ticker] = instruction
        wanted = (side, conviction, weight if side else None)
        is_change = wanted != (target.side, target.conviction, target.weight) or bool(weight and side)
        if is_change:
            self.targets[ticker] = Target(*wanted, instruction)
            self.is_pooled |= bool(weight and side)
        if self.config.rebalance == "on_change" and (is_change or side != self.ledger.holdings[ticker].side):
            self._due[ticker] = "max_drawdown" if self._due.get(ticker) == "max_drawdown" and not side else "decision"

    def _trade(self, day: date, tickers: Sequence[str], phase: Phase) -> None:
        if not tickers:
            return
        self._close_ruined(day, tickers, phase)
        if (universe := self.market.universe).absences or day > universe.live_since:
            for ticker in (ticker for ticker in tickers if universe.sells_at_open(ticker, day)):
                if self.targets[ticker].side and self.is_pooled:
                    self._spread_change()
                self._fill(ticker, day, 0.0, phase, "universe")
                self._drop(ticker)
        for ticker in self._levelling.give(day, tickers) if self._levelling else ():
            if self.targets[ticker].side:
                self._due.setdefault(ticker, "rebalance")
        if self._places:
            for ticker in self._places.allot(
                [t for t in tickers if t in self._due], self.targets, self.ledger.holdings
            ):
                self.limits.append(Limit(day, ticker, "max_positions"))
                self._drop(ticker)
        if "decision" in map(self._due.get, tickers):
            self._spread_change()
        gross = self.ledger.gross() if self._short_of else 0.0
        due, cut = list(filter(self._due.__contains__, tickers)), []
        if due and self.is_pooled:
            cut = self._trade_pooled(day, due, phase)
        elif due:
            self._trade_sleeves(day, due, phase)
        self._await_cash(
            tickers, cut, has_freed=bool(self._short_of) and self.ledger.gross() < gross * (1 - NEGLIGIBLE)
        )
        decided = [ticker for ticker in tickers if ticker in self._expected] if self._records else []
        for ticker in decided if Records.SIDES in self._records else ():
            self.sides[ticker][day] = self.targets[ticker].side
        if Records.WEIGHTS in self._records:
            equity, holdings = self.ledger.equity(), self.ledger.holdings
            for ticker in decided:
                self.weights[ticker][day] = holdings[ticker].value / equity if equity > 0 else 0.0

    def _await_cash(self, traded: Collection[str], cut: Sequence[str], has_freed: bool) -> None:
        """Retry orders that were cut for lack of cash, once a sale in a later market or a halted stock frees some."""
        for ticker, awaited in list(self._short_of.items()):
            if has_freed and not awaited.isdisjoint(traded) and self.targets[ticker].side:
                self._due.setdefault(ticker, "rebalance")
            awaited.difference_update(traded)
            if not awaited:
                del self._short_of[ticker]
        if cut and (others := {t for t, holding in self.ledger.holdings.items() if holding.shares}.difference(traded)):
            self._short_of |= {ticker: set(others) for ticker in cut}

    def _spread_change(self) -> None:
        """Mark all automatically sized positions for rebalancing, if the rules make their weights interdependent."""
        if self.is_pooled or self.config.target_volatility or self.config.max_gross < 1:
            for ticker, target in self.targets.items():
                if target.side and target.weight is None:
                    self._due.setdefault(ticker, "rebalance")

    def _trade_sleeves(self, day: date, due: Sequence[str], phase: Phase) -> None:
        holdings, shares = self.ledger.holdings, {}
        if self.config.max_weight or self.config.target_volatility or self.config.max_gross < 1:
            solvent = {ticker: holding.equity for ticker, holding in holdings.items() if holding.equity > 0}
            total = sum(solvent.values())
            asked = {t: self.targets[t].side * equity / total for t, equity in solvent.items() if self.targets[t].side}
            shares = {ticker: weight / asked[ticker] for ticker, weight in self._limited(day, due, asked).items()}
        for ticker in due:
            holding, weight = holdings[ticker], self.targets[ticker].side * shares.get(ticker, 1.0)
            values, _ = affordable({ticker: weight}, {ticker: holding.value}, holding.equity, self.ledger.terms.fee, 1)
            self._fill(ticker, day, values[ticker], phase, self._due.pop(ticker), NEGLIGIBLE * holding.equity)

    def _trade_pooled(self, day: date, due: Sequence[str], phase: Phase) -> list[str]:
        """Trade the `due` tickers from the shared cash. Return those whose orders were cut to respect `max_gross`."""
        ledger, causes = self.ledger, {ticker: self._due.pop(ticker) for ticker in due}
        named = {ticker: weight for ticker in due if (weight := self.targets[ticker].weight)}
        placed = {t: target for t, target in self.targets.items() if not self._places or t in self._places.taken}
        asked = pooled_weights(placed, self._expected, self.config, self._risk, 1 - self._reserve(day))
        allowed, cut = self._limited(day, due, asked | named), []
        weights, held = {t: allowed.get(t, 0.0) for t in due}, {t: ledger.holdings[t].value for t in due}
        elsewhere = ledger.gross() - sum(map(abs, held.values()))
        values, equity = affordable(weights, held, ledger.equity(), ledger.terms.fee, self.config.max_gross, elsewhere)
        for ticker in sorted(due, key=lambda ticker: values[ticker] - held[ticker]):  # Sales pay for purchases.
            if abs(weights[ticker] - values[ticker] / equity) > NEGLIGIBLE:
                self.limits.append(Limit(day, ticker, "max_gross", weights[ticker], values[ticker] / equity))
                cut.append(ticker)
            self._fill(ticker, day, values[ticker], phase, causes[ticker], NEGLIGIBLE * equity)
        return cut

    def _reserve(self, day: date) -> float:
        """Return the share of the pot kept for tickers with no decision yet, as in a market that opens later."""
        market = self.market
        members = {
            t: own for t, own in market.within.items() if market.universe.has(t, day) and market.start_of(t) <= day
        }
        unheard = sum(t not in self._expected and own[0].day <= day for t, own in members.items() if own)
        if places := self._places:
            return min(unheard, places.most - len(places.taken)) / (min(places.most, len(members)) or 1)
        return unheard / (len(members) or 1)

    def _limited(self, day: date, due: Sequence[str], weights: Weights) -> Weights:
        volatility = None
        if self.config.target_volatility and any(weights.values()):
            equity, holdings = self.ledger.equity(), self.ledger.holdings
            standing = {t: holdings[t].value / equity for t, target in self.targets.items() if target.weight}
            if not (volatility := self._risk.yearly_volatility(standing | weights)):
                self.unscaled.append(day)
        may_grow = self.is_pooled and not any(target.weight for target in self.targets.values())
        for cap, after in limited(weights, self.config, volatility, may_grow).items():
            changed = (ticker for ticker in due if abs(after.get(ticker, 0) - weights.get(ticker, 0)) > NEGLIGIBLE)
            self.limits += [Limit(day, ticker, cap, weights[ticker], after[ticker]) for ticker in changed]
            weights = after
        return weights

    def _fill(self, ticker: str, day: date, value: float, phase: Phase, cause: Cause, least: float = 0.0) -> None:
        """Trade until the position in the ticker is worth `value`. A difference of at most `least` is ignored."""
        holding = self.ledger.holdings[ticker]
        if abs(value) <= least:
            value, least = 0.0, 0.0
        if abs(value - holding.value) <= least:
            return
        if cause == "rebalance" and value * holding.shares <= 0:
            cause = "decision"  # This order opens or closes a position, so it is a decision that had to wait for cash.
        self._has_shorted |= value < 0
        shares = value / holding.price - holding.shares
        self.ledger.orders[day].append(Order(ticker, shares, "open" if phase is Phase.OPEN else "close"))
        self.ledger.fill(ticker, day, shares, cause, self.targets[ticker].decision if cause == "decision" else None)
        self._holding_periods.filled(ticker, holding.side)

    def _watch_solvency(self, day: date) -> None:
        """Mark the whole account as ruined if it has nothing left, once it has paid for closing its positions."""
        ledger, may_owe = self.ledger, self.is_pooled or self._has_shorted
        if may_owe and not self.ruined_on and ledger.equity() <= ledger.gross() * ledger.terms.fee:
            self.ruined_on = day
            for sleeve in ledger.sleeves.values():
                sleeve.ruined_on = sleeve.ruined_on or day

    def _close_ruined(self, day: date, tickers: Sequence[str], phase: Phase) -> None:
        ledger = self.ledger
        self._watch_solvency(day)
        for ticker in tickers if self.ruined_on or self._has_shorted else ():
            holding, sleeve = ledger.holdings[ticker], ledger.sleeves[ticker]
            if holding.shares < 0 and not self.is_pooled and holding.equity <= -holding.value * ledger.terms.fee:
                sleeve.ruined_on = sleeve.ruined_on or day
            if sleeve.ruined_on:
                self._fill(ticker, day, 0.0, phase, "ruin")
                self._due.pop(ticker, None)

    def _watch_stops(self, ticker: str, bar: Bar, stops: Sequence[StopLevel]) -> None:
        holding = self.ledger.holdings[ticker]
        if extremes := bar.range:
            orders = [Order(ticker, -holding.shares, stop.kind, stop.level) for stop in stops]
            if stop := reached(stops, *extremes):
                holding.price = stop.level
                self._stop_out(ticker, bar.day, stop, orders)
            else:
                self.ledger.orders[bar.day] += orders
        elif stop := reached(stops, bar.close, bar.close):
            holding.price = bar.close
            self._stop_out(ticker, bar.day, stop, [Order(ticker, -holding.shares, "close")])

    def _stop_out(self, ticker: str, day: date, stop: StopLevel, orders: Sequence[Order]) -> None:
        holding = self.ledger.holdings[ticker]
        if self.targets[ticker].side == holding.side:  # Re-entering takes a new decision.
            self._drop(ticker)
        rate = self.ledger.sleeves[ticker].rate
        self.limits.append(Limit(day, ticker, stop.name, level=stop.level / rate, price=holding.price / rate))
        self.ledger.orders[day] += orders
        self.ledger.fill(ticker, day, -holding.shares, stop.name)
        self._holding_periods.filled(ticker, 0)

    def _watch_drawdown(self, day: date, most: float) -> None:
        equity = self.ledger.equity()
        self._peak = equity if self._is_cooling(day) else max(self._peak, equity)
        if self._peak <= 0 or (drawdown := 1 - equity / self._peak) < most - NEGLIGIBLE:
            return
        self._peak = equity
        self._cooling_until = self._numbers[day] + self.config.cooldown + self._is_realistic
        for ticker, holding in self.ledger.holdings.items():
            self.limits.append(Limit(day, ticker, "max_drawdown", drawdown=drawdown))
            self._drop(ticker)
            if holding.shares:
                self._due[ticker] = "max_drawdown"

    def _drop(self, ticker: str) -> None:
        self.targets[ticker] = Target()
        self._holding_periods.forget(ticker)
        if self._places:
            self._places.taken.discard(ticker)
        self._due.pop(ticker, None)
