"""The page that compares runs, in a real browser."""

import pytest
from playwright.sync_api import expect

from memtrader import Reply, Signal, compare_runs
from tests.datasets import DAYS, write_dataset
from tests.models import Scripted, decision
from tests.mornings import Script

pytestmark = pytest.mark.slow


def rising(step, days=12):
    """Return bars that open at the last close, and then gain `step`."""
    return [(day, 100 + step * n, 100 + step * (n + 1)) for n, day in enumerate(DAYS[:days])]


def cells(page, label):
    return page.locator(".compared tr", has=page.get_by_text(label, exact=True)).locator("td")


def test_runs_on_different_markets_each_have_their_own_dates_baseline_warning_and_cost(visit, backtest, tmp_path):
    real = write_dataset(tmp_path / "real", {"ACME": rising(1)})
    made_up = write_dataset(tmp_path / "made-up", {"BOLT": rising(2)}, settings="fictional = true")
    model = Scripted(lambda _: Reply(decision("sell"), prompt_tokens=100_000, output_tokens=10_000))
    free = {"backtest.cost_bps": 0}
    agent = backtest(
        "ACME", real, backend=model, end=DAYS[3], settings=free | {"llm.prompt_price": 2, "llm.output_price": 5}
    )
    rule = backtest("BOLT", made_up, backend=None, strategy=Script({0: {"BOLT": "buy"}}), settings=free)
    paths = compare_runs(agent, rule).write(tmp_path / "compared")
    page = visit(paths[0])
    expect(page.locator("#coverage")).to_have_text(
        f"{agent.path}: ACME, {DAYS[0]} to {DAYS[3]} (4 trading days). "
        f"{rule.path}: BOLT, {DAYS[0]} to {DAYS[11]} (12 trading days)."
    )
    expect(page.locator(".banner")).to_contain_text([f"{rule.path} trades a fictional market"])
    expect(cells(page, "Buy and hold's return")).to_have_text(["+4.00%", "+24.00%"])
    expect(cells(page, "Buy / sell / hold / failed")).to_have_text(["0/4/0/0", "1/0/11/0"])
    calls = len(model.requests)  # Each costs 0.1 x 2 + 0.01 x 5.
    expect(cells(page, "Model calls")).to_have_text([str(calls), "0"])
    expect(cells(page, "Model cost (in the currency of your prices)")).to_have_text([f"{0.25 * calls:.2f}", "n/a"])
    expect(page.locator(".settings tr", has_text="llm.model").locator("td").last).to_have_text("not used")
    page.wait_for_selector("#equity .main-svg")
    ends = dict(
        page.evaluate("byId('equity').data.filter((line) => !line.yaxis).map(({ name, y }) => [name, y.at(-1)])")
    )
    assert [ends[f"Buy and hold ({run.path})"] for run in (agent, rule)] == pytest.approx([0.04, 0.24])
    assert all(f"Buy and hold ({run.path})" in paths[-1].read_text() for run in (agent, rule))


@pytest.fixture
def opposed(backtest, tmp_path):
    """ACME rises and BOLT falls for twenty days. One run always buys both, and the other always sells both."""
    data = write_dataset(tmp_path / "data", {"ACME": rising(1, 20), "BOLT": rising(-2, 20)})
    runs = []
    for action in ("buy", "sell"):
        signal = Signal(action, reason=f"I {action}, for reasons that take more than one line of a phone to tell.")
        strategy = Script({n: {"ACME": signal, "BOLT": signal} for n in range(20)})
        runs.append(backtest(["ACME", "BOLT"], data, backend=None, strategy=strategy))
    return compare_runs(*runs).write(tmp_path / "compared")[0]


def test_on_a_phone_both_reasons_are_in_view_and_the_disagreements_can_be_filtered(visit, opposed):
    page = visit(opposed, width=360)
    rows, count = page.locator("#days li"), page.locator("#days [role=status]")
    rows.first.evaluate("row => row.scrollIntoView({ block: 'center' })")
    for action in ("buy", "sell"):
        expect(rows.first.get_by_text(f"I {action},")).to_be_in_viewport(ratio=0.99)
    assert page.locator(".compared tbody th").first.bounding_box()["width"] < 180
    page.select_option("#ticker", "BOLT")
    expect(count).to_have_text("20 of 40 disagreements")
    page.select_option("#right", "0")
    expect(count).to_have_text("0 of 40 disagreements")
    page.select_option("#ticker", "")
    # The last day has no outcome. The largest rise is the first, from 100 to 101.
    expect(count).to_have_text("19 of 40 disagreements")
    page.select_option("#order", "-date")
    expect(rows.first).to_contain_text(f"ACME, {DAYS[18]}")
    page.select_option("#order", "-move")
    for each in (page, visit(opposed, f"#{page.url.partition('#')[2]}")):
        expect(each.locator("#days li").first).to_contain_text(f"ACME, {DAYS[0]} · the stock then returned +1.0%")
