"""Shows a suite's results in the terminal, and writes them as a page, JSON and CSV."""

import json
from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType

from memtrader.files import replace_file
from memtrader.report.answer_files import write_rows
from memtrader.report.page.templates import template
from memtrader.terminal import between, figures_table, printable
from memtrader.text_benchmarks.evaluation import Evaluation
from memtrader.text_benchmarks.metrics import METRICS
from memtrader.text_benchmarks.suite import Suite, SuiteCell

PAGE = "suite.html"


def suite_view(suite: Suite, metric: str | None, folder: Path) -> Iterator[RenderableType]:
    headings, *rows = _grid(suite, metric)
    yield figures_table(headings, rows)
    yield "In brackets: the 95% interval. * is clearly above the trivial baseline on the same rows."
    yield printable(f"The plot is in {folder / PAGE}, and every metric in {folder / 'suite.csv'}.")


def suite_warnings(suite: Suite) -> list[str]:
    return [
        f"{cell.model} on {cell.set}: {warning}"
        for cell in suite.cells
        for warning in (cell.evaluation.warnings if cell.evaluation else [f"failed. {cell.error}"])
    ]


def write_suite(suite: Suite, metric: str | None, folder: Path) -> None:
    headings, *rows = _grid(suite, metric)
    panels = []
    for name in suite.sets:
        if evaluations := {cell.model: cell.evaluation for cell in suite.cells if cell.set == name and cell.evaluation}:
            shown = _metric(next(iter(evaluations.values())), metric)
            panels.append({"name": name, "metric": shown, "title": METRICS[shown], "evaluations": evaluations})
    page = template(Path(__file__).with_name("suite.html.j2")).render(
        suite=suite,
        headings=headings,
        rows=rows,
        panels=panels,
        warnings=suite_warnings(suite),
        least=-(metric == "mcc"),
    )
    folder.mkdir(parents=True, exist_ok=True)
    replace_file(folder / PAGE, page)
    replace_file(folder / "suite.json", json.dumps(suite.to_dict(), indent=1) + "\n")
    write_rows([line for cell in suite.cells for line in _lines(cell)], folder / "suite.csv")


def _metric(evaluation: Evaluation, wanted: str | None) -> str:
    """Return the wanted metric if it applies, or else the main one. Word accuracy is never used for entities."""
    fits = wanted in evaluation.metrics and (wanted, evaluation.main_metric) != ("accuracy", "entity_f1")
    return wanted if wanted and fits else evaluation.main_metric


def _grid(suite: Suite, wanted: str | None) -> list[list[str]]:
    grid = [["Set", "Baseline", *suite.models]]
    for name in suite.sets:
        cells = {cell.model: cell for cell in suite.cells if cell.set == name}
        scored = [cell.evaluation for cell in cells.values() if cell.evaluation]
        label, baseline, rows = name, "", 0
        if scored:
            fullest = max(scored, key=lambda evaluation: evaluation.rows)
            metric, rows = _metric(fullest, wanted), fullest.rows
            label, baseline = f"{name}\n{METRICS[metric]}, {rows:,} rows", f"{fullest.baseline_metrics[metric]:.3f}"
        grid.append([label, baseline, *(_figure(cells.get(model), wanted, rows) for model in suite.models)])
    return grid


def _figure(cell: SuiteCell | None, wanted: str | None, rows: int) -> str:
    if not cell or not (evaluation := cell.evaluation):
        return "failed" if cell else ""
    metric = _metric(evaluation, wanted)
    mark, sample = "*" * (evaluation.lead_intervals[metric][0] > 0), ""
    if evaluation.rows != rows:
        sample = f"\n{evaluation.rows:,} rows, baseline {evaluation.baseline_metrics[metric]:.2f}"
    return f"{evaluation.metrics[metric]:.3f}{mark}\n({between(evaluation.intervals[metric], '.2f')}){sample}"


def _lines(cell: SuiteCell) -> Iterator[dict[str, object]]:
    names = {"model": cell.model, "set": cell.set}
    if not (evaluation := cell.evaluation):
        yield {**names, "error": cell.error}
        return
    for metric, value in evaluation.metrics.items():
        (low, high), baseline = evaluation.intervals[metric], evaluation.baseline_metrics[metric]
        figures = {"metric": metric, "value": value, "low": low, "high": high, "baseline": baseline}
        yield {**names, "rows": evaluation.rows, "unanswered": evaluation.unanswered, **figures}
