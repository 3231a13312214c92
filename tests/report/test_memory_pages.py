"""What the report shows of memory, in a real browser: patterns, layers, links, reflections and the user's notes."""

import json
import random
import re
from statistics import fmean

import pytest
from playwright.sync_api import expect

from memtrader import Reply, edit_memory, resume_run, run_backtest, write_report
from memtrader.market.episodes.filler import report_sentences
from tests.agent.test_patterns import lasting, market_of
from tests.datasets import DAYS, news, walk, write_dataset
from tests.hostile import HOSTILE, SPELLED_OUT
from tests.journals import query
from tests.models import Scripted, decision

pytestmark = pytest.mark.slow
FLIP = 30
SUPPLIER = "Norvale is the only supplier of the parts that we need most."
FIRE = "Fire shuts the only plant of Norvale for a year"
POST_MORTEM = "I took the fire for a small matter."
REVIEW = "I buy too readily."
CRASH = 24
NOTE = f"The founder is ill. {HOSTILE}"


@pytest.fixture(scope="module")
def patterned(tmp_path_factory):
    """Two kinds of news move the stock, and from day 30 they move it the other way.

    One run covers all 65 days. The other inherits a run that ends before that turn, and covers four days.
    """
    folder = tmp_path_factory.mktemp("patterned")
    data, _ = market_of(folder / "data", lambda n, kind: lasting(n, kind) * (1 if n < FLIP else -1), days=65)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMTRADER_CACHE_DIR", str(folder / "cache"))
        common = {"data": data, "strategy": "memory", "warmup": 0}
        whole = run_backtest("ACME", out=folder / "whole", **common)
        early = run_backtest("ACME", end=DAYS[FLIP - 6], out=folder / "early", **common)
        return whole, run_backtest("ACME", memory_from=early.path, end=DAYS[FLIP - 2], out=folder / "heir", **common)


def showings(run, id_):
    """Return a pattern as each day's decision was shown it, by that day's date."""
    days = (run.decision("ACME", line["date"]) for line in run.decisions())
    return {day["date"]: shown for day in days for shown in day["patterns"] if shown["id"] == id_}


def card_of(page, id_):
    expect(page.locator(".patterns > li").first).to_be_visible()
    while (more := page.locator("#pattern-list .more")).is_visible():
        more.click()
    return page.locator(".patterns > li", has=page.get_by_role("link", name=f"ACME, pattern {id_}", exact=True))


def plotted(holder):
    expect(holder.locator(".scatterlayer .point").first).to_be_attached()
    return holder.locator(".chart").evaluate("chart => Object.fromEntries(chart.data.map(({ name, x }) => [name, x]))")


def test_a_retired_patterns_card_and_memory_give_one_record_in_which_no_day_counts_twice(visit, patterned):
    run = patterned[0]
    pattern = max((p for p in run.patterns().patterns if p["retired"]), key=lambda p: p["times_shown"])
    shown = showings(run, pattern["id"])
    first, *_, last = shown.values()
    assert first["text"] != last["text"]
    opens = dict(line.split(",")[:2] for line in (run.config.run.data / "prices/ACME.csv").read_text().split()[1:])
    moves = [
        float(opens[str(DAYS[n + 1])]) / float(opens[str(day)]) - 1 for n, day in enumerate(DAYS) if str(day) in shown
    ]
    right = sum(move * first["expected_return"] > 0 for move in moves)
    assert 0 < right < len(moves)
    # The days that had its very headline after the turn, and on which it was not shown, speak against it.
    same = "SELECT date FROM documents WHERE title = ? AND date >= ? AND date < ?"
    unused = {day for (day,) in query(run.path, same, first["news"], str(DAYS[FLIP]), pattern["retired"])} - set(shown)
    assert unused

    page = visit(run.path / "report.html")
    card, panel = card_of(page, pattern["id"]), page.locator("#panel")
    expect(card).to_contain_text(f"established {min(shown)} · retired {pattern['retired']}")
    card.get_by_role("link").first.click()
    for holder in (card, panel):
        expect(holder).to_contain_text(first["text"])
        expect(holder).to_contain_text(f"right on {right} of {len(moves)}, and the stock averaged {fmean(moves):+.1%}")
        expect(holder).to_contain_text("the latest days no longer supported it")
        days = plotted(holder)
        assert days["Days that established it"] == [day["date"] for day in first["evidence"]]
        assert days["Days on which it was used"] == list(shown)
        every = [date for dates in days.values() for date in dates]
        assert len(every) == len(set(every))
        assert unused <= set(days["Other similar days"])
    expect(panel.locator(".life li").last).to_contain_text(f"{pattern['retired']} · importance")


