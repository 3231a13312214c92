"""The report's section on mistakes, in a real browser."""

import pytest
from playwright.sync_api import expect

from memtrader import Signal, mistakes, run_backtest
from tests.datasets import DAYS, walk, write_dataset
from tests.hostile import HOSTILE, SPELLED_OUT


@pytest.mark.slow
def test_a_worst_day_shows_its_reflection_and_opens_its_panel(visit, eventful):
    page, found = visit(eventful.path / "report.html"), mistakes(eventful)
    section, day = page.locator("#mistakes"), next(group for group in found.groups if group.name == "BOLT").worst[0]
    expect(section).to_contain_text(found.verdict)
    section.locator("summary", has_text="Ticker").click()
    row = section.locator(".findings > div", has=page.locator("dt", has_text="BOLT"))
    row.locator("summary").click()
    expect(row.get_by_text(eventful.decision("BOLT", day.date)["reflection"])).to_be_visible()
    row.locator("a").first.click()
    expect(page.locator("#panel h2")).to_have_text(f"BOLT, {day.date} {day.action}")


def test_a_weak_ticker_leads_on_a_phone_and_its_reasons_stay_text(visit, tmp_path, cli):
    prices = {ticker: walk(DAYS[:40], seed) for seed, ticker in enumerate(["ACME", "BOLT"])}
    opens = {day: opening for day, opening, _ in prices["BOLT"]}

    class WrongOnBolt:
        def decide(self, day):
            rises = opens.get(DAYS[DAYS.index(day.date) + 1], 0) > opens[day.date]
            return {"ACME": "buy", "BOLT": Signal("sell" if rises else "buy", reason=HOSTILE[:150])}

    data = write_dataset(tmp_path / "data", prices)
    run = run_backtest(list(prices), data=data, strategy=WrongOnBolt, warmup=0, out=tmp_path / "run")
    page = visit(run.path / "report.html", width=375)
    first = page.locator("#mistakes details").first
    expect(first.locator("summary .wrong")).to_have_text("Ticker: BOLT.")
    expect(first.get_by_text(SPELLED_OUT[:150]).first).to_be_visible()
    page.evaluate("document.querySelectorAll('#mistakes details').forEach((each) => (each.open = true))")
    assert page.evaluate("[window.owned, document.documentElement.scrollWidth]") == [None, 375]
    assert "\x1b" not in cli("mistakes", run.path).out
