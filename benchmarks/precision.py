"""How often two runs that differ only in `llm.dtype` agree, on the days and news that both have.

python benchmarks/precision.py RUN OTHER_RUN
"""

import sys

from memtrader import open_run


def answers(path: str) -> dict[str, dict[tuple[str, ...], str]]:
    run = open_run(path)
    decisions = {(line["ticker"], line["date"]): line["decision"]["investment_decision"] for line in run.decisions()}
    labelled = (memory for memory in run.memories(forgotten=True) if memory["sentiment"])
    return {"decisions": decisions, "labels": {(m["ticker"], m["date"], m["text"]): m["sentiment"] for m in labelled}}


if __name__ == "__main__":
    one, other = map(answers, sys.argv[1:])
    for kind, own in one.items():
        shared = own.keys() & other[kind].keys()
        print(f"{sum(own[key] == other[kind][key] for key in shared)} of {len(shared)} {kind}")