def test_an_inherited_pattern_says_where_its_days_come_from(visit, patterned):
    run = patterned[1]
    pattern = max((p for p in run.patterns().patterns if p["inherited"]), key=lambda p: p["times_shown"])
    card = card_of(page := visit(run.path / "report.html"), pattern["id"])
    expect(card).to_contain_text(f"inherited {DAYS[FLIP - 5]} · still in use")
    expect(card).to_contain_text("Those days belong to the earlier run")
    assert min(date for dates in plotted(card).values() for date in dates) >= str(DAYS[FLIP - 5])
    card.get_by_role("link").first.click()
    expect(page.locator("#panel .life li").first).to_contain_text("Inherited from another run, in the reflection layer")


def test_a_pattern_that_the_user_forgot_is_no_longer_in_use(visit, backtest, tmp_path):
    data, _ = market_of(tmp_path / "data", lasting, days=27)
    run = backtest("ACME", data, strategy="memory", backend=None, end=DAYS[24])
    edit_memory(run.path, forget=(id_ := next(p["id"] for p in run.patterns().patterns if p["alive"])))
    card = card_of(visit(resume_run(run.path, end=DAYS[26]).path / "report.html"), id_)
    expect(card).to_contain_text(f"retired {DAYS[25]}")
    expect(card).to_contain_text("you told the run to forget it")


def test_a_link_to_a_section_below_the_patterns_lands_on_it(visit, patterned):
    page = visit(patterned[0].path / "report.html", "#at/ACME/decisions")
    page.wait_for_selector(".patterns .scatterlayer .point", state="attached")
    expect(page.locator("#decisions h2")).to_be_in_viewport()


def test_a_memory_that_moved_to_a_deeper_layer_shows_when_and_is_listed_there(visit, backtest, tmp_path):
    prices = {"ACME": [(day, 100 + n, 101 + n) for n, day in enumerate(DAYS[:4])]}
    data = write_dataset(tmp_path / "data", prices, {"ACME": [news(f"{DAYS[0]}T01:00Z", "Acme wins an order")]})
    replies = iter([decision("buy", short=1), *[decision("buy")] * 3])
    run = backtest("ACME", data, backend=Scripted(lambda _: next(replies)), settings={"memory.short.move_at": 55})
    page = visit(run.path / "report.html", "#memory/ACME/1?layer=middle")
    expect(page.locator("#learned")).to_contain_text("Memory found no pattern.")
    steps = page.locator("#panel .life li")
    expect(steps.first).to_contain_text("Remembered in the short layer")
    # The first call is known to be right two days later. By then 50 has faded to 40.5, and the reward adds 15.
    expect(page.locator("#panel .life .major")).to_have_text(re.compile(f"^{DAYS[2]}.*Moved to the middle layer"))
    expect(page.locator("#memory-list li")).to_have_text([re.compile(r"^\[1\] middle layer.*Acme wins an order")])
    steps.nth(1).get_by_role("link").first.click()
    expect(page.locator("#panel .recalled")).to_contain_text("[1] short layer")
    page.evaluate(f"location.hash = '#day/ACME/{DAYS[3]}'")
    expect(page.locator("#panel .recalled")).to_contain_text("[1] middle layer")


