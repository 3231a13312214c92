"""Handles the arguments that the text and call functions share: the texts, the model and the progress callback."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from memtrader.config import Config, Settings, chosen_config
from memtrader.engine.progress import is_notebook
from memtrader.errors import DataError
from memtrader.llm.backend import Backend
from memtrader.llm.hub import model_named
from memtrader.llm.session import OnProgress

if TYPE_CHECKING:
    import pandas as pd

    Texts = str | PathLike[str] | pd.DataFrame | pd.Series[Any] | Iterable[Any]

ROW = "_row"
"""The name of a column of row numbers, added so that a row with no text is not skipped as an empty line."""
log = logging.getLogger(__name__)


def config_for(
    model: str | Path | None,
    config: Config | str | Path | None,
    settings: Settings | None,
    backend: Backend | None = None,
) -> Config:
    return chosen_config(
        config, {**(settings or {}), **({"llm.model": model_named(str(model))} if model else {})}, backend
    )


def as_frame(texts: "Texts") -> "pd.DataFrame | None":
    """Return the texts as a DataFrame, or None if they are a path. A list may hold strings, or rows as dicts."""
    import pandas as pd

    if isinstance(texts, str | PathLike):
        return None
    if isinstance(texts, pd.DataFrame | pd.Series):
        return texts if isinstance(texts, pd.DataFrame) else texts.to_frame("text")
    return pd.DataFrame([row if isinstance(row, dict) else {"text": row} for row in texts])


@contextmanager
def as_source(texts: "Texts", name: str = "texts") -> Iterator[str]:
    """Yield a path to the texts, writing a temporary file if they are in memory, so that one reader serves both."""
    if (frame := as_frame(texts)) is None:
        yield str(texts)
        return
    if frame.empty:
        raise DataError(f"{name} has no rows.")
    with TemporaryDirectory() as folder:
        path = Path(folder, f"{name}.jsonl")
        rows = frame.rename(columns=str).assign(**{ROW: range(len(frame))})
        rows.to_json(path, orient="records", lines=True, date_format="iso", double_precision=15, default_handler=str)
        try:
            yield str(path)
        except DataError as error:
            raise DataError(str(error).replace(str(path), name).replace(f", {ROW}", "")) from None


def like_the_input(rows: list[dict[str, Any]], texts: "Texts") -> "pd.DataFrame":
    """Return the answer rows as a DataFrame that keeps the index and the original columns of the input."""
    import pandas as pd

    found = pd.DataFrame(rows)
    if (given := as_frame(texts)) is None:
        return found
    added = found.drop(
        columns=[name for name in found if str(name).partition(".")[0] in (ROW, *map(str, given.columns))]
    )
    return pd.concat([given, added.set_axis(given.index)], axis=1)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)


@contextmanager
def counting(progress: OnProgress | None) -> Iterator[OnProgress]:
    """Yield the given progress callback, or else one that draws a bar in a notebook and is silent elsewhere."""
    if progress or not is_notebook():
        yield progress or (lambda *_: None)
        return
    with tqdm(file=sys.stdout, delay=1e-9, ncols=90) as bar:

        def show(what: str, done: int, total: int) -> None:
            bar.total = total
            bar.set_description_str(what, refresh=False)
            bar.update(done - bar.n)

        yield show
        bar.update((bar.total or 0) - bar.n)
