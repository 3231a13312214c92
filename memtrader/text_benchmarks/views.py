"""What the `text` commands print."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from memtrader.llm.usage_views import usage_in_words
from memtrader.terminal import between, figures_table, printable

if TYPE_CHECKING:
    from memtrader.llm.meter import Usage
    from memtrader.text_benchmarks.answering import Prediction
    from memtrader.text_benchmarks.evaluation import Evaluation
    from memtrader.text_benchmarks.leakage import Leakage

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

FEW_TEXTS = 30


def answers_view(predictions: Sequence["Prediction"]) -> Iterator[RenderableType]:
    from memtrader.text.sentences import excerpt

    place = Column(predictions[0].item.place.unit.capitalize(), justify="right")
    table = Table(place, Column("Answer", overflow="fold"), Column("Text", overflow="fold"), box=box.SIMPLE_HEAD)
    for prediction in predictions:
        opening = excerpt(" ".join(prediction.item.text.split()), 64)
        table.add_row(str(prediction.item.place.number), _answer(prediction), printable(opening))
    yield table


def tally_in_words(predictions: Sequence["Prediction"]) -> str:
    labels = Counter(row.value for row in predictions if row.value and "probabilities" in row.details)
    kinds = Counter(entity["type"] for row in predictions for entity in row.details.get("entities", ()))
    counts = ", ".join(f"{count:,} {name}" for name, count in (labels or kinds).most_common())
    return printable(f"{len(predictions):,} row(s){': ' if counts else ''}{counts}.")


def spending_in_words(usage: "Usage") -> str:
    cached = f" The cache answered {usage.cached_calls:,}." if usage.cached_calls else ""
    return f"It took {usage_in_words(usage)}.{cached}"


def evaluation_view(evaluation: "Evaluation") -> Iterator[RenderableType]:
    yield Text(printable(f"{evaluation.task}, {evaluation.rows:,} row(s), {evaluation.model}"), style="bold")
    rows = [
        [METRICS[name], f"{value:.3f}", between(evaluation.intervals[name]), f"{evaluation.baseline_metrics[name]:.3f}"]
        for name, value in evaluation.metrics.items()
    ]
    yield figures_table(["", "Model", "95% interval", f"Baseline: {evaluation.baseline}"], rows)
    if confusion := evaluation.details.get("confusion"):
        yield _counts("True label, answered as", confusion)
    if entities := evaluation.details.get("entities"):
        yield _counts("Entities", entities)
    main, (low, high) = evaluation.main_metric, evaluation.lead_intervals[evaluation.main_metric]
    lead = evaluation.metrics[main] - evaluation.baseline_metrics[main]
    verdict = "beats" if low > 0 else "is worse than" if high < 0 else "cannot be told from"
    yield f"By {METRICS[main]}, the model {verdict} the baseline: {lead:+.3f} ({between([low, high], '+.3f')})."
    if main == "f1_weighted" and low > 0 >= evaluation.lead_intervals["accuracy"][0]:
        yield "Its accuracy, though, is not clearly above the baseline's."
    if changed := evaluation.details.get("recalibrated"):
        yield f"Calibration changed {changed:,} of the model's own picks. To score those: --no-calibration"
    if evaluation.unanswered:
        yield f"{evaluation.unanswered:,} row(s) have no readable answer, and count as wrong."


def training_view(summary: Mapping[str, Any], command: str) -> Iterator[RenderableType]:
    sizes = f"{summary['training_rows']:,} rows, with {summary['validation_rows']:,} held out"
    yield Text(printable(f"{summary['recipe']['encoder']} on {sizes}"), style="bold")
    rows = [
        [f"{epoch}{' (kept)' if epoch == summary['kept_epoch'] else ''}", f"{score:.3f}"]
        for epoch, score in enumerate(summary["validation_scores"], start=1)
    ]
    yield figures_table(["Epoch", f"{METRICS.get(summary['metric'], 'Loss')} on the held-out rows"], rows)
    yield printable(f"Those rows chose the epoch, so they flatter it a little. To test it on others: {command}")


def leakage_view(leakage: "Leakage") -> Iterator[RenderableType]:
    yield Text(f"Perplexity on {leakage.train_rows:,} training and {leakage.test_rows:,} test texts", style="bold")
    rows = [
        [
            measure.model + ("" if measure is leakage.model else " (reference)"),
            *(f"{value:,.1f}" for value in (measure.train_perplexity, measure.test_perplexity)),
            f"{measure.dlt:+,.1f} ({between(measure.dlt_interval, '+,.1f')})",
            f"{measure.ratio:.2f} ({between(measure.ratio_interval, '.2f')})",
        ]
        for measure in (leakage.model, *leakage.references)
    ]
    yield figures_table(["Model", "Train", "Test", "Leakage score (95%)", "Ratio (95%)"], rows)
    yield "The score is test less train, and lower is more suspicious. The ratio compares the typical text of each."
    yield {
        True: "The model finds the test texts clearly easier than every reference does, as if it had learned them.",
        False: "Nothing here suggests a leak. A model that has seen both files equally would pass too.",
        None: "Without a reference model, the score says little.",
    }[leakage.model.suspicious]
    if leakage.model.suspicious is False and (fewest := min(leakage.train_rows, leakage.test_rows)) < FEW_TEXTS:
        yield f"But {fewest} text(s) are too few to show any but a gross leak."


def _answer(prediction: "Prediction") -> Text:
    if prediction.problem:
        return Text(printable(f"none: {prediction.problem}"), style="red")
    if "entities" in prediction.details:
        lines = (f"{entity['type']}: {entity['text']}" for entity in prediction.details["entities"])
        return Text(printable("\n".join(lines)))
    answer = Text(printable(prediction.value))
    if probabilities := prediction.details.get("probabilities"):
        answer.append(f" {probabilities[prediction.value]:.0%}", style="dim")
    if numbers := prediction.details.get("unsupported_numbers"):
        answer.append(printable(f" [not in the text: {'; '.join(numbers)}]"), style="yellow")
    return answer


def _counts(corner: str, counts: Mapping[str, Mapping[str, int]]) -> Table:
    headings = [corner, *next(iter(counts.values()))]
    return figures_table(headings, [[name, *(f"{n:,}" for n in row.values())] for name, row in counts.items()])