class Thinker(Scripted):
    """It always buys, reads every link as bad in a thought that is too long, and writes fixed reflections."""

    def __init__(self):
        super().__init__(lambda _: decision("buy"))

    def generate(self, requests):
        for request in requests:
            if not request.schema:
                yield Reply(POST_MORTEM if "misjudge" in request.text else REVIEW)
            elif "judgement" in request.schema["properties"]:
                yield Reply(json.dumps({"thought": "Production stops " * 30, "judgement": "bad"}))
            else:
                yield from super().generate([request])


@pytest.fixture(scope="module")
def thoughtful(tmp_path_factory):
    """The stock moves 1% a day, and falls 12% when the supplier that its annual report names has a fire.

    The user adds a note and pins the first headline after day 25, withdraws the note after day 27, and adds another.
    """
    folder, rows, price = tmp_path_factory.mktemp("thoughtful"), [], 100.0
    for n, day in enumerate(DAYS[:30]):
        rows.append((day, price, price := round(price * (0.88 if n == CRASH else 1.01 if n % 2 else 0.99), 4)))
    body = " ".join([*report_sentences(random.Random(0))[:150], SUPPLIER])
    documents = [news("2025-01-10", "", kind="10-K", text=body), news(f"{DAYS[CRASH]}T12:01Z", FIRE)]
    documents.append(news(f"{DAYS[22]}T12:02Z", "Acme repaints its vans"))
    data = write_dataset(folder / "data", {"ACME": rows}, {"ACME": documents}, '[names]\nACME = "Acme"')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMTRADER_CACHE_DIR", str(folder / "cache"))
        settings = {"agent.extended_reflection_every": 4, "intake.summarize": False}
        window = {"start": DAYS[22], "end": DAYS[25], "warmup": 0}
        run = run_backtest("ACME", data=data, backend=Thinker(), settings=settings, out=folder / "run", **window)
        edit_memory(run.path, note=NOTE, pin=id_of(run, "Acme repaints"))
        edit_memory(run.path, forget=id_of(resume_run(run.path, end=DAYS[27], backend=Thinker()), "The founder"))
        resume_run(run.path, end=DAYS[29], backend=Thinker())
        edit_memory(run.path, note="Results are due.")
        write_report(run)
        return run


def id_of(run, text):
    return next(memory["id"] for memory in run.memories(forgotten=True) if memory["text"].startswith(text))


def test_a_link_is_found_by_the_filter_and_leads_to_the_old_memory_and_back_to_its_day(visit, thoughtful):
    page = visit(thoughtful.path / "report.html", "#at/ACME/decisions?calls=linked")
    expect(page.locator("a.decision")).to_have_text([re.compile(f"^{DAYS[CRASH]}.*linked to earlier news")])
    page.locator("a.decision").click()
    rows = page.locator("#panel .link li")
    expect(rows).to_have_text(
        [re.compile(f"days earlier · annual.*{SUPPLIER}"), re.compile(f"^New on this day.*{FIRE}")]
    )
    # The thought was cut at 280 characters, in the middle of its seventeenth "Production".
    expect(page.locator("#panel .reading")).to_contain_text("bad for the company")
    expect(page.locator("#panel .reading q")).to_have_text(f"{' '.join(['Production stops'] * 16)}...")
    rows.first.click()
    expect(page.locator("#panel .linked a")).to_have_text([f"{DAYS[CRASH]}{FIRE}"])
    page.locator("#panel .linked a").click()
    expect(page.locator("#panel h2")).to_contain_text(f"ACME, {DAYS[CRASH]}")


def test_the_models_reflections_are_listed_and_a_post_mortem_leads_to_its_day(visit, thoughtful):
    page = visit(thoughtful.path / "report.html")
    expect(page.locator("#reviews")).to_contain_text("1 post-mortem after outcomes that surprised it, and 1 review of")
    expect(page.locator("#review-list li", has_text="Review written on")).to_contain_text(REVIEW)
    row = page.locator("#review-list li", has_text=POST_MORTEM)
    expect(row).to_contain_text("the stock fell 12.0%")
    row.get_by_role("link", name=str(DAYS[CRASH])).click()
    expect(page.locator("#panel .post-mortem")).to_contain_text(POST_MORTEM)
    page.select_option("#calls", "reviewed")
    expect(page.locator("a.decision")).to_have_text([re.compile(f"^{DAYS[CRASH]}")])


