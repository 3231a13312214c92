"""Real training, of a tiny encoder."""

import json
import shutil
from pathlib import Path

import pytest

from memtrader import ConfigError, audit_run, check_models, compare_runs, estimate_backtest, resume_run
from memtrader.text.items import Item
from memtrader.text.tasks import task_named
from memtrader.text_benchmarks.finetune import split
from memtrader.text_benchmarks.recipe import FinetuneRecipe
from memtrader.text_benchmarks.training import train
from tests.datasets import DAYS, news, walk, write_dataset
from tests.models import Scripted
from tests.texts import conll, json_lines, labelled, tiny_encoder, write_lines

QUICK = ["--learning-rate", "5e-3", "--batch-size", "8", "--epochs", "8"]
ITEMS = [Item(row["text"], answer=row["label"]) for row in labelled(150)]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("encoder"))


def trained(encoder, out, progress=lambda *_: None):
    recipe = FinetuneRecipe(encoder=str(encoder), learning_rate=2e-3, batch_size=8, epochs=12)
    return train(task_named("sentiment"), ITEMS, recipe, out, True, progress)


@pytest.fixture(scope="module")
def sentiment(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sentiment")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MEMTRADER_CACHE_DIR", str(folder / "cache"))
        trained(encoder, folder / "model")
    return folder / "model"


@pytest.mark.slow
def test_a_trained_folder_knows_its_task_and_labels_new_texts(cli, sentiment):
    found = json.loads(
        cli("text", "evaluate", write_lines("a.jsonl", labelled(60, 1)), "--model", sentiment, "--json").out
    )
    assert (found["task"], found["metrics"]["accuracy"], found["warnings"]) == ("sentiment", 1, [])
    seen = cli("text", "evaluate", write_lines("b.jsonl", labelled(60)), "--model", sentiment)
    assert "60 of the 60 texts are in the file that this model was trained on" in seen.err
    Path("a.txt").write_text("sales fell\n" + "sales rose " * 30)
    short, long = json_lines(cli("text", "classify", "a.txt", "--model", sentiment, "--json").out)
    assert (short["prediction"], short["shortened"], long["shortened"]) == ("negative", False, True)
    assert sum(short["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("classify a.jsonl --task argument", "was trained to answer neutral, negative, positive"),
        ("classify a.jsonl --train a.jsonl", "serve only a language model"),
        ("entities a.jsonl", "cannot find entities"),
        ("summarize a.jsonl", "cannot write a summary"),
        ("leakage a.jsonl a.jsonl", "cannot score a text"),
    ],
)
def test_an_encoder_refuses_what_it_was_not_trained_for(cli, sentiment, arguments, message):
    write_lines("a.jsonl", labelled(3))
    done = cli("text", *arguments.split(), "--model", sentiment)
    assert done.status == 2
    assert message in done.err


@pytest.mark.slow
def test_an_encoder_learns_entities_and_tags_a_text_longer_than_it_reads(cli, encoder):
    Path("train.conll").write_text(conll(100))
    Path("test.conll").write_text(conll(30, seed=1))
    assert "(kept)" in cli("text", "finetune", "train.conll", "--model", encoder, "--out", "ner", *QUICK).out
    assert (
        json.loads(cli("text", "evaluate", "test.conll", "--model", "ner", "--json").out)["metrics"]["entity_f1"] == 1
    )
    Path("a.txt").write_text("opened plant in " * 30 + "velquor")
    found = json.loads(cli("text", "entities", "a.txt", "--model", "ner", "--json").out)
    assert found["prediction"] == ["O"] * 90 + ["B-ORG"]
    assert "never overwritten" in cli("text", "finetune", "train.conll", "--model", encoder, "--out", "ner").err


def test_the_default_recipe_is_the_papers():
    recipe = FinetuneRecipe()
    assert (recipe.learning_rate, recipe.weight_decay, recipe.batch_size, recipe.epochs) == (2e-5, 0.01, 48, 3)
    assert [recipe.for_rows(rows).batch_size for rows in (50, 500, 5000)] == [4, 10, 48]


