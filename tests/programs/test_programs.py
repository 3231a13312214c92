"""Another program as the strategy, from its start to its faults."""

import json
import os
import shlex
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from memtrader import (
    ConfigError,
    Reply,
    RunStoppedError,
    audit_run,
    check_memory,
    compare_runs,
    estimate_backtest,
    open_run,
    replay_run,
    resume_run,
    run_backtest,
    run_daily,
    run_sweep,
)
from memtrader.journal.folder import RunFolder
from memtrader.prompts import ToolCall
from tests.datasets import DAYS
from tests.journals import query
from tests.models import Scripted
from tests.processes import forked

RUN = Path("run")
EXAMPLES = Path(__file__).parents[2] / "examples/programs"
ASKING = """
reply = chat(str(use("get_news", ticker="ACME")))[1]["choices"][0]["message"]["content"]
use("remember", ticker="ACME", text=reply)
use("recall", ticker="ACME", query="a note"), use("search_news", ticker="ACME", query="cars")
use("get_prices", ticker="BOLT")
decisions["ACME"] = {"action": ["buy", "sell"][n % 2], "reason": reply}
"""


@pytest.fixture
def trade(data):
    def run(strategy, **arguments):
        usual = {"data": data, "start": DAYS[2], "warmup": 0, "out": RUN, "backend": Scripted()}
        return run_backtest(["ACME", "BOLT"], strategy=strategy, **usual | arguments)

    return run


def example(name):
    return f"exec:{shlex.join([sys.executable, str(EXAMPLES / name)])}"


def actions(run):
    return [(line["decision"] or {}).get("investment_decision") for line in run.decisions("ACME")]


def test_a_program_that_always_buys_equals_buy_and_hold_and_hears_of_the_end(trade, program, notes):
    metrics = trade(program(), warmup=1).results().metrics
    assert (metrics["agent"], notes()) == (metrics["buy_and_hold"], ["finished"])


@pytest.mark.slow
def test_the_official_clients_work_and_a_repeat_calls_no_model(trade, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-users-own-key")
    server.intercept = lambda body: "Sell." if "recalls" in str(body) else "Buy."
    arguments = {"backend": None, "model": "openai:scripted", "settings": {"llm.base_url": server.url}}
    first, asked = trade(example("plain.py"), **arguments), len(server.requests)
    assert actions(first) == ["buy", "buy", "buy", "sell", "buy", "buy"]
    assert (first.results().usage.calls, server.headers[-1]["Authorization"]) == (asked, "Bearer the-users-own-key")
    assert actions(trade(example("plain.py"), out="again", **arguments)) == actions(first)
    assert len(server.requests) == asked


def test_a_program_is_given_neither_the_datasets_path_nor_any_key(trade, program, notes, monkeypatch, data):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "MY_BROKER_LOGIN"):
        monkeypatch.setenv(name, "a-secret-of-the-user")
    monkeypatch.setenv("DATASET", str(data.resolve()))
    trade(program("note([dict(os.environ), day])"), end=DAYS[2])
    environment, _ = seen = notes()[0]
    assert "a-secret" not in str(seen)
    assert str(data.resolve()) not in str(seen)
    assert environment["MEMTRADER_MCP_URL"].startswith("http://127.0.0.1:")
    assert environment["OPENAI_API_KEY"] in environment["MEMTRADER_MCP_URL"]
    assert not any(environment["OPENAI_API_KEY"].encode() in file.read_bytes() for file in RUN.glob("*.*"))


def test_requests_without_the_token_from_a_page_or_too_large_are_refused(trade, program, notes):
    code = """
selling, asking = tool_call("submit_decisions", decisions={"ACME": "sell"}), f"{BASE_URL}/chat/completions"
note([
    post(MCP_URL.replace(KEY, "0" * len(KEY)), selling)[0],
    post(MCP_URL.replace(f"/{KEY}", ""), selling, Authorization=f"Bearer {KEY}")[0],
    post(MCP_URL, selling, Origin="http://127.0.0.1:3000")[0],
    post(asking, {})[0],
    post(asking, {}, Authorization="Bearer other")[0],
    post(asking, {}, Authorization=f"Bearer {KEY}", Origin="null")[0],
    post(asking, b"{", Authorization=f"Bearer {KEY}")[0],
    post(asking, {"messages": 3}, Authorization=f"Bearer {KEY}")[0],
    post(asking, b"", Authorization=f"Bearer {KEY}", **{"Content-Length": "5000000"})[0],
])
"""
    assert actions(trade(program(code), end=DAYS[2])) == ["buy"]
    assert notes()[0] == [401, 401, 403, 401, 401, 403, 400, 400, 413]


