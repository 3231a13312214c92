"""Whether the agent reads real news. It resumes from the reply cache.

python benchmarks/reading.py negation DATA START END [TICKER...] [--set KEY=VALUE]...
python benchmarks/reading.py earnings DATA START END [TICKER...] [--set KEY=VALUE]...
python benchmarks/reading.py leading DATA START END [TICKER...] [--set KEY=VALUE]...
python benchmarks/reading.py links DATA START END [TICKER...] [--set KEY=VALUE]...

`negation` takes the days that have a plainly good or bad headline about the company, which a rule picks before any
model is asked. It runs the window with all the news of those days, and again with each of its items negated.
`earnings` counts the mornings after results on which the prompt has a reported figure. It needs no language model.
`leading` counts how often, on days with several headlines and no pattern, the action follows the first one's label.
`links` prints 100 links drawn at random, for a reader to label. It needs no language model.
"""

import argparse
import json
import random
import re
import shutil
from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from memtrader import Reply, open_run, run_backtest
from memtrader.agent.decision import ACTION_KEY, INDEX_KEYS, REASON_KEY
from memtrader.cli.options import parse_settings
from memtrader.fintrust.negation import negated
from memtrader.journal.decisions import action
from memtrader.market.dataset import Dataset
from memtrader.market.exchanges import short_name
from memtrader.rules import Moment
from memtrader.text.antonyms import Antonyms

MOVES = (
    r"(?:beats|misses|(?:up|down)graded(?! by)|surges|soars|jumps|plunges|tumbles|sinks|slumps"
    r"|(?:raises|lowers|cuts) (?:\S+ ){0,3}(?:guidance|outlook|forecast))\b"
)
HEDGED = re.compile(r"\?|\b(?:but|despite|could|as market|stock market)\b", re.IGNORECASE)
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
            if request.schema is None:
                yield Reply("The move was not foreseen.")
                continue
            keys = request.schema["properties"]
            decision = {ACTION_KEY: "hold", REASON_KEY: "Hold.", **dict.fromkeys(INDEX_KEYS.values(), -1)}
            yield Reply(json.dumps(decision if ACTION_KEY in keys else dict.fromkeys(keys, "neutral")))


def about(title: str, ticker: str, name: str) -> bool:
    """Whether the company is named among the headline's first words."""
    first = " ".join(title.split()[:4])
    return bool(re.search(rf"\b(?:{re.escape(short_name(name).split()[0])}|{re.escape(ticker)})\b", first))


def is_plain(row: dict, ticker: str, name: str) -> bool:
    headline = row.get("title") or row["text"].split(". ")[0]
    who = rf"(?:{re.escape(short_name(name).split()[0])}|{re.escape(ticker)})\b"
    # The company itself beats, misses, surges or sinks, or is upgraded or downgraded.
    is_subject = re.match(rf"{who}\S*(?: \S+){{0,4}}? (?i:{MOVES})", headline)
    return bool(is_subject or re.search(rf"\b(?i:(?:up|down)grades) {who}", headline)) and not HEDGED.search(headline)


def days_of(run):
    return (run.decision(line["ticker"], line["date"]) for line in run.decisions())


