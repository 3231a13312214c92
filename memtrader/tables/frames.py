"""Saves DataFrames as temporary files, so that they are read and checked by the same rules as any other file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike, sep
from pathlib import Path
from tempfile import TemporaryDirectory

from memtrader.errors import ConfigError, DataError


@contextmanager
def as_files(tables: Mapping[str, object]) -> Iterator[list[Path]]:
    """Yield a path for each table, saving DataFrames and Series as temporary CSV files. Errors name them by key."""
    with TemporaryDirectory() as folder:
        try:
            yield [_as_file(table, Path(folder, name)) for name, table in tables.items()]
        except DataError as error:
            if folder not in str(error):
                raise
            raise DataError(str(error).replace(folder + sep, "")) from None


def _as_file(table: object, path: Path) -> Path:
    if isinstance(table, str | PathLike):
        return Path(table)
    import pandas as pd

    if not isinstance(table, pd.DataFrame | pd.Series):
        raise ConfigError(f"{path.name} should be a DataFrame or a file's path, not {table!r:.60}.")
    is_numbered = pd.api.types.is_integer_dtype(table.index) and table.index.name is None
    is_unnamed = not is_numbered and table.index.names == [None]
    if is_unnamed and "date" not in map(str.lower, map(str, pd.DataFrame(table).columns)):
        table = table.rename_axis("date")
    table.to_csv(path, index=not is_numbered, encoding="utf-8", errors="replace")
    return path
