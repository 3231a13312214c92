"""Backtest an LLM trading agent with layered memory.

The names here are the public Python interface. They load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from memtrader.errors import (
    ConfigError,
    DataError,
    FetchError,
    InputError,
    MemtraderError,
    ModelError,
    RunFolderError,
    RunStoppedError,
)

if TYPE_CHECKING:
    from memtrader.api import (
        check_models,
        compare_runs,
        estimate_backtest,
        open_run,
        resume_run,
        run_backtest,
        write_report,
    )
    from memtrader.llm.backend import Backend, Reply
    from memtrader.runs.config import Config

__all__ = [
    "Backend",
    "Config",
    "ConfigError",
    "DataError",
    "FetchError",
    "InputError",
    "MemtraderError",
    "ModelError",
    "Reply",
    "RunFolderError",
    "RunStoppedError",
    "check_models",
    "compare_runs",
    "estimate_backtest",
    "open_run",
    "resume_run",
    "run_backtest",
    "write_report",
]
_HOMES = {"Backend": "llm.backend", "Reply": "llm.backend", "Config": "runs.config"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'memtrader' has no attribute {name!r}")
    return getattr(import_module(f"memtrader.{_HOMES.get(name, 'api')}"), name)
