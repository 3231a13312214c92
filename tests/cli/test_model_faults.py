"""What models and their servers really do, each through the command line and a server on loopback."""

import json
import re
import time

import pytest

from tests.journals import contents, query
from tests.models import decision
from tests.servers import DROP, asks_for_decision, completion, prompt_tokens, refusal

BUY = decision("buy", long=1)


@pytest.fixture
def run(cli, server, market, monkeypatch, tmp_path):
    """The first day shows the annual report as the long memory 1. Each run has its own cache, unless it is resumed."""

    def backtest(*arguments, out="run", end="2024-01-02"):
        monkeypatch.setenv("MEMTRADER_CACHE_DIR", str(tmp_path / f"cache-{out}"))
        window = ["--data", market, "--warmup", 0, "--end", end]
        return cli("backtest", "VELQ", *window, "--out", out, "--json", *server.flags, *arguments)

    return backtest


def logged(cli, run="run"):
    return [json.loads(line) for line in cli("log", run, "--json").out.splitlines()]


@pytest.mark.parametrize(
    "reply",
    [
        f'<think>{{"investment_decision": "sell"}}</think>{BUY}',
        f'{{"investment_decision": "sell"}}</think>{BUY}',
        f"```json\n{BUY}\n```",
        f"Here is my decision. {BUY}",
        decision("Buy", long="1"),
        decision("BUY", long=[1]),
    ],
)
def test_a_loosely_written_decision_is_stored_in_the_strict_form(cli, server, run, reply):
    server.on_decisions(reply)
    assert run().status == 0
    assert json.dumps(logged(cli)[0]["decision"]) == BUY
    assert len(server.decisions) == 1


def test_a_hold_that_quotes_a_buy_is_a_hold(server, run):
    server.on_decisions(decision("hold", 'Although "analysts say buy", I wait.'))
    assert json.loads(run().out)["decisions"] == {"buy": 0, "sell": 0, "hold": 1, "failed": 0}


def test_an_index_that_was_never_shown_gets_one_repair_then_fails_and_is_never_credited(cli, server, run, tmp_path):
    server.on_decisions(decision("buy", long=1, short=999))
    ran = run(end="2024-01-04")
    assert [(line["status"], line["decision"]) for line in logged(cli)] == [("failed", None)] * 3
    assert ["cannot be used" in body["messages"][-1]["content"] for body in server.decisions] == [False, True] * 3
    assert query(tmp_path / "run", "SELECT DISTINCT change FROM memory_events") == [("born",)]
    assert json.loads(ran.out)["metrics"]["agent"]["trades"] == 0


def test_an_empty_reply_at_the_output_limit_fails_with_advice(cli, server, run):
    server.on_decisions(lambda body: completion(body, "", "length"))
    ran = run()
    assert (ran.status, logged(cli)[0]["status"]) == (1, "failed")
    assert "raise llm.max_output_tokens" in logged(cli)[0]["problem"]
    assert "raise llm.max_output_tokens" in ran.err


@pytest.mark.parametrize(("reply", "status"), [(f"Perhaps {BUY}, but wait, I shou", "failed"), (f"{BUY}\n\n \n", "ok")])
def test_a_draft_in_a_reply_that_was_cut_off_is_no_decision(cli, server, run, reply, status):
    server.on_decisions(lambda body: completion(body, reply, "length"))
    run()
    assert logged(cli)[0]["status"] == status


@pytest.mark.parametrize(
    "withhold",
    [lambda _: refusal(400, "code: content_filter"), lambda body: completion(body, "Sorry.", "content_filter")],
)
def test_a_content_filter_costs_its_one_text_and_a_warning(server, run, tmp_path, withhold):
    server.intercept = lambda body: None if asks_for_decision(body) or len(str(body)) < 200 else withhold(body)
    ran = run(end="2024-01-10")
    assert (ran.status, ran.err.count("were refused"), "no readable sentiment" in ran.err) == (0, 1, True)
    assert query(tmp_path / "run", "SELECT * FROM memories WHERE sentiment NOT NULL OR text LIKE 'Sorry%'") == []


