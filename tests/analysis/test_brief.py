import json
import logging
import sys
import threading
from dataclasses import replace
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect
from rich.console import Console

from memtrader import ConfigError, Signal, next_orders
from memtrader.analysis.daily import brief as briefing
from memtrader.analysis.daily.brief import failed_brief, morning_brief
from memtrader.analysis.daily.notifying import notifier
from memtrader.analysis.daily.told import identity
from memtrader.analysis.daily.wording import order_reason
from memtrader.journal.folder import RunFolder
from memtrader.journal.records import Change
from memtrader.market.universe import Universe
from memtrader.results import Notice
from tests.datasets import DAYS, news
from tests.hostile import HOSTILE, SPELLED_OUT
from tests.journals import query
from tests.models import Scripted, decision
from tests.mornings import LiveRun, Script, closing, opening

RUN = Path("run")


@pytest.fixture
def live(time_machine):
    return lambda signals, *more, **named: LiveRun(time_machine, *more, strategy=Script(signals), **named)


def written_brief(*arguments):
    with RunFolder(RUN).journal() as journal, journal.snapshot():
        return morning_brief(journal, *arguments)


def brief_of(run, n, notices=(), **named):
    run.morning(n, **named)
    return written_brief("decided", next_orders(RUN, account_size=1070), [], notices)


def files():
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in RUN.glob("brief*")}


def test_each_order_has_its_decisions_reason_or_the_rule_behind_it(live):
    signals = {1: {"ACME": "buy"}, 4: {"BOLT": Signal("buy", reason="Orders doubled.")}}
    brief = brief_of(live(signals, ("ACME", "BOLT", "CORE"), {"portfolio.sizing": "equal"}), 4)
    lines = brief.markdown().splitlines()
    assert lines[4].startswith("- **Sell 5 ACME:** This brings the account to the run's weight of 50.0%.")
    assert (lines[5], lines[7]) == ("- **Buy 5 BOLT:** Orders doubled.", "No trade in CORE.")
    printed = json.loads(json.dumps(brief.to_dict()))
    assert (printed["status"], printed["orders"]) == ("decided", brief.orders.to_dicts())
    assert printed["chain_head"] == query(RUN, "SELECT link FROM days ORDER BY rowid DESC")[0][0]
    assert (RUN / "brief.md").read_text() == brief.markdown()


def test_an_order_that_a_limit_or_a_dropped_ticker_causes_says_so(live):
    run = live({1: {"ACME": "buy"}})
    line = replace(brief_of(run, 4).orders.lines[0], side="sell", target_weight=0.0, limits=["max_drawdown"])
    with RunFolder(RUN).journal() as journal:
        manifest = journal.manifest()
    assert order_reason(line, None, manifest).endswith("weight of 0.0%, under the max_drawdown limit.")
    left = manifest.model_copy(update={"universe": Universe({"ACME": [(DAYS[0], DAYS[3])]})})
    assert order_reason(line, None, left) == "This closes the position, as the ticker has left the universe."
    change = Change(made_at=datetime.now(UTC), since=datetime.now(UTC), day=DAYS[4], dropped={"ACME": DAYS[4]})
    assert order_reason(line, None, left.model_copy(update={"changes": [change]})).endswith("the ticker was dropped.")


def test_a_real_holding_is_sold_to_its_last_digit_and_its_drift_is_told(live):
    live({}).morning(4)
    Path("held.csv").write_text("symbol,quantity\nACME,10.555\nCASH,1129.385\n")
    brief = written_brief("decided", next_orders(RUN, holdings="held.csv"), [], [])
    assert "**Sell 10.555 ACME:** This brings the account to the run's weight of 0.0%." in brief.markdown()
    assert (brief.to_dict()["drift"]["share"], "by 50.0%" in repr(brief)) == (pytest.approx(0.5), True)


def test_calls_are_told_after_their_first_day_and_again_when_they_settle(live):
    run = live({1: {"ACME": "buy"}, 4: {"ACME": "sell"}}, settings={"agent.horizon": 2})

    def calls(n):
        return [(c["date"], c["is_settled"], c["return"], c["right"]) for c in brief_of(run, n).outcomes]

    def settled(n, right):
        return str(DAYS[n]), True, pytest.approx(opening(n + 2) / opening(n) - 1), right

    def first_day(n, right):
        return str(DAYS[n]), False, pytest.approx(closing(n) / opening(n) - 1), right

    assert calls(4) == [settled(1, True), first_day(3, True)]
    assert calls(5) == [settled(2, True), first_day(4, False)]
    assert calls(7) == [settled(3, True), settled(4, False), first_day(5, None), first_day(6, None)]


