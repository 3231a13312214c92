"""The groups of `memtrader mistakes`, on runs whose right answers are known."""

import json
import random
import shlex
import sys
from datetime import date
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import pandas as pd
import pytest
from scipy.stats import ttest_1samp

from memtrader import Reply, Signal, mistakes, run_backtest
from memtrader.analysis.mistakes.news import Company, read_news
from memtrader.journal.judged import Headline
from tests.datasets import DAYS, news, walk, write_dataset
from tests.models import Scripted, decision
from tests.strategies import Buyer

PRICES = {ticker: walk(DAYS[:130], seed) for seed, ticker in enumerate(["ACME", "BOLT"])}
MOVES = {
    (ticker, day): later / opening - 1
    for ticker, rows in PRICES.items()
    for (day, opening, _), (_, later, _) in pairwise(rows)
}
DOWNGRADED = DAYS[3:125:4]
ACME = Company("ACME", "Acme Inc.", ())


class FooledByDowngrades:
    """Tosses a coin, except that it takes the wrong side whenever a broker downgrades the stock."""

    def decide(self, day):
        signals = {}
        for ticker in day.tickers:
            rng = random.Random(f"{ticker}{day.date}")
            action = rng.choice(["buy", "sell", "hold"])
            if any("downgrades" in document.title for document in day.documents(ticker)):
                action = "sell" if MOVES[ticker, day.date] > 0 else "buy"
            signals[ticker] = Signal(action, rng.choice([0.6, 0.9]), reason=f"Toss of {day.date}.")
        return signals


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    stories = [news(f"{day}T11:00:00Z", f"Broker {n} downgrades Acme") for n, day in enumerate(DOWNGRADED)]
    stories += [news(f"{DAYS[n]}T21:05:00Z", f"Acme Q{n // 60 + 1} earnings beat estimates") for n in (20, 84)]
    return write_dataset(tmp_path_factory.mktemp("mistakes") / "data", PRICES, {"ACME": stories})


def run_of(data, strategy, tickers=("ACME", "BOLT"), **settings):
    return run_backtest(list(tickers), data=data, strategy=strategy, warmup=0, settings=settings)


def by_name(found):
    return {group.name: group for group in found.groups}


def test_a_planted_weakness_comes_first_with_its_worst_days(data, cli):
    run = run_of(data, FooledByDowngrades, **{"backtest.allow_short": True})
    printed = json.loads(cli("mistakes", run.path, "--json").out)
    first, losses = printed["groups"][0], sorted((-abs(MOVES["ACME", day]), str(day)) for day in DOWNGRADED)
    assert (first["by"], first["name"], first["count"], first["differs"]) == ("news", "analysts' ratings", 31, True)
    assert first["earned"]["estimate"] == pytest.approx(fmean(loss for loss, _ in losses))
    assert [(day["earned"], day["date"]) for day in first["worst"]] == [(pytest.approx(x), d) for x, d in losses[:3]]
    assert (first["worst"][0]["reason"], first["worst"][0]["reflection"]) == (f"Toss of {losses[0][1]}.", None)
    assert printed == json.loads(json.dumps(mistakes(run).to_dict()))
    assert {group["by"] for group in printed["groups"]} == {
        "news",
        "after_results",
        "conviction",
        "action",
        "ticker",
        "month",
    }
    text = cli("mistakes", run.path).out
    assert text.startswith("1 group did worse")
    assert text.index("Kind of news: analysts' ratings") < text.index(f"ACME, {losses[0][1]}.") < text.index("Month")
    assert "Month (5 of 7)" in text
    assert cli("mistakes", run.path, "--full").out.count("\nMonth: 2025-") == 7


