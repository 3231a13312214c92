"""The commands that label, tag and summarize a file's texts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from memtrader.cli import options
from memtrader.cli import text_options as own
from memtrader.cli.output import print_findings, print_view, say
from memtrader.cli.progress import counting_bar
from memtrader.errors import ConfigError, ModelError
from memtrader.nlp.views import answers_view, spending_in_words, tally_in_words

if TYPE_CHECKING:
    from memtrader.config import Config
    from memtrader.nlp.answering import Prompting
    from memtrader.text.sources import Layout
    from memtrader.text.tasks import Task


def classify(
    file: own.File,
    task: own.Task = None,
    labels: own.Labels = None,
    question: own.Question = None,
    model: own.Model = None,
    train: own.Train = None,
    examples: own.Examples = None,
    shots: own.Shots = None,
    raw: own.Raw = False,
    max_tokens: own.MaxTokens = 1000,
    seed: own.Seed = 0,
    text_column: own.TextColumn = None,
    label_column: own.LabelColumn = None,
    sheet: own.Sheet = None,
    out: own.Out = None,
    config: options.ConfigFile = None,
    settings: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Give each text a label."""
    from memtrader.nlp.choosing import choose_task
    from memtrader.text.sources import Layout
    from memtrader.text.tasks import Classification

    chosen, layout = own.config_of(config, settings, model), Layout(text_column, label_column, sheet)
    prompting = own.prompting_of(train, examples, shots, calibrate=not raw, max_tokens=max_tokens, seed=seed)
    found = choose_task(task, labels, question, chosen.llm, train, layout)
    if not isinstance(found, Classification):
        raise ConfigError(f"The task {found.name} gives no label to a text. Use text entities or text summarize.")
    _answer_file(file, found, layout, chosen, prompting, train, out, as_json)


def entities(
    file: own.File,
    model: own.Model = None,
    train: own.Train = None,
    examples: own.Examples = None,
    shots: own.Shots = None,
    seed: own.Seed = 0,
    text_column: own.TextColumn = None,
    label_column: own.LabelColumn = None,
    sheet: own.Sheet = None,
    out: own.Out = None,
    config: options.ConfigFile = None,
    settings: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Find the people, organizations and places in each text."""
    from memtrader.text.sources import Layout
    from memtrader.text.tasks import Recognition

    chosen, layout = own.config_of(config, settings, model), Layout(text_column, label_column, sheet)
    _answer_file(
        file, Recognition(), layout, chosen, own.prompting_of(train, examples, shots, seed=seed), train, out, as_json
    )


def summarize(
    file: own.File,
    headline: Annotated[bool, Option("--headline", help="Write a headline, and not a few sentences.")] = False,
    model: own.Model = None,
    text_column: own.TextColumn = None,
    sheet: own.Sheet = None,
    out: own.Out = None,
    config: options.ConfigFile = None,
    settings: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Summarize each text, and flag the numbers that it lacks. A plain text file is one text."""
    from memtrader.nlp.answering import Prompting
    from memtrader.text.sources import Layout
    from memtrader.text.tasks import Summarization

    task, chosen = Summarization("headline" if headline else "summary"), own.config_of(config, settings, model)
    _answer_file(file, task, Layout(text_column, None, sheet), chosen, Prompting(), None, out, as_json)


def _answer_file(
    file: str,
    task: "Task",
    layout: "Layout",
    config: "Config",
    prompting: "Prompting",
    train: str | None,
    out: Path | None,
    as_json: bool,
) -> None:
    from memtrader.llm.session import ModelSession
    from memtrader.nlp.answering import answer, read_training
    from memtrader.report.answer_files import check_target, json_line, write_rows
    from memtrader.text.items import read_items

    if layout.answer_column and not train:
        raise ConfigError("--label-column names the true answers in the file of --train, which is not given.")
    items, training = read_items(file, task, layout), read_training(train, task, layout)
    if out:
        check_target(out)
    with counting_bar() as progress, ModelSession(config.models(), progress=progress) as session:
        answers = answer(session, task, items, prompting, training)
    rows = answers.rows()
    if out:
        write_rows(rows, out)
    if as_json:
        print(*map(json_line, rows), sep="\n")
    elif not out:
        print_view(answers_view(answers.predictions))
    if answers.recalibrated:
        say(f"Calibration changed {answers.recalibrated:,} of the model's own picks. To keep those: --no-calibration")
    say(f"{tally_in_words(answers.predictions)} {spending_in_words(session.usage())}{f' Wrote {out}.' if out else ''}")
    print_findings([], answers.warnings)
    if all(each.problem for each in answers.predictions):
        raise ModelError("No row got an answer.")
