"""The report, in a real browser."""

import re
from operator import mul

import pytest
from playwright.sync_api import expect

from memtrader import RunStoppedError, write_report
from tests.datasets import DAYS, news, walk, write_dataset
from tests.hostile import SPELLED_OUT
from tests.journals import query
from tests.models import Scripted, decision

pytestmark = pytest.mark.slow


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
    for shown in (
        day["decision"]["summary_reason"],
        day["reflection"],
        "sold shares worth",
        f"{day['outcome']['return']:+.1%}",
    ):
        expect(panel).to_contain_text(shown)
    *prompt, reply = panel.locator("pre").all_text_contents()
    assert (reply, prompt) == (day["reply"], [m["content"] for m in day["exchanges"][-1]["request"]["prompt"]])
    cited = [memory for memory in day["recalled"] if memory["cited"]]
    expect(panel.locator(".recalled li")).to_have_count(len(day["recalled"]))
    expect(panel.locator(".recalled .tag.cited")).to_have_count(len(cited))
    score, *parts = map(float, re.findall(r"\d+\.?\d*", panel.locator(".marked .parts").first.inner_text()))
    assert score == round(cited[0]["score"], 2) == pytest.approx(sum(map(mul, parts[::2], parts[1::2])), abs=0.025)

    memory = eventful.memory("ACME", day["decision"]["short_memory_index"])
    panel.locator(".citation").first.click()
    expect(panel.locator("h2")).to_have_text(f"ACME, memory {memory['id']}")
    expect(panel.locator(".lead")).to_have_text(memory["text"])
    expect(panel.locator(".life b")).to_have_text(
        [e["event"].replace("born", "remembered").title() for e in memory["life"] if e["event"] != "recalled"]
    )
    panel.get_by_role("button", name=f"Back to {day['date']}").click()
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
    page.clock.run_for(1000)  # Otherwise the drag's press may count as the first of the two clicks.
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
    page.select_option("#calls", "wrong")
    row = page.locator("#decision-list a.row").nth(3)
    row.scroll_into_view_if_needed()
    before = row.bounding_box()["y"]
    row.click()
    expect(row).to_have_attribute("aria-current", "true")
    assert row.bounding_box()["y"] == pytest.approx(before, abs=2)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#panel h2")).to_contain_text(wrong[4]["date"])


def test_filters_and_orders_have_links_and_back_undoes_them(visit, eventful):
    page, every = visit(eventful.path / "report.html"), eventful.memories("ACME", forgotten=True)
    page.select_option("#state", "forgotten")
    expect(page.locator("#memory-list")).to_contain_text(
        f"{sum(not m['alive'] for m in every)} of {len(every)} memories"
    )
    expect(page.locator("#reflection-list")).to_contain_text(f"{sum('reflection' in m['kind'] for m in every)} lessons")
    page.select_option("#calls", "wrong")
    page.select_option("#ticker", "BOLT")
    wrong = {ticker: f"{len(eventful.decisions(ticker, wrong=True))} decisions." for ticker in ("ACME", "BOLT")}
    for each in (page, visit(eventful.path / "report.html", f"#{page.url.partition('#')[2]}")):
        expect(each.locator("#decision-list")).to_contain_text(wrong["BOLT"])
    page.get_by_role("button", name="1 failed").click()
    expect(page.locator("#decision-list li")).to_have_text([re.compile(f"^{DAYS[7]}failed.*holds no JSON object")])
    for then in (wrong["BOLT"], wrong["ACME"], "30 decisions."):
        page.go_back()
        expect(page.locator("#decision-list")).to_contain_text(then)