@pytest.mark.parametrize("settings", [{}, {"agent.horizon": 5}, {"run.schedule": "weekly"}, {"run.protocol": "finllm"}])
def test_counts_and_earnings_are_those_of_the_log(data, settings):
    run = run_of(data, FooledByDowngrades, **settings)
    lines = [line for line in run.decisions() if line["outcome"] and line["outcome"]["earned"] is not None]
    belongs = {
        "BOLT": lambda line: line["ticker"] == "BOLT",
        "2025-05": lambda line: line["date"].startswith("2025-05"),
        "hold": lambda line: line["decision"]["investment_decision"] == "hold",
        "90%": lambda line: line["signal"]["conviction"] == 0.9 and line["decision"]["investment_decision"] != "hold",
    }
    groups = by_name(found := mistakes(run))
    assert found.overall.count == len(lines)
    for name, test in belongs.items():
        earned = [line["outcome"]["earned"] for line in lines if test(line)]
        assert (groups[name].count, groups[name].earned.estimate) == (len(earned), pytest.approx(fmean(earned)))


def test_a_copy_of_a_ticker_adds_no_certainty_and_nothing_is_named():
    twins = write_dataset(Path("twins"), {"ACME": PRICES["ACME"], "COPY": PRICES["ACME"]})
    found = mistakes(run_of(twins, Buyer, ["ACME", "COPY"]))
    moves = [move for (ticker, _), move in MOVES.items() if ticker == "ACME"]
    april = [move for (ticker, day), move in MOVES.items() if ticker == "ACME" and day.month == 4]
    group = by_name(found)["2025-04"]
    assert (group.count, group.earned.low, group.earned.high) == pytest.approx(
        (2 * len(april), *ttest_1samp(april, 0).confidence_interval())
    )
    assert group.gap == pytest.approx(fmean(april) - (sum(moves) - sum(april)) / (len(moves) - len(april)))
    assert found.verdict == "No group differs from the other decisions beyond luck, allowing for the 6 groups tested."
    assert {group.by for group in found.groups} == {"action", "ticker", "month"}
    # September has three outcomes.
    assert (by_name(found)["2025-09"].earned.low, by_name(found)["2025-09"].p_value) == (None, None)


def test_a_rising_market_does_not_make_sells_a_mistake():
    rising = {t: [(day, o * 1.02**n, c * 1.02**n) for n, (day, o, c) in enumerate(rows)] for t, rows in PRICES.items()}
    found = mistakes(run_of(write_dataset(Path("up"), rising), FooledByDowngrades, **{"backtest.allow_short": True}))
    buys, sells = by_name(found)["buy"], by_name(found)["sell"]
    assert sells.earned.high < 0 < buys.earned.low
    assert sells.p_value > 0.05
    assert found.differing == []


@pytest.mark.slow
def test_the_agents_worst_day_has_its_reflections_and_failures_are_in_no_group(backtest):
    review = "I took a routine order for a sign of strength."

    class Reviewer(Scripted):
        def generate(self, requests):
            for request in requests:
                yield from [Reply(review)] if "misjudge" in request.text else super().generate([request])

    def decide(request):
        cited = max(request.schema["properties"]["short_memory_index"]["enum"])
        return "No answer." if "number 9" in request.text and "number 10" not in request.text else decision(short=cited)

    prices = [(day, *[(100 + n % 2) * (0.88 if n > 25 else 1)] * 2) for n, day in enumerate(DAYS[:29])]
    stories = [news(f"{day}T11:00:00Z", f"Acme wins order number {n}") for n, day in enumerate(DAYS[:29])]
    data = write_dataset(Path("data"), {"ACME": prices}, {"ACME": stories})
    run = backtest("ACME", data, backend=Reviewer(decide), settings={"agent.post_mortems": True})
    cited, failed = by_name(mistakes(run))["short"], run.decisions(failed=True)
    worst, shown = cited.worst[0], run.decision("ACME", DAYS[25])
    assert (cited.by, cited.count) == ("layer", 28 - len(failed))
    assert failed
    assert (worst.date, worst.move) == (str(DAYS[25]), pytest.approx(88 / 101 - 1))
    assert (worst.reflection, worst.post_mortem) == (shown["reflection"], review)
    assert "fell 12.9%" in worst.reflection


