from pathlib import Path

import pandas as pd
import pytest

from memtrader import DataError, audit_run, check_data, replay_run, resume_run, score_decisions
from tests.datasets import DAYS, news, walk, write_dataset
from tests.journals import contents, prompts
from tests.models import Scripted, decision

SPANS = f"ticker,from,to\nACME,,\nbolt,{DAYS[3]},{DAYS[6]}\nBOLT,{DAYS[11]},\n"
INSIDE = [*DAYS[3:7], *DAYS[11:15]]


@pytest.fixture
def data():
    documents = {"BOLT": [news(f"{day}T12:00:00Z", f"Bolt wins order number {n}00") for n, day in enumerate(DAYS[:15])]}
    folder = write_dataset(Path("data"), {"ACME": walk(DAYS[:15]), "BOLT": walk(DAYS[:15], 1)}, documents)
    (folder / "universe.csv").write_text(SPANS)
    return folder


def buyer():
    return Scripted(lambda _: decision("buy"))


def trades(results, book):
    return [(trade.day, trade.position) for trade in results.sleeves[book]["BOLT"].trades]


@pytest.mark.parametrize("settings", [{}, {"portfolio.sizing": "equal", "run.schedule": "weekly"}])
def test_a_ticker_is_held_only_inside_its_spans(data, backtest, settings):
    results = backtest(["ACME", "BOLT"], data, backend=buyer(), settings=settings).results()
    for book in ("agent", "buy_and_hold"):
        assert trades(results, book) == [(DAYS[3], 1), (DAYS[6], 0), (DAYS[11], 1)]
    assert results.sleeves["agent"]["BOLT"].trades[1].price == walk(DAYS[:15], 1)[6][2]
    assert results.metrics["agent"].cumulative_return == pytest.approx(results.growth("agent")[DAYS[14]] - 1)


def test_one_pot_keeps_no_cash_for_a_ticker_that_has_not_joined(data, backtest):
    run = backtest(["ACME", "BOLT"], data, backend=buyer(), settings={"portfolio.sizing": "equal"})
    assert run.decisions("ACME")[0]["weight"] == pytest.approx(1)


@pytest.mark.slow
def test_no_model_is_asked_outside_the_spans_and_news_from_then_does_not_pile_up(data, backtest):
    run = backtest(["ACME", "BOLT"], data)
    asked = prompts(run.path, "BOLT")
    assert list(asked) == list(map(str, INSIDE))
    assert ("number 1100" in asked[str(DAYS[11])], "number 1000" in asked[str(DAYS[11])]) == (True, False)
    assert (audit_run(run.path, days=2).passed, replay_run(run.path).same) == (True, True)
    stopped = backtest(["ACME", "BOLT"], data, end=DAYS[8])
    assert contents(resume_run(stopped.path, end=DAYS[14], backend=Scripted()).path) == contents(run.path)


@pytest.mark.parametrize("protocol", ["realistic", "finllm"])
def test_a_scored_file_obeys_it_too(data, protocol):
    table = pd.DataFrame({"date": DAYS[:15], "ticker": "BOLT", "action": "buy"})
    results = score_decisions(table, data=data, made_at="before-open", protocol=protocol)
    assert trades(results, "agent") == [(DAYS[3], 1), (DAYS[6], 0), (DAYS[11], 1)]
    assert "BOLT: 7 decision(s) lie outside its spans" in " ".join(results.warnings)
    assert "1 member(s) of universe.csv in this window are not among the tickers, first ACME" in " ".join(
        results.warnings
    )
    if protocol == "finllm":
        closes = [row[2] for row in walk(DAYS[:15], 1)]
        growth = 2.718281828459045 ** results.metrics["buy_and_hold"].cumulative_return
        assert growth == pytest.approx(closes[6] / closes[3] * closes[14] / closes[11])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("ticker,from,to\nACME,2025-04-01,2025-03-01\n", "line 2: the span ends on 2025-03-01"),
        ("ticker,from,to\nACME,soon,\n", "line 2: 'soon' is not a date"),
        ("ticker,weight\nACME,1\n", "no columns named ticker, from and to"),
    ],
)
def test_a_faulty_file_is_named(data, backtest, text, problem):
    (data / "universe.csv").write_text(text)
    with pytest.raises(DataError, match=problem):
        backtest("ACME", data)
    assert "unreadable" in [finding.problem for finding in check_data(data).findings]
