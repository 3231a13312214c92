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
    from memtrader.nlp.answering import Prediction
    from memtrader.nlp.evaluation import Evaluation
    from memtrader.nlp.leakage import Leakage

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
    for each in predictions:
        opening = excerpt(" ".join(each.item.text.split()), 64)
        table.add_row(str(each.item.place.number), _answer(each), printable(opening))
    yield table


def tally_in_words(predictions: Sequence["Prediction"]) -> str:
    labels = Counter(each.value for each in predictions if each.value and "probabilities" in each.details)
    kinds = Counter(entity["type"] for each in predictions for entity in each.details.get("entities", ()))
    counts = ", ".join(f"{count:,} {name}" for name, count in (labels or kinds).most_common())
    return printable(f"{len(predictions):,} row(s){': ' if counts else ''}{counts}.")


def spending_in_words(usage: "Usage") -> str:
    cached = f" The cache answered {usage.cached_calls:,}." if usage.cached_calls else ""
    return f"It took {usage_in_words(usage)}.{cached}"


def evaluation_view(found: "Evaluation") -> Iterator[RenderableType]:
    yield Text(printable(f"{found.task}, {found.rows:,} row(s), {found.model}"), style="bold")
    rows = [
        [METRICS[name], f"{value:.3f}", between(found.intervals[name]), f"{found.baseline_metrics[name]:.3f}"]
        for name, value in found.metrics.items()
    ]
    yield figures_table(["", "Model", "95% interval", f"Baseline: {found.baseline}"], rows)
    if confusion := found.details.get("confusion"):
        yield _counts("True label, answered as", confusion)
    if entities := found.details.get("entities"):
        yield _counts("Entities", entities)
    main, (low, high) = found.main_metric, found.lead_intervals[found.main_metric]
    lead = found.metrics[main] - found.baseline_metrics[main]
    verdict = "beats" if low > 0 else "is worse than" if high < 0 else "cannot be told from"
    yield f"By {METRICS[main]}, the model {verdict} the baseline: {lead:+.3f} ({between([low, high], '+.3f')})."
    if main == "f1_weighted" and low > 0 >= found.lead_intervals["accuracy"][0]:
        yield "Its accuracy, though, is not clearly above the baseline's."
    if changed := found.details.get("recalibrated"):
        yield f"Calibration changed {changed:,} of the model's own picks. To score those: --no-calibration"
    if found.unanswered:
        yield f"{found.unanswered:,} row(s) have no readable answer, and count as wrong."


def training_view(found: Mapping[str, Any], command: str) -> Iterator[RenderableType]:
    sizes = f"{found['training_rows']:,} rows, with {found['validation_rows']:,} held out"
    yield Text(printable(f"{found['recipe']['encoder']} on {sizes}"), style="bold")
    rows = [
        [f"{epoch}{' (kept)' if epoch == found['kept_epoch'] else ''}", f"{score:.3f}"]
        for epoch, score in enumerate(found["validation_scores"], start=1)
    ]
    yield figures_table(["Epoch", f"{METRICS[found['metric']]} on the held-out rows"], rows)
    yield printable(f"Those rows chose the epoch, so they flatter it a little. To test it on others: {command}")


def leakage_view(found: "Leakage") -> Iterator[RenderableType]:
    yield Text(f"Perplexity on {found.train_rows:,} training and {found.test_rows:,} test texts", style="bold")
    rows = [
        [
            each.model + ("" if each is found.model else " (reference)"),
            *(f"{value:,.1f}" for value in (each.train_perplexity, each.test_perplexity)),
            f"{each.dlt:+,.1f} ({between(each.dlt_interval, '+,.1f')})",
            f"{each.ratio:.2f} ({between(each.ratio_interval, '.2f')})",
        ]
        for each in (found.model, *found.references)
    ]
    yield figures_table(["Model", "Train", "Test", "Leakage score (95%)", "Ratio (95%)"], rows)
    yield "The score is test less train, and lower is more suspicious. The ratio compares the typical text of each."
    yield {
        True: "The model finds the test texts clearly easier than every reference does, as if it had learned them.",
        False: "Nothing here suggests a leak. A model that has seen both files equally would pass too.",
        None: "Without a reference model, the score says little.",
    }[found.model.suspicious]
    if found.model.suspicious is False and (fewest := min(found.train_rows, found.test_rows)) < FEW_TEXTS:
        yield f"But {fewest} text(s) are too few to show any but a gross leak."


def _answer(each: "Prediction") -> Text:
    if each.problem:
        return Text(printable(f"none: {each.problem}"), style="red")
    if "entities" in each.details:
        return Text(printable("\n".join(f"{found['type']}: {found['text']}" for found in each.details["entities"])))
    answer = Text(printable(each.value))
    if probabilities := each.details.get("probabilities"):
        answer.append(f" {probabilities[each.value]:.0%}", style="dim")
    if numbers := each.details.get("unsupported_numbers"):
        answer.append(printable(f" [not in the text: {'; '.join(numbers)}]"), style="yellow")
    return answer


def _counts(corner: str, counts: Mapping[str, Mapping[str, int]]) -> Table:
    headings = [corner, *next(iter(counts.values()))]
    return figures_table(headings, [[name, *(f"{n:,}" for n in row.values())] for name, row in counts.items()])