def test_a_programs_decisions_are_grouped_too(data):
    program = shlex.join([sys.executable, str(Path(__file__).parents[1] / "programs/program.py"), ""])
    found = mistakes(run_backtest("ACME", data=data, strategy=f"exec:{program}", warmup=0, end=DAYS[4]))
    assert by_name(found)["analysts' ratings"].earned.estimate == pytest.approx(MOVES["ACME", DAYS[3]])
    assert found.verdict.startswith("No group can be told from luck, because none can be tested.")


def test_a_files_row_is_judged_from_its_fill_to_the_next_rows(data, cli):
    rows = [(DAYS[0], "add"), (DAYS[5], "short"), (DAYS[7], "cover")]
    table = pd.DataFrame(rows, columns=["date", "call"])
    table.to_csv("calls.csv", index=False)
    flags = ["--data", data, "--ticker", "ACME", "--column", "action=call", "--word", "add=buy", "--json"]
    printed = json.loads(cli("mistakes", "calls.csv", *flags, "--end", DAYS[8]).out)
    opens = [opening for _, opening, _ in PRICES["ACME"]]
    earned = {group["name"]: group["earned"]["estimate"] for group in printed["groups"] if group["by"] == "action"}
    assert earned == pytest.approx({"buy": opens[6] / opens[1] - 1, "sell": 1 - opens[8] / opens[6]})
    reading = {"data": data, "ticker": "ACME", "columns": {"action": "call"}, "words": {"add": "buy"}}
    early = mistakes(table, made_at="before-open", **reading)
    assert by_name(early)["buy"].earned.estimate == pytest.approx(opens[5] / opens[0] - 1)


def test_what_cannot_be_reviewed_is_refused_with_its_cause(data, cli):
    run = run_backtest("ACME", data=data, strategy=Buyer, warmup=0, end=DAYS[0])
    Path("calls.csv").write_text(f"date,action\n{DAYS[0]},buy\n")
    refusals = {
        (run.path,): "has no decision whose outcome is known",
        (run.path, "--ticker", "ACME"): "are for a file of decisions",
        ("nowhere",): "nowhere does not exist",
        ("calls.csv",): "Pass --data DIR",
        ("calls.csv", "--data", data, "--ticker", "ACME"): "The file has no decision whose outcome is known",
    }
    for arguments, cause in refusals.items():
        done = cli("mistakes", *arguments)
        assert (done.status, cause in " ".join(done.err.split())) == (2, True), done.err
    assert "No decision has an outcome yet." in (run.path / "report.html").read_text(encoding="utf-8")


def headlines(*titles, days_apart=1):
    days = (date.fromordinal(DAYS[0].toordinal() + n * days_apart) for n in range(len(titles)))
    return [Headline(day, "news", title) for day, title in zip(days, titles, strict=True)]


def test_a_headline_has_one_kind_and_counts_only_if_it_names_the_company():
    kinds = {
        "Broker upgrades Acme before earnings": "analysts' ratings",
        "3 dividend stocks like Acme": "opinions and round-ups",
        "Acme sued over its brakes": "courts and regulators",
        "Acme recalls 4,000 engines": "recalls and disruptions",
        "Acme repaints its lobby": "other company news",
        "Bolt recalls 4,000 engines": "only news of others",
    }
    assert list(read_news(ACME, headlines(*kinds)).kinds.values()) == [{kind} for kind in kinds.values()]
    unnamed = read_news(ACME, headlines("Regulator opens a probe"))
    assert list(unnamed.kinds.values()) == [{"courts and regulators"}]


def test_only_the_first_report_of_the_companys_own_results_marks_a_morning():
    titles = headlines(
        "Will Acme beat estimates again?",
        "Acme reports Q1 earnings Tuesday",
        "Bolt Q1 earnings beat estimates, lifting Acme",
        "Acme Q1 EPS $1.10 misses $1.20 estimate",
        "Acme Q1 earnings lag estimates",
        days_apart=2,
    )
    filings = [Headline(day, "quarterly_report", "Item 2") for day in (DAYS[20], DAYS[70])]
    assert read_news(ACME, titles + filings).after_results == {titles[3].day, DAYS[70]}
