"""Defines, saves and loads a prepared call: an earnings call whose sentences are aligned with its price bars."""

import json
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Self, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError, model_validator

from memtrader.earnings_rl.bars import FilledBars
from memtrader.errors import ConfigError, DataError
from memtrader.files import replace_file
from memtrader.llm.cache import content_key
from memtrader.market.documents import Kind
from memtrader.tables.files import read_text

FORMAT = 1
Stored = TypeVar("Stored", bound=BaseModel)


class Sentence(BaseModel):
    model_config = ConfigDict(frozen=True)

    text: str = Field(min_length=1)
    speaker: str
    visible_at: AwareDatetime
    fills_at: AwareDatetime | None
    """The start of the first traded bar after the sentence is visible, or None if no later bar traded."""
    estimated: bool


class PreparedCall(BaseModel):
    model_config = ConfigDict(frozen=True)

    call: str
    """The call's name, which is also the name of its file."""
    ticker: str | None
    starts_at: AwareDatetime
    margin: float
    sentences: list[Sentence] = Field(repr=False)
    bars: FilledBars = Field(repr=False)
    """The prices around the call. Any open position is closed at the last bar's close."""

    @model_validator(mode="after")
    def _has_no_look_ahead(self) -> Self:
        if not self.steps:
            raise ValueError("no sentence has a fill")
        if any(later.visible_at < earlier.visible_at for earlier, later in pairwise(self.sentences)):
            raise ValueError("its sentences are out of order")
        for sentence, at in zip(self.steps, self.fills, strict=True):
            if not (self.bars.offset(sentence.visible_at) < at and 0 <= at < len(self.bars.traded)):
                raise ValueError(f"the fill at {sentence.fills_at} is not on a later bar")
            if not self.bars.traded[at]:
                raise ValueError(f"nothing traded at {sentence.fills_at}")
        return self

    @property
    def steps(self) -> list[Sentence]:
        """The sentences that a policy can act on, which are those with a later trade to fill an order."""
        return [sentence for sentence in self.sentences if sentence.fills_at]

    @property
    def fills(self) -> list[int]:
        """The index of the bar on which each step's order fills."""
        return [int(self.bars.offset(sentence.fills_at)) for sentence in self.sentences if sentence.fills_at]

    @property
    def ends_at(self) -> datetime:
        return self.bars.moment(len(self.bars.close) - 1 + self.bars.bar_seconds)

    @property
    def fingerprint(self) -> str:
        return content_key(self.model_dump_json())[:20]

    def to_json(self) -> str:
        """Return the call as JSON, with the added keys that let `data import` read it as a document."""
        document = {
            "kind": Kind.CALL,
            "published_at": self.sentences[-1].visible_at.isoformat(),
            "title": "Earnings call",
            "source": "transcript with estimated times" if estimated_share([self]) else "timed transcript",
            "text": " ".join(sentence.text for sentence in self.sentences),
        }
        return json.dumps({"format": FORMAT, **document, **self.model_dump(mode="json")}) + "\n"


def estimated_share(calls: Sequence[PreparedCall]) -> float:
    flags = [sentence.estimated for call in calls for sentence in call.sentences]
    return sum(flags) / len(flags)


def save_calls(calls: Sequence[PreparedCall], folder: Path, replace: bool) -> None:
    """Write each call to its own file. If any would overwrite a file that must be kept, write none."""
    if folder.is_file():
        raise ConfigError(f"--out {folder} is a file, where a folder is needed.")
    texts = {folder / f"{call.call}.json": call.to_json() for call in calls}
    for path, text in texts.items():
        if path.exists() and read_text(path) != text:
            if not read_text(path).startswith('{"format": '):
                raise ConfigError(f"{path} is no prepared call, and is never overwritten. Choose another --out.")
            if not replace:
                raise ConfigError(f"{path} holds another preparation of this call. To overwrite it, pass --replace.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        replace_file(path, text)


def load_calls(paths: Sequence[Path]) -> list[PreparedCall]:
    """Read prepared calls from files or folders, and return them in time order."""
    calls: dict[str, PreparedCall] = {}
    for path in paths:
        files = sorted(file for file in path.glob("*.json") if file.name[0] != ".") if path.is_dir() else [path]
        if not files:
            raise DataError(f"{path} has no prepared calls. Make them with: memtrader calls prepare ... --out {path}")
        for file in files:
            call = read_stored(file, PreparedCall, FORMAT, "a call from memtrader calls prepare")
            if calls.setdefault(call.call, call) != call:
                raise DataError(f"{file} is the second of two different calls named {call.call}. Leave one out.")
    ordered = sorted(calls.values(), key=lambda call: (call.starts_at, call.call))
    latest: dict[str | None, PreparedCall] = {}
    for call in ordered:
        if call.ticker and (other := latest.get(call.ticker)) and call.starts_at < other.ends_at:
            raise DataError(f"{other.call} and {call.call} are the same call of {call.ticker}. Leave one out.")
        latest[call.ticker] = call
    return ordered


def read_stored(path: Path, kind: type[Stored], newest: int, what: str) -> Stored:
    """Read a JSON file as a model of `kind`. Refuse a format later than `newest`. `what` names the file in errors."""
    try:
        stored = json.loads(read_text(path))
        if stored["format"] > newest:
            raise DataError(f"{path} was written by a later memtrader, in format {stored['format']}. Upgrade.")
        return kind.model_validate(stored)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc']))} {problem['msg'].removeprefix('Value error, ')}".strip()
        raise DataError(f"{path} is not {what}, or is damaged: {cause}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise DataError(f"{path} is not {what}, or is damaged.") from None