@pytest.mark.slow
@pytest.mark.parametrize("stray", [refusal(400, "We could not parse the body."), (200, {"error": {"code": 502}})])
@pytest.mark.usefixtures("classic")
def test_one_stray_refusal_changes_nothing(server, run, tmp_path, stray):
    run(out="calm", end="2024-01-10")
    labels = [body for body in server.requests if body.get("logprobs") and not asks_for_decision(body)]
    hit = [server.decisions[2], labels[2]]
    server.intercept = lambda body: (hit.remove(body) or stray) if body in hit else None
    run(end="2024-01-10")
    assert (hit, contents(tmp_path / "run")) == ([], contents(tmp_path / "calm"))


def test_a_model_that_nearly_always_holds_is_called_degenerate(server, run):
    server.on_decisions(lambda _: decision("buy" if len(server.decisions) == 3 else "hold"))
    assert "degenerate. It says hold on 11 of 12 days" in run(end="2024-01-18").err


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (refusal(401, "Incorrect API key"), "answered 401.*Incorrect API key.*OPENAI_API_KEY, which is not set"),
        (refusal(404, "no such model"), "answered 404.*no such model.*model's name and llm.base_url"),
        (refusal(429, "insufficient_quota"), "Check the account's credit"),
        (refusal(400, "exceeds the available context size"), "longer context"),
        (refusal(429, "Slow down", Retry_After="86400"), "asks for a wait of 1440 minutes"),
        ((200, b"<html>Welcome</html>", {"Content-Type": "text/html"}), "no usable reply.*llm.base_url"),
        ((200, {"hello": "world"}), "no usable reply.*llm.base_url"),
    ],
)
def test_a_fault_that_will_not_pass_stops_at_once_and_is_named(server, run, fault, cause):
    server.intercept = lambda _: fault
    ran = run(end="2024-01-10")
    assert (ran.status, ran.out, len(server.requests)) == (1, "", 1 + (fault[0] == 400))
    assert re.search(f"Error: .*{cause}.*To continue: memtrader resume run$", ran.err)


def test_an_address_where_nothing_listens_is_not_retried(server, run):
    server.close()
    ran = run()
    assert (ran.status, "could not be reached" in ran.err, "tried" in ran.err) == (1, True, False)


@pytest.mark.slow
def test_passing_faults_leave_the_same_journal_as_an_undisturbed_run(server, run, tmp_path):
    calm = run(out="calm", end="2024-01-10")
    faults, times = [*[refusal(429, "Slow down", Retry_After="0.2")] * 3, refusal(500, "Oops"), DROP], []
    third = server.decisions[2]

    def disturb(body):
        if body == third:
            times.append(time.monotonic())
            return faults.pop(0) if faults else None
        return None

    server.intercept = disturb
    disturbed = run(out="disturbed", end="2024-01-10")
    assert (disturbed.status, faults) == (0, [])
    assert min(times[n + 1] - times[n] for n in range(3)) >= 0.2
    assert contents(tmp_path / "disturbed") == contents(tmp_path / "calm")
    # Of those faults, only the dropped connection may have been billed.
    assert json.loads(disturbed.out)["usage"]["calls"] == json.loads(calm.out)["usage"]["calls"] + 1
    assert [disturbed.err.count(said) for said in ("answered 429", "answered 500", "dropped the connection")] == [1] * 3


@pytest.mark.slow
def test_a_server_that_never_answers_times_out_is_retried_and_can_be_resumed(cli, server, run, tmp_path):
    run(out="calm", end="2024-01-08")
    fourth = server.decisions[3]
    server.intercept = lambda body: server.hang() if body == fourth else None
    stopped = run("--set", "llm.timeout=1", "--set", "llm.retries=2", end="2024-01-08")
    assert (stopped.status, server.requests.count(fourth), json.loads(stopped.out)["days"]) == (1, 1 + 3, 3)
    assert re.search(r"did not answer within 1 s.*tried 3 times. To continue: memtrader resume run", stopped.err)
    server.intercept = lambda _: None
    assert cli("resume", "run", "--set", "llm.timeout=60").status == 0
    assert contents(tmp_path / "run") == contents(tmp_path / "calm")


