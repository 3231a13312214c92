import json
from datetime import time

import pytest
from playwright.sync_api import expect

from memtrader import Signal, open_run
from memtrader.report.files import write_files
from tests.datasets import DAYS
from tests.hostile import HOSTILE
from tests.models import Scripted, decision
from tests.mornings import LATE, LiveRun, Script, closing, opening

BETWEEN = time(10)
"""A time in UTC after London's open and before New York's."""


@pytest.fixture
def live(time_machine):
    return lambda signals, *more, **named: LiveRun(time_machine, *more, strategy=Script(signals), **named)


def timings(run, ticker="ACME"):
    return [line["timing"] for line in run.decisions(ticker)]


def test_a_plain_backtest_has_no_forward_record(live):
    run = open_run(live({}).path)
    assert (run.results().to_dict()["forward"], timings(run)) == (None, ["backtest"] * 3)


@pytest.mark.parametrize(("at", "timing"), [(time(14, 29), "forward"), (time(14, 30), "backtest")])
def test_a_decision_counts_only_if_it_was_recorded_before_the_open(live, at, timing):
    results = (run := live({}).morning(4, at)).results()
    assert (timings(run)[-1], bool(results.forward)) == (timing, timing == "forward")
    assert any("after that day's open" in warning for warning in results.warnings) == (timing == "backtest")


def test_the_record_starts_in_cash_with_the_runs_positions_apart_from_the_backtested_days(live):
    run = live({2: {"ACME": "buy"}, 5: {"ACME": "sell"}}, settings={"agent.horizon": 1})
    assert run.morning(4).results().forward.returns is None
    run.morning(5)
    run.morning(6)
    forward = run.morning(7).results().forward
    assert (forward.first_day, forward.decisions) == (str(DAYS[4]), {"forward": 4, "missed": 0, "failed": 0})
    assert (forward.right, forward.judged, forward.is_too_short, forward.returns.days) == (1, 2, True, 3)
    assert forward.returns.agent == pytest.approx(opening(5) / opening(4) - 1)
    assert forward.returns.buy_and_hold == pytest.approx(closing(6) / opening(4) - 1)
    assert (forward.backtested.end, forward.backtested.days) == (str(DAYS[3]), 3)
    assert forward.backtested.agent == pytest.approx(closing(3) / opening(2) - 1)
    assert forward.backtested.buy_and_hold == pytest.approx(closing(3) / opening(1) - 1)


def test_a_missed_buy_earns_nothing_until_the_next_valid_forward_decision(live):
    run = live({5: {"ACME": "buy"}, 7: {"ACME": Signal("failed", reason="no reply")}})
    run.morning(4)
    run.morning(6, LATE)
    run.morning(7)
    run.morning(8)
    found = run.morning(9)
    assert timings(found) == [*["backtest"] * 3, "forward", "missed", "missed", "forward", "forward", "forward"]
    results = found.results()
    assert results.forward.decisions == {"forward": 3, "missed": 2, "failed": 1}
    assert results.forward.returns.agent == pytest.approx(closing(8) / opening(8) - 1)
    assert results.metrics["agent"].cumulative_return == pytest.approx(closing(8) / opening(5) - 1)
    assert found.results({"run.end": DAYS[6]}).forward.returns.agent == 0
    assert found.results({"run.end": DAYS[3]}).forward is None


@pytest.mark.parametrize("settings", [{}, {"portfolio.sizing": "equal"}])
def test_a_market_joins_the_record_at_its_own_first_forward_open(live, settings):
    run = live({1: {"ACME": "buy", "VOD.L": "buy"}}, ("ACME", "VOD.L"), settings)
    run.morning(4, BETWEEN)
    forward = (found := run.morning(5, BETWEEN)).results().forward
    assert (timings(found, "VOD.L")[-2:], forward.always_late) == (["backtest", "missed"], ["VOD.L"])
    assert [forward.returns.agent, forward.returns.buy_and_hold] == pytest.approx(
        [(closing(4) / opening(4) - 1) / 2] * 2
    )
    run.morning(6)
    forward = run.morning(7).results().forward
    expected = (closing(6) / opening(4) + closing(6) / opening(6)) / 2 - 1
    assert (forward.returns.buy_and_hold, forward.always_late) == (pytest.approx(expected), [])
    assert forward.returns.agent == pytest.approx(expected, abs=2e-4 if settings else 1e-9)


@pytest.mark.parametrize(("settings", "is_held"), [({}, True), ({"portfolio.take_profit": 0.02}, False)])
def test_the_opening_position_is_the_one_that_the_backtested_days_left(live, settings, is_held):
    run = live({1: {"ACME": "buy", "BOLT": "buy"}, 2: {"BOLT": "sell"}}, ("ACME", "BOLT"), settings)
    run.morning(4)
    gain = run.morning(5).results().forward.returns.agent
    assert gain == pytest.approx(is_held * (closing(4) / opening(4) - 1) / 2)


@pytest.fixture
def changed(time_machine):
    run = LiveRun(
        time_machine, [f"T{letter}" for letter in "ABCDEFGHIJKLMNOPQR"], backend=Scripted(lambda _: decision("buy"))
    )
    run.daily(4, add=["XTRA", "YTRA"], settings={"agent.risk": "averse"})
    run.daily(6, settings={"agent.persona": HOSTILE})
    run.daily(7)
    return run.path


@pytest.mark.slow
def test_the_commands_mark_missed_days_and_list_changes(changed, cli):
    assert f"{DAYS[5]} missed" in cli("log", changed).out
    assert "no part of the forward record" in cli("show", changed, "TA", DAYS[5]).out
    changes = json.loads(cli("score", changed, "--json").out)["changes"]
    assert (
        changes[0]["text"]
        == f'From {DAYS[4]}, XTRA, YTRA were added, and agent.risk changed from "adaptive" to "averse".'
    )
    assert changes[1]["settings"]["agent.persona"][1] == HOSTILE
    summary = cli("score", changed)
    for words in ("60 decision(s) made before their open, 20 missed", "too short", "3 backtested", "changed 2 times"):
        assert words in summary.out
    assert len((summary.out + summary.err).splitlines()) <= 60


@pytest.mark.slow
def test_the_report_shows_the_record_the_changes_and_the_missed_days(changed, visit):
    page = visit(write_files(open_run(changed), changed)[0].resolve())
    expect(page.locator("#forward tbody tr").first).to_contain_text(f"{closing(6) / opening(4) - 1:+.2%}")
    expect(page.locator("#changes li")).to_have_count(2)
    expect(page.locator("#equity .annotation-text")).to_have_text(["1", "2", "Forward"])
    page.select_option("#calls", "missed")
    page.locator("a.row.decision", has=page.locator(".tag.missed")).first.click()
    expect(page.locator("#panel .banner")).to_contain_text("no part of the forward record")
    assert page.evaluate("window.owned") is None
