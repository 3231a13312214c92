"""The page of an evaluation on earnings calls: box plots, and one call's replay."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from memtrader.earnings_rl import evaluation_views as call_results
from memtrader.files import replace_file
from memtrader.report.page.templates import template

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


def write_evaluation(found: dict[str, Any], first_second: datetime, closes: Sequence[float], folder: Path) -> Path:
    """`closes` are those of each second of the replayed call."""

    def offset(moment: str) -> float:
        return (datetime.fromisoformat(moment) - first_second).total_seconds()

    returns = {name: np.ravel(own["returns"]) for name, own in call_results.strategies(found).items()}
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
        results=call_results,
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