def from_the_prompt_alone(body):
    """A model that has only the prompt to go by, and chats."""
    rules, asked = body["messages"][0]["content"], body["messages"][-1]["content"]
    if "each item's number as a key" in rules:
        return f"Here: {json.dumps(dict.fromkeys(re.findall(r'(?m)^([0-9]+)[.] ', asked), 'Positive'))}"
    ids = dict(re.findall(r"(short|middle|long|reflection): (\d+|none)", asked))
    cited = {layer: id_.replace("none", "-1") for layer, id_ in ids.items()}
    return f"Sure! {decision('sell', **cited)}" if len(ids) == 4 and '"investment_decision"' in rules else "Fine."


@pytest.mark.parametrize(
    ("rejection", "said"),
    [
        (refusal(400, "response_format is not supported"), "rejects JSON schemas"),
        (refusal(422, "Unexpected fields"), "rejects JSON schemas"),
        (refusal(500, "failed to parse grammar"), "rejects JSON schemas"),
        (None, "does not enforce JSON schemas"),
    ],
)
def test_without_schemas_json_is_asked_for_in_the_prompt_and_that_is_said_once(cli, server, run, rejection, said):
    server.intercept = lambda body: ("response_format" in body and rejection) or from_the_prompt_alone(body)
    ran = run(end="2024-01-10")
    assert json.loads(ran.out)["decisions"] == {"buy": 0, "sell": 7, "hold": 0, "failed": 0}
    assert logged(cli)[0]["decision"]["long_memory_index"] == 1
    assert (ran.err.count("JSON schemas"), ran.err.count(said), cli("score", "run").err.count(said)) == (1, 1, 1)
    assert sum("response_format" in body for body in server.decisions) <= (3 if rejection else 7)


@pytest.mark.parametrize(("share", "warnings"), [(0.2, 1), (0.8, 0)])
def test_a_server_that_reports_far_fewer_prompt_tokens_is_said_to_truncate(server, run, share, warnings):
    server.on_decisions(lambda body: completion(body, decision(), prompt_tokens=int(share * prompt_tokens(body))))
    assert run(end="2024-01-05").err.count("truncates prompts") == warnings


@pytest.mark.slow
def test_a_spending_cap_on_day_three_is_a_clean_stop_and_resume_continues(cli, server, run, tmp_path):
    def costly(body):
        return completion(body, decision(), completion_tokens=400 if body in server.decisions else 0)

    server.on_decisions(costly)
    # A decision costs 1, and nothing else is asked.
    prices = ["llm.prompt_price=0", "llm.output_price=2500", "intake.sentiment=false", "agent.read_links=false"]
    prices.append("agent.post_mortems=false")
    flags = [part for setting in prices for part in ("--set", setting)]
    run(*flags, out="calm", end="2024-01-08")
    server.requests.clear()
    stopped = run(*flags, "--set", "llm.max_cost=2.5", end="2024-01-08")
    summary = json.loads(stopped.out)
    assert (stopped.status, summary["days"], summary["usage"]["cost"], len(server.requests)) == (1, 2, 2, 2)
    assert summary["stopped"].endswith("To continue: memtrader resume run --set llm.max_cost=MORE")
    assert (cli("resume", "run").status, len(server.requests)) == (1, 2)
    resumed = json.loads(cli("resume", "run", "--set", "llm.max_cost=5", "--json").out)
    assert (resumed["days"], resumed["usage"]["cost"], resumed["stopped"]) == (5, 5, None)
    assert contents(tmp_path / "run") == contents(tmp_path / "calm")
