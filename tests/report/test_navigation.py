"""Finding one's way in the report, in a real browser: Back, the panel's buttons, sticky headings and the search."""

import pytest
from playwright.sync_api import expect

from tests.datasets import DAYS, news, walk, write_dataset
from tests.models import Scripted, decision

pytestmark = pytest.mark.slow
PHONE = 360


def top_of(locator):
    return locator.bounding_box()["y"]


def expect_top(page, locator, y):
    page.wait_for_function(
        "([node, y]) => Math.abs(node.getBoundingClientRect().top - y) < 2", arg=[locator.element_handle(), y]
    )


@pytest.mark.parametrize("width", [PHONE, 1300])
def test_back_returns_to_the_row_that_was_clicked_in_a_long_search(visit, eventful, width):
    page = visit(eventful.path / "report.html", "#search/acme", width)
    page.locator("#hits .more").click()
    row = page.locator(".hits a").nth(60)
    row.scroll_into_view_if_needed()
    before = top_of(row)
    row.click()
    expect(page.locator(".hits")).to_have_count(0)
    page.go_back()
    expect_top(page, row, before)


def test_back_returns_to_a_long_list_of_the_page_after_another_tickers_day(visit, eventful):
    page = visit(eventful.path / "report.html", "#at/ACME/decisions")
    page.locator("#decision-list .more").click()
    row = page.locator("a.decision").nth(25)
    row.scroll_into_view_if_needed()
    before = top_of(row)
    row.click()
    expect(page.locator("#panel h2")).to_contain_text("ACME")
    page.select_option("#ticker", "BOLT")
    expect(page.locator("#panel h2")).to_contain_text("BOLT")
    page.go_back()
    expect(page.locator("#panel h2")).to_contain_text("ACME")
    page.go_back()
    expect(page.locator("#panel")).to_be_hidden()
    expect_top(page, row, before)


def test_a_day_opens_at_its_reason_but_back_returns_to_the_link_that_was_followed(visit, eventful):
    page = visit(eventful.path / "report.html", f"#day/ACME/{DAYS[9]}")
    page.locator(".documents summary").click()
    link = page.locator(".documents a").first
    link.scroll_into_view_if_needed()
    before = top_of(link)
    assert page.locator("#panel").evaluate("panel => panel.scrollTop") > 0
    link.click()
    page.get_by_role("button", name=f"Back to {DAYS[9]}").click()
    expect(link).to_be_visible()
    expect_top(page, link, before)
    for step, n in (("Later day", 10), ("Earlier day", 9)):
        page.get_by_role("link", name=step).click()
        expect(page.locator("#panel h2")).to_contain_text(str(DAYS[n]))
    assert page.locator("#panel").evaluate("panel => panel.scrollTop") == 0


def test_later_day_stops_following_a_filter_that_was_cleared(visit, eventful):
    wrong, days = [line["date"] for line in eventful.decisions("ACME", wrong=True)], list(map(str, DAYS))
    day = next(day for day in wrong[:-1] if days[days.index(day) + 1] not in wrong)
    page = visit(eventful.path / "report.html", f"#day/ACME/{day}?calls=wrong")
    later = page.get_by_role("link", name="Later day")
    expect(later).to_have_attribute("href", f"#day/ACME/{wrong[wrong.index(day) + 1]}")
    page.select_option("#calls", "scored")
    expect(later).to_have_attribute("href", f"#day/ACME/{days[days.index(day) + 1]}")


def test_on_a_phone_repeated_taps_on_one_spot_step_through_the_days(visit, eventful):
    page = visit(eventful.path / "report.html", f"#search/{DAYS[5]}%20reason?within=ACME&among=decision", PHONE)
    page.locator(".hits a").click()
    expect(page.get_by_role("button", name="Back to the search")).to_be_visible()
    buttons = page.locator("#panel .steps").locator("a, button")
    places = [button.bounding_box() for button in buttons.all()]
    for n in (6, 7, 8):  # The second of these days failed, so its title is longer.
        page.mouse.click(places[1]["x"] + 9, places[1]["y"] + 9)
        expect(page.locator("#panel h2")).to_contain_text(str(DAYS[n]))
        assert [button.bounding_box() for button in buttons.all()] == places


