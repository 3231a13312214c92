"""Real training, of a tiny chat model and a tiny summarizer."""

from pathlib import Path

import pandas as pd
import pytest

from memtrader import (
    Config,
    ConfigError,
    ModelError,
    audit_run,
    classify_texts,
    evaluate_texts,
    finetune_model,
    summarize_texts,
)
from memtrader.llm.hub import kind_of
from tests.datasets import DAYS, news, walk, write_dataset
from tests.texts import labelled, tiny_encoder, tiny_writer

pytestmark = pytest.mark.slow
QUICK = {"learning_rate": 1e-2, "epochs": 6, "batch_size": 16}
SLOWER = {"learning_rate": 3e-3, "epochs": 6, "batch_size": 8}


def moved(number, fell):
    """Each number gives another text, which the tiny tokenizer reads like the rest."""
    return f"sales {'fell' if fell else 'rose'} z{chr(97 + number % 26)}{chr(97 + number // 26)}"


def headlined(count, seed=0):
    return [{"text": row["text"], "summary": " ".join(row["text"].split()[:2])} for row in labelled(count, seed)]


def test_a_chat_model_learns_from_its_own_prompts_with_lora_and_serves_intake(backtest):
    base = tiny_writer(Path("base"), "causal")
    rows = [{"text": moved(n, n % 2), "label": "negative" if n % 2 else "positive"} for n in range(330)]
    train, test = rows[:300], rows[300:]
    losses = finetune_model(train, task="sentiment", model=base, out="tuned", **SLOWER)["validation_scores"]
    before, after = (evaluate_texts(test, task="sentiment", model=m).metrics["accuracy"] for m in (base, "tuned"))
    assert (losses[-1] < losses[0], before < 0.6, after > 0.9) == (True, True, True)
    Path("elsewhere").mkdir()
    Path("elsewhere/my.toml").write_text('llm.model = "../tuned"')
    assert Config.load("elsewhere/my.toml").llm.model == f"transformers:{Path('tuned').resolve()}"
    data = write_dataset(Path("data"), {"ACME": walk(DAYS[:2])}, {"ACME": [news(DAYS[0], "sales rose")]})
    for key in ("intake.model", "intake.sentiment_model"):
        (memory,) = backtest("ACME", data, settings={key: "tuned", "intake.label_together": False}).memories(
            layer="short"
        )
        assert memory["sentiment"] in ("positive", "negative", "neutral")


def test_a_summarizer_learns_headlines_and_serves_intake(backtest):
    base = tiny_writer(Path("base"), "summarizer")
    finetune_model(headlined(150), task="headline", model=base, out="tuned", **QUICK)
    assert evaluate_texts(headlined(30, 1), model="tuned", bertscore="none").metrics["rouge1"] > 0.9
    assert summarize_texts(["orders fell at plant 7"], model="tuned")["prediction"].tolist() == ["orders fell"]
    with pytest.raises(ConfigError, match="can neither label nor decide"):
        classify_texts(["orders fell"], task="sentiment", model="tuned")
    with pytest.raises(ConfigError, match="can learn only summaries"):
        finetune_model(labelled(9), task="sentiment", model=base, out="other")
    report = news(f"{DAYS[0]}T11:00:00Z", "", kind="10-K", text="orders fell at plant 7. " * 200)
    data = write_dataset(Path("data"), {"ACME": walk(DAYS[:2])}, {"ACME": [report, news(DAYS[0], "Acme grows")]})
    run = backtest("ACME", data, settings={"intake.model": "tuned", "intake.summarize": True})
    assert {
        m["kind"]: (m["summarized"], bool(m["sentiment"])) for m in run.memories(forgotten=True) if m["kind"] == "news"
    } == {"news": (False, True)}
    assert [m["summarized"] for m in run.memories() if m["kind"] == "annual_report"] == [True]
    assert audit_run(run.path).passed


def test_a_writer_with_one_answer_is_not_saved():
    texts = [f"unknownword{chr(97 + n % 26) * (n // 26 + 1)}" for n in range(60)]  # The tokenizer reads all alike.
    rows = [
        {"text": text, "label": row["label"], "summary": row["text"]}
        for text, row in zip(texts, labelled(60), strict=True)
    ]
    for kind, task, fault in (
        ("causal", "sentiment", "answers"),
        ("summarizer", "headline", "writes the same summary"),
    ):
        with pytest.raises(ModelError, match=f"{fault} .*whatever the text, so it was not saved"):
            finetune_model(rows, task=task, model=tiny_writer(Path(kind), kind), out="tuned", epochs=1)
        assert not Path("tuned").exists()


@pytest.mark.parametrize("kind", ["encoder", "causal"])
def test_the_held_out_rows_choose_the_weighting_that_finds_a_rare_label(kind):
    # A fall is negative one time in three, so only a weighted model ever answers so. It then has the best macro F1.
    rows = [{"text": moved(n, n % 5 == 0), "label": "positive" if n % 15 else "negative"} for n in range(450)]
    base = tiny_encoder(Path("base")) if kind == "encoder" else tiny_writer(Path("base"), kind)
    recipe = {"model": base, "validation": 0.3, **SLOWER}
    assert finetune_model(rows, out="chosen", **recipe)["balance"] > 0
    assert list(classify_texts(["sales fell zz", "sales rose zz"], model="chosen")["prediction"]) == [
        "negative",
        "positive",
    ]
    with pytest.raises(ModelError, match="answers positive whatever the text"):
        finetune_model(rows, out="unweighted", balance=0, **recipe)


def test_a_plain_bart_is_a_summarizer():
    Path("config.json").write_text('{"architectures": ["BartModel"], "is_encoder_decoder": true}')
    assert kind_of(".") == "summarizer"


@pytest.mark.parametrize(("last", "warnings"), [(DAYS[1], 1), ("2024-12-31", 0)])
def test_a_model_that_learned_from_texts_of_the_window_brings_a_warning(backtest, last, warnings):
    rows = pd.DataFrame(labelled(60)).assign(date=["2020-01-02"] * 59 + [str(last)])
    finetune_model(rows, task="sentiment", model=tiny_encoder(Path("base")), out="tuned", **QUICK)
    data = write_dataset(Path("data"), {"ACME": walk(DAYS[:3])})
    results = backtest("ACME", data, settings={"intake.sentiment_model": "tuned"}).results()
    assert sum("was fine-tuned on texts dated up to" in warning for warning in results.warnings) == warnings
