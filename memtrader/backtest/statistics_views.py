"""Puts a result's statistics into words, for both the terminal and the HTML report."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from memtrader.backtest.conviction import Conviction
from memtrader.backtest.cross_section import CrossSection, Ranking
from memtrader.backtest.scored_run import ScoredRun
from memtrader.backtest.statistics import HIGHEST_COST_BPS, Part, Span, Trials
from memtrader.stats.bootstrap import FEWEST_DAYS, Interval

RANKING_HEADINGS = ["Rank IC", "Gap IC (not tradable)", "Long-short"]
RANKING_MEANINGS = (
    "The rank IC is how well a day's signals put the tickers in the order of their next returns, from -1 to 1. The gap "
    "IC is the same for the move overnight, before the fill: it shows whether the news was understood. Long-short "
    "holds the top fifth against the bottom fifth, after costs."
)
MEMORISATION = {
    "unknown": "The model's training cutoff is unknown (llm.training_cutoff), so it may remember what came next.",
    "before": "The whole window is before the model's training cutoff, {}, so it may remember what came next.",
    "mixed": (
        "The model may remember the days up to its training cutoff, {}, and the intervals include those. For the "
        "later days alone, score the run with --start."
    ),
    "after": "The whole window is after the model's training cutoff, {}.",
}
RELEASED = "The model was released by {}, and its training data ends some time before that."
AROUND_RELEASE = {
    "before": "The whole window is before that date, so it may remember what came next.",
    "mixed": (
        "It may remember the days up to that date, and the intervals include those. For the later days alone, score "
        "the run with --start."
    ),
    "after": "The whole window is after that date.",
}


def subject(results: ScoredRun) -> str:
    return "agent" if results.strategy == "agent" else "strategy"


def correlation(found: Interval | None) -> str:
    return f"{found.estimate:+.3f} ({found.low:+.3f} to {found.high:+.3f})" if found else "n/a"


def ranking_cells(ranking: Ranking | CrossSection, span: Span) -> list[str]:
    """Format the rank IC, gap IC and long-short return as table cells, in the order of `RANKING_HEADINGS`."""
    return [correlation(ranking.rank_ic), correlation(ranking.gap_ic), span.points(ranking.long_short)]


def cross_section_table(results: ScoredRun, section: CrossSection) -> list[list[str]]:
    """Return a row of headings, and then a row of cross-sectional figures for the strategy and for each baseline."""
    rankings: dict[str, Ranking | CrossSection] = {"agent": section, **section.baselines}
    rows = [[results.name_of(name), *ranking_cells(ranking, results.span)] for name, ranking in rankings.items()]
    return [["Across tickers (95%)", *RANKING_HEADINGS], *rows]


def detectable_gap(gaps: Iterable[tuple[Interval | None, Span]]) -> Iterator[str]:
    """Yield a sentence giving the smallest difference in return that all of these comparisons could have detected."""
    if known := [(span.scale * gap.detectable, span.size(gap.detectable)) for gap, span in gaps if gap]:
        yield f"With so few days, a real gap would have to exceed about {max(known)[1]} to stand out reliably."


def cross_section_in_words(section: CrossSection) -> str:
    if not (found := section.rank_ic):
        return f"The signals differed between tickers on {section.dates} date(s), too few for a rank IC."
    figure = f"The rank IC is {correlation(found)}."
    if found.excludes_zero:
        return f"Higher signals went with {'higher' if found.low > 0 else 'lower'} returns, beyond luck. {figure}"
    least = f"With so few days, a real one would have to exceed {found.detectable:.3f} to stand out reliably."
    return f"The signals ranked the tickers no better than luck. {figure} {least}"


def others_in_words(section: CrossSection) -> Iterator[str]:
    """Yield a sentence each on the gap IC and the long-short return, if its confidence interval excludes zero."""
    if (gap := section.gap_ic) and gap.excludes_zero:
        yield f"The signals went {'with' if gap.low > 0 else 'against'} the overnight move, which cannot be traded."
    if (spread := section.long_short) and spread.excludes_zero:
        yield f"After costs, a long-short book {'made' if spread.low > 0 else 'lost'} more than luck would explain."


def decay_in_words(section: CrossSection) -> Iterator[str]:
    if decay := ", ".join(f"{each.estimate:+.3f} over {days}" for days, each in section.decay.items() if each):
        yield f"By trading days held, the rank IC is {decay}."


def detectable_lead(leads: Iterable[Ranking | None]) -> Iterator[str]:
    """Yield a sentence giving the smallest difference in rank IC that these comparisons could have detected."""
    if least := sorted(
        {f"{gap.detectable:.3f}" for lead in leads if lead and (gap := lead.rank_ic) and gap.detectable}
    ):
        size = f"{least[0]} to {least[-1]}" if least[1:] else least[0]
        yield f"With so few days, a real difference in the rank IC would have to exceed {size} to stand out reliably."


def conviction_in_words(found: Conviction) -> str:
    gap = found.difference
    rates = (
        f"Its surer calls were right {found.surer.hit_rate:.0%} of the time and the rest {found.less_sure.hit_rate:.0%}"
    )
    verdict = f"{'better' if gap.low > 0 else 'worse'} beyond luck" if gap.excludes_zero else "which could be luck"
    return f"{rates}, {verdict} (a gap of {100 * gap.low:+.0f} to {100 * gap.high:+.0f} points)."


def conviction_table(found: Conviction) -> list[list[str]]:
    """Return a row of headings, and then a row for each band of conviction, the surest first."""
    rows = [["Conviction", "Calls", "Right"]]
    for band in reversed(found.bands):
        ends = dict.fromkeys(map(_percent, (band.lowest, band.highest)))
        rows.append([" to ".join(ends), f"{band.calls:,}", f"{band.hit_rate:.0%}"])
    return rows


def _percent(conviction: float) -> str:
    """Format a conviction with more decimals the nearer it is to 1, where a large model's probabilities crowd."""
    decimals = min(6, max(1, math.ceil(-math.log10(1 - conviction)) - 1)) if conviction < 1 else 0
    return f"{round(100 * conviction, decimals):.8g}%"


