import json
from collections import Counter
from pathlib import Path

import pytest

from tests.batch_apis import BatchApis
from tests.journals import contents, query
from tests.provider_faults import OF_THE_ACCOUNT, claude_5_objection
from tests.servers import asks_for_decision, prompt_tokens

BATCH = ("--set", "llm.batch=true")


@pytest.fixture
def apis(server, monkeypatch):
    monkeypatch.setattr("memtrader.llm.batches.FIRST_POLL", 0.0)
    return BatchApis(server)


@pytest.fixture(params=["openai", "anthropic"])
def model(request, server):
    settings = (f"llm.base_url={server.url}", "llm.prompt_price=100", "llm.output_price=100")
    settings += ("agent.read_links=false", "agent.post_mortems=false")  # These depend on the day, as decisions do.
    return ["--model", f"{request.param}:scripted", *(part for each in settings for part in ("--set", each))]


@pytest.fixture
def run(cli, market, model, monkeypatch, tmp_path):
    def backtest(*arguments, out="run"):
        monkeypatch.setenv("MEMTRADER_CACHE_DIR", str(tmp_path / f"cache-{out}"))
        window = ["--data", market, "--warmup", 0, "--end", "2024-01-09"]
        return cli("backtest", "VELQ", *window, "--out", out, "--json", *model, *arguments)

    return backtest


def intake_cost(run):
    return query(Path(run), "SELECT sum(cost) FROM spending WHERE job LIKE 'intake%'")[0][0]


def singles(server):
    return [body for body in server.requests if not asks_for_decision(body)]


def test_intake_goes_through_batches_at_half_the_price_and_the_run_is_the_same(run, server, apis):
    run(out="plain")
    server.requests.clear()
    assert run(*BATCH).status == 0
    assert 0 < len(singles(server)) <= 2 < len(apis.paid)
    assert contents(Path("run")) == contents(Path("plain"))
    in_full = sum(prompt_tokens(body) + 7 for body in singles(server)) * 100 / 1e6
    assert intake_cost("run") == pytest.approx((intake_cost("plain") + in_full) / 2)
    assert len(apis.batches) <= 4


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["expired", "errored"])
@pytest.mark.parametrize("bad_batches", [1, 99])
def test_what_expires_or_fails_in_a_batch_is_asked_again_and_nothing_else(run, server, apis, fate, bad_batches):
    run(out="plain")
    needed = Counter(json.dumps(body["messages"]) for body in server.requests)
    server.requests.clear()
    apis.fate = lambda batch, place: fate if batch < bad_batches and place % 2 == 0 else "succeeded"
    ran = run(*BATCH)
    assert (ran.status, "failed or expired" in ran.err) == (0, True)
    assert contents(Path("run")) == contents(Path("plain"))
    assert Counter(json.dumps(body["messages"]) for body in [*server.requests, *map(json.loads, apis.paid)]) == needed


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["stopped while waiting", "the answer to its making is lost", "both"])
def test_a_job_finds_its_batch_again_and_pays_once(run, cli, apis, mishap):
    calm = json.loads(run(*BATCH, out="calm").out)
    paid, apis.batches = sorted(apis.paid), []
    if mishap != "stopped while waiting":
        apis.drops = 1
    if mishap == "stopped while waiting":
        apis.on_poll = lambda _: OF_THE_ACCOUNT["wrong key"]
    ran = run(*BATCH, *(("--set", "llm.retries=0") if mishap == "both" else ()))
    assert ran.status == (mishap != "the answer to its making is lost")
    apis.on_poll = lambda _: None
    assert json.loads(cli("resume", "run", "--json").out)["usage"]["cost"] == calm["usage"]["cost"]
    assert sorted(apis.paid) == paid


@pytest.mark.slow
def test_a_batch_under_way_is_not_sent_again_for_another_key_or_output_limit(run, cli, apis):
    apis.on_poll = lambda _: (404, {"error": {"message": "No such batch."}})
    assert "Use the key that sent it" in run(*BATCH).err
    assert "never collected" in cli("resume", "run", "--set", "llm.batch=false", "--set", "llm.max_calls=0").err
    apis.on_poll = lambda _: None
    changes = ("--set", "llm.max_output_tokens=500", "--set", "llm.max_calls=999")
    assert cli("resume", "run", *BATCH, *changes).status == 0
    asked = [json.dumps(json.loads(body)["messages"]) for body in apis.paid]
    assert len(asked) == len(set(asked))