@pytest.mark.slow
def test_an_encoder_with_one_answer_is_not_saved(cli, encoder):
    rows = [
        {"text": f"unknownword{chr(97 + n % 26) * (n // 26 + 1)}", "label": "a" if n % 9 else "b"} for n in range(100)
    ]
    done = cli("text", "finetune", write_lines("a.jsonl", rows), "--model", encoder, "--out", "m", *QUICK)
    assert (done.status, "answers a whatever the text, so it was not saved" in done.err) == (1, True)
    assert sorted(path.name for path in Path().iterdir()) == ["a.jsonl", "cache"]
    assert list(Path("cache").rglob("checkpoint-*")) == []


def test_an_encoder_that_finds_no_entity_is_not_saved(cli, encoder):
    sentences = (f"plant {'I-ORG' if n % 10 == 0 else 'O'}\nzz{'z' * n} O\n" for n in range(60))
    Path("a.conll").write_text("\n".join(sentences))
    done = cli("text", "finetune", "a.conll", "--model", encoder, "--out", "m", *QUICK)
    assert ("finds no entity in any text" in done.err, Path("m").exists()) == (True, False)


@pytest.mark.slow
def test_a_training_that_is_interrupted_goes_on_from_its_last_epoch(encoder, sentiment):
    steps = []

    def interrupt(_, done, total):
        if done > total // 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(encoder, Path("model"), interrupt)
    assert [path.name for path in Path().iterdir()] == ["cache"]
    found = trained(encoder, Path("model"), lambda _, done, total: steps.append(done / total))
    assert (steps[0], steps[-1]) == (0.5, 1)
    assert found["validation_scores"] == json.loads((sentiment / "finetune.json").read_text())["validation_scores"]
    assert list(Path("cache").rglob("checkpoint-*")) == []


def test_copies_of_a_text_are_never_on_both_sides_of_the_split():
    learning, held_out = split([Item(f"Text {n % 20}") for n in range(100)], 0.1, seed=0)
    assert len(held_out) == 10
    assert {n % 20 for n in learning}.isdisjoint(n % 20 for n in held_out)


@pytest.mark.slow
def test_intake_takes_its_sentiment_from_the_folder_and_the_run_passes_its_audit(backtest, sentiment, tmp_path):
    rows = labelled(5, seed=2)
    documents = [news(f"{day}T12:00:00Z", row["text"]) for day, row in zip(DAYS[1:], rows, strict=False)]
    data = write_dataset(tmp_path / "data", {"ACME": walk(DAYS[:8], 1)}, {"ACME": documents})
    shutil.copytree(sentiment, "model")
    backend, settings = Scripted(), {"intake.sentiment_model": "model"}
    steps = estimate_backtest(
        settings={**settings, "run.tickers": "ACME", "run.data": data, "run.warmup": 0}, backend=backend
    ).steps
    run = backtest("ACME", data, backend=backend, settings=settings, end=DAYS[3])
    run = resume_run(run.path, end=DAYS[7], backend=backend)
    assert {m["text"]: m["sentiment"] for m in run.memories("ACME") if m["kind"] == "news"} == {
        row["text"]: row["label"] for row in rows
    }
    assert {label for request in backend.requests for label in request.labels or ()} <= {"buy", "sell", "hold"}
    assert [step.calls for step in steps if step.job == "sentiment"] == [5]
    assert [m.passed for m in check_models(settings=settings, backend=backend).models if m.job == "sentiment"] == [True]
    assert "intake.sentiment_model" in str(compare_runs(run, backtest("ACME", data)).warnings)
    shutil.rmtree("model")
    assert audit_run(run.path).passed


def test_a_backtest_refuses_a_folder_that_cannot_do_the_job(backtest, market, encoder, sentiment):
    for settings, message in (
        ({"intake.sentiment_model": "nowhere"}, "not a folder that memtrader text finetune made"),
        ({"intake.sentiment_model": encoder}, "not trained to classify"),
        ({"intake.model": f"encoder:{sentiment}"}, "Give its folder as intake.sentiment_model"),
    ):
        with pytest.raises(ConfigError, match=message):
            backtest("VELQ", market, settings=settings)
