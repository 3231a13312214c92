"""The daily command: what a morning decides and orders, and how a live run changes."""

import json
import random
import shutil
from datetime import UTC, datetime, time
from pathlib import Path

import pytest

from memtrader import (
    ConfigError,
    DataError,
    Signal,
    audit_run,
    explain_decision,
    open_run,
    replay_run,
    resume_run,
    run_backtest,
    run_daily,
)
from memtrader.journal.folder import RunFolder
from memtrader.market.calendar import Calendar
from tests.datasets import DAYS, news, snapshot, walk, write_dataset
from tests.journals import query
from tests.models import Scripted, ScriptedScorer
from tests.mornings import EARLY, LiveRun, Script, closing, opening
from tests.servers import ollama

RUN = Path("run")
TOKYO = [day for day in Calendar("XTKS", DAYS[0], DAYS[40]).days if day >= DAYS[0]]
MOMENTUM = ("--strategy", "momentum", "--no-fetch")


class AlwaysBuy:
    def decide(self, day):
        return dict.fromkeys(day.tickers, "buy")


@pytest.fixture
def live(time_machine):
    return lambda *more, **named: LiveRun(time_machine, *more, **named or {"strategy": AlwaysBuy()})


@pytest.fixture
def morning(time_machine):
    """Move to a morning, and write the dataset as it is then. Tokyo's bar of the day is in from 06:30 UTC."""

    def move(n, at=EARLY, edit=lambda ticker, rows: rows, documents=None, tickers=("ACME", "BOLT")):
        time_machine.move_to(datetime.combine(DAYS[n], at, UTC))
        prices = {"JPY=X": [(day, 150, 150) for day in DAYS[:n]]}
        for seed, ticker in enumerate(tickers):
            has_today = ticker.endswith(".T") and at > time(6, 30)
            days = [day for day in (TOKYO if ticker.endswith(".T") else DAYS) if day < DAYS[n + has_today]]
            prices[ticker] = edit(ticker, walk(days, seed))
        shutil.rmtree("data", ignore_errors=True)
        return write_dataset(Path("data"), prices, documents)

    return move


def orders_of(brief):
    return {line["ticker"]: (line["side"], line["shares"]) for line in brief.to_dict()["orders"] if line["side"]}


def assert_holds_up(**strategy):
    audit, replay = audit_run(RUN, days=3, **strategy), replay_run(RUN, data="data", **strategy)
    assert (audit.passed, audit.difference, replay.same, replay.difference) == (True, None, True, None)


def test_a_run_starts_at_the_next_open_without_a_date_and_a_repeat_changes_nothing(morning, cli):
    command = ("daily", RUN, "ACME", "bolt", "--data", morning(30), *MOMENTUM, "--json")
    first = json.loads(cli(*command).out)
    assert (first["status"], [(e["date"], e["ticker"], e["timing"]) for e in first["decisions"]]) == (
        "decided",
        [(str(DAYS[30]), ticker, "forward") for ticker in ("ACME", "BOLT")],
    )
    assert first["orders"] == [json.loads(line) for line in cli("orders", RUN, "--json").out.splitlines()]
    journal, again = (RUN / "journal.sqlite").read_bytes(), cli(*command)
    assert (again.status, json.loads(again.out)["status"]) == (0, "nothing_to_do")
    assert json.loads(again.out)["orders"] == first["orders"]
    assert (RUN / "journal.sqlite").read_bytes() == journal
    morning(31)
    assert json.loads(cli(*command).out)["status"] == "decided"
    assert (open_run(RUN).results().start, open_run(RUN).config.run.start) == (DAYS[30], DAYS[30])
    assert_holds_up()


def test_a_repeat_asks_neither_the_model_nor_any_source(publishers, time_machine, monkeypatch):
    monkeypatch.delenv("EDGAR_IDENTITY")
    time_machine.move_to(datetime.combine(DAYS[30], EARLY, UTC))
    arguments = {"add": "AAPL", "settings": {"run.warmup": 2}, "news": "yahoo"}
    publishers.news.append((f"{DAYS[30]}T01:02:03Z", "Acme opens a plant"))
    assert run_daily(RUN, backend=Scripted(), **arguments).problems == []
    asked, model = len(publishers.requests), Scripted()
    assert run_daily(RUN, backend=model, **arguments).status == "nothing_to_do"
    assert (len(publishers.requests), model.requests) == (asked, [])


