"""The page of each kind of run: wide and narrow, light and dark, by axe-core and by the keyboard alone."""

import re
import subprocess
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from memtrader import RunStoppedError, Signal, audit_run, compare_runs, open_run, write_report
from tests.datasets import DAYS, walk, write_dataset
from tests.hostile import HOSTILE, SPELLED_OUT
from tests.models import Scripted, decision

pytestmark = pytest.mark.slow
TICKERS = [f"T{letter}" for letter in "ABCDEFGHIJKL"]


class Rotating:
    def decide(self, day):
        weights = {ticker: (n + day.date.toordinal()) % 5 / 20 - 0.05 for n, ticker in enumerate(day.tickers)}
        return {
            ticker: Signal("buy" if weight > 0 else "sell", weight=weight, reason=HOSTILE)
            for ticker, weight in weights.items()
        }


@pytest.fixture
def kinds(eventful, backtest, market, monkeypatch):
    def wide():
        data = write_dataset(Path("data"), {ticker: walk(DAYS[:30], seed) for seed, ticker in enumerate(TICKERS)})
        settings = {"backtest.allow_short": True, "portfolio.stop_loss": 0.02, "portfolio.max_weight": 0.12}
        return backtest(TICKERS, data, backend=None, strategy=Rotating(), settings=settings)

    def audited():
        run = backtest("VELQ", market, end="2024-01-09", protocol="finllm")
        audit_run(run.path)
        return run

    def stopped():
        with pytest.raises(RunStoppedError) as stop:
            backtest("VELQ", market, settings={"llm.max_calls": 12})
        return open_run(stop.value.path)

    def released():
        archive = Path(__file__).parents[1] / "releases" / "0.1.tar.xz"
        subprocess.run(["tar", "-xf", archive, "./generate-realistic"], check=True)
        return open_run("generate-realistic")

    def capped():
        for name, most in (
            ("contents.MOST_DETAILED_DAYS", 2),
            ("contents.MOST_LISTED_DAYS", 20),
            ("performance_data.MOST_TRIPS", 3),
        ):
            monkeypatch.setattr(f"memtrader.report.page.{name}", most)
        return eventful

    return {
        "failures and shorts": (lambda: eventful, "decisions failed"),
        "a user's weights and stops": (wide, "Stops and limits that were hit"),
        "finllm and an audit": (audited, "The audit cannot see the following"),
        "stopped": (stopped, "The run is not finished"),
        "release 0.1": (released, "This run looked for no patterns"),
        "over the cap": (capped, "3 of its"),
    }


def assert_usable(page):
    found = Axe().run(page).response["violations"]
    serious = [(v["id"], v["nodes"][0]["html"][:200]) for v in found if v["impact"] in ("serious", "critical")]
    assert serious == []
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def tab_to(page, selector):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"The keyboard does not reach {selector}")


@pytest.mark.parametrize(
    "kind",
    [
        "failures and shorts",
        "a user's weights and stops",
        "finllm and an audit",
        "stopped",
        "release 0.1",
        "over the cap",
    ],
)
def test_the_page_is_usable(visit, kinds, kind, tmp_path):
    make, said = kinds[kind]
    page = visit(write_report(run := make(), tmp_path / "report")[0])
    page.wait_for_selector("#price .main-svg")
    expect(page.locator("main")).to_contain_text(said)
    expect(page.locator(".counts button")).to_have_text([f"{n} {name}" for name, n in run.results().decisions.items()])
    assert_usable(page)

    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    assert_usable(page)
    tab_to(page, "[data-section=decisions]")
    page.keyboard.press("Enter")
    expect(page.locator("#decisions")).to_be_focused()
    tab_to(page, "a.decision")
    page.keyboard.press("Enter")
    expect(page.locator("#panel")).to_be_focused()
    assert_usable(page)
    for key in ("Shift+Tab", "Tab", "Shift+Tab"):
        page.keyboard.press(key)
        expect(page.locator("#panel :focus")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator("a.decision").first).to_be_focused()


def test_a_wide_run_of_a_users_strategy_shows_its_tickers_signals_and_limits(visit, kinds):
    run = kinds["a user's weights and stops"][0]()
    page, results = visit(run.path / "report.html"), run.results()
    expect(page.locator("#cross-section")).to_contain_text(f"{results.statistics.cross_section.rank_ic.estimate:+.3f}")
    expect(page.locator("#memories, #learned, #documents")).to_have_count(0)
    expect(page.locator("a.decision").first).to_contain_text(
        f"weight {100 * run.decisions()[0]['signal']['weight']:g}%{SPELLED_OUT}"
    )
    page.fill("#find", "tk")
    expect(page.locator("#ticker-table tbody tr")).to_have_text(
        [re.compile(re.escape(f"TK{results.contributions['TK']:+.2%}"))]
    )
    page.wait_for_selector("#weight-chart .main-svg")
    drawn = page.evaluate("byId('weight-chart').data.reduce((sum, { y }) => sum + Math.abs(y.at(-1)), 0)")
    last = [(abs(s.values[results.end]), s.equity[results.end]) for s in results.sleeves["agent"].values()]
    assert drawn == pytest.approx(sum(value for value, _ in last) / sum(equity for _, equity in last), abs=0.001)
    while (more := page.locator("#limit-table .more")).is_visible():
        more.click()
    expect(page.locator("#limit-table tbody tr")).to_have_count(len(results.limits))


def test_a_comparison_has_its_curves_its_paired_gap_and_the_disagreements(visit, market, backtest, tmp_path):
    one, other = (
        backtest("VELQ", market, backend=Scripted(lambda _: decision("buy", HOSTILE))),
        backtest("VELQ", market),
    )
    comparison = compare_runs(one, other)
    page = visit(comparison.write(tmp_path / "compared")[0], width=360)
    page.wait_for_selector("#gaps .errorbar")
    ends = page.evaluate("byId('equity').data.filter((line) => !line.yaxis).map(({ y }) => y.at(-1))")
    assert ends[:2] == pytest.approx([r.metrics["agent"].cumulative_return for r in comparison.results], abs=1e-5)
    total, estimate = page.evaluate("byId('gaps').data.map(({ y }) => y.at(-1))")
    assert total == estimate == pytest.approx(comparison.paired[0].return_gap.estimate * 30 / 252, abs=1e-5)
    first, row = comparison.disagreements[0], page.locator("#days li").first
    expect(row).to_contain_text(SPELLED_OUT)
    assert (
        row.locator("a").last.evaluate("a => a.href") == f"{other.path.as_uri()}/report.html#day/VELQ/{first['date']}"
    )
    assert_usable(page)
