import csv
import json
import shutil
from collections import Counter

import pandas as pd
import pytest

from memtrader import open_run
from memtrader.backtest.verdict import verdict
from tests.datasets import DAYS, news, write_dataset
from tests.hostile import SPELLED_OUT
from tests.models import Scripted, decision

ROWS = [(DAYS[0], 100, 110), (DAYS[1], 120, 132), (DAYS[2], 125, 100)]


def scripted(*actions):
    left = iter(actions)
    return Scripted(lambda _: decision(next(left)))


def test_trades_and_equity_match_a_ledger_kept_by_other_means(tmp_path, backtest):
    data, free = write_dataset(tmp_path / "data", {"ACME": ROWS}), {"backtest.cost_bps": 0, "backtest.cash": 1000}
    run = backtest("ACME", data, backend=scripted("buy", "hold", "sell"), settings=free)
    trades, equity = run.trades_frame(), run.equity_frame()
    assert trades[["side", "position"]].to_numpy().tolist() == [["buy", 1], ["sell", 0]]
    assert [*trades["shares"], *trades["price"], *trades["value"]] == pytest.approx([10, 10, 100, 125, 1000, 1250])
    assert [*equity["agent"], *equity["buy_and_hold"]] == pytest.approx([1100, 1320, 1250, 1100, 1320, 1000])
    assert list(equity["agent_return"]) == pytest.approx([0.1, 0.2, 1250 / 1320 - 1])
    assert list(equity.index) == list(pd.to_datetime(DAYS[:3]))
    assert run.trades_frame({"backtest.cost_bps": 100})["fee"].iloc[0] == pytest.approx(1000 - 1000 / 1.01)


@pytest.mark.slow
def test_the_csv_files_hold_the_frames_and_the_returns_give_the_metrics(eventful):
    equity = pd.read_csv(eventful.path / "equity.csv", index_col="date", parse_dates=True)
    pd.testing.assert_frame_equal(equity, eventful.equity_frame(), check_index_type=False)
    for name, metrics in eventful.results().metrics.items():
        returns = equity[f"{name}_return"]
        assert (1 + returns).prod() - 1 == pytest.approx(metrics.cumulative_return)
        assert returns.mean() / returns.std() * 252**0.5 == pytest.approx(metrics.sharpe_ratio)
    trades = pd.read_csv(eventful.path / "trades.csv", parse_dates=["date"])
    pd.testing.assert_frame_equal(trades, eventful.trades_frame(), check_dtype=False)
    assert len(trades) == eventful.results().metrics["agent"].trades


def test_the_decisions_file_scores_as_the_run_does(cli, eventful):
    scoring = ["--data", eventful.config.run.data, "--set", "backtest.allow_short=true", "--json"]
    scored = json.loads(cli("score", eventful.path / "decisions.csv", *scoring).out)
    expected = eventful.results().to_dict()
    del expected["metrics"]["sentiment"]  # Its labels are in the journal, and not in the file.
    assert (scored["decisions"], scored["metrics"]) == (expected["decisions"], expected["metrics"])


def test_hostile_text_is_no_formula_in_the_file_and_unchanged_in_the_frame(eventful):
    with (eventful.path / "decisions.csv").open(encoding="utf-8", newline="") as file:
        rows = {(row["date"], row["ticker"]): row for row in csv.DictReader(file)}
    assert rows[str(DAYS[4]), "ACME"]["reason"] == f"'{SPELLED_OUT}"
    assert [rows[str(DAYS[7]), "ACME"][key] for key in ("status", "action", "short_memory_index")] == [
        "failed",
        "failed",
        "",
    ]
    assert min(float(row["outcome_return"] or 0) for row in rows.values()) < 0
    assert eventful.decisions_frame()["reason"].str.startswith("=").sum() == 1


def test_the_report_command_needs_only_the_journal_and_names_a_folder_that_it_cannot_write(cli, eventful, tmp_path):
    (tmp_path / "run").mkdir()
    shutil.copy(eventful.path / "journal.sqlite", tmp_path / "run")
    written = json.loads(cli("report", "run", "--out", "elsewhere", "--json").out)
    assert (written["report"], len(written["tables"])) == ("elsewhere/report.html", 4)
    assert (tmp_path / "elsewhere/equity.csv").read_text() == (eventful.path / "equity.csv").read_text()
    refused = cli("report", "run", "--out", "elsewhere/report.html")
    assert (refused.status, "cannot be written to elsewhere/report.html" in refused.err) == (2, True)
    assert open_run("run").decisions() == eventful.decisions()


@pytest.mark.parametrize(
    ("cycle", "says"),
    [
        (
            ["buy", "sell"],
            [
                "points more than",
                "It beat buying and holding by more than luck",
                "29 came right (100%). Always saying buy would have got 52%",
            ],
        ),
        (
            ["sell", "buy"],
            ["points less than", "It trailed buying and holding by more than luck", " 0 came right (0%)"],
        ),
        (["buy", "hold", "sell"], ["could be luck"]),
        (["buy"], ["the same as", "just what buying and holding did"]),
        (["hold"], ["never traded"]),
    ],
)
@pytest.mark.usefixtures("classic")
def test_the_verdict_follows_the_results(tmp_path, backtest, cycle, says):
    rows = [(day, *((100, 102), (102, 100))[n % 2]) for n, day in enumerate(DAYS[:30])]
    # Without news the first two prompts are equal, and the cache would answer the second out of turn.
    data = write_dataset(tmp_path / "data", {"ACME": rows}, {"ACME": [news(f"{DAYS[1]}T12:00Z", "Acme moves")]})
    run = backtest("ACME", data, backend=scripted(*cycle * 30))
    text = " ".join((run.path / "report.html").read_text(encoding="utf-8").split())
    assert [words for words in says if words not in text] == []
    assert "too few" in verdict(run.results({"run.end": DAYS[5]}), Counter())[1]