def test_a_source_of_news_that_is_down_fails_the_morning_but_not_its_decisions(publishers, time_machine, monkeypatch):
    monkeypatch.delenv("EDGAR_IDENTITY")
    monkeypatch.setenv("FINNHUB_API_KEY", "a-key-for-the-test")
    for n, status in ((30, "decided"), (31, "failed")):
        time_machine.move_to(datetime.combine(DAYS[n], EARLY, UTC))
        publishers.news.append((f"{DAYS[n]}T01:02:03Z", f"Acme opens plant {n}"))
        publishers.faults["company-news"] = [(500, "Down", {})] * 99 * (status == "failed")
        brief = run_daily(RUN, add="AAPL", strategy=AlwaysBuy, news="finnhub")
        assert (brief.status, [line["date"] for line in brief.decisions]) == (status, [str(DAYS[n])])
    assert brief.problems[0].startswith("The fetch failed for the news of AAPL.")


def test_each_market_is_as_far_along_as_its_own_clock(morning):
    both, arguments = ("ACME", "7203.T"), {"strategy": AlwaysBuy, "fetch": False, "holdings": {"CASH": 50_000}}
    run_backtest(
        both,
        data=morning(4, tickers=both),
        warmup=0,
        strategy=AlwaysBuy,
        out=RUN,
        settings={"backtest.currency": "USD"},
    )
    for n in (5, 6, 7):
        morning(n, time(12, 30), tickers=both)
        brief = run_daily(RUN, **arguments)
        assert {line["ticker"]: line["date"] for line in brief.decisions} == {
            "ACME": str(DAYS[n]),
            "7203.T": str(DAYS[n + 1]),
        }
        assert orders_of(brief)["7203.T"][1] % 100 == 0
    assert (brief.status, open_run(RUN).results().delisted) == ("decided", {})
    assert_holds_up(strategy=AlwaysBuy)


def test_a_held_ticker_that_leaves_the_universe_gets_an_order_to_close_it(live):
    run = live(["ACME", "BOLT"])
    run.daily(4)
    run.clock.move_to(datetime.combine(DAYS[5], EARLY, UTC))
    Path(run.write(5), "universe.csv").write_text(f"ticker,start,end\nACME,2020-01-02,\nBOLT,2020-01-02,{DAYS[4]}\n")
    for account, shares in (
        ({"account_size": 1e4}, pytest.approx(5e3 / closing(4))),
        ({"holdings": {"BOLT": 9, "CASH": 0}}, 9),
    ):
        assert orders_of(run_daily(RUN, fetch=False, strategy=AlwaysBuy, **account))["BOLT"] == ("sell", shares)


