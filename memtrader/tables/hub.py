"""Downloads the files of a Hugging Face data set, which are then read like any others."""

import json
import os
import re
from pathlib import Path

from memtrader.errors import DataError, FetchError

PREFIX = "hf:"
CONVERTED = "refs/convert/parquet"
"""The branch on which the hub keeps a Parquet copy of a data set that is stored in another way."""
_DATA_FILE = re.compile(r"(?P<part>.+?)(?:[-/]\d{4,5}(?:-of-\d+.*)?)?\.(?:parquet|jsonl?|csv|tsv)")


def hub_files(source: str) -> list[Path]:
    """Download one split of a data set and return its files. `source` is `hf:OWNER/NAME` or `hf:OWNER/NAME/SPLIT`."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # The library reads it once, when it is imported.
    from huggingface_hub import hf_hub_download, list_repo_files

    names = source.removeprefix(PREFIX).strip("/").split("/")
    if len(names) < 2:
        raise DataError(f"Write {source} as {PREFIX}OWNER/NAME/SPLIT.")
    name, revision = "/".join(names[:2]), None
    try:
        parts = _parts(list_repo_files(name, repo_type="dataset"))
        if not parts:
            revision = CONVERTED
            parts = _parts(list_repo_files(name, repo_type="dataset", revision=revision))
        files = _chosen(source, parts, names[2:])
        return [Path(hf_hub_download(name, file, repo_type="dataset", revision=revision)) for file in files]
    except DataError:
        raise
    except Exception as error:  # The hub raises its own errors, its HTTP library's and OSError.
        raise FetchError(
            f"The data set {name} could not be downloaded from the Hugging Face hub ({type(error).__name__}). "
            "Check the name, the connection and, for a gated set, HF_TOKEN."
        ) from error


def class_names(path: Path) -> dict[str, list[str]]:
    """Return the class names of each column of a Hugging Face Parquet file that stores its labels as numbers."""
    import pyarrow.parquet

    try:
        features = json.loads(pyarrow.parquet.read_schema(path).metadata[b"huggingface"])["info"]["features"]
        columns = {column: feature.get("feature", feature) for column, feature in features.items()}
        return {column: list(feature["names"]) for column, feature in columns.items() if "names" in feature}
    except (KeyError, TypeError, ValueError, AttributeError, OSError):
        return {}


def _parts(files: list[str]) -> dict[str, list[str]]:
    """Group file names by split, with the shards in order. A split in several formats keeps the last by name."""
    formats: dict[tuple[str, str], list[str]] = {}
    for file in sorted(files):
        if (match := _DATA_FILE.fullmatch(file)) and not Path(file).name.startswith("dataset_"):
            formats.setdefault((match["part"], Path(file).suffix), []).append(file)
    return {part: shards for (part, _), shards in formats.items()}


def _chosen(source: str, parts: dict[str, list[str]], words: list[str]) -> list[str]:
    patterns = [re.compile(rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])", re.IGNORECASE) for word in words]
    fitting = [part for part in parts if all(pattern.search(part) for pattern in patterns)]
    fitting = [part for part in fitting if part == "/".join(words)] or fitting
    if len(fitting) != 1:
        listed = ", ".join(list(fitting or parts)[:20]) or "no Parquet, JSON or CSV file"
        raise DataError(f"{source} names {len(fitting) or 'none'} of the set's parts. Add one to its name: {listed}.")
    return parts[fitting[0]]
