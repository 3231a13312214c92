"""The functions that a notebook uses."""

import asyncio
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

import memtrader
from memtrader import ConfigError, DataError
from tests.datasets import DAYS, stored_documents, stored_prices, walk
from tests.hostile import HOSTILE
from tests.models import Scripted

BARS = pd.DataFrame(walk(DAYS[:25]), columns=["date", "open", "close"])
INDEXED = BARS.set_index(pd.DatetimeIndex(BARS.date).rename(None)).drop(columns="date")


@pytest.mark.slow
def test_the_notebook_goes_from_frames_to_a_plot_with_a_bar_and_no_error():
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = {kind: value for output in outputs for kind, value in output.get("data", {}).items()}
    assert shown["application/vnd.plotly.v1+json"]["data"][0]["name"] == "Strategy (CautiousTrend)"
    assert any("The audit passed." in str(output) for output in outputs)
    assert "180/180" in "".join(output.get("text", "") for output in outputs)
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []


@pytest.mark.slow
def test_fetching_and_a_served_model_work_inside_a_running_event_loop(publishers, server):
    publishers.filings = [("4", "2020-01-02", "")]

    async def cell():
        data = memtrader.fetch_data("AAPL", start="2025-03-03", end="2025-03-07", out="data")
        settings = {"llm.model": "openai:scripted", "llm.base_url": server.url}
        return memtrader.run_backtest("AAPL", data=data, warmup=0, settings=settings).results()

    assert asyncio.run(cell()).days == 5


@pytest.mark.parametrize(
    "prices",
    [
        {"acme": BARS},
        {"ACME": INDEXED},
        {"ACME": INDEXED.tz_localize("America/New_York").rename(columns=str.title)},
        BARS.assign(ticker="ACME")[::-1],
        BARS.assign(ticker="ACME").set_index(["ticker", "date"]),
        pd.concat({"ACME": INDEXED.rename_axis("Date")}, axis=1, names=["Ticker", "Price"]).swaplevel(axis=1),
    ],
    ids=["by ticker", "indexed", "zoned", "long", "two indexes", "yfinance"],
)
def test_frames_in_the_usual_shapes_make_the_same_dataset(prices):
    memtrader.make_dataset(prices, out="data")
    assert [tuple(map(float, line.split(",")[1:5:3])) for line in stored_prices()] == [
        row[1:] for row in walk(DAYS[:25])
    ]
    assert stored_prices()[0].startswith(str(DAYS[0]))


def test_a_wide_frame_of_closes_has_a_column_for_each_ticker():
    closes = pd.DataFrame({"ACME": INDEXED.close, "BOLT": INDEXED.open[3:]})
    added = memtrader.make_dataset(closes, out="data").tickers
    assert (added["ACME"].bars, added["BOLT"].bars) == (25, 22)


def test_documents_keep_their_instants_and_their_text():
    titles = ['Société "Acme", up\n5%', "None", HOSTILE]
    times = pd.to_datetime(["2025-03-04 18:41", "2025-03-05 07:02", "2025-03-06 07:03"]).tz_localize("Asia/Tokyo")
    memtrader.make_dataset(
        {"ACME": BARS}, pd.DataFrame({"title": titles, "text": "More."}, times), ticker="ACME", out="data"
    )
    assert [pd.Timestamp(document["published_at"]) for document in stored_documents()] == list(times)
    assert stored_documents()[0]["title"] == titles[0]


@pytest.mark.parametrize(
    ("prices", "error", "message"),
    [
        ({"ACME": BARS.assign(close=-1)}, DataError, r"^prices\['ACME'\], line 2: a price must be above zero"),
        ({"ACME": BARS.drop(columns="date")}, DataError, "no column for a date"),
        ({"ACME": [1, 2]}, ConfigError, "should be a DataFrame"),
        ({"not one": BARS}, ConfigError, "not a ticker"),
        (BARS, DataError, "ticker"),
    ],
)
def test_a_frame_that_cannot_be_used_is_named_and_nothing_is_written(prices, error, message):
    with pytest.raises(error, match=message):
        memtrader.make_dataset(prices, out="data")
    assert not Path("data").exists()


def test_a_frame_of_decisions_fills_at_the_next_open():
    data = memtrader.make_dataset({"ACME": BARS}, out="data")
    decisions = pd.DataFrame({"action": ["buy", "sell"]}, pd.to_datetime([DAYS[2], DAYS[9]]))
    results = memtrader.score_decisions(decisions, data=data, end=DAYS[20], settings={"backtest.cost_bps": 0})
    gain = BARS.open[10] / BARS.open[3] - 1
    assert results.metrics["agent"].cumulative_return == pytest.approx(gain)
    assert results.plot().data[0].y[-1] == pytest.approx(gain)
    assert min(results.plot().data[1].y) == pytest.approx(-results.metrics["agent"].max_drawdown)


@pytest.mark.slow
def test_results_read_as_their_commands_print_them_and_outside_text_stays_text(market, backtest):
    runs = [backtest("VELQ", market, end="2024-01-05", out=name) for name in ("<b>one", "two")]
    window = {"run.tickers": "VELQ", "run.data": market, "run.end": "2024-01-05", "run.warmup": 0}
    ablation = memtrader.run_ablation(settings=window, arms=["placebo"], backend=Scripted())
    shown = {
        "Cumulative return": runs[0].results(),
        "They disagree on 0": memtrader.compare_runs(*runs),
        "The audit passed.": memtrader.audit_run(runs[0].path, days=1),
        "Trading days": memtrader.check_data(market),
        "would take about": memtrader.estimate_backtest(settings=window, backend=Scripted()),
        "Reachable": memtrader.check_models(backend=Scripted()),
        "Without it": memtrader.explain_decision(runs[0].path, "VELQ", "2024-01-05", backend=Scripted()),
        "Placebo outcomes": ablation,
    }
    for words, result in shown.items():
        assert words in repr(result)
        assert (words in result._repr_html_(), "<b>" in result._repr_html_()) == (True, False)
    assert "&lt;b&gt;one" in runs[0]._repr_html_()
    assert [curve.name for curve in ablation.plot().data[::2]] == ["Full memory", "Placebo outcomes"]
