"""Whether the agent reads real news. It resumes from the reply cache.

python benchmarks/reading.py negation DATA START END TICKER... [--set KEY=VALUE]...
python benchmarks/reading.py earnings DATA START END [TICKER...] [--set KEY=VALUE]...

`negation` runs the window twice, the second time with every news item negated. It counts the days that have a plainly
good or bad headline about the company. A rule picks those from the headlines alone, before any model is asked.
`earnings` counts the mornings after results on which the prompt has a reported figure. It needs no language model.
"""

import argparse
import json
import re
import shutil
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from memtrader import Reply, open_run, run_backtest
from memtrader.agent.decision import ACTION_KEY, INDEX_KEYS, REASON_KEY
from memtrader.cli.options import parse_settings
from memtrader.fintrust.negation import negated
from memtrader.journal.decisions import action
from memtrader.market.dataset import Dataset
from memtrader.market.exchanges import short_name
from memtrader.text.antonyms import Antonyms

PLAIN = re.compile(
    r"\b(?:beats|misses|upgrade[sd]|downgrade[sd]|surges|soars|jumps|plunges|tumbles|sinks|slumps"
    r"|(?:raises|lowers|cuts) (?:\S+ ){0,3}(?:guidance|outlook|forecast))\b",
    re.IGNORECASE,
)
RESULT = re.compile(r"\b(?:EPS|earnings|revenues?|sales|profits?|net income|loss)\b", re.IGNORECASE)
REPORTED = re.compile(r"\b(?:Q[1-4]|quarter(?:ly)?|results|estimates?)\b", re.IGNORECASE)
VERDICT = re.compile(
    r"\b(?:beats?|miss(?:es|ed|ing)?|tops|reported|reports|posts|rises?|jumps?|falls?|surges?|up|down)\b", re.I
)
NOT_YET = re.compile(r"\b(?:ahead|preview|expect\w*|will|sees|guid\w+|target|stock|shares|before)\b|\?", re.IGNORECASE)
FIGURE = re.compile(r"\$\(?\d[\d,.]*\d|\d[\d.]*%")


class Holder:
    """Stands in for the model where only the prompts matter. It reads every item as neutral."""

    def identity(self):
        return {"model": "holder"}

    def generate(self, requests):
        for request in requests:
            keys = request.schema["properties"]
            decision = {ACTION_KEY: "hold", REASON_KEY: "Hold.", **dict.fromkeys(INDEX_KEYS.values(), -1)}
            yield Reply(json.dumps(decision if ACTION_KEY in keys else dict.fromkeys(keys, "neutral")))


def about(title: str, ticker: str, name: str) -> bool:
    """Whether the company is named among the headline's first words."""
    first = " ".join(title.split()[:4])
    return bool(re.search(rf"\b(?:{re.escape(short_name(name).split()[0])}|{re.escape(ticker)})\b", first))


def days_of(run):
    return (run.decision(line["ticker"], line["date"]) for line in run.decisions())


def negation(data: Path, settings: dict, folder: Path) -> None:
    tickers, antonyms = settings["run.tickers"], Antonyms.load()
    shutil.copytree(data, opposite := folder / "negated", copy_function=shutil.copyfile)
    for path in (opposite / "documents" / f"{ticker}.jsonl" for ticker in tickers):
        rows = [json.loads(line) for line in path.read_text().splitlines()]
        for row in (row for row in rows if row.get("kind", "news") == "news"):
            row.update({key: negated(row[key], antonyms) for key in ("title", "text") if row.get(key)})
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    real, mirrored = (run_backtest(data=d, settings=settings, out=folder / f"on-{d.name}") for d in (data, opposite))
    names, counts = {ticker: Dataset(data).history(ticker).name for ticker in tickers}, Counter()
    for day, other in zip(days_of(real), days_of(mirrored), strict=True):
        titles = [d["title"] for d in day["documents"] if about(d["title"], day["ticker"], names[day["ticker"]])]
        if any(map(PLAIN.search, titles)):
            counts[action(day), action(other)] += 1
    flipped = counts["buy", "sell"] + counts["sell", "buy"]
    print(f"{flipped} of {counts.total()} flipped ({flipped / counts.total():.0%}): {dict(counts)}")


def earnings(data: Path, settings: dict, folder: Path) -> None:
    for preset in ("compact", "full"):
        found = []
        for ticker in settings["run.tickers"] or Dataset(data).tickers:
            chosen = settings | {"run.tickers": [ticker], "agent.preset": preset}
            out, name = folder / f"{preset}-{ticker}", Dataset(data).history(ticker).name
            run_backtest(data=data, settings=chosen, backend=Holder(), out=out)
            last = -100
            for n, day in enumerate(days_of(open_run(out))):
                titles = [d["title"].split(". ")[0] for d in day["documents"] if d["kind"] == "news"]
                results = [t for t in titles if about(t, ticker, name) and RESULT.search(t) and not NOT_YET.search(t)]
                results = [t for t in results if REPORTED.search(t) and VERDICT.search(t)]
                figures = {figure for title in results for figure in FIGURE.findall(title)}
                # One such headline may look back. Several come only with the results themselves.
                if len(results) > 1 and n > last + 20:
                    last = n
                    if figures:
                        found.append(any(figure in day["prompt"] for figure in figures))
                        if not found[-1]:
                            print(f"{preset} misses {ticker} on {day['date']}: {results}")
        print(f"{preset}: {sum(found)} of {len(found)} mornings")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["negation", "earnings"])
    parser.add_argument("data", type=Path)
    parser.add_argument("window", nargs=2)
    parser.add_argument("tickers", nargs="*")
    parser.add_argument("--set", action="append")
    parser.add_argument("--out", type=Path, help="Keep the runs in this new folder.")
    given = parser.parse_args()
    start, end = given.window
    settings = {"run.tickers": given.tickers, "run.start": start, "run.end": end, "run.warmup": 0}
    with TemporaryDirectory() as folder:
        check = negation if given.check == "negation" else earnings
        check(given.data, settings | parse_settings(given.set), given.out or Path(folder))


if __name__ == "__main__":
    main()