def test_nonsense_and_a_second_submission_are_refused_and_never_traded(trade, program, notes):
    code = """
bad = ["long", {"action": "buy", "weight": 1e9}, {"action": "buy", "conviction": "1"}, {"side": "buy"}, None, ["buy"]]
refused = [use("submit_decisions", decisions={"BOLT": "buy", "ACME": each}) for each in bad]
wholes = [{"OTHER": "buy"}, {"ACME": "buy", "acme": "sell"}, "buy"]
refused += [use("submit_decisions", decisions=each) for each in wholes]
note([[type(each).__name__ for each in refused], use("submit_decisions", decisions={"ACME": "sell"})])
note(use("submit_decisions", decisions=decisions))
use("get_prices", ticker="ACME")
"""
    run = trade(program(code), end=DAYS[3])
    assert notes()[0] == [["str"] * 9, {"submitted": str(DAYS[2]), "left_out": ["BOLT"]}]
    assert notes()[1].startswith("Nothing was submitted. A day is submitted once")
    assert (actions(run), len(run.trades_frame())) == (["sell", "sell"], 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise ValueError('no luck')", "exited with status 1. Its last output was: .*ValueError: no luck"),
        ("sys.exit()", "exited before get_day said that the run was finished"),
        ("__import__('time').sleep(600)", "silent for 3 seconds"),
        ("[use('get_day') for _ in iter(int, 1)]", "over 50 calls in one day"),
        ("decisions = {'AMCE': 'buy'}; n -= 1", "Its call of submit_decisions was refused: .*AMCE"),
        ("[print('x' * 9999) for _ in iter(int, 1)]", "silent for 3 seconds"),
    ],
)
def test_a_fault_stops_the_run_which_then_resumes_to_the_same_result(trade, program, fault, words):
    Path("broken").touch()
    strategy = program(f"decisions['ACME'] = ['buy', 'sell'][n % 2]\nif n == 3 and os.path.exists('broken'): {fault}")
    with pytest.raises(RunStoppedError, match=f"did not decide {DAYS[5]}: .*{words}"):
        trade(strategy, settings={"program.timeout": 3, "program.max_calls": 50})
    assert (actions(open_run(RUN)), programs_running()) == (["buy", "sell", "buy"], [])
    Path("broken").unlink()
    assert actions(resume_run(RUN, strategy=strategy)) == ["buy", "sell"] * 3


def programs_running():
    here = str(Path.cwd())
    alive = (p.info for p in psutil.process_iter(["cmdline", "cwd"]) if p.info["cwd"] == here)
    return [
        each["cmdline"] for each in alive if any("program.py" in word or word == "sleep" for word in each["cmdline"])
    ]


@pytest.mark.slow
def test_no_process_outlives_a_run_that_is_killed(data, program):
    daemon = "os.system('setsid sh -c \"sleep 600 &\"'); note(1); __import__('time').sleep(600)"
    process = forked("backtest", "ACME", "--data", data, "--warmup", 0, "--strategy", program(daemon), "--out", RUN)
    wait_until(Path("notes.jsonl").exists)
    assert ["sleep", "600"] in programs_running()
    os.kill(process.pid, signal.SIGKILL)
    wait_until(lambda: not programs_running())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_cap_stops_the_run_even_if_the_program_would_go_on(trade, program):
    strategy = program("chat(day['date'])")
    with pytest.raises(RunStoppedError, match=r"llm\.max_calls"):
        trade(strategy, settings={"llm.max_calls": 2})
    assert actions(open_run(RUN)) == ["buy"] * 2
    assert (
        len(actions(resume_run(RUN, strategy=strategy, backend=(model := Scripted()), settings={"llm.max_calls": 9})))
        == 6
    )
    assert len(model.requests) == 4


def test_a_program_whose_past_comes_out_otherwise_resumes_only_if_it_is_stateless(trade, program):
    trade(program(), end=DAYS[3])
    with pytest.raises(ConfigError, match="never run unasked"):
        resume_run(RUN, end=DAYS[5])
    selling = program("decisions['ACME'] = 'sell'")
    with pytest.raises(ConfigError, match=f"the decision of {DAYS[2]} comes out otherwise"):
        resume_run(RUN, end=DAYS[5], strategy=selling)
    run = resume_run(RUN, end=DAYS[5], strategy=selling, settings={"program.stateless": True})
    assert actions(run) == ["buy", "buy", "sell", "sell"]
    assert any("edited" in warning for warning in run.results().warnings)


@pytest.mark.slow
@pytest.mark.parametrize("is_given", [True, False])
def test_audit_and_replay_pass_with_the_program_or_with_its_recorded_calls(trade, program, is_given, caplog):
    caplog.set_level("INFO", "memtrader")
    trade(strategy := program(ASKING))
    Path("notes.jsonl").unlink()
    given = {"strategy": strategy} if is_given else {}
    audit, replay = audit_run(RUN, days=2, **given), replay_run(RUN, **given)
    assert (audit.passed, replay.same, audit.difference, replay.difference) == (True, True, None, None)
    assert "cannot see the program's own network or files" in audit.reason
    assert "Traceback" not in caplog.text
    assert programs_running() == []


