"""A result's statistics in words, for the terminal and the page alike."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from memtrader.backtest.results import Results
    from memtrader.backtest.statistics import Part
    from memtrader.stats.bootstrap import Interval

MEMORISATION = {
    "unknown": "The model's training cutoff is unknown (llm.training_cutoff), so it may remember what came next.",
    "before": "The whole window is before the model's training cutoff, {}, so it may remember what came next.",
    "mixed": (
        "The model may remember the days up to its training cutoff, {}, and the intervals include those. For the "
        "later days alone, score the run with --start."
    ),
    "after": "The whole window is after the model's training cutoff, {}.",
}


def subject(results: "Results") -> str:
    return "agent" if results.strategy == "agent" else "strategy"


def points(gap: "Interval | None") -> str:
    return f"{100 * gap.estimate:+,.0f} ({100 * gap.low:+,.0f} to {100 * gap.high:+,.0f})" if gap else "n/a"


def statistics_rows(results: "Results") -> Iterator[tuple[str, str]]:
    from memtrader.backtest.statistics import HIGHEST_COST_BPS

    found = results.statistics
    for label, ratio in (("Sharpe ratio", found.sharpe_ratio), ("Sharpe ratio less buy-and-hold's", found.sharpe_gap)):
        if ratio:
            yield label, f"{ratio.estimate:.2f} ({ratio.low:.2f} to {ratio.high:.2f})"
    if found.return_gap:
        yield "Return less buy-and-hold's", f"{points(found.return_gap)} points a year"
    if random := found.random_policies:
        beat = f"beat {random.beaten:.0%} of {random.policies}"
        yield "Random timing, same exposure", f"{beat}, whose median is {random.median_return:+.1%}"
    names = {"buy_and_hold": "buy-and-hold", "benchmark": results.benchmark, "cash": "cash"}
    if betas := [f"{beta:.2f} to {names[name]}" for name, beta in found.beta.items() if beta is not None]:
        yield "Beta", ", ".join(betas)
    for name, cost in found.break_even_bps.items():
        words = "none, even at no cost"
        if cost is not None:
            words = (
                f"{'remains' if cost >= HIGHEST_COST_BPS else 'gone'} at {cost:,.{cost < 10:d}f} basis points a trade"
            )
        yield f"Lead over {names[name]}", words


def detection(results: "Results") -> str:
    """What a window of this length can and cannot show."""
    from memtrader.stats.bootstrap import FEWEST_DAYS

    days = "One trading day is" if results.days == 1 else f"{results.days} trading days are"
    if len(results.returns.days) < FEWEST_DAYS:
        return (
            f"{days} too few to tell skill from luck, or for the annual figures and the Sharpe ratio to mean anything."
        )
    if not (gap := results.statistics.return_gap):
        return "Day by day, it did just what buying and holding did."
    lead = f"{100 * gap.detectable:,.0f} points a year"
    can = f"{days} enough to detect a lead over buy-and-hold of about {lead}, but not a smaller one"
    if not gap.excludes_zero:
        return f"{can}. Luck alone can give a gap like this one."
    return f"{can}. Luck alone seldom gives a gap like this one, but it means less if other settings were tried."


def memorisation(results: "Results") -> Iterator[str]:
    if words := MEMORISATION.get(results.statistics.memorisation):
        yield words.format(results.statistics.training_cutoff)


def parts(results: "Results") -> list["Part"]:
    years = results.statistics.years
    return [*(years if len(years) > 1 else ()), *results.statistics.around_cutoff]


def part_cells(part: "Part") -> list[str]:
    """The return, with the Sharpe ratio after it."""
    ratios = ("n/a" if ratio is None else f"{ratio:.2f}" for ratio in part.sharpe_ratio.values())
    return [f"{total:+.1%} ({ratio})" for total, ratio in zip(part.cumulative_return.values(), ratios, strict=True)]
