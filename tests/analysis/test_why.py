import json
import math
import re

import pytest

from memtrader import ConfigError, Reply, explain_decision
from tests.datasets import DAYS, news, walk, write_dataset
from tests.models import ScriptedScorer, decision


@pytest.fixture
def data(tmp_path):
    documents = [news(f"{DAYS[2]}T08:00:00Z", title) for title in ("The canteen is repainted", "A windfall arrives")]
    return write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:4])}, {"ACME": documents})


class Windfall(ScriptedScorer):
    def score(self, requests):
        return (Reply(log_probabilities=(math.log(8) if "windfall" in r.text else -1, 0, -0.5)) for r in requests)


@pytest.mark.slow
@pytest.mark.usefixtures("classic")
def test_the_memory_that_moves_a_decision_is_told_from_the_one_that_is_cited(data, cli, server, monkeypatch):
    def answer(body):
        prompt = str(body["messages"])
        canteen = re.search(r'\[(\d+)\] [^"]*"The canteen', prompt)
        return decision("buy" if "windfall" in prompt else "sell", short=int(canteen[1]) if canteen else -1)

    server.on_decisions(answer)
    cli("backtest", "ACME", "--data", data, "--warmup", 0, "--end", DAYS[2], "--out", "run", *server.flags)
    found = json.loads(cli("why", "run", "ACME", DAYS[2], "--json").out)
    assert [m["text"] for m in found["memories"] if m["changes_action"]] == ["A windfall arrives"]
    (cited,) = [m for m in found["memories"] if m["cited"]]
    # Besides the day's news it has one lesson, since the day before is judged at an open that is still to come.
    assert found["usage"]["calls"] - 1 == len(found["memories"]) == 3
    said = f"Leaving out {found['memories'][0]['id']} changes it. The model cited {cited['id']}."
    assert said in cli("why", "run", "ACME", DAYS[2]).out
    assert cited["text"] == "The canteen is repainted"
    server.on_decisions("nonsense")
    monkeypatch.setenv("MEMTRADER_CACHE_DIR", "empty")
    assert "no usable decision" in cli("why", "run", "ACME", DAYS[1]).err


@pytest.mark.usefixtures("classic")
def test_a_calibrated_day_is_asked_again_with_its_own_prior(data, backtest):
    run = backtest("ACME", data, backend=Windfall(), settings={"agent.write_reason": False, "agent.mask": True})
    found = explain_decision(run.path, "ACME", DAYS[2], backend=Windfall())
    assert found.asked_again.probabilities == pytest.approx(run.decision("ACME", DAYS[2])["probabilities"])
    strongest, *others = found.memories
    # Every earlier day had the same scores, so the prior makes the three actions equal without the windfall.
    odds = 8 * math.e
    assert (strongest.text, strongest.support) == ("A windfall arrives", pytest.approx(odds / (odds + 2) - 1 / 3))
    assert [memory.support for memory in others] == [0] * 2
    with pytest.raises(ConfigError, match="cannot change"):
        explain_decision(run.path, "ACME", DAYS[2], settings={"agent.risk": "averse"}, backend=Windfall())
