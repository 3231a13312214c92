"""Works out the task from what the user gave: its name, its labels, a trained model or a labelled file."""

from contextlib import suppress

from memtrader.errors import ConfigError, DataError
from memtrader.llm.config import LlmConfig
from memtrader.llm.providers import ENCODER, open_backend, split_model
from memtrader.text.sources import FileLayout
from memtrader.text.tasks import Recognition, Task, built_in, plain_label, task_named, task_of_labels
from memtrader.text_benchmarks.answering import read_training
from memtrader.text_benchmarks.training import trained_for

MOST_LABELS = 100


def choose_task(
    name: str | None,
    labels: str | None,
    question: str | None,
    llm: LlmConfig | None,
    labelled: str | None,
    layout: FileLayout,
) -> Task:
    if name and (labels or question):
        raise ConfigError("--task has its own labels and question. Give either --task, or --labels and --question.")
    if question and llm and split_model(llm.model)[0] == ENCODER:
        raise ConfigError("An encoder reads no --question. It answers the one that it was trained on.")
    if name:
        return task_named(name)
    if labels:
        return task_of_labels([label.strip() for label in labels.split(",") if label.strip()], question)
    if llm and split_model(llm.model)[0] == ENCODER:
        head = open_backend(llm).identity()
        of_head = Recognition() if head["labels_each"] == "word" else task_of_labels(head["labels"].split("\n"))
        return trained_for(llm.model) or of_head
    if llm and not question and (learned := trained_for(llm.model)):
        return learned
    if labelled:
        return _task_of_file(labelled, layout, question)
    raise ConfigError(
        f"Give your own labels, as in --labels merger,earnings,other, or a --task: {', '.join(built_in())}."
    )


def _task_of_file(source: str, layout: FileLayout, question: str | None) -> Task:
    with suppress(DataError):
        read_training(source, Recognition(), layout)
        return Recognition()
    items = read_training(source, None, layout)
    labels = {plain_label(item.answer): item.answer for item in reversed(items)}
    if not 2 <= len(labels) <= MOST_LABELS:
        raise DataError(
            f"{source} has {len(labels)} different label(s), where 2 to {MOST_LABELS} were expected. "
            "Name their column with --label-column, or give a --task."
        )
    return task_of_labels(sorted(labels.values()), question)