@pytest.mark.parametrize("model", ["openai"], indirect=True)
def test_a_batch_that_is_too_large_for_the_queue_is_sent_in_parts(run, server, apis):
    errors = {"data": [{"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}]}
    apis.on_poll = lambda b: len(b.bodies) > 2 and (200, {"id": b.id, "status": "failed", "errors": errors})
    assert (run(*BATCH).status, len(apis.batches[0].bodies) > 2) == (0, True)
    assert len(singles(server)) <= 2


@pytest.mark.slow
def test_no_batch_can_take_a_run_past_its_cap(run, cli, server, apis):
    def asked():
        return sorted(json.dumps(body["messages"]) for body in [*singles(server), *map(json.loads, apis.paid)])

    flags = (*BATCH, "--set", "llm.output_price=0")
    run(*flags, out="whole")
    cap, paid, apis.batches = 0.9 * intake_cost("whole"), asked(), []
    server.requests.clear()
    ran = run(*flags, "--set", f"llm.max_cost={cap}")
    assert (ran.status, "llm.max_cost" in ran.err) == (1, True)
    assert 0 < intake_cost("run") <= cap
    assert cli("resume", "run", "--set", "llm.max_cost=1000").status == 0
    assert asked() == paid


def test_a_text_command_sends_one_batch_and_keeps_the_order_of_its_rows(cli, server, apis, model, monkeypatch):
    Path("rows.jsonl").write_text("".join(json.dumps({"text": f"Sales rose {n}%."}) + "\n" for n in range(40)))
    command = ("text", "classify", "rows.jsonl", "--labels", "up,down", *model)
    assert cli(*command, *BATCH, "--out", "batched.csv").status == 0
    assert ([len(batch.bodies) >= 39 for batch in apis.batches], len(server.requests)) == ([True], 1)
    monkeypatch.setenv("MEMTRADER_CACHE_DIR", "another")
    cli(*command, "--out", "plain.csv")
    assert Path("batched.csv").read_text() == Path("plain.csv").read_text()


def test_a_provider_without_batches_is_named(cli, market, server):
    flags = ("--model", "ollama:any", "--set", f"llm.base_url={server.url}", *BATCH)
    assert "ollama:any has no batch API" in cli("backtest", "VELQ", "--data", market, *flags).err


@pytest.mark.parametrize("name", ["claude-haiku-5-5", "claude-sonnet-5-6", "a-gateways-name-for-claude"])
@pytest.mark.parametrize("model", ["anthropic"], indirect=True)
def test_no_batch_holds_a_setting_that_the_model_rejects(run, server, apis, name):
    server.intercept = apis.objection = claude_5_objection
    assert run(*BATCH, "--model", f"anthropic:{name}").status == 0
    assert {fate for batch in apis.batches for fate in batch.fates.values()} == {"succeeded"}


def test_the_failed_lines_of_a_batch_show_their_error(run, apis, model):
    apis.fate = lambda batch, place: "succeeded" if batch or place else "errored"
    assert ("your prompt was flagged" if "openai" in model[1] else "Internal error") in run(*BATCH).err


def test_a_batch_counts_from_when_it_is_sent(run, cli, apis):
    apis.on_poll = lambda _: OF_THE_ACCOUNT["wrong key"]
    assert run(*BATCH).status == 1
    counted = "SELECT total(calls), total(cost) FROM spending WHERE job = 'intake_batch'"
    ((calls, cost),) = query(Path("run"), counted)
    assert calls == len(apis.paid) > 0
    assert cost >= sum(prompt_tokens(json.loads(body)) + 7 for body in apis.paid) * 50 / 1e6
    apis.on_poll = lambda _: None
    assert cli("resume", "run").status == 0
    bill = sum(prompt_tokens(json.loads(body)) + 7 for body in apis.paid) * 50 / 1e6
    assert query(Path("run"), counted) == [(len(apis.paid), pytest.approx(bill))]