def test_the_audit_fails_if_a_tool_shows_the_future_or_a_decision_was_altered(trade, program, monkeypatch):
    with monkeypatch.context() as leaking:
        leaking.setattr("memtrader.market.view.MarketView.recent_bars", lambda view, _: view._bars)
        trade(program("use('get_prices', ticker='ACME')"))
        audit = audit_run(RUN)
    assert (audit.passed, audit.difference["what"]) == (False, "tool call")
    trade(program(), out="honest")
    with RunFolder(Path("honest")).writing() as journal, journal.transaction():
        journal.rows("UPDATE days SET decision = replace(decision, 'buy', 'hold') WHERE date = ?", str(DAYS[7]))
    assert audit_run("honest").passed is False


@pytest.mark.slow
def test_show_and_the_report_list_the_days_tool_calls(trade, program, cli, visit):
    trade(program(ASKING + "use('recall', ticker='ACME', query='<img src=x onerror=window.owned=1>\\x1b[2J', depth=1)"))
    shown = cli("show", RUN, "ACME", DAYS[3]).out
    assert all(words in shown for words in ('get_news(ticker="ACME")', "cuts its dividend", "refused: recall cannot"))
    assert ("\x1b" in shown, "get_prices" in shown) == (False, False)
    calls = json.loads(cli("show", RUN, "BOLT", DAYS[3], "--json").out)["tool_calls"]
    assert [call["tool"] for call in calls] == ["get_day", "get_prices", "submit_decisions"]
    page = visit((RUN / "report.html").resolve())
    page.locator("a.row.decision").first.click()
    expect(page.locator("#panel .tool-call")).to_have_count(7)
    assert page.evaluate("window.owned") is None


@pytest.mark.slow
def test_a_sweep_passes_its_arguments_and_its_runs_compare(data, program):
    strategy = program("decisions['ACME'] = day['arguments']['side']")
    settings = ["[settings]", f'"run.strategy" = {json.dumps(strategy)}', '"run.warmup" = 1']
    varied = ["[vary]", '"strategy.side" = ["buy", "sell"]']
    Path("grid.toml").write_text("\n".join(['data = "data"', 'tickers = ["ACME"]', *settings, *varied]))
    run_sweep("grid.toml", out="sweep")
    runs = [journal.parent for journal in Path("sweep").rglob("journal.sqlite")]
    assert sorted(actions(open_run(path))[0] for path in runs) == ["buy", "sell"]
    assert "They disagree on" in repr(compare_runs(*runs))


@pytest.mark.slow
def test_a_dry_run_counts_the_programs_calls_and_daily_takes_a_program(trade, program, data):
    settings = {"run.tickers": "ACME", "run.data": data, "run.warmup": 0}
    assert (
        estimate_backtest(settings=settings, strategy=program("chat(day['date'])"), backend=Scripted()).usage.calls == 8
    )
    trade(strategy := program(ASKING))
    brief = run_daily(RUN, strategy=strategy, backend=Scripted(), fetch=False, allow_stale=True)
    assert [(line["date"], line["status"]) for line in brief.decisions] == [(str(DAYS[8]), "ok")] * 2
    assert (audit_run(RUN, days=1).passed, programs_running()) == (True, [])


@pytest.mark.slow
def test_the_memory_test_sees_what_a_program_recalls_into_its_prompts(program):
    code = """
ticker = day["tickers"][0]
today = use("get_news", ticker=ticker, max_chars=2000)["news"]
recalled = [use("recall", ticker=ticker, query=item["title"]) for item in today]
chat(str([today, recalled]))
[use("remember", ticker=ticker, text=f"{item['title']} {item['text']}") for item in today if REMEMBERS]
"""
    found = [
        check_memory(
            strategy=program(code.replace("REMEMBERS", str(remembers))),
            layers=["short"],
            decisions=2,
            backend=Scripted(),
        )
        for remembers in (True, False)
    ]
    assert [[episode["recalled"] for episode in each.to_dict()["episodes"]] for each in found] == [
        [True] * 2,
        [False] * 2,
    ]


@pytest.mark.slow
def test_the_langchain_example_calls_a_tool_and_then_decides(trade):
    class Calling(Scripted):
        def generate(self, requests):
            for request in requests:
                last = request.prompt[-1]
                if request.schema:
                    action = "sell" if "dividend" in last.content else "buy"
                    yield Reply(json.dumps({"action": action, "reason": "The news."}))
                elif last.role == "tool":
                    yield Reply(last.content)
                else:
                    ticker = last.content.partition(" items on ")[2].partition(".")[0]
                    yield Reply(tool_calls=(ToolCall("get_news", json.dumps({"ticker": ticker})),))

    assert actions(trade(example("langchain_agent.py"), end=DAYS[3], backend=Calling())) == ["buy", "sell"]
    assert query(RUN, "SELECT count(*) FROM tool_calls WHERE tool = 'get_news' AND NOT is_error") == [(4,)]


def test_a_command_that_cannot_run_is_refused_before_any_run_is_made(trade):
    for command, words in (
        ("exec:no-such-program", "names no program"),
        ("exec:", "names no program"),
        ("exec:a 'b", "cannot be read"),
    ):
        with pytest.raises(ConfigError, match=words):
            trade(command)
    assert not RUN.exists()
