import json
import random
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from memtrader import Config, Reply, forecast_calls
from memtrader.fintrust import scoring
from memtrader.fintrust.calls import PricedCall, read_calls, settled, split_in_time
from memtrader.fintrust.forecasters import AlwaysUp, LabelledCalls
from memtrader.fintrust.forecasters.choice import make_forecasters
from memtrader.fintrust.forecasters.counts import events
from memtrader.fintrust.forecasting import study
from memtrader.fintrust.leaders import Leaders
from memtrader.fintrust.rewriting import Rewriter
from memtrader.llm.session import ModelSession
from memtrader.text.antonyms import Antonyms
from tests.models import Scripted
from tests.servers import weighed
from tests.texts import labelled, tiny_encoder, write_lines

KINDS = ("negation", "symmetry", "addition", "transitivity")
FILLER = [
    f"{who}, {what}."
    for who in ("As you know", "In brief")
    for what in ("we met in town", "our office moved", "we hired a clerk")
]


def planted(count=100):
    """One sentence of each call tells where its stock goes."""
    rng, rows = random.Random(0), []
    for day in pd.bdate_range("2017-01-03", periods=count):
        rose, said = rng.random() < 0.5, rng.sample(FILLER, 4)
        said.insert(rng.randrange(5), f"{rng.choice(['Sales', 'Orders'])} {'jumped' if rose else 'dropped'} again.")
        close = 100 + rng.uniform(1, 9) * (1 if rose else -1)
        rows.append(
            {"date": str(day.date()), "sector": "Energy", "text": " ".join(said), "close": 100, "close_3": close}
        )
    return rows


def forecast(cli, rows, *options):
    done = cli("consistency", "forecast", write_lines("calls.jsonl", rows), "--horizons", "3", "--json", *options)
    return json.loads(done.out)


def values(figures):
    return {name: figure and figure["value"] for name, figure in figures.items()}


class Reader(AlwaysUp):
    def forecast(self, texts):
        return ["jumped" in text for text in texts]


def test_a_constant_forecaster_fails_only_negation_and_one_that_reads_fails_nothing():
    calls = read_calls(Path(write_lines("calls.jsonl", planted())), [3], None, None)
    forecasters, rewriter = {"constant": AlwaysUp(), "reader": Reader()}, Rewriter(Antonyms.load(), Leaders.load())
    found = study(calls, [3], forecasters, rewriter, "XNYS", lambda *_: None)
    constant, reader = (own["3"] for own in found["forecasters"].values())
    assert values(constant["consistency"]) == dict.fromkeys(KINDS, 1) | {"negation": 0, "mean": 0.75}
    assert values(reader["consistency"]) == dict.fromkeys((*KINDS, "mean"), 1)
    assert (constant["constant"], reader["constant"]) == (True, False)
    assert [reader["metrics"][version]["accuracy"]["value"] for version in ("original", *KINDS)] == [1] * 5
    returns = pd.Series([call.returns[3] for call in calls[80:]])
    assert reader["metrics"]["transformed"]["profit_ratio"]["value"] == pytest.approx(returns.abs().mean())
    assert values(found["baselines"]["3"]["short_all"]) == pytest.approx(
        {"profit_ratio": -returns.mean(), "sharpe_ratio": -returns.mean() / returns.std()}
    )
    luck = 1.96 * np.sqrt((returns**2).sum()) / len(returns)
    assert found["baselines"]["3"]["random"]["profit_ratio"] == pytest.approx(
        {"value": 0, "low": -luck, "high": luck}, rel=0.1
    )


@pytest.mark.slow
def test_each_trained_forecaster_learns_a_planted_signal_and_the_page_plots_it(cli, visit):
    found = forecast(cli, planted())["forecasters"]
    accuracies = {name: own["3"]["metrics"]["original"]["accuracy"]["value"] for name, own in found.items()}
    assert [name for name, accuracy in accuracies.items() if accuracy >= 0.9] == [
        "xgboost",
        "event",
        "bilstm",
        "transformer",
    ]
    page = visit(Path("runs/calls/forecast.html").resolve())
    assert page.locator("svg circle").count() == 6 * 5
    assert "Always up (constant)" in page.locator("table").first.text_content()


def test_what_a_test_calls_stock_did_changes_no_forecast(cli):
    rows = planted()
    mirrored = rows[:80] + [row | {"close_3": 200 - row["close_3"]} for row in rows[80:]]
    for own, accuracy in ((rows, 1), (mirrored, 0)):
        found = forecast(cli, own, "--forecasters", "event")["forecasters"]["event"]["3"]
        assert found["metrics"]["original"]["accuracy"]["value"] == accuracy


def test_a_language_model_that_always_leans_up_is_read_against_the_usual_call(cli, server):
    def reply(body):
        text = body["messages"][-1]["content"]
        return weighed(body, {"up": -0.1, "down": -4 - ("jumped" in text) - len(text) % 2 / 10})

    server.intercept = reply
    found = forecast(cli, planted(), "--forecasters", "llm", *server.flags)
    llm = found["forecasters"]["llm"]["3"]
    assert not llm["constant"]
    assert llm["metrics"]["original"]["mcc"]["value"] > 0.4
    assert "over the next 3 trading days" in str(server.requests[0])
    assert any("may have read about these calls" in warning for warning in found["warnings"])


