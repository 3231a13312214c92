"""Scores answers against the true ones. Standard libraries give each metric, and a bootstrap gives its interval."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memtrader.llm.extras import require
from memtrader.llm.hub import model_file
from memtrader.text_benchmarks.entities import spans, tags_of

METRICS = {
    "accuracy": "Accuracy",
    "f1_weighted": "Weighted F1",
    "f1_macro": "Macro F1",
    "f1_micro": "Micro F1",
    "mcc": "MCC",
    "entity_f1": "Entity F1",
    "entity_precision": "Entity precision",
    "entity_recall": "Entity recall",
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "bertscore": "BERTScore",
}
UNREADABLE = "(unreadable)"
RESAMPLES = 2000
ROUGE = ("rouge1", "rouge2", "rougeL")
CHALLENGE_MODEL = "google-bert/bert-base-multilingual-cased"
"""The encoder that the FinLLM challenge uses for BERTScore."""
Array = NDArray[np.float64]
Formula = Callable[[Array], Mapping[str, Array]]


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    counts: Array
    """The counts that each row contributes. Their column totals are all that `formula` needs."""
    formula: Formula
    """A function that computes the metrics for all resamples at once. Calling a library for each would take seconds."""
    details: dict[str, Any] = field(default_factory=dict)

    def resampled(self) -> Mapping[str, Array]:
        """Return each metric on bootstrap resamples. The same rows are always drawn, so differences are paired."""
        random, size = np.random.default_rng(0), len(self.counts)
        weights = (np.bincount(random.integers(size, size=size), minlength=size) for _ in range(RESAMPLES))
        return self.formula(np.array([weight @ self.counts for weight in weights]))


class BertScorer:
    """Computes BERTScore with its authors' library."""

    def __init__(self, model: str) -> None:
        require("local", what="BERTScore (which --bertscore none leaves out)")
        model_file(model, "config.json")  # This explains a wrong name, and switches the hub's telemetry off.
        import bert_score
        import transformers

        from memtrader.llm.backends.encoder_model import loading

        with loading(model):
            # Use the layer that BERTScore's authors found best for this model, or else the last layer.
            layer = bert_score.utils.model2layers.get(model.rpartition("/")[2])
            layer = layer or transformers.AutoConfig.from_pretrained(model).num_hidden_layers
            self._scorer = bert_score.BERTScorer(model_type=model, num_layers=layer)

    def f1(self, truth: Sequence[str], answers: Sequence[str | None]) -> list[float]:
        """Return each answer's BERTScore F1, without baseline rescaling. A missing answer scores 0."""
        given = {n: answer for n, answer in enumerate(answers) if answer}
        scores = self._scorer.score(list(given.values()), [truth[n] for n in given])[2].tolist() if given else []
        by_row = dict(zip(given, scores, strict=True))
        return [float(by_row.get(n, 0.0)) for n in range(len(truth))]


def interval(resampled: Array) -> list[float]:
    return [float(bound) for bound in np.quantile(resampled, [0.025, 0.975])]


def weighted_f1(truth: Sequence[object], predicted: Sequence[object]) -> float:
    from sklearn.metrics import f1_score

    return float(f1_score(truth, predicted, average="weighted", zero_division=0))


def macro_f1(truth: Sequence[Any], answers: Sequence[Any]) -> float:
    """Return the unweighted mean of the labels' F1 scores, which does not reward always giving the commonest label."""
    from sklearn.metrics import f1_score

    return float(f1_score(truth, answers, average="macro", zero_division=0))


