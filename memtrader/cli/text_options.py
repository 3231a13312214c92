"""The options that the `text` commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Option

from memtrader.cli.options import parse_settings
from memtrader.errors import ConfigError

if TYPE_CHECKING:
    from pydantic import BaseModel

    from memtrader.config import Config
    from memtrader.nlp.answering import Prompting

Checked = TypeVar("Checked", bound="BaseModel")
File = Annotated[str, Argument(metavar="FILE", help="A table, a text or CoNLL file, or hf:OWNER/NAME/SPLIT.")]
TaskName = Annotated[
    str | None, Option(metavar="NAME", help="A built-in task, such as sentiment, or a task's TOML file.")
]
Labels = Annotated[str | None, Option(metavar="A,B,...", help="Your own labels, in place of a task.")]
QuestionText = Annotated[str | None, Option(metavar="TEXT", help="With --labels: what to ask about each text.")]
ModelName = Annotated[
    str | None, Option(metavar="NAME", help="provider:name, or a model's folder. Default: llm.model.")
]
Train = Annotated[str | None, Option(metavar="FILE", help="Answered texts, from which the prompt shows examples.")]
ExampleChoice = Annotated[str | None, Option(metavar="WAY", help="With --train: random (the default) or similar.")]
Shots = Annotated[int | None, Option(metavar="N", help="With --train: examples of each label. Default: 1.")]
Raw = Annotated[bool, Option("--no-calibration", help="Keep the model's own lean towards some labels.")]
MaxTokens = Annotated[int, Option(metavar="N", min=8, help="How much of a text is read.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="Another seed draws other rows.")]
Sample = Annotated[int | None, Option(metavar="N", min=1, help="Use only so many rows, drawn at random.")]
TextColumn = Annotated[str | None, Option(metavar="NAME", help="The column of the texts.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The column of the true labels, tags or summaries.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet.")]
OutFile = Annotated[
    Path | None,
    Option(metavar="FILE", help="A new .csv, .tsv, .jsonl, .xlsx or .parquet file for the rows and answers."),
]


def config_of(path: Path | None, settings: list[str] | None, model: str | None) -> "Config":
    from memtrader.config import chosen_config
    from memtrader.llm.hub import model_named

    return chosen_config(
        path, {**parse_settings(settings), **({"llm.model": model_named(model)} if model else {})}, None
    )


def encoder_named(flag: str | None) -> str | None:
    return flag and flag.removeprefix("encoder:").removeprefix("transformers:")


def prompting_of(train: str | None, examples: str | None, shots: int | None, **others: object) -> "Prompting":
    from memtrader.nlp.answering import Prompting

    if not train and (examples or shots is not None):
        raise ConfigError("--examples and --shots need --train FILE, from which the examples come.")
    return checked(Prompting, examples=examples or ("random" if train else None), shots=shots, **others)


def checked(section: type[Checked], **flags: object) -> Checked:
    """Flags that were left out keep their defaults."""
    from pydantic import ValidationError

    try:
        return section.model_validate({name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        flag, cause = str(problem["loc"][0]).replace("_", "-"), problem["msg"].replace("Input", "it")
        raise ConfigError(f"--{flag} {problem['input']} cannot be used: {cause}.") from None
