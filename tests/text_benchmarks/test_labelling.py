"""The ways of using a training file, and what was measured for the default model."""

import json
import random

import pytest

from memtrader import Config, ConfigError, Reply, classify_texts, evaluate_texts
from memtrader.prompts import Templates
from memtrader.text import calibrations
from memtrader.text.tasks import Classification, built_in
from tests.models import Scripted
from tests.texts import json_lines, labelled, write_lines


class Knowing(Scripted):
    """It answers what `label_of` says of the last message."""

    def __init__(self, label_of):
        super().__init__()
        self.label_of = label_of

    def score(self, requests):
        for request in requests:
            self.requests.append(request)
            said = self.label_of(request)
            yield Reply(log_probabilities=tuple(-0.01 if word == said else -6.0 for word in request.continuations))


def numbers(count, seed):
    """Rows that no classifier of words can learn: the label is whether a long number divides by seven."""
    rng = random.Random(seed)
    values = [7 * rng.randrange(10**5, 10**6) + n % 2 for n in range(count)]
    return [{"text": f"plant {value}", "label": "no" if value % 7 else "yes"} for value in values]


def divides(request):
    digits = "".join(filter(str.isdigit, request.prompt[-1].content))
    return "no" if int(digits or 1) % 7 else "yes"


@pytest.mark.slow
def test_the_classifier_wins_against_a_poor_model_which_is_soon_dropped():
    model = Knowing(lambda _: "neutral")
    found = evaluate_texts(labelled(300, 1), train=labelled(300), backend=model, calibrate=False)
    choice = found.to_dict()["choice"]
    assert (choice["way"], found.model, found.metrics["accuracy"]) == ("classifier", "the light classifier", 1)
    assert [trial["rows"] for trial in choice["trials"]] == [300, 16, 16]
    assert len(model.requests) == 32


@pytest.mark.parametrize("rows", [20, 400])
def test_a_model_wins_where_words_do_not_help(rows):
    found = classify_texts(numbers(30, 1), train=numbers(rows, 0), backend=Knowing(divides), calibrate=False)
    assert found.attrs["choice"]["way"] == "none"
    assert list(found["prediction"]) == list(found["label"])


def test_similar_examples_win_where_the_model_needs_them():
    model = Knowing(lambda request: divides(request) if len(request.prompt) > 2 else "yes")
    found = evaluate_texts(numbers(30, 1), train=numbers(400, 0), backend=model, calibrate=False)
    assert (found.to_dict()["choice"]["way"], found.metrics["accuracy"]) == ("similar", 1)


def test_copies_of_a_row_do_not_flatter_the_classifiers_trial():
    found = evaluate_texts(numbers(30, 1), train=numbers(100, 0) * 5, backend=Knowing(divides), calibrate=False)
    assert found.to_dict()["choice"]["trials"][0]["accuracy"] < 0.65


@pytest.mark.slow
def test_the_command_says_which_way_won_and_by_how_much(cli, server):
    server.intercept = lambda _: json.dumps({"label": "neutral"})
    files = [write_lines("a.jsonl", labelled(6, 1)), "--train", write_lines("b.jsonl", labelled(90))]
    said = " ".join(cli("text", "classify", *files, *server.flags).err.split())
    assert "the light classifier won. The light classifier was right on 100% of 90 held-out rows" in said
    assert "right on 100%, and the model with similar examples on 33% (67 points behind)" in said


def test_a_classifier_that_learned_nothing_comes_with_a_warning():
    rows = [row | {"label": "yes" if n % 10 else "no"} for n, row in enumerate(numbers(100, 0))]
    (warning,) = evaluate_texts(numbers(30, 1), train=rows, examples="classifier").warnings[:1]
    assert "no more often than the commonest label" in warning


def test_the_classifier_alone_needs_no_model_and_says_when_it_has_seen_the_texts(cli):
    options = ["--train", write_lines("a.jsonl", labelled(30)), "--examples", "classifier", "--model", "openai:absent"]
    found = json_lines(cli("text", "classify", write_lines("b.jsonl", labelled(9, 1)), *options, "--json").out)
    assert [row["prediction"] for row in found] == [row["label"] for row in found]
    assert "which flatters the classifier" in " ".join(cli("text", "evaluate", "a.jsonl", *options).err.split())


def test_every_task_with_a_training_file_was_measured_with_todays_prompt():
    tasks = [task for task in built_in().values() if isinstance(task, Classification)]
    unmeasured = {task.name for task in tasks if not calibrations.measured(Config().llm.model, Templates(), task)}
    assert unmeasured == {"intake-sentiment", "forward-looking-kind"}


def test_a_measurement_does_not_hold_for_another_prompt():
    task = built_in()["sentiment"]
    assert not calibrations.measured(Config().llm.model, Templates(), task.model_copy(update={"question": "Mood?"}))
    assert not calibrations.measured(Config().llm.model, Templates(None, "challenge"), task)


@pytest.mark.slow
def test_a_task_at_which_the_model_is_at_chance_is_refused_but_can_be_evaluated_or_trained(monkeypatch, server):
    task, settings = built_in()["sentiment"], {"llm.base_url": server.url}
    entry = {"prompt": calibrations.prompt_hash(Templates(), task), "scale": 1, "offsets": [0, 0, 0]}
    known = {"openai:poor": {"sentiment": entry | {"above_chance": False}}}
    monkeypatch.setattr(calibrations, "_entries", lambda: known)
    server.intercept = lambda _: json.dumps({"sentiment": "neutral"})
    asking = {"task": "sentiment", "model": "openai:poor", "settings": settings}
    with pytest.raises(ConfigError, match=r"no better than chance.*--train FILE.*--model"):
        classify_texts(["sales rose"], **asking)
    assert server.requests == []
    assert evaluate_texts(labelled(9), **asking).metrics["accuracy"] == pytest.approx(1 / 3)
    assert list(classify_texts(["sales rose"], train=labelled(30), **asking)["prediction"]) == ["positive"]


def test_a_tiny_models_bias_on_bare_labels_is_measured_on_texts_that_name_no_label():
    class Echoing(Scripted):
        def identity(self):
            return {"model": "ibm-granite/granite-4.0-350m"}

        def score(self, requests):
            for text in (request.prompt[-1].content for request in requests):
                yield Reply(
                    log_probabilities=(-5.0 + 5 * ("merger" in text) + 2 * ("buy" in text), -1.0 + ("closes" in text))
                )

    found = classify_texts(["Acme to buy Bolt", "A port closes"], labels="merger,other", backend=Echoing())
    assert found[["uncalibrated", "prediction"]].to_numpy().tolist() == [["other", "merger"], ["other", "other"]]