class StatisticRow(NamedTuple):
    label: str
    figure: str
    meaning: str
    has_interval: bool = False


def statistics_rows(results: ScoredRun) -> Iterator[StatisticRow]:
    found = results.statistics
    if ratio := found.sharpe_ratio:
        yield _estimate("Sharpe ratio", ratio, _ratio(ratio), "Return for each unit of risk.")
    if ratio := found.sharpe_gap:
        meaning = "Whether it earned more or less for its risk than holding did."
        yield _estimate("Sharpe ratio less buy-and-hold's", ratio, _ratio(ratio), meaning)
    if gap := found.return_gap:
        meaning = "It adds up the daily gaps, so it differs from the gap in compounded returns."
        yield _estimate("Return less buy-and-hold's", gap, results.span.points(gap), meaning)
    if random := found.random_policies:
        beat = f"beat {random.beaten:.0%} of {random.policies:,} random traders (median {random.median_return:+.1%})"
        verdict = (
            "Few of them did as well as this run."
            if random.beaten >= 0.95
            else "Few of them did as badly as this run."
            if random.beaten <= 0.05
            else "This run's timing does not stand out among them."
        )
        meaning = f"Each holds as much as this run on average, and a coin decides when it holds more. {verdict}"
        yield StatisticRow("Random timing, same exposure", beat, meaning)
    yield from _against_the_market(results)


def _against_the_market(results: ScoredRun) -> Iterator[StatisticRow]:
    found, names = results.statistics, {"buy_and_hold": "buy-and-hold", "benchmark": results.benchmark, "cash": "cash"}
    if betas := [(beta, names[name]) for name, beta in found.beta.items() if beta is not None]:
        meaning = "The account tended to move {:+.2f}% when {} rose 1%.".format(*betas[-1])
        yield StatisticRow("Beta", ", ".join(f"{beta:.2f} to {name}" for beta, name in betas), meaning)
    if alpha := found.alpha:
        meaning = f"The return that following {results.benchmark} does not explain."
        yield _estimate(f"Alpha against {results.benchmark}", alpha, results.span.points(alpha), meaning)
    for name, cost in found.break_even_bps.items():
        words, meaning = (
            "none, even if trading were free",
            f"Trading costs are not what keeps it from beating {names[name]}.",
        )
        if _is_tie(results, name):
            words, meaning = "none, as the two are level", f"It returned the same as {names[name]}."
        if cost is not None:
            fate = "remains" if cost >= HIGHEST_COST_BPS else "vanishes"
            words = f"{fate} if a trade costs {cost:,.{cost < 10:d}f} basis points"
            meaning = f"It is ahead of {names[name]} while a trade costs under {cost / 100:.2f}% of its value."
        yield StatisticRow(f"Lead over {names[name]}", words, meaning)


