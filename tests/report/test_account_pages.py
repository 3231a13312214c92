"""What the report shows of the account, in a real browser: fills, stops, costs, settings, changes and an audit."""

import re

import pytest
from playwright.sync_api import expect

from memtrader import Reply, Signal, audit_run, write_report
from memtrader.journal.folder import RunFolder
from tests.datasets import DAYS, walk, write_dataset
from tests.models import Scripted, decision
from tests.mornings import LiveRun, Script

pytestmark = pytest.mark.slow


@pytest.fixture
def stopped_out(backtest, tmp_path):
    """Both stocks are bought at 100 on a Monday, and decided weekly. On Wednesday ACME opens at 80, below its stop."""
    prices = {
        "ACME": [(day, *[100 if n < 2 else 80] * 2) for n, day in enumerate(DAYS[:8])],
        "BOLT": [(day, 100, 100) for day in DAYS[:8]],
    }
    settings = {"run.schedule": "weekly", "portfolio.stop_loss": 0.1, "backtest.cost_bps": 0}
    buys = {"ACME": Signal("buy", weight=0.5), "BOLT": Signal("buy", weight=0.25)}
    strategy = Script({0: buys, 5: {"BOLT": Signal("buy", weight=0.1)}})
    return backtest(
        list(prices), write_dataset(tmp_path / "data", prices), backend=None, strategy=strategy, settings=settings
    )


def test_a_stop_on_a_day_with_no_decision_is_told_and_leads_to_its_trade(visit, stopped_out):
    page = visit(stopped_out.path / "report.html")
    page.locator("#limit-table").get_by_role("link", name=str(DAYS[2])).click()
    panel = page.locator("#panel")
    expect(panel).to_contain_text("no decision on that day")
    expect(panel.locator(".fills")).to_have_text(
        "The account sold shares worth 40,000 USD, at 80 each, to close its long position, because of the stop-loss. "
        "From the previous close to this day's, it lost 10,000 USD on ACME."
    )
    expect(panel.locator(".limit")).to_contain_text("at 90 closed the position")
    panel.get_by_role("link", name=f"the long trade of {DAYS[0]}").click()
    expect(panel.locator(".lead")).to_contain_text("lost 10,000 USD (-20.0%) in 2 trading days")
    expect(panel).to_contain_text(f"closed on {DAYS[2]} because of the stop-loss, and not by a decision")
    panel.get_by_role("link", name=str(DAYS[0])).click()
    panel.get_by_role("link", name="See that day").click()
    expect(panel.locator("h2")).to_have_text(f"ACME, {DAYS[2]}")


def test_a_sale_that_leaves_a_position_open_says_that_it_reduced_it(visit, stopped_out):
    page = visit(stopped_out.path / "report.html", f"#day/BOLT/{DAYS[5]}")
    # A tenth of the 90,000 that are left is 9,000, and 25,000 were held.
    expect(page.locator(".fills")).to_contain_text(
        "sold shares worth 16,000 USD, at 100 each, to reduce its long position."
    )


def test_trades_and_limits_can_be_narrowed_to_a_ticker(visit, stopped_out):
    page = visit(stopped_out.path / "report.html")
    trips, limits = (page.locator(f"#{name}-table tbody td:nth-child(2)") for name in ("trip", "limit"))
    expect(trips).to_have_text(["ACME", "BOLT"])
    page.select_option("#traded", "BOLT")
    expect(trips).to_have_text(["BOLT"])
    expect(limits).to_have_count(0)
    page.select_option("#traded", "ACME")
    expect(limits).to_have_text(["ACME"])
    expect(page.locator("#trip-table")).to_contain_text("ACME has 1 round trip on this page, which lost 10,000 USD.")


def test_a_trade_says_how_many_recalled_memories_it_does_not_show(visit, eventful):
    trip = eventful.round_trips_frame().query("ticker == 'ACME'").iloc[-1]
    recalled = eventful.decision("ACME", trip["entry_decision"])["recalled"]
    page = visit(eventful.path / "report.html", f"#trade/ACME/{trip['entry_date']:%F}")
    cited = sum(memory["cited"] for memory in recalled)
    expect(page.locator(".uncited").first).to_contain_text(f"cites {cited} of the {len(recalled)} memories recalled")
    page.locator(".uncited a").first.click()
    expect(page.locator("#panel .recalled li")).to_have_count(len(recalled))


