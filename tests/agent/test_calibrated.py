"""What a calibrated model cites, and what it is asked to explain."""

import json

import pytest

from memtrader import Reply
from memtrader.journal.decisions import action, cited
from tests.datasets import DAYS, news, walk, write_dataset
from tests.journals import query
from tests.models import Scripted, ScriptedScorer


class Reader(Scripted):
    """A model whose score for buying or for selling rises by a given amount for each phrase in the briefing."""

    def __init__(self, buy=None, sell=None):
        super().__init__()
        # Any of the test's texts leads to a hold, unless it is given a score.
        self.phrases = (buy or {}, sell or {}, dict.fromkeys(["foundry", "lawsuit", "order", "recalls"], 0.1))

    def score(self, requests):
        for request in requests:
            text = request.prompt[-1].content
            yield Reply(
                log_probabilities=tuple(sum(n for p, n in own.items() if p in text) - 9 for own in self.phrases)
            )


@pytest.fixture
def last_day(tmp_path, backtest):
    items = [
        news("2025-01-10", "", kind="10-K", text="Acme depends on one foundry."),
        news(f"{DAYS[0]}T12:00Z", "Acme loses a lawsuit", sentiment="negative"),
        news(f"{DAYS[1]}T12:00Z", "Acme wins a large order", sentiment="positive"),
        news(f"{DAYS[1]}T12:01Z", "Acme recalls its pumps", sentiment="negative"),
    ]
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:2])}, {"ACME": items})
    return lambda model: backtest("ACME", data, backend=model).decision("ACME", DAYS[1])


@pytest.mark.parametrize(
    ("model", "chosen", "texts"),
    [
        (Reader(sell={"recalls": 3}, buy={"large order": 1}), "sell", ["Acme recalls its pumps"]),
        (Reader(buy={"lawsuit": 3, "large order": 1}), "buy", ["Acme loses a lawsuit"]),
        (Reader(buy={"foundry": 3}, sell={"large order": 1}), "buy", ["Acme depends on one foundry."]),
        (Reader(sell={"foundry": 1, "order": 3}), "sell", ["Acme wins a large order"]),
        (Reader(sell={"foundry": 2, "order": 3}), "sell", ["Acme depends on one foundry.", "Acme wins a large order"]),
    ],
)
def test_the_citation_follows_the_models_scores_and_not_the_labels(last_day, model, chosen, texts):
    day = last_day(model)
    assert (action(day), sorted(m["text"] for m in day["recalled"] if m["cited"])) == (chosen, texts)
    asked = day["exchanges"][-1]["request"]["prompt"][-1]["content"]
    assert sorted(memory["text"] for memory in day["recalled"] if memory["text"] in asked) == texts
    assert (json.loads(day["reply"]), day["reason_by"]) == (day["decision"], "model")


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["compact", "classic"])
def test_writing_no_reason_changes_no_action_and_no_citation(market, backtest, cli, preset):
    written, silent = (
        backtest("VELQ", market, backend=ScriptedScorer(), settings={"agent.preset": preset, "agent.write_reason": on})
        for on in (True, False)
    )
    choices = [(action(line), cited(line), line["probabilities"]) for line in written.decisions()]
    assert [(action(line), cited(line), line["probabilities"]) for line in silent.decisions()] == choices
    assert sum(bool(ids) for _, ids, _ in choices) > 10
    asked = "SELECT count(*) FROM exchanges WHERE purpose = 'reason'"
    assert (query(written.path, asked), query(silent.path, asked)) == ([(30,)], [(0,)])
    assert ["put together by code" in cli("log", run.path).out for run in (written, silent)] == [False, True]
