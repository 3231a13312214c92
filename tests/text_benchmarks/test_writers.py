"""Real training, of a tiny chat model and a tiny summarizer."""

from pathlib import Path

import pandas as pd
import pytest

from memtrader import Config, ConfigError, audit_run, classify_texts, evaluate_texts, finetune_model, summarize_texts
from tests.datasets import DAYS, news, walk, write_dataset
from tests.texts import labelled, tiny_encoder, tiny_writer

QUICK = {"learning_rate": 1e-2, "epochs": 6, "batch_size": 16}


def headlined(count, seed=0):
    return [{"text": row["text"], "summary": " ".join(row["text"].split()[:2])} for row in labelled(count, seed)]


def test_a_chat_model_learns_from_its_own_prompts_with_lora_and_serves_intake(backtest):
    base, rows = tiny_writer(Path("base"), "causal"), [row | {"label": "neutral"} for row in labelled(90)]
    rows[0]["label"] = "positive"
    losses = finetune_model(rows, task="sentiment", model=base, out="tuned", **QUICK)["validation_scores"]
    before = classify_texts(labelled(9, 1), task="sentiment", model=base, calibrate=False)["probability_neutral"]
    after = classify_texts(labelled(9, 1), model="tuned")["probability_neutral"]
    assert (losses[-1] < losses[0], before.max() < 0.7, after.min() > 0.9) == (True, True, True)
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


def test_a_rare_label_is_weighed_up():
    rows = [
        {"text": f"sales {'fell' if n % 4 == 0 else 'rose'} at plant {n}", "label": "rare" if n % 12 == 0 else "usual"}
        for n in range(320)
    ]
    base, said = tiny_encoder(Path("base")), {}
    for balance in (0, 1):
        finetune_model(rows, model=base, out=f"m{balance}", balance=balance, learning_rate=5e-3, batch_size=8, epochs=3)
        said[balance] = classify_texts(["sales fell at plant 5"], model=f"m{balance}")["prediction"][0]
    assert said == {0: "usual", 1: "rare"}


@pytest.mark.parametrize(("last", "warnings"), [(DAYS[1], 1), ("2024-12-31", 0)])
def test_a_model_that_learned_from_texts_of_the_window_brings_a_warning(backtest, last, warnings):
    rows = pd.DataFrame(labelled(12)).assign(date=["2020-01-02"] * 11 + [str(last)])
    finetune_model(rows, task="sentiment", model=tiny_encoder(Path("base")), out="tuned", epochs=1)
    data = write_dataset(Path("data"), {"ACME": walk(DAYS[:3])})
    results = backtest("ACME", data, settings={"intake.sentiment_model": "tuned"}).results()
    assert sum("was fine-tuned on texts dated up to" in warning for warning in results.warnings) == warnings