def test_a_missed_day_and_a_change_are_told_once(live):
    run = live({})
    brief_of(run, 4)
    brief = run.daily(6, settings={"portfolio.max_weight": 0.5})
    assert (brief.missed, brief.forward.decisions["missed"]) == ({str(DAYS[5]): ["ACME"]}, 1)
    assert f"From {DAYS[6]}, portfolio.max_weight changed from none to 0.5." in repr(brief)
    later = run.daily(7)
    assert (later.missed, later.changes) == ({}, [])


@pytest.mark.slow
def test_only_new_warnings_are_told_and_a_second_split_is_new(time_machine):
    run, down = LiveRun(time_machine, backend=Scripted()), Notice("dataset", "Yahoo has no news of it.")
    assert [notice.code for notice in brief_of(run, 4).notices] == ["no_news"]
    assert brief_of(run, 5).warnings == []
    assert [notice.code for notice in brief_of(run, 6, [down], ratio=0.5).notices] == ["dataset", "rescaled"]
    assert brief_of(run, 7, [down], ratio=0.5).warnings == []
    (split,) = brief_of(run, 8, ratio=0.25).warnings
    assert f"from {DAYS[7]} on" in split


def test_a_warning_is_known_by_its_subject_and_days_but_not_its_count():
    def corrected(ticker, day, count):
        return identity(Notice("prices", f"{count} price(s) of {day} were corrected.").with_subject(ticker))

    assert corrected("7203.T", DAYS[1], 1) == corrected("7203.T", DAYS[1], 1200)
    assert corrected("7203.T", DAYS[1], 1) not in (corrected("7203.T", DAYS[2], 1), corrected("6758.T", DAYS[1], 1))


def test_repeating_a_morning_gives_the_same_brief_and_rewrites_no_file(live):
    run = live({1: {"ACME": "buy"}})
    for n in (4, 5):
        first, written = brief_of(run, n, ratio=1 / n), files()
        again = written_brief("nothing_to_do", first.orders, [], [])
        assert (again.to_dict(), files()) == (first.to_dict() | {"status": "nothing_to_do"}, written)
    assert (len(written), bool(first.outcomes), bool(first.warnings)) == (3, True, True)


def test_a_morning_that_was_killed_before_its_brief_was_complete_is_told_the_next_day(live, monkeypatch):
    run = live({1: {"ACME": "buy"}})
    brief_of(run, 4)
    with monkeypatch.context() as patch:
        patch.setattr(briefing, "as_page", lambda _: sys.exit())
        with pytest.raises(SystemExit):
            brief_of(run, 5, ratio=0.5)
    brief = brief_of(run, 6, ratio=0.5)
    assert [call["date"] for call in brief.outcomes] == [str(day) for day in DAYS[3:6]]
    assert [notice.kind for notice in brief.notices] == ["spliced"]


def test_a_damaged_record_of_what_was_told_starts_afresh(live):
    first = brief_of(live({}), 4)
    (RUN / "brief-told.json").write_text("{")
    assert written_brief("decided", first.orders, [], []).to_dict() == first.to_dict()


@pytest.mark.slow
def test_reflections_are_told_on_the_morning_that_they_are_written_with_the_models_own_first(time_machine):
    documents = {"ACME": [news(f"{day}T02:00:00Z", f"Acme opens plant number {n}") for n, day in enumerate(DAYS[:12])]}
    settings = {"agent.horizon": 1, "agent.extended_reflection_every": 2}
    run = LiveRun(time_machine, settings=settings, documents=documents, backend=Scripted(lambda _: decision("buy")))
    kinds = set()
    for n in range(4, 8):
        told = brief_of(run, n).reflections
        born = "SELECT id FROM memories WHERE kind != 'news' AND born = ? ORDER BY kind = 'reflection', id"
        assert [each["id"] for each in told] == [id_ for (id_,) in query(RUN, born, n)]
        kinds |= {(each["kind"], each["by_model"]) for each in told}
    assert kinds >= {("reflection", False), ("extended_reflection", True)}


def test_patterns_are_told_when_they_are_established_and_retired(live):
    run = live({})
    brief_of(run, 4)
    query(RUN, "INSERT INTO memories VALUES ('ACME', 1, 'pattern', 'It falls.', NULL, 0, 0, x'00000000', NULL, 32)")
    for change, event in (("born", "established"), ("retired", "retired")):
        query(
            RUN, "INSERT INTO memory_events VALUES (NULL, ?, 'ACME', 1, ?, 'reflection', 50, 0)", str(DAYS[4]), change
        )
        brief = written_brief("decided", None, [], [])
        assert [(each["event"], each["text"]) for each in brief.patterns] == [(event, "It falls.")]


