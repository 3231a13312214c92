"""Explains each metric in a plain sentence that uses the run's own figures."""

from memtrader.backtest.metrics import Metrics

BY_FINLLM = {
    "cumulative_return": "The sum of the daily log returns, with no costs. So it differs from the account's return.",
    "annual_return": "That sum, scaled to a year.",
}
UNDEFINED = {
    "win_rate": "No round trip has been closed.",
    "profit_factor": "No closed round trip lost, so there is nothing to divide by.",
}


def meanings(metrics: Metrics, cash: float, is_finllm: bool = False) -> dict[str, str]:
    values = {name: value or 0 for name, value in vars(metrics).items()}
    sentences = {
        "cumulative_return": "{cash:,.0f} at the start became {final:,.0f}, after costs and with gains compounded.",
        "annual_return": "At this pace, compounded, a year would return {annual_return:+.1%}.",
        "sharpe_ratio": "It earned {sharpe_ratio:.2f} for each unit of volatility. Stock indexes average about 0.4.",
        "sortino_ratio": "It earned {sortino_ratio:.2f} for each unit of risk, where only losing days count as risk.",
        "calmar_ratio": "A year's return is {calmar_ratio:.2f} times its deepest fall.",
        "daily_volatility": "About two days in three moved the account by less than {daily_volatility:.2%}.",
        "annualized_volatility": "Days like these would swing a year's return by about {annualized_volatility:.0%}.",
        "max_drawdown": "At its worst close, the account was {max_drawdown:.1%} below an earlier peak.",
        "exposure": "On an average day, {exposure:.0%} of it was in positions, long or short.",
        "turnover": "Its trades add up to {turnover:.1f} times the account's average size.",
        "trades": "It made {trades:,} fill(s). A round trip takes one at each end, and more if it is resized.",
        "round_trips": "It opened and closed {round_trips:,} position(s). Those still open are not counted.",
        "win_rate": "{win_rate:.0%} of the closed round trips made money after costs. A right call may still lose.",
        "profit_factor": "The winning round trips made {profit_factor:.2f} for each 1 that the losing ones lost.",
        "costs_paid": "Fees and borrowing for shorts took {costs_paid:,.2f}, or {share:.2%} of the starting cash.",
    } | (BY_FINLLM if is_finllm else {})
    more = {"cash": cash, "final": cash * (1 + metrics.cumulative_return), "share": metrics.costs_paid / cash}
    return {
        name: UNDEFINED.get(name, "The account moved too little, or on too few days, for this figure.")
        if getattr(metrics, name) is None
        else sentence.format(**values, **more)
        for name, sentence in sentences.items()
    }
