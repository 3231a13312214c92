"""Calls a strategy and checks what it returns. A mistake becomes an error that names the line of code and the day."""

import inspect
import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from pydantic import JsonValue, TypeAdapter, ValidationError

from memtrader.errors import MemtraderError, ReplyError, StrategyError
from memtrader.market.exchanges import as_spelled_in
from memtrader.rules import FAILED, Action
from memtrader.strategy.day import Day, Strategy
from memtrader.strategy.loading import describe, is_built_in
from memtrader.strategy.services import ANY_TICKER, Activity
from memtrader.strategy.signal import Signal

LEFT_OUT = Signal(Action.HOLD, reason="The strategy gave no signal.")
_plain = lru_cache(maxsize=16)(Signal)
_STATE = TypeAdapter(dict[str, JsonValue])


def signals_of(strategy: Strategy, day: Day) -> dict[str, Signal]:
    try:
        given: Any = strategy.decide(day)
    except (Exception, SystemExit) as error:
        if is_built_in(strategy) or (isinstance(error, MemtraderError) and not isinstance(error, ReplyError)):
            raise
        unpriced = next((ticker for ticker in day.tickers if not day.market(ticker).recent_bars(1)), None)
        hint = f" {unpriced} has no complete bar yet, so its frame is empty." if unpriced else ""
        raise StrategyError(f"The strategy failed on {day.date}. {describe(error)}{hint}") from error
    if not isinstance(given, Mapping):
        raise _fault(strategy, day, f"it returned {given!r:.60}, and not a dict such as {{{day.tickers[0]!r}: 'buy'}}")
    signals = {}
    for named, signal in given.items():
        is_respelled = isinstance(named, str) and named not in day.account.positions
        ticker = as_spelled_in(day.account.positions, named) if is_respelled else named
        if ticker not in day.account.positions:
            raise _fault(strategy, day, f"it returned {ticker!r:.40}, but the run trades {', '.join(day.tickers):.200}")
        try:
            signals[ticker] = (
                signal if isinstance(signal, Signal) else _plain(signal) if type(signal) is str else Signal(signal)
            )
        except ValueError as error:
            raise _fault(strategy, day, f"for {ticker}, {error}") from None
    return signals


def signal_for(ticker: str, signals: Mapping[str, Signal], activity: Activity) -> Signal:
    """Return the ticker's signal. If the strategy gave none, it is a hold, or a failure if a model request failed."""
    problem = activity.problems.get(ticker) or activity.problems.get(ANY_TICKER)
    return signals.get(ticker) or (Signal(FAILED, reason=problem) if problem else LEFT_OUT)


def state_of(strategy: Strategy, day: Day) -> str:
    """Return `day.state` as JSON. A value that JSON would alter is refused, since a resumed run would then differ."""
    try:
        return json.dumps(day.state if is_built_in(strategy) else _STATE.validate_python(day.state))
    except ValidationError as error:
        problem = error.errors()[0]
        held = f"day.state[{problem['loc'][0]!r}] holds {problem['input']!r:.60}, which cannot be saved"
        allowed = "text, numbers, True, False, None, lists, and dicts with text as keys"
        raise _fault(strategy, day, f"{held}. Use only {allowed}") from None


def _fault(strategy: Strategy, day: Day, problem: str) -> StrategyError:
    code = getattr(inspect.unwrap(strategy.decide), "__code__", None)
    place = f"{code.co_filename}, line {code.co_firstlineno}: " if code else ""
    return StrategyError(f"The strategy failed on {day.date}. {place}{problem}.")
