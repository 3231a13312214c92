"""Whether memory finds the fictional market's hidden effects, pooled over mirrored pairs. It resumes.

python benchmarks/planted.py OUT [SEED...]
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from memtrader import open_run, run_ablation
from memtrader.backtest.statistics_views import points
from memtrader.market.synth import synthesize
from memtrader.stats.bootstrap import yearly_gap

DAYS = 100
ARMS = {None: ["no_reflection", "placebo"], "mirrored": ["no_reflection", "placebo"], "no-effect": ["today_only"]}


def main() -> None:
    out, seeds = Path(sys.argv[1]), list(map(int, sys.argv[2:] or [7, 8]))
    sides: dict[str, Counter[str]] = defaultdict(Counter)
    returns: dict[tuple[bool, str], list[np.ndarray]] = defaultdict(list)
    for seed in seeds:
        for twin, arms in ARMS.items():
            name = f"{seed}-{twin or 'plain'}"
            if not (data := out / "data" / name).exists():
                synthesize(data, seed, companies=1, days=DAYS, twin=twin)
            for arm in run_ablation(settings={"run.tickers": "VELQ", "run.data": data}, arms=arms, out=out / name).arms:
                daily = open_run(out / name / arm.name).results().returns.of
                returns[twin != "no-effect", arm.name].append(daily["agent"])
                if arm.name == "full":
                    returns[twin != "no-effect", "buy_and_hold"].append(daily["buy_and_hold"])
                if arm.planted:
                    sides[arm.name].update(vars(arm.planted), scored=sum(arm.decisions.values()))
                    print(name, arm.name, arm.planted)
    for arm, n in sides.items():
        of_calls = f"{n['right'] / (n['right'] + n['wrong']):.1%} of its buys and sells"
        print(
            f"{arm}: {n['scored']} days, {n['right']} of {n['days']} planted ({n['right'] / n['days']:.1%}), {of_calls}"
        )
    # The markets share their dates, and twins their noise, so the mean of each date is one observation.
    means = {key: np.mean(series, axis=0) for key, series in returns.items()}
    for (has_effects, arm), series in means.items():
        if arm != "full":
            others = sum(key[0] == has_effects for key in means) - 1
            lead = points(yearly_gap(means[has_effects, "full"], series, 252, others))
            print(f"{'With' if has_effects else 'Without'} effects, full memory leads {arm} by {lead} points a year")


if __name__ == "__main__":
    main()
