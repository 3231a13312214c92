import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memtrader.text.figures import unsupported_numbers
from memtrader.text_benchmarks.entities import spans, tags_of
from memtrader.text_benchmarks.metrics import BertScorer, interval, score_entities, score_labels, score_summaries
from tests.texts import tiny_encoder


def test_label_metrics_match_a_count_by_hand_and_an_unreadable_answer_is_wrong():
    scores = score_labels(list("aaaabbbccc"), ["a", "a", "a", "b", "b", "b", None, "c", "a", "a"], list("abcd"))
    # a: 3 right of 4 true and 5 said. b: 2 of 3 and 3. c: 1 of 3 and 1. Nobody has d.
    f1 = [6 / 9, 4 / 6, 2 / 4]
    assert scores.metrics == pytest.approx(
        {
            "accuracy": 0.6,
            "f1_weighted": (4 * f1[0] + 3 * f1[1] + 3 * f1[2]) / 10,
            "f1_macro": sum(f1) / 3,
            "f1_micro": 0.6,
            "mcc": (6 * 10 - (4 * 5 + 3 * 3 + 3 * 1)) / math.sqrt((100 - 25 - 9 - 1 - 1) * (100 - 16 - 9 - 9)),
        }
    )
    assert scores.details["confusion"]["b"] == {"a": 0, "b": 2, "c": 0, "d": 0, "(unreadable)": 1}


def test_an_entity_is_right_only_with_its_kind_and_both_its_ends():
    truth = [["I-ORG", "I-ORG", "O", "I-LOC"], ["I-PER", "O"], ["O", "I-PER"]]
    answers = [["B-ORG", "O", "O", "B-LOC"], ["B-ORG", "O"], None]
    assert score_entities(truth, answers).metrics == pytest.approx(
        {"entity_precision": 1 / 3, "entity_recall": 1 / 4, "entity_f1": 2 / 7, "accuracy": 4 / 8}
    )


def test_rouge_matches_a_count_by_hand_and_a_missing_summary_has_zero():
    scores = score_summaries(["Profit rose at the bank", "Sales fell"], ["The bank profit rose", None])
    # 4 of 4 and 5 words, 2 of 3 and 4 pairs, and a longest shared run of 2.
    assert scores.metrics == pytest.approx({"rouge1": 8 / 9 / 2, "rouge2": 4 / 7 / 2, "rougeL": 4 / 9 / 2})


def test_bertscore_matches_greedy_matching_worked_out_with_torch(tmp_path):
    import torch
    from transformers import AutoModel, AutoTokenizer

    folder = str(tiny_encoder(tmp_path / "encoder"))
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModel.from_pretrained(folder)
    texts = ["profit rose at the plant", "sales fell"]
    true, said = (model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].detach() for text in texts)
    cosines = torch.cosine_similarity(true[:, None], said[None], dim=-1)
    recall, precision = cosines.max(1).values[1:-1].mean(), cosines.max(0).values[1:-1].mean()
    expected = [float(2 * recall * precision / (recall + precision)), 0, 1]
    assert BertScorer(folder).f1([texts[0]] * 3, [texts[1], None, texts[0]]) == pytest.approx(expected, abs=1e-5)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["a", "b", "c", None])), min_size=1, max_size=12))
def test_the_intervals_of_labels_rest_on_the_librarys_formulas(rows):
    scores = score_labels(*map(list, zip(*rows, strict=True)), list("abc"))
    ours = scores.formula(scores.counts.sum(axis=0, keepdims=True))
    assert {name: values[0] for name, values in ours.items()} == pytest.approx(scores.metrics)


TAGS = st.sampled_from(["O", "B-A", "I-A", "B-B", "I-B"])


@given(st.lists(st.tuples(TAGS, TAGS), min_size=1, max_size=12))
def test_entities_are_read_and_resampled_as_the_library_reads_them(pairs):
    from seqeval.metrics.sequence_labeling import get_entities

    truth, said = map(list, zip(*pairs, strict=True))
    assert [(kind, start, end - 1) for kind, start, end in spans(truth)] == get_entities(truth)
    assert spans(tags_of(spans(truth), len(truth))) == spans(truth)
    scores = score_entities([truth], [said])
    assert {name: values[0] for name, values in scores.formula(scores.counts).items()} == pytest.approx(scores.metrics)


def test_an_accuracys_interval_is_the_binomial_one():
    resampled = score_labels(["a"] * 400, ["a"] * 280 + ["b"] * 120, ["a", "b"]).resampled()["accuracy"]
    assert interval(resampled) == pytest.approx(0.7 + np.array([-1.96, 1.96]) * math.sqrt(0.21 / 400), abs=0.005)


SOURCE = "First-quarter sales rose 5 to 7.50% to $1,200 million at three plants. Debt (in millions): 48. EUR131m."


@pytest.mark.parametrize(
    ("summary", "flagged"),
    [
        ("Q1 sales rose 7.5 percent to $1.2 billion at 3 plants, one of them new.", []),
        ("Sales rose 5%, debt is $48 million, and there are 131 million euros.", []),
        ("Sales were $1,200,000,000.", []),
        ("Sales were $1.2 million, or 1,200%.", ["1.2 million", "1,200%"]),
        ("Sales rose 8% at twenty-three plants in 2024.", ["8%", "twenty-three", "2024"]),
        ("Sales rose 1%, to $1 billion.", ["1%", "1 billion"]),
        ("Sales rose 7% to $200 million.", ["7%", "200 million"]),
    ],
)
def test_a_number_is_flagged_by_its_value_and_not_by_its_spelling(summary, flagged):
    assert unsupported_numbers(summary, SOURCE) == flagged
