"""An evaluation of policies on earnings calls, in the terminal, and as a page with box plots and a replay."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from rich.console import RenderableType

from memtrader.files import replace_file
from memtrader.report.page.templates import template
from memtrader.terminal import between, figures_table, printable

Found = Mapping[str, Any]
BASELINES = {"sentiment": "Static sentiment", "buy_and_hold": "Buy and hold", "random": "Random"}
HEADINGS = ["", "Mean return", "Before costs", "Least", "Greatest", "Sharpe", "Drawdown", "Trades"]
NOTES = (
    "Figures are per call. The 95% intervals are over the calls, and the Sharpe ratio is the mean return over its "
    "standard deviation between calls."
)
FEW_CALLS = 20
PAGE = "evaluation.html"


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def over(cls, values: Sequence[float]) -> "Axis":
        room = (max(values) - min(values)) / 25 or abs(values[0]) / 100 or 0.01
        return cls(min(values) - room, max(values) + room)

    def at(self, value: float) -> float:
        """In percent of its length."""
        return round(100 * (value - self.low) / (self.high - self.low), 3)

    def ticks(self, steps: Sequence[float] = ()) -> list[float]:
        size = 10 ** math.floor(math.log10((self.high - self.low) / 6))
        fitting = (step for step in (*steps, size, 2 * size, 5 * size) if (self.high - self.low) / step <= 6)
        step = next(fitting, 10 * size)
        return [round(n * step, 9) for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def results_view(found: Found, page: Path) -> Iterator[RenderableType]:
    yield printable(overview(found))
    if label := estimates_label(found):
        yield label
    yield figures_table(HEADINGS, list(rows(found)))
    yield NOTES
    yield from map(printable, verdict(found))
    yield printable(f"The box plots, and the replay of {found['replay']['call']}, are in {page}.")


def write_evaluation(found: Found, first_second: datetime, closes: Sequence[float], folder: Path) -> Path:
    """`closes` are those of each second of the replayed call."""

    def offset(moment: str) -> float:
        return (datetime.fromisoformat(moment) - first_second).total_seconds()

    returns = {name: np.ravel(own["returns"]) for name, own in strategies(found).items()}
    boxes = {name: (np.percentile(own, [0, 25, 50, 75, 100]).tolist(), own.tolist()) for name, own in returns.items()}
    steps = found["replay"]["steps"]
    times, prices = Axis(-1, len(closes)), Axis.over([*closes, *(step["price"] for step in steps)])
    changes = [n for n in range(len(closes)) if n in (0, len(closes) - 1) or closes[n] != closes[n - 1]]
    line = f"M0 {100 - prices.at(closes[0])}" + "".join(
        f"H{times.at(n)}V{100 - prices.at(closes[n]):g}" for n in changes
    )
    marks = [
        step
        | {"x": times.at(offset(step["fills_at"])), "y": 100 - prices.at(step["price"])}
        | {"trades": step["position"] != before}
        for step, before in zip(steps, [0, *(step["position"] for step in steps)], strict=False)
    ]
    start = first_second.timestamp()
    clock = Axis(start + times.low, start + times.high)
    clock_ticks = {
        f"{first_second + timedelta(seconds=tick - start):%H:%M:%S}".removesuffix(":00"): clock.at(tick)
        for tick in clock.ticks((10, 30, 60, 300, 600, 900, 1800, 3600, 7200))
    }
    page = template(Path(__file__).with_name("calls.html.j2")).render(
        found=found,
        label=estimates_label(found),
        overview=overview(found),
        verdict=verdict(found),
        headings=HEADINGS,
        rows=rows(found),
        notes=NOTES,
        boxes=boxes,
        scale=Axis.over([0, *np.concatenate(list(returns.values())).tolist()]),
        prices=prices,
        line=line,
        marks=marks,
        clock=clock_ticks,
    )
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(folder / PAGE, page)
    replace_file(folder / "evaluation.json", json.dumps(found, indent=1) + "\n")
    return folder / PAGE


def strategies(found: Found) -> dict[str, Found]:
    baselines = {BASELINES[name]: own for name, own in found["baselines"].items()}
    return {own["name"]: own for own in found["policies"]} | baselines


def overview(found: Found) -> str:
    calls, model = found["calls"], found["sentiment_model"]
    span, sold = " to ".join(dict.fromkeys([calls[0], calls[-1]])), "short" if found["allow_short"] else "flat"
    return (
        f"{len(calls)} call(s) later than any that was learned from, {span}."
        + (f" {found['earlier_calls']} earlier one(s) are left out." if found["earlier_calls"] else "")
        + f" Each trade costs {found['cost_bps']:g} basis points, and a sell goes {sold}."
        + (f" Sentiment is by {model}." if model else "")
    )


def estimated_times(share: float) -> str:
    amount = f"{share:.0%}" if share >= 0.01 else "under 1%"
    return f"ESTIMATED TIMES: {amount} of the sentences have no time of their own."


def estimates_label(found: Found) -> str | None:
    if share := found["estimated_share"]:
        return f"{estimated_times(share)} Every figure rests on estimates, with a margin of {found['margin']:g} s."
    return "ESTIMATED TIMES: a policy learned from sentences with no time." if found["trained_on_estimates"] else None


def rows(found: Found) -> Iterator[list[str]]:
    for name, own in strategies(found).items():
        means = list(map(fmean, own["returns"]))
        seeds = f"\n{len(means)} seeds, {between([min(means), max(means)], '+.2%')}" if own.get("seeds", ())[1:] else ""
        yield [
            name + seeds,
            _ranged(own["mean_return"]),
            _ranged(own["before_costs"]),
            f"{own['least_return']:+.2%}",
            f"{own['greatest_return']:+.2%}",
            "n/a" if own["sharpe_ratio"] is None else f"{own['sharpe_ratio']:.2f}",
            f"{own['mean_drawdown']:.2%}",
            f"{own['trades']:.0f}",
        ]


def verdict(found: Found) -> Iterator[str]:
    policies = found["policies"]
    if len(found["calls"]) < 2:
        yield "One call gives no interval, and tells nothing about skill."
        return
    tests = {"staying out": {own["name"]: own["mean_return"] for own in policies}} | {
        BASELINES[name].lower(): {own["name"]: own["leads"][name] for own in policies} for name in found["baselines"]
    }
    for other, leads in tests.items():
        yield f"Ahead of {other} by more than luck: {_which({name: lead['low'] > 0 for name, lead in leads.items()})}."
    random = found["baselines"]["random"]
    if random["mean_return"]["high"] < 0:
        yield f"Random pays for {random['trades']:.0f} trades a call, so trading less is enough to beat it."
    if idle := [own["name"] for own in policies if not own["trades"]]:
        yield f"Never traded: {'; '.join(idle)}."
    if len(found["calls"]) < FEW_CALLS:
        yield f"{len(found['calls'])} calls can show only a large edge."
    if len(policies) > 1:
        yield f"Among {len(policies)} policies, one is more likely to pass by luck."


def _which(passed: Mapping[str, bool]) -> str:
    """By the shorter of the two lists."""
    ahead, others = ([name for name in passed if passed[name] is wanted] for wanted in (True, False))
    if len(ahead) > max(1, len(others)):
        return f"all but {'; '.join(others)}" if others else "all"
    return "; ".join(ahead) or "none"


def _ranged(figure: Found) -> str:
    bounds = "" if figure["low"] is None else f"\n({between([figure['low'], figure['high']], '+.2%')})"
    return f"{figure['value']:+.2%}{bounds}"