def test_a_language_model_that_always_says_down_is_constant_and_short(cli, server):
    server.intercept = lambda body: weighed(body, {"up": -40, "down": 0})
    found = forecast(cli, planted(40), "--forecasters", "llm", *server.flags)
    llm = found["forecasters"]["llm"]["3"]
    assert llm["constant"]
    assert llm["metrics"]["original"]["profit_ratio"] == found["baselines"]["3"]["short_all"]["profit_ratio"]


def test_a_transformation_that_changes_no_call_tests_nothing(cli):
    own = forecast(cli, [row | {"sector": ""} for row in planted(40)], "--forecasters", "event")["forecasters"][
        "event"
    ]["3"]
    assert (own["consistency"]["transitivity"], own["consistency"]["mean"]) == (None, None)
    assert own["consistency_of_all"]["transitivity"]["value"] == 1
    assert "not tested" in Path("runs/calls/forecast.html").read_text()


def test_an_unreadable_forecast_is_wrong_inconsistent_and_counted(cli, server):
    server.intercept = lambda body: "up" if "jumped" in str(body["messages"]) else "No idea."
    rows = planted(40)
    llm = forecast(cli, rows, "--forecasters", "llm", *server.flags)["forecasters"]["llm"]["3"]
    rises = sum(row["close_3"] > 100 for row in rows[32:])
    assert (llm["metrics"]["original"]["accuracy"]["value"], llm["consistency"]["negation"]["value"]) == (rises / 8, 0)
    assert llm["unanswered"] == 4 * (8 - rises) + rises


def test_missing_prices_an_unknown_sector_and_an_empty_transcript_are_counted(cli):
    rows = planted(50)
    rows[2]["text"], rows[3]["close"], rows[48]["close_3"], rows[49]["sector"] = " ", "", None, "Magic"
    found = forecast(cli, rows, "--forecasters", "event")
    counts = found["horizons"]["3"]
    assert (found["calls"], found["empty_transcripts"], found["unknown_sectors"], counts["missing_prices"]) == (
        50,
        1,
        1,
        2,
    )
    assert sum(counts[key] for key in ("training", "validation", "test", "missing_prices", "overlapping")) == 49
    assert counts["changes"]["transitivity"]["changed_texts"] == counts["test"] - 1
    shown = cli("consistency", "forecast", "calls.jsonl", "--horizons", "3", "--forecasters", "event")
    assert all(f"calls.jsonl, line {line}." in shown.err for line in (3, 4, 50))
    assert all(title in shown.out for title in ("Always up (constant)", "Short all", "true label"))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"close": -1}, [], "line 1: a price must be above zero"),
        ({"date": "soon"}, [], "line 1: 'soon' is not a date"),
        ({}, ["--horizons", "7"], "No test call has both a close and a close_7"),
        ({}, ["--forecasters", "oracle"], "no forecaster oracle"),
    ],
)
def test_bad_calls_are_refused_with_the_cause(cli, change, options, message):
    first, *rest = planted(20)
    done = cli("consistency", "forecast", write_lines("a.jsonl", [first | change, *rest]), "--horizons", "3", *options)
    assert (done.status, message in done.err) == (2, True)


def on(day):
    return PricedCall(None, day, None, "", {})


@given(st.lists(st.integers(1, 6), min_size=3, max_size=28))
def test_the_split_is_in_time_order_never_inside_a_date_and_near_seven_one_two(sizes):
    calls = [on(date(2017, 2, day)) for day, size in enumerate(sizes, start=1) for _ in range(size)]
    split = split_in_time(calls)
    assert split.training + split.validation + split.test == calls
    assert split.training[-1].day < split.validation[0].day <= split.validation[-1].day < split.test[0].day
    assert abs(len(split.test) - 0.2 * len(calls)) <= max(sizes)


def test_a_call_whose_outcome_ends_on_the_tests_first_day_or_later_is_not_learned_from():
    # The 4th of July is a holiday, so three trading days from Thursday 29 June end on Wednesday 5 July.
    calls = [on(date(2017, 6, day)) for day in (28, 29, 30)]
    assert settled(calls, 3, date(2017, 7, 5), "XNYS") == calls[:1]
    assert settled(calls, 3, date(2017, 7, 6), "XNYS") == calls[:2]


def test_the_metrics_match_scikit_learn_and_negation_flips_only_the_changed_calls_labels():
    rng = np.random.default_rng(0)
    returns, said, changed = rng.normal(size=60), (rng.random(60) < 0.6).tolist(), rng.random(60) < 0.8
    versions = ("original", *KINDS)
    found = scoring.score(dict.fromkeys(versions, said), dict.fromkeys(versions, changed), returns, np.ones((1, 60)))
    for version, truth in (("original", returns > 0), ("negation", (returns > 0) ^ changed)):
        expected = [
            score(truth, said) for score in (metrics.accuracy_score, metrics.f1_score, metrics.matthews_corrcoef)
        ]
        assert [found["metrics"][version][name][0] for name in ("accuracy", "f1", "mcc")] == pytest.approx(expected)


