"""What a run's results say, in plain words, and no more than they can."""

import math
from collections.abc import Iterator, Sequence

from memtrader.backtest.results import Results
from memtrader.rules import Protocol
from memtrader.runs.days import Line
from memtrader.runs.frames import equity_frame

FEWEST_DAYS = 20
# Two standard errors, which chance alone exceeds about one time in twenty.
NOTABLE = 2.0


def verdict(results: Results, lines: Sequence[Line]) -> list[str]:
    """The first sentence is the headline."""
    return [_headline(results), _luck(results), _risk(results), *_calls(lines), *_failures(results)]


def _headline(results: Results) -> str:
    agent, held = (results.metrics[name].cumulative_return for name in ("agent", "buy_and_hold"))
    basis = "by the FinLLM formulas" if results.metrics_basis == "finllm" else "after costs"
    gap = abs(round(agent * 100, 1) - round(held * 100, 1))  # Of the figures as they are shown, so that they add up.
    beside = f"{gap:.1f} points {'more' if agent > held else 'less'} than" if gap >= 0.05 else "the same as"
    if not results.metrics["agent"].trades:
        return f"The agent never traded. Buying and holding returned {held:+.1%}."
    return f"The agent returned {agent:+.1%} {basis}, {beside} buying and holding ({held:+.1%})."


def _luck(results: Results) -> str:
    if results.days < FEWEST_DAYS:
        return f"{results.days} trading day{' is' if results.days == 1 else 's are'} too few to tell skill from luck."
    equity = equity_frame(results)
    gaps = (equity["agent_return"] - equity["buy_and_hold_return"]).dropna()
    error = float(gaps.std()) / math.sqrt(len(gaps))
    if not error > 1e-12:
        return "Day by day, it did just what buying and holding did."
    size = abs(float(gaps.mean())) / error
    if size < NOTABLE:
        return f"Over {results.days} trading days, luck alone can give such a gap ({size:.1f} standard errors)."
    return (
        f"The daily gap is {size:.1f} standard errors, which luck alone seldom gives. It is still one window, and it "
        "means less if other settings were tried, or if the model was trained on these dates."
    )


def _risk(results: Results) -> str:
    agent, held = results.metrics["agent"], results.metrics["buy_and_hold"]
    return (
        f"The agent was in the market {agent.exposure:.0%} of the time, and its deepest fall was "
        f"{agent.max_drawdown:.1%}, against {held.max_drawdown:.1%} for buying and holding."
    )


def _calls(lines: Sequence[Line]) -> Iterator[str]:
    if judged := [
        line["outcome"]["right"] for line in lines if line["outcome"] and line["outcome"]["right"] is not None
    ]:
        spread = NOTABLE * 0.5 / math.sqrt(len(judged))
        coin = f" A coin would usually get {0.5 - spread:.0%} to {0.5 + spread:.0%}." if len(judged) >= 10 else ""
        right = f"{sum(judged)} came right ({sum(judged) / len(judged):.0%})"
        yield f"Of its {len(judged)} settled buy and sell calls, {right}.{coin}"


def _failures(results: Results) -> Iterator[str]:
    if failed := results.decisions["failed"]:
        effect = "stayed out of the market" if results.protocol is Protocol.FINLLM else "kept its position"
        yield f"{failed} of its {sum(results.decisions.values())} decisions failed. On those days it {effect}."