def _is_tie(results: ScoredRun, name: str) -> bool:
    """Whether the strategy's return equals that of `cash` or `buy_and_hold`, as far as the printed figures show."""
    own = results.backtrader_metrics["agent"]
    if name == "cash":
        return not own.trades or (abs(own.cumulative_return) < 5e-5 and not results.returns.interest)
    return abs(own.cumulative_return - results.backtrader_metrics[name].cumulative_return) < 5e-5


def _estimate(label: str, found: Interval, figure: str, meaning: str) -> StatisticRow:
    return StatisticRow(label, figure, f"{meaning} {_against_zero(found)}", has_interval=True)


def _ratio(ratio: Interval) -> str:
    return f"{ratio.estimate:.2f} ({ratio.low:.2f} to {ratio.high:.2f})"


def _against_zero(found: Interval) -> str:
    if not found.excludes_zero:
        return "The interval includes zero, so it could be luck."
    return f"The whole interval is {'above' if found.low > 0 else 'below'} zero, which luck seldom gives."


def detection(results: ScoredRun) -> str:
    """Say whether the gap to buy-and-hold could be luck, and if so, how large a gap this window could detect."""
    days = "One trading day is" if results.days == 1 else f"{results.days:,} trading days are"
    if len(results.returns.days) < FEWEST_DAYS:
        return f"{days} too few to tell skill from luck, or for the Sharpe ratio to mean anything."
    if not (gap := results.statistics.return_gap):
        return "Day by day, it did just what buying and holding did."
    if gap.high < 0:
        return "It trailed buying and holding by more than luck would explain."
    if gap.low > 0:
        return "It beat buying and holding by more than luck would explain, unless it is the best of many tries."
    return (
        f"That gap could be luck. With {results.days:,} trading days, a real gap would have to exceed about "
        f"{results.span.size(gap.detectable)} to stand out reliably."
    )


def luck_in_words(results: ScoredRun) -> Iterator[str]:
    """Say whether the lead over buy-and-hold could be luck, allowing for the other trials in the user's ledger."""
    trials, gap = results.statistics.trials, results.statistics.return_gap
    if not trials or trials.count == 1 or not gap or gap.low <= 0:
        yield detection(results)
    if trials and trials.count > 1:
        yield trials_in_words(trials, results.span)


def trials_in_words(trials: Trials, span: Span) -> str:
    where = "on these days or on other parts of this run" if trials.on_other_days else "on these days"
    elsewhere = f", {trials.on_other_tickers:,} of them on other tickers" if trials.on_other_tickers else ""
    sentences = [f"You have tried {trials.count:,} variants {where}{elsewhere} (see: memtrader trials)."]
    if (lead := trials.lead) and lead.estimate > 0:
        left = f"leaves {span.signed(lead.left).removeprefix('+')}" if lead.left > 0 else "leaves no lead"
        fate = "The lead is still more than luck would explain." if lead.beats_luck else "The lead could be luck."
        sentences.append(
            f"Added up day by day, this one leads buying and holding by {span.size(lead.estimate)}. Luck alone would "
            f"give the best of them about {span.signed(lead.luck).removeprefix('+')}, which {left}. {fate}"
        )
    elif lead:
        sentences.append("Added up day by day, this one has no lead over buying and holding.")
    if (ratio := trials.sharpe_ratio) and round(ratio.luck, 2):
        sentences.append(f"Picking the best of them adds about {ratio.luck:.2f} to a Sharpe ratio by luck alone.")
    return " ".join(sentences)


def memorisation(results: ScoredRun) -> Iterator[str]:
    found = results.statistics
    if found.memorisation == "unknown" and found.is_cutoff_tested:
        knows = f"knowledge up to {found.training_cutoff}, its last month" if found.training_cutoff else "no knowledge"
        yield f"The memorisation test found {knows}, so it cannot tell the model's training cutoff."
    elif found.cutoff_source == "release":
        yield f"{RELEASED.format(found.training_cutoff)} {AROUND_RELEASE[found.memorisation]}"
    elif words := MEMORISATION.get(found.memorisation):
        source = " by the memorisation test (the true one may be later)" if found.is_cutoff_tested else ""
        yield words.format(f"{found.training_cutoff}{source}")


def parts(results: ScoredRun) -> list[Part]:
    years = results.statistics.years
    return [*(years if len(years) > 1 else ()), *results.statistics.around_cutoff]


def part_cells(part: "Part") -> list[str]:
    """Format each strategy's return in a subperiod as a table cell, with its Sharpe ratio in brackets."""
    ratios = ("n/a" if ratio is None else f"{ratio:.2f}" for ratio in part.sharpe_ratio.values())
    return [f"{total:+.1%} ({ratio})" for total, ratio in zip(part.cumulative_return.values(), ratios, strict=True)]
