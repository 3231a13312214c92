"""The memory test: its twins, what it counts, and when it asks a model."""

import json
import random
import re

import pytest

from memtrader import ConfigError, DataError, Reply, check_memory, check_models
from memtrader.market.episodes import WORDINGS, twins, wordings
from tests.datasets import DAYS, news, walk, write_dataset
from tests.models import Scripted, decision

USUAL = {"wording": "usual", "decisions": 8}
LINKED = "short,middle,long"


def briefing(request):
    return request.prompt[-1].content


class Oracle(Scripted):
    """It knows the right action for each pair of texts, and buys where it is shown no such pair."""

    def __init__(self, episodes):
        super().__init__(self.choose)
        self.episodes = episodes

    def choose(self, request):
        shown = (e.implied for e in self.episodes if e.earlier in briefing(request) and e.today in briefing(request))
        return decision(next(shown, "buy"))


class LastHeadlines:
    def decide(self, day):
        ticker = day.tickers[0]
        day.state.setdefault("seen", []).extend(document.title for document in day.documents(ticker))
        day.model.ask("\n".join(day.state["seen"]))
        return {ticker: "sell"}


@pytest.mark.parametrize("wording", WORDINGS)
def test_twins_differ_only_in_the_earlier_text_and_imply_opposite_sides(wording):
    for layer, own in wordings(wording).items():
        assert len(own) >= 24
        for n, each in enumerate(own):
            one, other = twins(layer, each, "Acme", 40, random.Random(n))
            assert (one.today, one.side) == (other.today, -other.side)
            assert one.needed != other.needed
            assert [(d.days_before, d.kind) for d in one.documents] == [
                (d.days_before, d.kind) for d in other.documents
            ]
            assert any(one.needed in document.text and document.days_before for document in one.documents)
            assert not any(re.search("[{}]", document.text) for document in one.documents)


def test_no_held_out_text_is_among_those_that_were_tuned_on():
    held_out, usual = ({(w.earlier, w.today) for own in wordings(name).values() for w in own} for name in WORDINGS)
    assert not held_out & usual


@pytest.mark.slow
def test_a_dry_run_measures_recall_and_calls_no_model():
    result = check_memory(backend=(model := Scripted()), dry_run=True, **USUAL)
    assert model.requests == []
    assert all(layer.recalled.value >= 0.75 and layer.right is None for layer in result.layers.values())
    assert (list(result.layers), result.usage.calls > 0) == (["short", "middle", "long", "reflection"], True)


@pytest.mark.slow
def test_a_model_that_uses_what_it_is_shown_is_right_and_falls_to_chance_without_the_layer():
    episodes = check_memory(backend=Scripted(), layers=LINKED, dry_run=True, **USUAL).episodes
    result = check_memory(backend=(model := Oracle(episodes)), layers=LINKED, **USUAL)
    assert all(each.action == each.implied for each in result.episodes if each.recalled)
    assert all(layer.right.value >= 0.75 for layer in result.layers.values())
    assert sum("investment_decision" in request.schema["properties"] for request in model.requests) == 24
    for layer in ("middle", "long"):
        without = check_memory(backend=Oracle(episodes), layers=layer, arm=f"no_{layer}", **USUAL).layers[layer]
        assert (without.recalled.value, without.right.value) == (0, 0.5)


@pytest.mark.slow
def test_the_recent_news_baseline_reaches_days_back_but_not_months():
    layers = check_memory(backend=Scripted(), arm="recent_news", layers=LINKED, dry_run=True, **USUAL).layers
    assert (layers["short"].recalled.value, layers["long"].recalled.value) == (1, 0)


def test_a_users_strategy_is_judged_by_its_own_prompts_and_asks_only_on_the_days_that_count():
    result = check_memory(strategy=LastHeadlines, backend=(model := Scripted()), layers="short,long", **USUAL)
    figures = [(layer.recalled.value, layer.right.value) for layer in result.layers.values()]
    assert figures == [(1, 0.5), (0, 0.5)]
    assert len(model.requests) <= 3 * 16


@pytest.mark.slow
def test_the_episodes_hide_among_the_users_own_news(tmp_path, cli):
    own = [news(f"{day}T12:{n % 60:02}Z", f"Halden opens shop number {n}") for n, day in enumerate(DAYS[:60])]
    data = write_dataset(tmp_path / "data", {"HAL": walk(DAYS[:60])}, {"HAL": own}, '[names]\nHAL = "Halden Inc."')
    check_memory(backend=(model := Scripted()), data=data, layers="short", **USUAL)
    asked = [briefing(request) for request in model.requests if "investment_decision" in request.schema["properties"]]
    assert len(asked) == 8
    assert all("Halden opens shop number" in text for text in asked)
    printed = json.loads(
        cli("memory-test", "--data", data, "--layers", "long", "--decisions", 2, "--dry-run", "--json").out
    )
    assert printed["layers"]["long"]["recalled"].keys() == {"value", "low", "high", "count"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"layers": "deep"}, "no layer 'deep'"),
        ({"decisions": 7}, "even number"),
        ({"arm": "none"}, "no arm 'none'"),
        ({"wording": "other"}, "held_out or usual"),
        ({"tickers": ["NFLX"]}, "need --data"),
        ({"arm": "flat_store", "strategy": "momentum"}, "another strategy"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        check_memory(**arguments)


def test_a_dataset_without_news_is_refused(tmp_path):
    with pytest.raises(DataError, match="no news"):
        check_memory(data=write_dataset(tmp_path / "data", {"HAL": walk(DAYS[:60])}), backend=Scripted())


def test_models_check_names_the_layers_that_a_model_uses():
    def follows_patterns(request):
        return Reply(decision("sell" if "trailed the market" in briefing(request) else "buy"))

    checkup = check_models(backend=Scripted(follows_patterns))
    assert checkup.models[0].layers == {"short": False, "middle": False, "long": False, "reflection": True}
    assert "reflection, but not short, middle, long" in repr(checkup)
