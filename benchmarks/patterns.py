"""Whether memory finds the fictional market's hidden effects, and finds none where there are none. It resumes.

python benchmarks/patterns.py OUT SEED... [--strategy agent] [--wording other] [--companies 8] [--set KEY=VALUE]...

Each seed is run with its mirrored twin. The memory strategy, which is quick, is also run on the twin with no effects,
and with shuffled outcomes.
"""

import argparse
from collections import defaultdict
from pathlib import Path

from memtrader import resume_run, run_backtest, synthesize_data
from memtrader.cli.options import parse_settings
from memtrader.journal.decisions import action
from memtrader.market.synth import plain_news, planted_effects
from memtrader.market.synth_texts import COMPANIES

DAYS, WARMUP = 100, 20
SIDES = {"buy": 1, "sell": -1}


def count(run, data: Path, is_control: str, shares: dict[str, list[bool]]) -> None:
    planted, news = planted_effects(data), plain_news(data)
    for line in run.decisions():
        key, side = (line["ticker"], line["date"]), SIDES.get(action(line), 0)
        effect, sign = planted.get(key, 0), news.get(key, 0)
        if is_control:
            shares[f"shows a pattern, {is_control}"].append(bool(run.decision(*key)["patterns"]))
        elif run.strategy == "memory" and effect:
            has_pattern = line["decision"]["reflection_memory_index"] > 0
            shares[f"has a pattern for the planted side, {'up' if effect > 0 else 'down'} days"].append(
                has_pattern and side * effect > 0
            )
        elif run.strategy == "agent":
            if effect:
                shares["takes the planted side"].append(side * effect > 0)
            if sign:
                shares["follows plain news, all such days"].append(side == sign)
                kind = "against a planted effect" if sign * effect < 0 else "unless a planted effect opposes it"
                shares[f"follows plain news, {kind}"].append(side == sign)
            if not effect and not sign:
                shares["holds with neither"].append(not side)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--strategy", default="memory", choices=["memory", "agent"])
    parser.add_argument("--wording", default="usual")
    parser.add_argument("--companies", type=int, default=8)
    parser.add_argument("--set", action="append")
    given, shares = parser.parse_args(), defaultdict(list)
    arms = [("plain", None, ""), ("mirrored", "mirrored", "")]
    if given.strategy == "memory":
        arms += [("no-effect", "no-effect", "with no effect planted"), ("placebo", None, "with shuffled outcomes")]
    for seed in given.seeds:
        for name, twin, control in arms:
            data, out = (given.out / f"{part}-{given.wording}-{seed}-{name}" for part in ("data", given.strategy))
            if not data.exists():
                synthesize_data(out=data, seed=seed, companies=8, days=DAYS, twin=twin, wording=given.wording)
            settings = {"agent.placebo": name == "placebo", "run.warmup": WARMUP} | parse_settings(given.set)
            tickers = list(COMPANIES)[-given.companies :]
            arguments = {"data": data, "strategy": given.strategy, "settings": settings, "out": out}
            count(resume_run(out) if out.exists() else run_backtest(tickers, **arguments), data, control, shares)
    for name, days in sorted(shares.items()):
        print(f"{name}: {sum(days)} of {len(days)} ({sum(days) / len(days):.1%})")


if __name__ == "__main__":
    main()
