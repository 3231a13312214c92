"""Finds a model's files: in a folder, or on the Hugging Face hub."""

import json
import os
from contextlib import suppress
from pathlib import Path

from memtrader.errors import ConfigError, ModelError
from memtrader.llm.cache import content_key
from memtrader.llm.providers import ENCODER


def model_file(model: str, file_name: str, offline: bool = False) -> Path:
    if Path(model).is_dir():
        path = Path(model) / file_name
        if not path.is_file():
            raise ModelError(f"The model folder {model} has no {file_name}.")
        return path
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # The library reads it once, when it is imported.
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, file_name, local_files_only=offline))
    except Exception as error:  # The hub raises its own errors, its HTTP library's and OSError.
        if offline:
            raise ModelError(f"llm.offline is on, and the {file_name} of {model} has not been downloaded.") from error
        raise ModelError(
            f"{model} is not a folder, and its {file_name} could not be downloaded from the Hugging Face hub "
            f"({type(error).__name__}). Check the name, the connection and, for a gated model, HF_TOKEN."
        ) from error


def revision(model: str, file_name: str, offline: bool = False) -> str:
    """What changes when the model does: the hub's commit, or the sizes and times of a folder's files."""
    folder = model_file(model, file_name, offline).parent
    if not Path(model).is_dir():
        return folder.name
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return content_key([(str(p.relative_to(folder)), p.stat().st_size, p.stat().st_mtime_ns) for p in files])


def model_named(model: str, folder: Path = Path()) -> str:
    """A folder needs no provider: its files say whether it is a language model or an encoder."""
    path = folder / Path(model).expanduser()
    if path.is_dir():
        with suppress(OSError, ValueError, AttributeError):
            if "Classification" not in str(json.loads((path / "config.json").read_bytes()).get("architectures")):
                return f"transformers:{path}"
        return f"{ENCODER}:{path}"
    if ":" not in model:
        raise ConfigError(
            f"The model {path} is no folder. Write any other as provider:name, as in openai:gpt-4.1-mini."
        )
    return model
