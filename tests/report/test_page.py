"""The report, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from memtrader import RunStoppedError, write_report
from tests.datasets import DAYS
from tests.hostile import SPELLED_OUT
from tests.journals import query


def click_marker(page, marker):
    """Plotly's points lie under a layer that takes the pointer."""
    page.locator("#price").scroll_into_view_if_needed()
    box = marker.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator("#price .hoverlayer > *").first).to_be_attached()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_a_trade_leads_to_its_day_a_citation_to_its_memory_and_back(visit, eventful):
    page, trades = visit(eventful.path / "report.html"), eventful.trades_frame().query("ticker == 'ACME'")
    bought, sold = (page.locator("#price .subplot.xy .trace").filter(has=page.locator(".point")).nth(n) for n in (0, 1))
    expect(sold.locator(".point")).to_have_count(list(trades["side"]).count("sell"))
    assert bought.locator(".point").first.get_attribute("d") != sold.locator(".point").first.get_attribute("d")

    day = eventful.decision("ACME", trades.query("side == 'sell'")["date"].iloc[-2])
    click_marker(page, sold.locator(".point").nth(-2))
    panel = page.locator("#panel")
    expect(panel.locator("h2")).to_have_text(f"ACME, {day['date']} sell")
    assert page.url.endswith(f"#day/ACME/{day['date']}")
    for shown in (day["decision"]["summary_reason"], day["reflection"], "Sold", f"{day['outcome']['return']:+.1%}"):
        expect(panel).to_contain_text(shown)
    *prompt, reply = panel.locator("pre").all_text_contents()
    assert (reply, prompt) == (day["reply"], [m["content"] for m in day["exchanges"][-1]["request"]["prompt"]])
    cited = [memory for memory in day["recalled"] if memory["cited"]]
    expect(panel.locator(".recalled li")).to_have_count(len(day["recalled"]))
    expect(panel.locator(".tag.cited")).to_have_count(len(cited))
    expect(panel.locator(".marked").first).to_contain_text(f"recency {cited[0]['recency']:.2f}")

    memory = eventful.memory("ACME", day["decision"]["short_memory_index"])
    panel.locator(".citation").first.click()
    expect(panel.locator("h2")).to_have_text(f"ACME, memory {memory['id']}")
    expect(panel.locator(".lead")).to_have_text(memory["text"])
    expect(panel.locator(".life b")).to_have_text(
        [e["event"].title() for e in memory["life"] if e["event"] != "recalled"]
    )
    page.go_back()
    expect(panel.locator("h2")).to_contain_text(day["date"])
    page.keyboard.press("ArrowLeft")
    expect(panel.locator("h2")).to_contain_text(str(DAYS[[str(d) for d in DAYS].index(day["date"]) - 1]))
    page.keyboard.press("Escape")
    expect(panel).to_be_hidden()


def test_a_zoom_outlasts_a_click_and_a_double_click_ends_it_without_opening_a_day(visit, eventful):
    page = visit(eventful.path / "report.html", "#at/ACME/trades")
    page.wait_for_selector("#price .point")
    page.clock.install()
    box, is_zoomed = page.locator("#price").bounding_box(), "() => !byId('price').layout.xaxis.autorange"
    y = box["y"] + box["height"] / 3
    page.mouse.move(400, y)
    page.mouse.down()
    page.mouse.move(700, y, steps=4)
    page.mouse.up()
    page.wait_for_function(is_zoomed)
    page.mouse.dblclick(500, y)
    page.wait_for_function(f"() => !({is_zoomed})()")
    page.clock.run_for(1000)
    expect(page.locator("#panel")).to_be_hidden()
    page.evaluate(f"Plotly.relayout('price', {{'xaxis.range[0]': '{DAYS[5]}', 'xaxis.range[1]': '{DAYS[12]}'}}), 0")
    page.evaluate(f"location.hash = '#day/ACME/{DAYS[9]}'")
    page.wait_for_function("() => byId('price').layout.shapes?.length")
    assert page.evaluate("byId('price').layout.xaxis.range") == [str(DAYS[5]), str(DAYS[12])]


def test_an_opened_row_stays_in_place_and_the_arrows_follow_the_filter(visit, eventful):
    page, wrong = visit(eventful.path / "report.html", "#at/ACME/decisions"), eventful.decisions("ACME", wrong=True)
    page.select_option("#decision-filter", "wrong")
    row = page.locator("#decision-list a.row").nth(3)
    before = row.bounding_box()["y"]
    row.click()
    expect(row).to_have_attribute("aria-current", "true")
    assert row.bounding_box()["y"] == pytest.approx(before, abs=2)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#panel h2")).to_contain_text(wrong[4]["date"])