def test_after_a_missed_day_the_orders_start_from_the_real_holdings(live):
    run = live(strategy=Script({5: {"ACME": "buy"}}))
    assert orders_of(run.daily(4, holdings={"CASH": 1000})) == {}
    brief = run.daily(6, holdings={"CASH": 1000})
    assert orders_of(brief) == {"ACME": ("buy", 1000 // (1.02 * closing(5)))}
    assert (brief.missed, brief.forward.decisions["missed"]) == ({str(DAYS[5]): ["ACME"]}, 1)


def test_a_corrected_close_is_told_once_and_the_run_keeps_what_it_saw(morning):
    def corrected(ticker, rows):
        return [(day, o, round(c * (1.003 if (ticker, day) == ("ACME", DAYS[25]) else 1), 2)) for day, o, c in rows]

    run_daily(RUN, add="ACME,BOLT", data=morning(28), strategy="momentum", fetch=False)
    seen, told = query(RUN, "SELECT * FROM bars"), []
    for n in (29, 30):
        morning(n, edit=corrected)
        told.append((brief := run_daily(RUN, fetch=False)).warnings)
        assert (brief.status, len(brief.decisions)) == ("decided", 2)
    assert told == [
        [f"ACME: the dataset's prices of {DAYS[25]} have changed since that day. The run keeps what it saw."],
        [],
    ]
    assert set(seen) < set(query(RUN, "SELECT * FROM bars"))
    assert_holds_up()


def test_a_split_on_the_second_morning_is_no_crash_in_a_run_without_a_warm_up(morning):
    run_daily(RUN, add="ACME", data=morning(28), strategy=AlwaysBuy, fetch=False, settings={"run.warmup": 0})
    morning(29, edit=lambda _, rows: [(day, o / 2, c / 2) for day, o, c in rows])
    run_daily(RUN, strategy=AlwaysBuy, fetch=False)
    assert query(RUN, "SELECT close * scale FROM bars") == [(pytest.approx(walk(DAYS[:29])[-1][2]),)]


def test_old_prices_fail_the_morning_and_give_no_order(live, cli):
    run = live(strategy="momentum")
    run.daily(4)
    run.clock.move_to(datetime.combine(DAYS[6], EARLY, UTC))
    done = cli("daily", RUN, "--no-fetch", "--json", "--holdings", holdings("symbol,quantity\nACME,5\nCASH,0\n"))
    brief = json.loads(done.out)
    assert (done.status, brief["status"], [line["side"] for line in brief["orders"] if line["side"]]) == (
        1,
        "failed",
        [],
    )
    assert "stale" in brief["problems"][0]


def holdings(text):
    Path("positions.csv").write_text(text)
    return "positions.csv"


def test_overlapping_mornings_and_a_bad_file_fail_in_json_and_change_nothing(live, cli):
    live(strategy="momentum").write(5)
    with RunFolder(RUN).lock():
        before, locked = snapshot(RUN), cli("daily", RUN, "--no-fetch", "--json")
    refused = cli("daily", RUN, "--no-fetch", "--json", "--holdings", holdings("symbol,quantity\nACME,many\nCASH,1\n"))
    briefs = [json.loads(done.out) for done in (locked, refused)]
    assert [
        (done.status, brief["status"], brief["orders"]) for done, brief in zip((locked, refused), briefs, strict=True)
    ] == [
        (1, "failed", []),
        (2, "failed", []),
    ]
    assert ("another process" in briefs[0]["problems"][0], "line 2" in briefs[1]["problems"][0]) == (True, True)
    assert snapshot(RUN) == before


def test_a_morning_leaves_no_outdated_table_and_report_writes_them_again(live, cli):
    run = live(strategy="momentum")
    run.daily(5)
    assert not {"report.html", "equity.csv", "decisions.jsonl"} & {path.name for path in RUN.iterdir()}
    run.daily(5, report=True)
    assert {"equity.csv", "decisions.jsonl"} < set(replay_run(RUN, data="data").files)


def test_an_added_ticker_warms_up_and_gets_an_equal_share_and_a_dropped_one_is_sold(live):
    run, price = live(), closing(3)
    equity = 100_000 * price / opening(1)
    brief = run.daily(4, add="xtra", account_size=equity)
    half = pytest.approx(equity / 2 / price)
    assert orders_of(brief) == {"ACME": ("sell", half), "XTRA": ("buy", half)}
    assert query(RUN, "SELECT date, scored FROM days WHERE ticker = 'XTRA'") == [(str(DAYS[3]), 0), (str(DAYS[4]), 1)]
    assert run.daily(4, add="XTRA").status == "nothing_to_do"
    assert {t: side for t, (side, _) in orders_of(run.daily(5, drop="ACME")).items()} == {"ACME": "sell", "XTRA": "buy"}
    assert [line["ticker"] for line in run.daily(6, drop="ACME").decisions] == ["XTRA"]
    run.daily(7, add="ACME")
    run.daily(8)
    results = open_run(RUN).results()
    assert [(each["day"], *each["added"], *each["dropped"]) for each in results.changes] == [
        (str(DAYS[4]), "XTRA"),
        (str(DAYS[5]), "ACME"),
        (str(DAYS[7]), "ACME"),
    ]
    # All tickers have the same prices and trading is free, so the account follows those prices throughout.
    for name in ("agent", "buy_and_hold"):
        assert results.metrics[name].cumulative_return == pytest.approx(closing(7) / opening(1) - 1)
    assert_holds_up(strategy=AlwaysBuy)


def test_a_change_after_the_mornings_decisions_waits_for_the_next_open(live):
    run = live(["ACME", "BOLT"])
    first = run.daily(4)
    late = run.daily(4, add="XTRA", drop="BOLT", settings={"portfolio.max_gross": 0.5})
    assert (late.status, orders_of(late), late.changes[0]["day"]) == ("decided", orders_of(first), str(DAYS[5]))
    assert {line["ticker"]: line["target_weight"] for line in run.daily(5).to_dict()["orders"]} == pytest.approx(
        {"ACME": 0.25, "BOLT": 0, "XTRA": 0.25}
    )


def test_new_portfolio_rules_leave_the_past_as_it_was(live):
    run = live()
    run.daily(4)
    run.daily(5, settings={"portfolio.max_gross": 0.5})
    run.daily(6)
    expected = opening(5) / opening(1) * (1 + closing(5) / opening(5)) / 2 - 1
    assert open_run(RUN).results().metrics["agent"].cumulative_return == pytest.approx(expected)


@pytest.mark.slow
def test_new_instructions_reach_the_next_prompt_and_why_asks_under_the_old_ones(live):
    documents = {"ACME": [news(f"{day}T01:{n:02}:00Z", f"Acme opens plant {n}") for n, day in enumerate(DAYS[:6])]}
    run = live(["ACME"], None, documents, backend=ScriptedScorer())
    run.daily(4)
    run.daily(5, settings={"agent.instructions": "Never buy on a Monday."})
    assert [
        "on a Monday" in str(prompt)
        for prompt in query(
            RUN, "SELECT request FROM exchanges WHERE date >= '2025-03-07' AND purpose = 'action' ORDER BY date"
        )
    ] == [False, True]
    asked = ScriptedScorer()
    explain_decision(RUN, "ACME", DAYS[4], backend=asked)
    assert asked.requests
    assert not any("on a Monday" in repr(request) for request in asked.requests)
    assert_holds_up()
    assert replay_run(RUN).same


@pytest.mark.slow
def test_a_new_hosted_model_keeps_the_old_ones_cost_and_none_of_its_settings(morning, server):
    old = {
        "llm.base_url": server.url,
        "llm.prompt_price": 1e6,
        "llm.output_price": 0,
        "llm.training_cutoff": "2024-01-01",
    }
    run_daily(RUN, add="ACME", data=morning(5), model="openai:scripted", settings=old | {"run.warmup": 2}, fetch=False)
    morning(6)
    run_daily(RUN, fetch=False)
    spent = open_run(RUN).results().usage
    morning(7)
    assert run_daily(RUN, model="openai:other", fetch=False).status == "decided"
    llm, usage = open_run(RUN).config.llm, open_run(RUN).results().usage
    assert (server.requests[-1]["model"], llm.base_url, llm.prompt_price, llm.training_cutoff) == (
        "other",
        server.url,
        None,
        None,
    )
    assert (usage.cost, usage.calls > spent.calls) == (spent.prompt_tokens, True)
    assert_holds_up()


def test_other_weights_under_the_same_name_are_refused_until_the_model_is_named(morning, server):
    settings = {"llm.base_url": server.url.removesuffix("/v1"), "run.warmup": 1}
    run_daily(RUN, add="ACME", data=morning(5), model="ollama:scripted", settings=settings, fetch=False)
    server.listings |= ollama({"scripted:latest": "c3"})
    morning(6)
    with pytest.raises(ConfigError, match="daily --model"):
        run_daily(RUN, fetch=False)
    (change,) = run_daily(RUN, model="ollama:scripted", fetch=False).changes
    assert change["text"] == f'From {DAYS[6]}, llm.model "ollama:scripted" has other weights or options.'


def test_an_edit_of_the_runs_config_is_a_change_and_resume_points_to_daily(live):
    run, file = live(strategy="momentum"), RUN / "config.toml"
    file.write_text(file.read_text().replace("max_gross = 1.0", "max_gross = 0.5"))
    with pytest.raises(ConfigError, match="use memtrader daily"):
        resume_run(RUN)
    assert run.daily(4).changes[0]["settings"] == {"portfolio.max_gross": [1.0, 0.5]}


@pytest.mark.parametrize(
    ("wish", "error", "words"),
    [
        ({"settings": {"backtest.cost_bps": 9}}, ConfigError, "backtest.cost_bps was 0.0, and is now 9.0"),
        ({"settings": {"run.end": "2025-04-01"}}, ConfigError, "takes no run.end"),
        ({"settings": {"agent.instructions": "contrarian"}}, ConfigError, "steers only the agent"),
        ({"drop": "XTRA"}, ConfigError, "XTRA cannot be dropped"),
        ({"add": "ACME", "drop": "ACME"}, ConfigError, "both added and dropped"),
        ({"add": "NONE"}, DataError, "NONE"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused_and_changes_nothing(live, wish, error, words):
    run = live(strategy="momentum")
    run.daily(4)
    before = snapshot(RUN)
    with pytest.raises(error, match=words):
        run.daily(5, **wish)
    assert snapshot(RUN) == before


def test_a_change_that_is_altered_afterwards_breaks_the_chain(live):
    run = live()
    run.daily(4)
    run.daily(5, settings={"portfolio.max_gross": 0.5})
    with RunFolder(RUN).writing() as journal, journal.transaction():
        manifest = journal.manifest().model_copy(deep=True)
        manifest.changes[0].since = datetime.combine(DAYS[1], EARLY, UTC)
        journal.set_manifest(manifest)
    assert f"breaks at the change to the run from {DAYS[5]}" in audit_run(RUN, strategy=AlwaysBuy).reason


def test_the_config_of_a_received_run_gives_no_word_for_its_address(live, server, monkeypatch):
    monkeypatch.setenv("SECRET", "hidden")
    live(backend=Scripted())
    shutil.copytree(RUN, "received")
    file = Path("received/config.toml")
    hosted = f'model = "openai:scripted"\nbase_url = "{server.url}"\napi_key_env = "SECRET"'
    file.write_text(file.read_text().replace('model = "python:Scripted"', hosted))
    for path in (RUN, "new"):
        with pytest.raises(ConfigError, match="trust"):
            run_daily(path, config=file, fetch=False, settings={"prompts.folder": RUN / "prompts"})
    assert server.requests == []


class Counting:
    """It keeps state on itself, and goes by its account and its news, so that any slip in a replay shows."""

    def __init__(self):
        self.seen = 0

    def decide(self, day):
        self.seen += sum(1 + len(day.documents(ticker)) for ticker in day.tickers)
        rng = random.Random(f"{self.seen} {day.account.positions} {sum(day.account.weights.values()):.6f}")
        return {
            ticker: Signal(rng.choice(["buy", "buy", "sell", "hold"]), conviction=rng.random())
            for ticker in day.tickers
        }


RULES = [
    {"max_positions": 2},
    {"sizing": "conviction"},
    {"stop_loss": 0.01},
    {"max_gross": 0.6},
    {"min_holding_days": 2},
]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "schedule"), [(0, "daily"), (5, "daily"), (6, "weekly"), (3, "news")])
def test_random_mornings_and_changes_pass_audit_and_replay(morning, seed, schedule):
    rng, every = random.Random(seed), ("ACME", "BOLT", "CORE", "7203.T")
    stamps = [datetime.combine(day, time(rng.randrange(24), rng.randrange(60)), UTC) for day in DAYS[:20] for _ in "ab"]
    items = [(rng.choice(every), at) for at in stamps]
    members, start = {"ACME", "7203.T"}, {"run.schedule": schedule, "run.warmup": 2, "backtest.currency": "USD"}
    past = {}
    for n in range(4, 18):
        for at in sorted(rng.sample([EARLY, time(12), time(15)], rng.choice([0, 1, 1, 2]) if n > 4 else 1)):
            now = datetime.combine(DAYS[n], at, UTC)
            documents = {
                t: [news(when.isoformat(), f"Item {when}") for own, when in items if own == t and when < now]
                for t in every
            }
            lagging = rng.choice([None, None, None, *every]) if n > 4 and at == EARLY else None
            morning(
                n,
                at,
                lambda t, rows, late=lagging, day=DAYS[n - 1]: [
                    r for r in rows if t != late or t.endswith(".T") or r[0] < day
                ],
                documents,
                every,
            )
            ticker, rules = rng.choice(every), {f"portfolio.{k}": v for k, v in rng.choice(RULES).items()}
            wish = rng.choice([{}, {"settings": rules}, {"drop" if ticker in members else "add": ticker}])
            wish = wish if RUN.exists() else {"add": sorted(members), "data": "data", "settings": start}
            members ^= {ticker} if ticker in wish.values() else set()
            problems = run_daily(RUN, strategy=Counting, fetch=False, report="add" in wish, **wish).problems
            assert [problem for problem in problems if "stale" not in problem] == []
            if n > 7:
                growth = open_run(RUN).results().growth("agent")
                assert {day: growth[day] for day in past} == pytest.approx(past), "a later morning changed the past"
                past = {day: value for day, value in growth.items() if day < DAYS[n - 1]}
    assert len(open_run(RUN).results().changes) >= 2
    assert_holds_up(strategy=Counting)
