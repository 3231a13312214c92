import json
import shutil
from datetime import UTC, date, datetime, timedelta

import pytest

from memtrader import ConfigError, DataError, resume_run
from memtrader.market.dataset import Dataset
from tests.datasets import DAYS, news, walk, write_dataset
from tests.journals import contents, prompts, query
from tests.models import Scripted, decision

PRICES = {ticker: walk(DAYS[:14], seed) for seed, ticker in enumerate(["ACME", "BOLT", "SPY"])}
NEWS = [news(f"{day}T12:00:00Z", f"Acme opens plant number {n}") for n, day in enumerate(DAYS[:14])]


@pytest.fixture
def data(tmp_path):
    """Writes the dataset as it stood with so many bars, always in the same place."""

    def write(bars, documents=NEWS, ratio=1, settings='benchmark = "SPY"', **rows):
        shutil.rmtree(tmp_path / "data", ignore_errors=True)
        prices = {ticker: rows.get(ticker, every[:bars]) for ticker, every in PRICES.items()}
        scaled = {t: [(d, round(o * ratio, 2), round(c * ratio, 2)) for d, o, c in own] for t, own in prices.items()}
        return write_dataset(tmp_path / "data", scaled, {"ACME": documents}, settings)

    return write


def extend(run, day=None, backend=None):
    return resume_run(run.path, end=day, backend=backend or Scripted())


def without_real_times(run):
    found = contents(run.path)
    return found | {"days": [(*row[:5], *row[6:-2], row[-1]) for row in found["days"]]}


@pytest.mark.slow
def test_a_run_extended_a_day_ahead_of_each_bar_equals_one_run_over_the_whole(data, backtest):
    run = backtest(["ACME", "BOLT"], data(6), warmup=2)
    for bars in range(6, 12):
        data(bars)
        assert [(line["date"], line["ticker"]) for line in extend(run, DAYS[bars]).results().unfilled] == [
            (str(DAYS[bars]), "ACME"),
            (str(DAYS[bars]), "BOLT"),
        ]
    data(12)
    forward, whole = extend(run).results(), backtest(["ACME", "BOLT"], data(12), warmup=2)
    assert without_real_times(run) == without_real_times(whole)
    assert (forward.metrics, forward.unfilled) == (whole.results().metrics, [])


@pytest.mark.slow
def test_a_decision_ahead_is_final_unscored_and_records_when_it_was_really_made(data, backtest):
    run = backtest("ACME", data(5))
    scored, before = run.results(), datetime.now(UTC) - timedelta(seconds=1)
    ahead = extend(run, DAYS[9], Scripted(lambda _: decision("sell", "Made early."))).results()
    (line,) = ahead.unfilled
    assert (line, line["date"], line["made_at"]) == (run.decisions()[-1], str(DAYS[5]), "2025-03-10T13:00:00+00:00")
    assert before <= datetime.fromisoformat(line["recorded_at"]) <= datetime.now(UTC)
    assert (ahead.metrics, ahead.end) == (scored.metrics, DAYS[4])
    assert any("really made after that day's open" in warning for warning in ahead.warnings)
    data(7)
    final = extend(run, DAYS[6]).decisions()
    assert (final[5]["decision"], final[5]["recorded_at"]) == (line["decision"], line["recorded_at"])
    assert [other["recorded_at"] for other in final if other is not final[5]] == [None] * 6


def test_the_day_ahead_may_lie_in_the_next_year(tmp_path, backtest):
    days = [date(2025, 12, 30), date(2025, 12, 31)]
    run = backtest("ACME", write_dataset(tmp_path / "data", {"ACME": walk(days)}))
    assert extend(run, "2026-01-01").results().unfilled == []
    assert extend(run, "2026-01-02").decisions()[-1]["date"] == "2026-01-02"


def test_a_decision_at_the_close_waits_for_its_bar(data, backtest):
    run = backtest("ACME", data(5), protocol="finllm")
    assert extend(run, DAYS[5]).decisions()[-1]["date"] == str(DAYS[4])


@pytest.mark.slow
def test_a_late_document_goes_to_the_next_decision_once_at_its_true_age(data, backtest):
    run = extend(backtest("ACME", data(5)), DAYS[5])
    before = prompts(run.path, "ACME")
    data(8, [news(f"{DAYS[5]}T12:30:00Z", "Acme recalls its engines"), *NEWS])
    run = extend(extend(run, DAYS[6]), DAYS[7])
    assert before.items() <= prompts(run.path, "ACME").items()
    day = run.decision("ACME", DAYS[6])
    assert [(m["age"], m["reserved"]) for m in day["recalled"] if "recalls" in m["text"]] == [(1, True)]
    assert (day["intake"]["late"], len(query(run.path, "SELECT * FROM memories WHERE kind = 'news'"))) == (1, 9)
    assert any("1 document(s) reached the dataset late" in warning for warning in run.results().warnings)


def test_documents_that_are_gone_stay_in_memory_and_are_reported(data, backtest):
    run = backtest("ACME", data(5))
    data(6, NEWS[2:])
    assert any("2 document(s) that the agent has read" in w for w in extend(run, DAYS[5]).results().warnings)


