"""A rule: be long while the fast moving average is above the slow one."""

import memtrader


class Crossover:
    def __init__(self, fast: int = 10, slow: int = 30) -> None:
        self.fast, self.slow = fast, slow

    def decide(self, day: memtrader.Day) -> dict[str, memtrader.Signal]:
        signals = {}
        for ticker in day.tickers:
            closes = day.bars(ticker)["close"]
            if len(closes) >= self.slow:
                gap = closes.tail(self.fast).mean() / closes.tail(self.slow).mean() - 1
                reason = f"The fast average is {gap:+.1%} from the slow one."
                signals[ticker] = memtrader.Signal("buy" if gap > 0 else "sell", reason=reason)
        return signals