def test_memories_are_searched_and_decisions_filtered_for_the_chosen_ticker(visit, eventful):
    page, every = visit(eventful.path / "report.html"), eventful.memories("ACME", forgotten=True)
    engines = [memory for memory in every if "engines" in memory["text"] and memory["kind"] == "news"]
    page.fill("#memory-search", "ENGINES news recalls")
    expect(page.locator("#memory-list li")).to_have_count(len(engines))
    page.select_option("#memory-state", "forgotten")
    expect(page.locator("#memory-list li")).to_have_count(sum(not memory["alive"] for memory in engines))
    assert 0 < sum(memory["alive"] for memory in engines) < len(engines)
    expect(page.locator("#reflection-list li")).to_have_count(sum("reflection" in memory["kind"] for memory in every))

    page.select_option("#decision-filter", "wrong")
    expect(page.locator("#decision-list li")).to_have_count(len(eventful.decisions("ACME", wrong=True)))
    page.get_by_role("button", name="BOLT").click()
    expect(page.locator("#decision-list li")).to_have_count(len(eventful.decisions("BOLT", wrong=True)))
    expect(page.locator("#memory-list li")).to_have_count(0)
    page.get_by_role("button", name="1 failed").click()
    expect(page.locator("#decision-list li")).to_have_text([f"{DAYS[7]}failedthe reply holds no JSON object"])


def test_the_figures_failures_documents_and_cost_are_shown_without_scripts(visit, eventful):
    page, results = visit(eventful.path / "report.html", java_script_enabled=False), eventful.results()
    agent, held = (results.metrics[name].cumulative_return for name in ("agent", "buy_and_hold"))
    expect(page.locator(".headline")).to_contain_text(re.compile(rf"\{agent:+.1%} after costs, .*\(\{held:+.1%}\)"))
    expect(page.locator("#verdict")).to_contain_text("1 of its 60 decisions failed")
    expect(page.locator("#warnings")).to_contain_text("BOLT has no news")
    march, april = page.locator(".months tbody tr").first.locator("td").all_text_contents()
    end_of_march = eventful.results({"run.end": "2025-03-31"}).metrics["agent"].cumulative_return
    assert (march, april) == (f"{end_of_march:+.1%}", f"{(1 + agent) / (1 + end_of_march) - 1:+.1%}")
    # March has 21 trading days with a headline each, one more headline, and a repeat.
    assert page.locator("[data-ticker=ACME] tbody tr").first.locator("td").all_text_contents()[:3] == ["23", "22", "1"]
    expect(page.locator("#cost")).to_contain_text("decision repair")


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1300, "light")])
def test_hostile_text_stays_text_and_nothing_overflows(visit, eventful, width, scheme):
    page = visit(eventful.path / "report.html", f"#day/ACME/{DAYS[4]}", width, color_scheme=scheme)
    expect(page.locator("#panel .lead")).to_contain_text(SPELLED_OUT)
    expect(page.locator("#panel .recalled")).to_contain_text("</script><script>window.owned = 1</script>")
    page.evaluate(f"location.hash = '#day/ACME/{DAYS[7]}'")
    expect(page.locator("#panel pre.reply")).to_have_text([SPELLED_OUT] * 2)
    page.evaluate("location.hash = '#memory/BOLT/<img src=x>'")
    expect(page.locator("#panel")).to_contain_text("no such memory")
    page.wait_for_selector("#price .point", state="attached")
    expect(page.locator("#trades h2")).to_contain_text(SPELLED_OUT)
    assert page.evaluate("[window.owned, document.images.length]") == [None, 0]
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_a_large_run_s_page_says_what_it_leaves_out_and_keeps_the_failures(visit, eventful, tmp_path, monkeypatch):
    monkeypatch.setattr("memtrader.report.page.contents.MOST_DETAILED_DAYS", 6)
    monkeypatch.setattr("memtrader.report.page.contents.MOST_MEMORIES", 2)
    page = visit(write_report(eventful, tmp_path / "capped")[0], f"#day/ACME/{DAYS[7]}")
    expect(page.locator("#capped")).to_contain_text("of 6 of its 64 days")
    expect(page.locator("#panel pre.reply")).to_have_count(2)
    expect(page.locator("#decision-list li")).to_have_count(30)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#panel code")).to_have_text(f"memtrader show {eventful.path} ACME {DAYS[8]}")


def test_a_very_large_run_lists_its_latest_decisions_and_counts_all(visit, eventful, tmp_path, monkeypatch):
    def calls(page):
        return page.get_by_text("settled buy and sell calls").inner_text()

    whole = calls(visit(eventful.path / "report.html"))
    monkeypatch.setattr("memtrader.report.page.contents.MOST_LISTED_DAYS", 10)
    page = visit(write_report(eventful, tmp_path / "capped")[0])
    expect(page.locator("#capped")).to_contain_text("the latest 10 of its 64 decisions")
    expect(page.locator("#decision-list li")).to_have_count(5)
    assert calls(page) == whole


def test_a_run_stopped_in_its_warm_up_has_a_report_too(visit, market, backtest):
    with pytest.raises(RunStoppedError) as stop:
        backtest("VELQ", market, warmup=20, settings={"llm.max_calls": 12})
    page = visit(stop.value.path / "report.html")
    expect(page.locator(".headline")).to_have_text("No day has been scored yet.")
    expect(page.locator("#decision-list li")).to_have_count(len(query(stop.value.path, "SELECT * FROM days")))
    page.locator("#decision-list a").first.click()
    expect(page.locator("#panel")).to_contain_text("A warm-up day")