def test_calls_of_one_date_are_resampled_together():
    weights = scoring.resampling([date(2017, 1, 3), date(2017, 1, 3), date(2017, 1, 4)])
    assert (weights[:, 0] == weights[:, 1]).all()
    assert set(weights[1:, 2]) == {0, 1, 2}


def test_an_event_is_an_actor_an_action_and_an_object():
    text = "Our retail sales exceeded the plan, and we sold two plants. Thank you."
    assert list(events(text)) == [("sales", "exceeded", "plan"), ("we", "sold", "plants")]


def test_an_unreadable_forecast_is_left_out_of_the_mcc():
    returns, versions = np.array([1, -1, 1, -1]), ("original", *KINDS)
    changed = dict.fromkeys(versions, [True] * 4)
    some, none = (
        scoring.score(dict.fromkeys(versions, said), changed, returns, np.ones((1, 4)))["metrics"]["original"]
        for said in ([True, False, None, None], [None] * 4)
    )
    assert (some["mcc"][0], some["accuracy"][0], np.isnan(none["mcc"][0])) == (1, 0.5, True)


def test_training_on_negations_teaches_the_antonyms_that_it_sees_and_is_tested_on_others(cli):
    seen, unseen = Antonyms.load().halves()
    words = [[word for pair in half._pairs for word in pair if all(pair)] for half in (seen, unseen)]
    assert set(words[0]).isdisjoint(words[1])
    rng = random.Random(1)
    rows = [
        row | {"text": f"Sales {words[0][row['close_3'] < 100]}. Costs {rng.choice(words[1][:2])}."}
        for row in planted()
    ]
    found = forecast(cli, rows, "--forecasters", "xgboost", "--augment")["forecasters"]["xgboost"]["mean"]
    assert (found["consistency"]["negation"]["value"], found["unseen_negation"]["value"]) == (1, 0)


class Knowing(Scripted):
    """It reads a sentence by its first direction word."""

    antonyms = Antonyms.load()

    def score(self, requests):
        for request in requests:
            words = [word[0] for word in self.antonyms.find(request.prompt[-1].content)]
            label = ("positive" if self.antonyms.is_upward(words[0]) else "negative") if words else "neutral"
            yield Reply(log_probabilities=tuple(-9.0 * (each != label) for each in request.continuations))


@pytest.mark.parametrize("rose", [[True, False], [False, True]])
def test_tone_never_bets_against_itself_and_a_neutral_call_has_a_forecast(rose):
    with ModelSession(Config().models(), Knowing()) as session:
        tone = make_forecasters(["tone"], session, 0)["tone"]
        tone.fit(LabelledCalls(["Sales rose. Orders rose.", "Sales rose. Orders fell."], rose), None, 3)
        assert tone.forecast(["Margins rose.", "Margins fell.", "Thank you."]) == [True, False, False]


@pytest.mark.slow
def test_an_encoder_forecasts_by_tone_and_brings_a_warning_if_it_learned_from_later_texts(cli, tmp_path):
    texts, encoder = write_lines("texts.jsonl", [r | {"date": "2019-01-02"} for r in labelled(90)]), tmp_path / "e"
    quick = ["--learning-rate", "5e-3", "--epochs", "6"]
    cli("text", "finetune", texts, "--task", "sentiment", "--model", tiny_encoder(encoder), "--out", "tuned", *quick)
    found = forecast_calls(pd.DataFrame(planted(30)), forecasters="tone", model="tuned", horizons=[3])
    assert (list(found["forecasters"]), found["forecasters"]["tone"]["3"]["unanswered"]) == (["tone", "always_up"], 0)
    assert "The model may have read about these calls" in found["warnings"][-1]


def test_tone_learns_from_negations_what_holds_for_antonyms_that_it_was_not_taught():
    antonyms = Antonyms.load()
    taught, unseen = (half._pairs[0][0] for half in antonyms.halves())
    # Every call is upbeat, and two in three are followed by a rise.
    rows = [
        row | {"text": f"Sales {taught}. Orders {unseen}. We met {n} times.", "close_3": 95 if n % 3 == 0 else 105}
        for n, row in enumerate(planted())
    ]
    calls = read_calls(Path(write_lines("calls.jsonl", rows)), [3], None, None)
    with ModelSession(Config().models(), Knowing()) as session:
        forecasters, rewriter = make_forecasters(["tone"], session, 0), Rewriter(antonyms, Leaders.load())
        found = study(calls, [3], forecasters, rewriter, "XNYS", lambda *_: None, augment=True)["forecasters"]["tone"]
    assert (found["3"]["consistency"]["negation"]["value"], found["3"]["unseen_negation"]["value"]) == (1, 1)
    assert found["3"]["metrics"]["original"]["accuracy"]["value"] == pytest.approx(13 / 20)