def test_copy_link_shows_the_link_where_there_is_no_clipboard(visit, eventful):
    page = visit(eventful.path / "report.html", f"#day/ACME/{DAYS[9]}")
    page.evaluate("delete Navigator.prototype.clipboard")
    page.get_by_role("button", name="Copy link").click()
    expect(page.get_by_label("This view's link")).to_have_value(page.url)


def test_a_swiped_table_keeps_its_first_heading_over_its_first_column(visit, eventful):
    page = visit(eventful.path / "report.html", "#at/ACME/round-trips", PHONE)
    expect(page.locator("#trip-table tbody tr").first).to_be_in_viewport()
    seen = page.locator("#trip-table .wide").evaluate("""(wide) => {
        wide.scrollLeft = 200;
        const { left } = wide.querySelector("tbody th").getBoundingClientRect();
        const { bottom } = wide.querySelector("thead").getBoundingClientRect();
        return [wide.scrollLeft, document.elementFromPoint(left + 9, bottom - 9).closest("th").textContent];
    }""")
    assert seen == [200, "Entry"]


@pytest.mark.parametrize(
    ("width", "rows", "header"),
    [
        (PHONE, "#panel .recalled a", "#panel header"),
        (1300, "#panel .recalled a", "#panel header"),
        (1300, "a.decision", "nav"),
    ],
)
def test_the_keyboards_focus_is_never_under_a_sticky_header(visit, eventful, width, rows, header):
    page = visit(eventful.path / "report.html", f"#day/ACME/{DAYS[20]}", width)
    page.wait_for_selector("#price .point", state="attached")
    page.set_viewport_size({"width": width, "height": 420})
    row, bottom = page.locator(rows).nth(2), sum(page.locator(header).bounding_box()[key] for key in ("y", "height"))
    row.focus()
    # This scrolls the row above to where it is in the window, but wholly or partly under the header.
    row.evaluate(
        "(row, y) => (row.closest('#panel') ?? window).scrollBy(0, row.getBoundingClientRect().top - y)", bottom - 2
    )
    page.keyboard.press("Shift+Tab")
    expect(above := page.locator(rows).nth(1)).to_be_focused()
    assert top_of(above) >= bottom


def test_the_search_is_not_flooded_by_look_alikes_and_can_be_filtered(visit, backtest, tmp_path):
    replies = iter(["A new plan.", "A new plant.", "The news is plain.", "It plans planes.", "Nothing.", "Nothing."])
    prices = {ticker: walk(DAYS[:3]) for ticker in ("ACME", "BOLT")}
    documents = [news(f"{DAYS[0]}T01:00Z", "Acme opens a mine"), news(f"{DAYS[2]}T01:01Z", "Acme planned a merger")]
    data = write_dataset(tmp_path / "data", prices, {"ACME": documents})
    run = backtest(list(prices), data, backend=Scripted(lambda _: decision(reason=next(replies))))
    page = visit(run.path / "report.html", "#search/new")
    hits, status = page.locator(".hits .clamp"), page.locator("#hits [role=status]")
    expect(hits).to_have_text(["A new plan.", "A new plant."])
    page.select_option("#within", "BOLT")
    expect(hits).to_have_text(["A new plant."])
    page.select_option("#within", "")
    page.fill("#query", "plan")
    page.locator("#query").press("Enter")
    expect(hits).to_have_text(["A new plan.", "Acme planned a merger", "It plans planes."])
    expect(hits.locator("mark")).to_have_text(["plan", "planned", "plans"])
    expect(status).to_contain_text("1 result with the words as typed, and then 2 with other forms")
    page.select_option("#among", "document")
    expect(hits).to_have_text(["Acme planned a merger"])
    page.select_option("#words", "exact")
    expect(status).to_have_text("Nothing here has all of those words. The filters hide 3 results.")
    page.go_back()
    expect(hits).to_have_text(["Acme planned a merger"])
    expect(page.locator("#words")).to_have_value("")