def test_the_users_notes_and_pins_are_listed_and_marked_on_the_days_that_had_them(visit, thoughtful):
    page = visit(thoughtful.path / "report.html", width=360)
    note, pinned = (page.locator("#note-list li").nth(n) for n in (0, 1))
    expect(note).to_contain_text(f"Your note on ACME · in force from {DAYS[26]} · withdrawn on {DAYS[28]}")
    expect(note).to_contain_text(SPELLED_OUT)
    expect(note).to_contain_text("recalled on 2 days")
    expect(pinned).to_contain_text(f"pinned on {DAYS[26]}Acme repaints its vans")
    expect(page.locator("#waiting-edits")).to_contain_text(f"after {DAYS[29]} will add this note: Results are due.")
    for n, tags in ((25, []), (26, ["from you", "pinned by you"]), (28, ["pinned by you"])):
        page.evaluate(f"location.hash = '#day/ACME/{DAYS[n]}'")
        expect(page.locator("#panel h2")).to_contain_text(str(DAYS[n]))
        assert sorted(page.locator("#panel .tag.yours").all_text_contents()) == tags
    assert page.evaluate("[window.owned, document.documentElement.scrollWidth <= innerWidth]") == [None, True]


def test_a_runs_last_days_say_why_they_have_no_lesson(visit, thoughtful, cli):
    page = visit(thoughtful.path / "report.html", f"#day/ACME/{DAYS[27]}")
    expect(page.locator("#panel .lesson")).to_contain_text("I chose buy")
    expect(page.locator("#panel .no-lesson")).to_have_count(0)
    for outcome in ("the stock returned -1.0%, so the call was wrong", "cannot be judged yet"):
        page.keyboard.press("ArrowRight")
        expect(page.locator("#panel .outcome")).to_contain_text(outcome)
        expect(page.locator("#panel .no-lesson")).to_contain_text("the run has not reached that decision")
    assert "none yet, because" in cli("show", thoughtful.path, "ACME", DAYS[28]).out


def test_a_document_that_no_prompt_had_is_found_and_leads_to_its_day(visit, backtest, tmp_path):
    things, rest = ("mine", "bank", "port", "farm", "mill"), "reconsiders quarrying " * 12
    items = [news(f"{DAYS[0]}T0{n}:00Z", "", text=f"{thing} {rest}for {n} days") for n, thing in enumerate(things)]
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:2])}, {"ACME": items})
    limits = {"intake.max_news": 4, "agent.leading_documents": 1, "memory.short.top_k": 0, "intake.ranking": "words"}
    run = backtest("ACME", data, settings={"agent.preset": "classic"} | limits)
    unseen = next(memory for memory in run.memories() if not memory["times_recalled"])
    page = visit(run.path / "report.html", f"#memory/ACME/{unseen['id']}", width=360)
    expect(page.locator("#panel")).to_contain_text("It was never recalled")
    page.locator("#panel .life").get_by_role("link").first.click()
    expect(page.locator("#panel h2")).to_contain_text(f"ACME, {DAYS[0]}")

    (thing,) = (each["title"][:4] for each in run.decision("ACME", DAYS[0])["documents"] if not each["memory"])
    page.evaluate(f"location.hash = '#search/{thing}?among=document'")
    page.locator(".hits a").click()
    # The journal keeps 200 characters of it, which end in the middle of the ninth "quarrying".
    expect(page.locator("#panel .found > span").last).to_have_text(
        f"{thing} {'reconsiders quarrying ' * 8}reconsiders..."
    )
    expect(page.locator("#panel .found")).to_contain_text("dropped: over the daily limit on news")
    expect(page.locator("#panel .found")).to_be_in_viewport(ratio=0.99)