def entity_f1(truth: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> float:
    from seqeval.metrics import f1_score

    return float(f1_score(truth, predicted, zero_division=0))


def score_labels(truth: Sequence[str], answers: Sequence[str | None], labels: Sequence[str]) -> Scores:
    """Score predicted labels. A missing answer is an extra label that is never right, and that macro F1 omits."""
    from sklearn import metrics

    predicted, every = [answer or UNREADABLE for answer in answers], [*labels, UNREADABLE]
    seen = [label for label in labels if label in {*truth, *predicted}]
    matrix = metrics.confusion_matrix(truth, predicted, labels=every)
    figures = {
        "accuracy": metrics.accuracy_score(truth, predicted),
        "f1_weighted": weighted_f1(truth, predicted),
        "f1_macro": metrics.f1_score(truth, predicted, labels=seen, average="macro", zero_division=0),
        "f1_micro": metrics.f1_score(truth, predicted, average="micro"),
        "mcc": metrics.matthews_corrcoef(truth, predicted) if len({*truth, *predicted}) > 1 else 0.0,
    }
    places = {label: n for n, label in enumerate(every)}
    true, said = (np.eye(len(every))[[places[label] for label in side]] for side in (truth, predicted))
    shown = every if UNREADABLE in predicted else labels
    confusion = {label: dict(zip(shown, matrix[n].tolist(), strict=False)) for n, label in enumerate(labels)}
    counts = np.hstack([true, said, true * said])
    return Scores({name: float(value) for name, value in figures.items()}, counts, _of_labels, {"confusion": confusion})


def score_entities(truth: Sequence[Sequence[str]], answers: Sequence[Sequence[str] | None]) -> Scores:
    """Score predicted entity tags. A missing answer finds no entity, and has every word wrong."""
    from seqeval import metrics

    true = [tags_of(spans(tags), len(tags)) for tags in truth]
    said = [tags_of(spans(tags or ()), len(row)) for tags, row in zip(answers, truth, strict=True)]
    counts, kinds = [], {side: Counter[str]() for side in ("true", "found", "right")}
    for row, guess, answer in zip(true, said, answers, strict=True):
        # Files differ in whether they use B- tags, so a word is right if its kind is.
        agreeing = sum(a[2:] == b[2:] for a, b in zip(row, guess, strict=True)) if answer is not None else 0
        sides = (spans(row), spans(guess), set(spans(row)) & set(spans(guess)))
        counts.append([*map(len, sides), agreeing, len(row)])
        for tally, side in zip(kinds.values(), sides, strict=True):
            tally.update(span.kind for span in side)
    totals = np.sum(counts, axis=0)
    figures = {
        "entity_f1": entity_f1(true, said),
        "entity_precision": float(metrics.precision_score(true, said, zero_division=0)),
        "entity_recall": float(metrics.recall_score(true, said, zero_division=0)),
        "accuracy": float(_share(totals[3], totals[4])),
    }
    by_kind = {kind: {side: kinds[side][kind] for side in kinds} for kind in sorted(kinds["true"] | kinds["found"])}
    return Scores(figures, np.array(counts, dtype=float), _of_entities, {"entities": by_kind})


def score_summaries(
    truth: Sequence[str], answers: Sequence[str | None], bertscores: Sequence[float] | None = None
) -> Scores:
    """Score summaries by their mean ROUGE F-measure, without stemming. A missing summary scores 0."""
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenizers import DefaultTokenizer

    scorer = RougeScorer(ROUGE, tokenizer=DefaultTokenizer())  # Without one, it logs, and so sets up the root logger.
    rows = [scorer.score(summary, answer or "") for summary, answer in zip(truth, answers, strict=True)]
    columns = {name: [row[name].fmeasure for row in rows] for name in ROUGE}
    columns |= {"bertscore": list(bertscores)} if bertscores else {}
    counts = np.array(list(columns.values()), dtype=float).T

    def means(totals: Array) -> dict[str, Array]:
        return dict(zip(columns, totals.T / len(counts), strict=True))

    return Scores(dict(zip(columns, counts.mean(axis=0).tolist(), strict=True)), counts, means)


def _of_labels(totals: Array) -> dict[str, Array]:
    true, said, right = np.split(totals, 3, axis=1)
    size, f1, seen = true.sum(axis=1), _share(2 * right, true + said), (true + said)[:, :-1] > 0
    spreads = (size**2 - (said**2).sum(axis=1)) * (size**2 - (true**2).sum(axis=1))
    return {
        "accuracy": right.sum(axis=1) / size,
        "f1_weighted": (f1 * true).sum(axis=1) / size,
        "f1_macro": f1.sum(axis=1) / seen.sum(axis=1),
        "f1_micro": right.sum(axis=1) / size,
        "mcc": _share(right.sum(axis=1) * size - (true * said).sum(axis=1), np.sqrt(spreads)),
    }


def _of_entities(totals: Array) -> dict[str, Array]:
    true, said, right, agreeing, words = totals.T
    return {
        "entity_f1": _share(2 * right, true + said),
        "entity_precision": _share(right, said),
        "entity_recall": _share(right, true),
        "accuracy": _share(agreeing, words),
    }


def _share(part: Array, whole: Array) -> Array:
    return np.where(whole > 0, part / np.where(whole > 0, whole, 1), 0.0)