def settings_of(page):
    return {
        row.locator("th").text_content(): row.locator("td").text_content()
        for row in page.locator(".settings tbody tr").all()
    }


def test_a_rules_settings_list_no_model_and_no_memory(visit, stopped_out):
    settings = settings_of(visit(stopped_out.path / "report.html"))
    assert {key.split(".")[0] for key in settings if key != "agent.horizon"} == {"run", "backtest", "portfolio"}
    assert settings["portfolio.stop_loss"] == "0.1"


def test_the_cost_table_has_the_cached_replies_and_the_currency(visit, backtest, tmp_path):
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:5])})
    model = Scripted(lambda _: Reply(decision(), prompt_tokens=100_000, output_tokens=10_000))
    prices = {"llm.prompt_price": 2, "llm.output_price": 5}
    backtest("ACME", data, cache="shared", backend=model, end=DAYS[1], settings=prices)
    page = visit(backtest("ACME", data, cache="shared", backend=model, settings=prices).path / "report.html")
    expect(page.locator("#total-cost")).to_contain_text("cost 0.75 in the currency of your prices.")
    # Two of the five days were cached. Each of the others costs 0.1 x 2 + 0.01 x 5.
    expect(page.locator("#cost .totalled tr").last.locator("td")).to_have_text(["3", "2", "300,000", "30,000", "0.75"])
    assert settings_of(page)["llm.prompt_price"] == "2.0"
    free = visit(backtest("ACME", data, cache="shared", backend=model, settings=prices).path / "report.html")
    expect(free.locator("#cost .totalled tbody tr").first.locator("> *")).to_have_text(
        ["decision", "0", "5", "0", "0", "0.00"]
    )


def test_a_cost_at_list_prices_is_in_dollars(visit, backtest, server, tmp_path):
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:2])})
    run = backtest("ACME", data, backend=None, model="openai:gpt-4o-mini", settings={"llm.base_url": server.url})
    expect(visit(run.path / "report.html").locator("#total-cost")).to_contain_text(re.compile(r"cost 0\.\d+ USD"))


def test_the_page_tells_an_audit_that_passed_from_one_that_failed(visit, backtest, tmp_path):
    run = backtest(
        "ACME", write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:4])}), backend=Scripted(lambda _: decision())
    )
    expect(visit(run.path / "report.html").locator("#audit")).to_contain_text("has not been checked for look-ahead")
    passed = audit_run(run.path)
    line = visit(write_report(run)[0]).locator("#audit")
    expect(line).to_contain_text(f"{passed.headline} {passed.reason}")
    expect(line).not_to_have_class("banner")
    with RunFolder(run.path).writing() as journal, journal.transaction():
        journal.rows("UPDATE days SET decision = replace(decision, 'buy', 'hold') WHERE date = ?", str(DAYS[2]))
    failed = audit_run(run.path)
    line = visit(write_report(run)[0]).locator("#audit.banner")
    expect(line).to_contain_text(f"{failed.headline} {failed.reason}")
    assert (passed.passed, failed.passed) == (True, False)


def test_a_live_runs_day_tells_its_change_and_a_limit_keeps_the_rule_of_its_day(visit, time_machine):
    buys = dict.fromkeys(("ACME", "BOLT", "CORE"), "buy")
    live = LiveRun(time_machine, list(buys), {"portfolio.max_positions": 1}, strategy=Script({1: buys, 4: buys}))
    live.daily(4, settings={"portfolio.max_positions": 2})
    live.daily(5)
    page = visit(write_report(live.path)[0].resolve(), f"#day/ACME/{DAYS[4]}")
    expect(page.locator("#panel .change").first).to_contain_text("portfolio.max_positions changed from 1 to 2")
    expect(page.locator("#panel")).to_contain_text("it is part of the forward record")
    for n, places in ((1, 1), (4, 2)):
        row = page.locator("#limit-table tr", has_text=str(DAYS[n])).first
        expect(row).to_contain_text(re.compile(f"all {places} place"))