def test_the_worst_trade_is_first_and_leads_to_both_its_decisions(visit, eventful):
    page, trips = visit(eventful.path / "report.html"), eventful.round_trips_frame().sort_values("profit")
    profits = page.locator("#trip-table tbody td:nth-child(3)")
    page.locator("#trip-table .more").click()
    assert [float(text.replace(",", "")) for text in profits.all_text_contents()] == pytest.approx(
        list(trips["profit"]), abs=0.5
    )
    gain = eventful.results().metrics["agent"].cumulative_return * eventful.config.backtest.cash
    expect(page.locator("#trips-total")).to_contain_text(f"{'lost' if gain < 0 else 'made'} {abs(gain):,.0f} USD")
    page.locator("#trip-table").get_by_role("button", name="Profit").click()
    expect(profits.first).to_have_text(f"{trips['profit'].max():+,.0f}")
    page.locator("#extremes a").first.click()
    worst, panel = trips.iloc[0], page.locator("#panel")
    expect(panel.locator(".lead")).to_contain_text(f"lost {-worst['profit']:,.0f} USD")
    for end in ("entry", "exit"):
        expect(panel).to_contain_text(f"on {worst[f'{end}_decision']:%F}: {worst[f'{end}_reason']}")
    panel.locator("a[href^='#day']").first.click()
    expect(panel.locator(".trips")).to_contain_text(f"lost {-worst['profit']:,.0f} USD")


def test_the_worst_day_opens_the_ticker_that_fell_and_another_ticker_keeps_the_day(visit, eventful):
    day = eventful.equity_frame()["agent_return"].idxmin().date()
    sleeves, before = eventful.results().sleeves["agent"], DAYS[DAYS.index(day) - 1]
    fell, other = sorted(sleeves, key=lambda ticker: sleeves[ticker].equity[day] - sleeves[ticker].equity[before])
    page = visit(eventful.path / "report.html", f"#at/{other}/performance")
    page.wait_for_selector("#equity .main-svg")
    x = page.evaluate(f"(({{xaxis}}) => xaxis._offset + xaxis.d2p('{day}'))(byId('equity')._fullLayout)")
    page.locator("#equity").hover(position={"x": x, "y": 120})
    expect(page.locator("#equity .hoverlayer > *").first).to_be_attached()
    page.locator("#equity").click(position={"x": x, "y": 120})
    expect(page.locator("#panel h2")).to_contain_text(f"{fell}, {day}")
    page.select_option("#ticker", other)
    expect(page.locator("#panel h2")).to_contain_text(f"{other}, {day}")


@pytest.mark.parametrize(
    ("query", "marks"),
    [
        ("ENGINE recalled", {"engines", "recalls"}),
        ('"recalls its engine"', {"recalls its engines"}),
        ('"engines recalls"', set()),
        ('"reason 21"', {"Reason 21"}),
    ],
)
def test_the_search_knows_word_forms_and_phrases(visit, eventful, query, marks):
    page = visit(eventful.path / "report.html")
    page.fill("#query", query)
    page.keyboard.press("Enter")
    texts = [m["text"] for m in eventful.memories(forgotten=True)] + [
        d["decision"]["summary_reason"] for d in eventful.decisions() if d["decision"]
    ]
    count = sum(all(mark in text for mark in marks) for text in texts) if marks else 0
    status = page.locator("#panel [role=status]")
    expect(status).to_contain_text(re.compile(rf"\b{count} (results )?with" if count else "Nothing here has"))
    assert set(page.locator("#panel mark").all_text_contents()) == marks
    if "reason" in query:
        assert {text[:4] for text in page.locator(".hits .about").all_text_contents()} == {"ACME", "BOLT"}


def test_the_search_puts_exact_words_first_and_reads_scripts_without_spaces(visit, backtest, tmp_path):
    reasons = [
        "Tariffs cut the rate.",
        "A tariff is cutting rates, rather.",
        "Companies rallied on tariffs (up 21%).",
        "The company fears a tariff, and a rally of 2%.",
        "Acme公司的关税上升。",
        "ราคาหุ้นเพิ่มขึ้น",
        f"{'Nothing happens. ' * 12}Then the café closes.",
    ]
    replies = iter(reasons)
    model = Scripted(lambda request: decision(reason=next(replies)))
    run = backtest("ACME", write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:7])}), backend=model)
    page = visit(run.path / "report.html")

    def search(words):
        page.fill("#query", words)
        page.keyboard.press("Enter")
        expect(page.locator("#panel h2")).to_have_text(f"Search: {words}")
        expect(page.locator("#panel [role=status]")).not_to_contain_text("Searching")
        return page.locator(".hits a[href^='#day'] .clamp")

    for words, expected in {
        "tariffs": [2, 0, 3, 1],
        "tariff": [3, 1, 2, 0],
        "cutting rates": [1, 0],
        "cuts rated": [1, 0],
        "company rallies": [3, 2],
        '"rallied tariffs"': [],
        "“of 2%”": [3],
        '"up 2"': [],
        f"tariff {DAYS[1]}": [1],
        "关税": [4],
        "acme公司": [4],
        "หุ้น": [5],
        "(.*": [],
    }.items():
        assert search(words).all_text_contents() == [reasons[n] for n in expected], words
    assert search("rate").locator("mark").all_text_contents() == ["rate", "rates"]
    expect(search("CAFÉ")).to_have_text(re.compile(r"^… .{60,80}café closes\.$"))