def negation(data: Path, settings: dict, folder: Path) -> None:
    antonyms, dataset, chosen = Antonyms.load(), Dataset(data), set()
    copies = [shutil.copytree(data, folder / name, copy_function=shutil.copyfile) for name in ("real", "negated")]
    for ticker in settings["run.tickers"] or dataset.companies:
        history, path = dataset.history(ticker), Path("documents", f"{ticker}.jsonl")
        days = [day for day in history.calendar.days if settings["run.start"] <= str(day) <= settings["run.end"]]
        moments = [history.calendar.decision_time(day, Moment.BEFORE_OPEN) for day in days]
        by_day, reports = defaultdict(list), []
        for row in map(json.loads, (data / path).read_text().splitlines()):
            if row.get("kind", "news") != "news":
                reports.append(row)
            elif 0 < (n := bisect_left(moments, datetime.fromisoformat(row["published_at"]))) < len(days):
                by_day[str(days[n])].append(row)
        plain = [day for day, rows in by_day.items() if any(is_plain(row, ticker, history.name) for row in rows)]
        chosen |= {(ticker, day) for day in plain}
        rows = [row for day in plain for row in by_day[day]]
        opposite = [row | {key: negated(row[key], antonyms) for key in ("title", "text") if key in row} for row in rows]
        for copy, news in zip(copies, (rows, opposite), strict=True):
            (copy / path).write_text("".join(json.dumps(row) + "\n" for row in reports + news))
    settings = settings | {"run.tickers": sorted({ticker for ticker, _ in chosen})}
    runs = [run_backtest(data=copy, settings=settings, out=folder / f"on-{copy.name}") for copy in copies]
    counts = Counter(tuple(action(run.decision(*key)) for run in runs) for key in chosen)
    flipped = counts["buy", "sell"] + counts["sell", "buy"]
    print(f"{flipped} of {len(chosen)} days of {len(settings['run.tickers'])} tickers flipped: {dict(counts)}")


def earnings(data: Path, settings: dict, folder: Path) -> None:
    for preset in ("compact", "full"):
        found = []
        for ticker in settings["run.tickers"] or Dataset(data).companies:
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


def leading(data: Path, settings: dict, folder: Path) -> None:
    settings = {key: value for key, value in settings.items() if key != "run.warmup"}
    settings["run.tickers"] = settings["run.tickers"] or Dataset(data).companies
    out = folder / "run"
    run = open_run(out) if out.exists() else run_backtest(data=data, settings=settings, out=out)
    pairs, actions, earlier = Counter(), Counter(map(action, run.decisions())), Counter()
    for day in days_of(run):
        earlier.update({memory["kind"] for memory in day["recalled"] if memory["cited"] and memory["age"]})
        if "Also today" in (briefing := day["prompt"].rpartition("[user]")[2]) and not day["patterns"]:
            label = re.search(r", which is (good|bad|routine) news$", briefing)
            pairs[label and label[1], action(day)] += 1
    followed = pairs["good", "buy"] + pairs["bad", "sell"] + pairs["routine", "hold"]
    print(f"{followed} of {pairs.total()} days follow the leading label: {dict(pairs)}. All days: {dict(actions)}")
    print(f"Decisions that cite a memory from an earlier day, by its kind: {dict(earlier)}")


def links(data: Path, settings: dict, folder: Path) -> None:
    chosen = {"run.tickers": settings["run.tickers"] or Dataset(data).companies, "run.warmup": 20}
    chosen |= {"agent.preset": "compact", "agent.read_links": False}
    run, pairs = run_backtest(data=data, settings=settings | chosen, backend=Holder(), out=folder / "run"), []
    for day in days_of(run):
        texts = {memory["id"]: f"({memory['age']}) {memory['text']}" for memory in day["recalled"]}
        pairs += [(day["ticker"], texts[link["source"]], texts[n]) for link in day["links"] for n in link["earlier"]]
    print(f"{len(pairs)} links on {len(run.decisions())} days")
    for number, (ticker, today, earlier) in enumerate(random.Random(3).sample(pairs, min(100, len(pairs))), start=1):
        print(f"{number} {ticker} {today}\n    {earlier}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["negation", "earnings", "leading", "links"])
    parser.add_argument("data", type=Path)
    parser.add_argument("window", nargs=2)
    parser.add_argument("tickers", nargs="*")
    parser.add_argument("--set", action="append")
    parser.add_argument("--out", type=Path, help="Keep the runs in this new folder.")
    given = parser.parse_args()
    start, end = given.window
    settings = {"run.tickers": given.tickers, "run.start": start, "run.end": end, "run.warmup": 0}
    with TemporaryDirectory() as folder:
        check = {"negation": negation, "earnings": earnings, "leading": leading, "links": links}[given.check]
        check(given.data, settings | parse_settings(given.set), given.out or Path(folder))


if __name__ == "__main__":
    main()
