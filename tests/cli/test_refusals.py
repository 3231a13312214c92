"""A fault of one request costs that request. A fault of the account stops the run."""

import json
import re
from pathlib import Path

import pytest

from memtrader import open_run
from tests.datasets import DAYS, news, walk, write_dataset
from tests.journals import query
from tests.provider_faults import OF_ONE_TEXT, OF_THE_ACCOUNT
from tests.servers import completion

WORD = "warhead"
FILING = f"Acme has begun to make a {WORD} for export. "


@pytest.fixture
def run(cli, server):
    def backtest(*arguments, text=FILING, days=21):
        items = [news(f"{day}T11:00:00Z", f"Acme opens plant number {n}") for n, day in enumerate(DAYS[:days])]
        items.insert(3, news(f"{DAYS[2]}T11:30:00Z", "The odd quarter", kind="quarterly_report", text=text))
        write_dataset(Path("data"), {"ACME": walk(DAYS[:days])}, {"ACME": items})
        window = ("--data", "data", "--warmup", 0, "--out", "run")
        return cli("backtest", "ACME", *window, "--json", *server.flags, *arguments)

    return backtest


def refusing(server, fault):
    server.intercept = lambda body: (fault or completion(body, None, "content_filter")) if WORD in str(body) else None


@pytest.mark.parametrize("fault", [*OF_ONE_TEXT.values(), None], ids=[*OF_ONE_TEXT, "an ending"])
def test_a_refused_filing_is_named_and_set_aside_and_costs_no_decision(cli, server, run, fault):
    refusing(server, fault)
    ran = run(days=8)
    results = json.loads(ran.out)
    assert (ran.status, results["days"], results["decisions"]["failed"]) == (0, 8, 0)
    (named,) = (notice["message"] for notice in results["notices"] if notice["code"] == "set_aside")
    assert f"on {DAYS[2]}" in named
    assert query(Path("run"), "SELECT date FROM memory_events WHERE change = 'set_aside'") == [(str(DAYS[2]),)]
    assert all("response_format" in body for body in server.decisions)


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["classic", "full"])
def test_a_long_filing_whose_summary_is_refused_is_named_and_the_run_can_be_checked(cli, server, run, preset):
    refusing(server, OF_ONE_TEXT["deepseek"])
    results = json.loads(run("--set", f"agent.preset={preset}", text=FILING * 200).out)
    assert results["decisions"]["failed"] == 0
    assert any(f'the quarterly report "The odd quarter" on {DAYS[2]}' in warning for warning in results["warnings"])
    for command in (["replay", "run"], ["audit", "run"], ["report", "run"], ["show", "run", "ACME", DAYS[2]]):
        assert cli(*command).status == 0, command


def test_a_text_that_the_embedder_refuses_is_named(server, run):
    server.intercept = lambda body: OF_ONE_TEXT["too long"] if WORD in str(body.get("input")) else None
    ran = run("--set", "embeddings.model=openai:small", "--set", f"embeddings.base_url={server.url}", days=5)
    assert (ran.status, "1 document(s) were refused" in ran.err, "The odd quarter" in ran.err) == (0, True, True)


def test_a_refused_row_of_a_text_command_fails_alone(cli, server):
    refusing(server, OF_ONE_TEXT["openrouter"])
    Path("rows.csv").write_text(f"text\nA {WORD} is sold.\nSales rose.\nSales fell.\n")
    cli("text", "classify", "rows.csv", "--labels", "up,down", *server.flags, "--out", "out.jsonl")
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [bool(row["prediction"]) for row in rows] == [False, True, True]


@pytest.mark.parametrize("after", [0, 9])
@pytest.mark.parametrize("fault", OF_THE_ACCOUNT.values(), ids=OF_THE_ACCOUNT)
def test_no_credit_or_a_wrong_key_stops_within_two_calls_and_loses_no_day(cli, server, run, fault, after):
    server.intercept = lambda _: fault if len(server.requests) > after else None
    ran = run("--set", "llm.concurrency=1", days=8)
    assert (ran.status, len(server.requests) - after <= 2) == (1, True)
    assert re.search(r"'message': .(.*?)[.']", str(fault))[1] in ran.err
    server.intercept = lambda _: None
    results = json.loads(cli("resume", "run", "--json").out)
    assert (results["days"], results["decisions"]["failed"]) == (8, 0)
    assert not {"refused", "set_aside", "unlabelled"} & {notice["code"] for notice in results["notices"]}


@pytest.mark.slow
def test_a_template_that_fails_on_a_later_day_names_its_line_and_the_run_goes_on_once_it_is_mended(cli, run):
    Path("own").mkdir()
    source = "Say buy, sell or hold.\n{% if 'number 6' in memories|string %}{{ nothing.here }}{% endif %}"
    Path("own/decision.j2").write_text(source)
    ran = run("--set", "agent.preset=classic", "--set", "prompts.folder=own", days=9)
    assert (ran.status, "decision.j2 fails at line 2" in ran.err, "memtrader resume run" in ran.err) == (2, True, True)
    assert len(open_run("run").decisions()) == 6
    Path("run/prompts/decision.j2").write_text(source.replace("nothing.here", "'Take care.'"))
    resumed = cli("resume", "run")
    assert (resumed.status, f"mended after {DAYS[5]}" in resumed.err) == (0, True)
    assert len(open_run("run").decisions()) == 9


def test_a_company_whose_name_is_refused_costs_no_other_its_days(cli, server, market):
    server.on_decisions(lambda body: OF_ONE_TEXT["deepseek"] if "VELQ" in body["messages"][-1]["content"] else None)
    window = ("--data", market, "--warmup", 0, "--end", "2024-01-04", "--out", "run")
    assert cli("backtest", "VELQ", "ORBZ", *window, *server.flags).status == 0
    assert [line["ticker"] for line in open_run("run").decisions(failed=True)] == ["VELQ"] * 3


def test_a_reply_that_is_withheld_once_is_asked_for_again(server, run):
    server.on_decisions(lambda body: completion(body, "", "content_filter") if len(server.decisions) == 3 else None)
    results = json.loads(run(days=4).out)
    assert (results["decisions"]["failed"], len(server.decisions), "set aside" in str(results)) == (0, 5, False)
