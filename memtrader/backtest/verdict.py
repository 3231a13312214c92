"""Writes the verdict on a run: a few plain sentences that claim no more than its statistics support."""

import math
from collections import Counter
from collections.abc import Iterator

from memtrader.backtest.scored_run import ScoredRun
from memtrader.backtest.statistics_views import cross_section_in_words, detection, memorisation, subject
from memtrader.rules import Protocol

# Two standard errors, which chance alone exceeds about one time in twenty.
NOTABLE = 2.0


def verdict(results: ScoredRun, calls: Counter[tuple[bool, bool]]) -> list[str]:
    """Return the sentences of a run's verdict, headline first.

    `calls` counts the decisions that were judged right or wrong, keyed by (the call was right, the stock rose).
    """
    return [
        _headline(results),
        detection(results),
        *_ranking(results),
        *_tickers(results),
        _risk(results),
        *_calls(calls),
        *_failures(results),
        *_terms(results),
        *memorisation(results),
    ]


def short_verdict(results: ScoredRun) -> list[str]:
    return [_headline(results), detection(results), *_ranking(results), *_failures(results), *_terms(results)]


def _ranking(results: ScoredRun) -> Iterator[str]:
    if section := results.statistics.cross_section:
        yield cross_section_in_words(section)


def _headline(results: ScoredRun) -> str:
    agent, held = (results.metrics[name].cumulative_return for name in ("agent", "buy_and_hold"))
    basis = "by the FinLLM formulas" if results.metrics_basis == "finllm" else "after costs"
    # The gap is taken between the rounded figures, so that the numbers in the sentence add up.
    gap = abs(round(agent * 100, 1) - round(held * 100, 1))
    beside = f"{gap:.1f} points {'more' if agent > held else 'less'} than" if gap >= 0.05 else "the same as"
    if not results.metrics["agent"].trades:
        return f"The {subject(results)} never traded. Buying and holding returned {held:+.1%}."
    return f"The {subject(results)} returned {agent:+.1%} {basis}, {beside} buying and holding ({held:+.1%})."


def _tickers(results: ScoredRun) -> Iterator[str]:
    """Yield a sentence on the best and worst tickers, since one ticker may explain a portfolio's whole result."""
    leads = {
        t: 100 * (m["agent"].cumulative_return - m["buy_and_hold"].cumulative_return)
        for t, m in results.tickers.items()
    }
    if len(leads) > 1 and results.is_pooled:
        worst, *_, best = sorted((parts := results.contributions), key=parts.__getitem__)
        yield f"The tickers' contributions range from {parts[best]:+.1%} for {best} to {parts[worst]:+.1%} for {worst}."
    elif len(leads) > 1:
        worst, *_, best = sorted(leads, key=leads.__getitem__)
        yield (
            f"It beat holding on {sum(lead >= 0.05 for lead in leads.values())} of {len(leads)} tickers, and the gap "
            f"ranges from {leads[best]:+.0f} points on {best} to {leads[worst]:+.0f} on {worst}."
        )


def _risk(results: ScoredRun) -> str:
    agent, held = results.metrics["agent"], results.metrics["buy_and_hold"]
    is_mean = results.is_pooled or len(results.tickers) > 1
    exposure = "had {:.0%} invested on average" if is_mean else "was in the market {:.0%} of the time"
    return (
        f"The {subject(results)} {exposure.format(agent.exposure)}, and its deepest fall was "
        f"{agent.max_drawdown:.1%}, against {held.max_drawdown:.1%} for buying and holding."
    )


def _calls(calls: Counter[tuple[bool, bool]]) -> Iterator[str]:
    if count := calls.total():
        right, rose = calls[True, True] + calls[True, False], calls[True, True] + calls[False, True]
        spread = NOTABLE * 0.5 / math.sqrt(count)
        coin = f", and a coin usually {0.5 - spread:.0%} to {0.5 + spread:.0%}" if count >= 10 else ""
        yield (
            f"Of its {count:,} settled calls, {right:,} came right ({right / count:.0%}). Always saying "
            f"buy would have got {rose / count:.0%}{coin}."
        )


def _terms(results: ScoredRun) -> Iterator[str]:
    if results.metrics_basis == "finllm":
        account = results.backtrader_metrics["agent"].cumulative_return
        yield (
            "The FinLLM rules trade at the very close that it has just seen, and their formulas add up log "
            f"returns with no costs. The account in the charts returned {account:+.1%}."
        )


def _failures(results: ScoredRun) -> Iterator[str]:
    if failed := results.decisions["failed"]:
        effect = "stayed out of the market" if results.protocol is Protocol.FINLLM else "kept its position"
        yield f"{failed:,} of its {sum(results.decisions.values()):,} decisions failed. Each time it {effect}."