@pytest.mark.slow
def test_rescaled_prices_are_spliced_and_score_like_the_unscaled_ones(data, backtest):
    run = backtest("ACME", data(5), backend=Scripted(lambda _: decision("buy")))
    first = query(run.path, "SELECT * FROM bars")
    for bars, ratio in ((7, 0.985), (9, 0.985), (11, 0.0985)):
        data(bars, ratio=ratio)
        results = extend(run, DAYS[bars], Scripted(lambda _: decision("buy"))).results()
    whole = backtest("ACME", data(11), backend=Scripted(lambda _: decision("buy"))).results()
    for name, metrics in whole.metrics.items():
        assert results.metrics[name].cumulative_return == pytest.approx(metrics.cumulative_return, abs=2e-5)
    assert set(first) < set(query(run.path, "SELECT * FROM bars"))
    assert [w.split()[8] for w in results.warnings if "spliced" in w] == ["0.985,", "0.1,"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"ACME": [(d, o, c + 50 * (d == DAYS[1])) for d, o, c in PRICES["ACME"] if d != DAYS[2]]},
            "close on 2025-03-04",
        ),
        ({"ACME": PRICES["ACME"]}, "now has a bar on 2025-03-05"),
        ({"settings": 'calendar = "24/5"'}, "calendar of ACME has changed"),
    ],
)
def test_other_changes_to_the_past_are_refused_and_change_nothing(data, backtest, change, message):
    gapped = [row for row in PRICES["ACME"] if row[0] != DAYS[2]]
    run = backtest("ACME", data(14, ACME=gapped), end=DAYS[5])
    before = contents(run.path), (run.path / "config.toml").read_text()
    data(14, **{"ACME": gapped} | change)
    with pytest.raises(DataError, match=message):
        extend(run, DAYS[9])
    assert (contents(run.path), (run.path / "config.toml").read_text()) == before


@pytest.mark.slow
def test_a_ticker_or_benchmark_whose_bars_lag_catches_up(data, backtest):
    def by_the_stock_alone(request):
        # While the benchmark lags, prompts and lessons lack the market's return.
        return decision("buy" if "last close, the stock rose" in request.prompt[-1].content else "sell")

    model = Scripted(by_the_stock_alone)
    run = backtest(["ACME", "BOLT"], data(5), backend=model)
    data(8, BOLT=PRICES["BOLT"][:6], SPY=PRICES["SPY"][:5])
    assert [line["ticker"] for line in extend(run, DAYS[8], model).results().unfilled] == ["ACME"]
    data(10)
    metrics = extend(run, DAYS[9], model).results().metrics
    assert metrics == backtest(["ACME", "BOLT"], data(10), backend=model).results().metrics
    assert metrics["agent"].trades > 3


@pytest.mark.slow
def test_a_decision_for_a_day_that_gets_no_bar_fills_on_the_next(data, backtest):
    hold, buy = (Scripted(lambda _, action=action: decision(action)) for action in ("hold", "buy"))
    run = extend(backtest("ACME", data(3), backend=hold, settings={"backtest.cost_bps": 0}), DAYS[3], buy)
    data(5, ACME=[*PRICES["ACME"][:3], PRICES["ACME"][4]])
    results, (_, opening, close) = extend(run, DAYS[4], hold).results(), PRICES["ACME"][4]
    assert results.metrics["agent"].cumulative_return == pytest.approx(close / opening - 1)
    assert any("got no bar" in warning for warning in results.warnings)


def test_older_prices_added_later_do_not_move_the_run_s_first_day(data, backtest):
    run = backtest("ACME", data(9, ACME=PRICES["ACME"][3:9]), start=DAYS[5], warmup=5)
    data(10)
    assert query(extend(run, DAYS[9]).path, "SELECT min(date), max(number) FROM days") == [(str(DAYS[3]), 6)]


def test_an_end_before_the_last_decision_is_refused(data, backtest):
    with pytest.raises(ConfigError, match="decisions are final"):
        extend(backtest("ACME", data(5)), DAYS[2])


def test_the_bar_of_a_day_still_in_progress_is_left_out(tmp_path):
    today = datetime.now(UTC).date()
    days = [today - timedelta(days=back) for back in (2, 1, 0)]
    dataset = Dataset(write_dataset(tmp_path / "data", {"COIN": walk(days)}, settings='calendar = "24/7"'))
    assert [bar.day for bar in dataset.bars("COIN")] == days[:2] or datetime.now(UTC).date() != today


@pytest.mark.slow
def test_the_command_prints_the_coming_day_s_decision(cli, server, data):
    cli("backtest", "ACME", "--data", data(5), "--warmup", 0, "--out", "run", *server.flags)
    server.on_decisions(decision("sell", "The plant is late."))
    assert (
        "ACME, 2025-03-10, which has no price yet: sell. The plant is late."
        in cli("resume", "run", "--end", DAYS[5]).out
    )
    assert json.loads(cli("resume", "run", "--json").out)["unfilled"][0]["date"] == "2025-03-10"
    assert "Really made" in cli("show", "run", "ACME", DAYS[5]).out


@pytest.mark.slow
def test_a_failed_coming_decision_and_days_decided_only_afterwards_are_pointed_out(cli, server, data, time_machine):
    time_machine.move_to(f"{DAYS[5]}T13:10:00Z")
    cli("backtest", "ACME", "--data", data(5), "--warmup", 0, "--out", "run", *server.flags)
    cli("resume", "run", "--end", DAYS[5])
    time_machine.move_to(f"{DAYS[8]}T13:10:00Z")
    data(8)
    server.on_decisions(lambda body: "No." if "number 8" in str(body) else None)
    ran = cli("resume", "run", "--end", DAYS[8])
    assert (ran.status, f"ACME on {DAYS[8]} failed, and that is final" in ran.err) == (1, True)
    assert f"Forward record since {DAYS[5]}: 1 decision(s) made before their open, 2 missed and 1 failed." in ran.out