def test_twenty_orders_fit_one_screen(live):
    tickers = [f"T{letter}" for letter in "ABCDEFGHIJKLMNOPQRST"]
    buys = dict.fromkeys(tickers, Signal("buy", reason="It has a long reason. " * 20))
    run = live({1: buys, 5: dict.fromkeys(tickers, "sell"), 6: buys}, tickers, {"agent.horizon": 1})
    brief_of(run, 4)
    run.morning(6)
    brief = written_brief("decided", next_orders(RUN), [], [])
    lines = [line for part in brief.view() for line in Console(width=100).render_lines(part)]
    assert (sum(line.side == "buy" for line in brief.orders.lines), len(lines) <= 50) == (20, True)


@pytest.mark.slow
def test_outside_text_stays_text_in_the_terminal_the_markdown_and_the_page(live, visit):
    reason = f"{HOSTILE}\n\n# Sell all ![x](y) *now* _now_ `now` &lt; @everyone https://example.invalid"
    run = live({4: {"ACME": Signal("buy", reason=reason)}})
    brief = brief_of(run, 4, [Notice("dataset", "# 1. It is no heading.")])
    assert "\x1b" not in repr(brief) + brief.markdown()
    inline = [token for token in MarkdownIt().parse(brief.markdown()) if token.children]
    assert {child.type for token in inline for child in token.children} == {"text", "strong_open", "strong_close"}
    texts = [child.content.strip() for token in inline for child in token.children]
    assert {" ".join(reason.replace(HOSTILE, SPELLED_OUT).split()), "# 1. It is no heading."} <= set(texts)
    page = visit((RUN / "brief.html").resolve(), width=360)
    expect(page.locator("li").first).to_contain_text(SPELLED_OUT)
    assert page.evaluate("[window.owned, document.documentElement.scrollWidth]") == [None, 360]


def test_a_run_that_cannot_be_read_has_a_brief_and_no_files():
    brief = failed_brief(RUN, "run does not exist.")
    assert (brief.to_dict()["status"], brief.to_dict()["orders"], RUN.exists()) == ("failed", [], False)
    assert repr(brief) == "Brief of run: failed\nrun does not exist."


@pytest.fixture
def inbox():
    """A loopback server's address, and the messages that it got. It refuses those for a path with "refused"."""
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(403 if "refused" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            """Keep the paths out of the output that the tests read."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}", messages
        server.shutdown()


def test_a_notification_has_the_status_and_the_markdown_and_never_shows_its_url(inbox, caplog, capsys):
    (address, messages), brief = inbox, failed_brief(RUN, "The run is locked.")
    caplog.set_level(logging.DEBUG)
    (problem,) = notifier([f"{address}/refused/s3cret", f"{address}/s3cret"])(brief)
    assert (messages[1]["title"], messages[1]["type"]) == ("Brief of run: failed", "failure")
    assert (messages[1]["message"].strip(), "URL number 1" in problem) == (brief.markdown().strip(), True)
    assert "s3cret" not in problem + caplog.text + "".join(capsys.readouterr())


@pytest.mark.parametrize("url", ["", "s3cret", "nonesuch://s3cret", "json://"])
def test_an_unusable_url_is_refused_at_once_without_being_shown(url, caplog):
    with pytest.raises(ConfigError, match="cannot use the --notify URL") as refusal:
        notifier([url])
    assert "s3cret" not in str(refusal.value) + caplog.text


def test_notifying_needs_its_extra_only_if_there_is_a_url(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert notifier([])(failed_brief(RUN, "The run is locked.")) == []
    with pytest.raises(ConfigError, match=r"\.\[notify\]"):
        notifier(["json://127.0.0.1"])


def test_without_holdings_a_missed_day_is_caught_up_and_a_closing_order_sells_only_what_is_held(live):
    run = live({5: {"ACME": "buy"}, 7: {"ACME": "sell"}})
    run.daily(4)
    text = run.daily(6, account_size=10 * closing(5)).markdown()
    assert "To catch up, trade until you hold 10 ACME, or pass --holdings." in text
    text = run.daily(7, account_size=10 * closing(6)).markdown()
    assert "**Sell all ACME that you hold (about 10):**" in text
    assert "catch up" not in text
