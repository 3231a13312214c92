import json
import shutil

import pytest

from memtrader import ConfigError, RunFolderError, estimate_backtest, resume_run
from tests.journals import contents, query
from tests.models import Scripted, decision


def cites_short(request):
    """Cite only the short layer, so that the reports are never penalized until they are forgotten."""
    return decision(short=request.schema["properties"]["short_memory_index"]["enum"][0])


@pytest.fixture
def january(market, backtest):
    return backtest("VELQ", market, end="2024-01-19", backend=Scripted(cites_short))


@pytest.mark.slow
@pytest.mark.usefixtures("classic")
def test_memories_keep_their_ids_importance_and_true_age_and_none_is_made_twice(january, market, backtest):
    before = contents(january.path)
    everything = {f"memory.{layer}.top_k": 99 for layer in ("short", "middle", "long", "reflection")}
    settings = everything | {"agent.prompt_tokens": 99999}
    heir = backtest("VELQ", market, start="2024-01-25", memory_from=january.path, settings=settings)
    last = {memory["id"]: memory for memory in january.decision("VELQ", "2024-01-19")["recalled"]}
    first = {memory["id"]: memory for memory in heir.decision("VELQ", "2024-01-25")["recalled"]}
    decay = {"short": 0.9, "middle": 0.967, "long": 0.99, "reflection": 0.99}
    assert {memory["layer"] for memory in last.values()} == set(decay)
    for id_, memory in last.items():  # The 25th is four trading days after the 19th.
        if (faded := memory["importance"] * decay[memory["layer"]] ** 4) < 0.05:
            assert id_ not in first
            continue
        assert (first[id_]["text"], first[id_]["age"]) == (memory["text"], memory["age"] + 4)
        assert first[id_]["importance"] == pytest.approx(faded)
    assert query(heir.path, "SELECT count(*) FROM memories WHERE kind = 'annual_report'") == [(1,)]
    assert (contents(january.path), heir.results().warnings) == (before, [])


@pytest.mark.slow
def test_by_default_the_run_begins_where_the_other_ended_and_then_needs_it_no_more(january, market, backtest):
    whole = backtest("VELQ", market, warmup=None, memory_from=january.path)
    part = backtest("VELQ", market, warmup=None, end="2024-01-24", memory_from=january.path)
    asked = {"run.tickers": "VELQ", "run.data": market, "run.memory_from": january.path}
    assert (
        str(estimate_backtest(settings=asked, backend=Scripted()).start) == whole.decisions()[0]["date"] == "2024-01-22"
    )
    shutil.rmtree(january.path)
    shutil.rmtree(part.path / "memory")
    assert contents(resume_run(part.path, end="2024-02-13", backend=Scripted()).path) == contents(whole.path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": "2024-01-08"}, "knows the future: it saw VELQ up to 2024-01-19.*Start after 2024-01-19"),
        ({"start": "2024-01-23", "warmup": 5}, "first decision is on 2024-01-16, in its warm-up. Lower --warmup"),
        ({"settings": {"embeddings.max_tokens": 64}}, "another embedder.*max_tokens was 256"),
    ],
)
def test_memory_that_knows_the_future_or_another_embedder_s_is_refused(
    january, market, backtest, tmp_path, arguments, message
):
    with pytest.raises(ConfigError, match=message):
        backtest("VELQ", market, memory_from=january.path, out=tmp_path / "refused", **arguments)
    assert not (tmp_path / "refused").exists()


def test_a_close_is_the_future_of_that_day_s_open(market, backtest):
    at_the_close = backtest("VELQ", market, end="2024-01-05", protocol="finllm")
    with pytest.raises(ConfigError, match="knows the future"):
        backtest("VELQ", market, start="2024-01-05", memory_from=at_the_close.path)


@pytest.mark.slow
def test_a_ticker_that_the_other_run_lacks_is_named(january, market, backtest, caplog):
    with pytest.raises(ConfigError, match="no day of ORBZ"):
        backtest("ORBZ", market, memory_from=january.path)
    with pytest.raises(RunFolderError, match="not a run folder"):
        backtest("ORBZ", market, memory_from=market)
    backtest(["VELQ", "ORBZ"], market, end="2024-01-23", memory_from=january.path)
    assert "has no memory of ORBZ" in caplog.text


@pytest.mark.slow
def test_the_command_refuses_a_later_run_s_memory_as_bad_input(cli, server, january, market):
    backtest = ["backtest", "VELQ", "--data", market, "--memory-from", january.path, "--json", *server.flags]
    assert (cli(*backtest, "--start", "2024-01-04").status, server.requests) == (2, [])
    assert json.loads(cli(*backtest, "--end", "2024-01-23").out)["start"] == "2024-01-22"