def test_a_days_documents_are_counted_and_say_whether_a_prompt_had_them(visit, backtest, tmp_path):
    titles = [
        f"Acme {verb} a {thing}" for verb in ("opens", "sells", "buys") for thing in ("mine", "bank", "port", "lab")
    ]
    items = [news(f"{DAYS[0]}T0{n % 10}:00:00Z", title) for n, title in enumerate(titles)]
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:1])}, {"ACME": items + items[:2]})
    run = backtest("ACME", data, settings={"agent.preset": "classic", "agent.prompt_tokens": 790, "intake.max_news": 9})
    page, day = visit(run.path / "report.html", f"#day/ACME/{DAYS[0]}"), run.decision("ACME", DAYS[0])
    shown = len(day["recalled"])
    assert shown > 0 < day["cut"]
    counts = f"14 arrived: {shown} in this day's prompt; {9 - shown} remembered, but in no prompt; 5 dropped"
    expect(page.locator(".documents summary")).to_have_text(counts)
    expect(page.locator(".cut")).to_contain_text(f"{day['cut']} more were recalled")


def test_the_figures_and_the_failures_are_shown_without_scripts(visit, eventful):
    page, results = visit(eventful.path / "report.html", java_script_enabled=False), eventful.results()
    agent, held = (results.metrics[name].cumulative_return for name in ("agent", "buy_and_hold"))
    expect(page.locator(".headline")).to_contain_text(re.compile(rf"\{agent:+.1%} after costs, .*\(\{held:+.1%}\)"))
    expect(page.locator("#verdict")).to_contain_text("1 of its 60 decisions failed")
    expect(page.locator("#warnings")).to_contain_text("BOLT has no news")
    march, april = page.locator(".months tbody tr").first.locator("td").all_text_contents()
    end_of_march = eventful.results({"run.end": "2025-03-31"}).metrics["agent"].cumulative_return
    assert (march, april) == (f"{end_of_march:+.1%}", f"{(1 + agent) / (1 + end_of_march) - 1:+.1%}")
    expect(page.locator("#cost")).to_contain_text("decision repair")
    assert "a year" not in page.locator("#statistics").inner_text()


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
    expect(page.locator("#decisions h2")).to_contain_text(SPELLED_OUT)
    page.evaluate("location.hash = '#search/shout'")
    expect(page.locator("#panel .hits")).to_contain_text("<img src=x")
    assert page.evaluate("[window.owned, document.images.length]") == [None, 0]
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_a_large_run_s_page_says_what_it_leaves_out_and_keeps_the_failures(visit, eventful, tmp_path, monkeypatch):
    monkeypatch.setattr("memtrader.report.page.contents.MOST_DETAILED_DAYS", 6)
    monkeypatch.setattr("memtrader.report.page.contents.MOST_MEMORIES", 2)
    page = visit(write_report(eventful, tmp_path / "capped")[0], f"#day/ACME/{DAYS[7]}")
    expect(page.locator("#capped")).to_contain_text("of 6 of its 64 days")
    expect(page.locator("#panel pre.reply")).to_have_count(2)
    # March has 21 trading days with a headline each, one more headline, and a repeat.
    expect(page.locator("#document-table tbody tr").first).to_have_text(re.compile("2025-03" + "23" + "22" + "1"))
    page.keyboard.press("ArrowRight")
    expect(page.locator("#panel code")).to_have_text(f"memtrader show {eventful.path} ACME {DAYS[8]}")


def test_a_very_large_run_lists_its_latest_decisions_and_counts_all(visit, eventful, tmp_path, monkeypatch):
    def calls(page):
        return page.get_by_text("settled calls").inner_text()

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
    expect(page.locator("#panel")).to_contain_text("This is a warm-up day")
