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
    from memtrader.studies.ablation import run_ablation
    from memtrader.studies.audit import audit_run
    from memtrader.studies.sweep.running import run_sweep
    from memtrader.studies.why import explain_decision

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
    "audit_run",
    "check_models",
    "compare_runs",
    "estimate_backtest",
    "explain_decision",
    "open_run",
    "resume_run",
    "run_ablation",
    "run_backtest",
    "run_sweep",
    "write_report",
]
_HOMES = {
    "Backend": "llm.backend",
    "Reply": "llm.backend",
    "Config": "runs.config",
    "audit_run": "studies.audit",
    "explain_decision": "studies.why",
    "run_ablation": "studies.ablation",
    "run_sweep": "studies.sweep.running",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'memtrader' has no attribute {name!r}")
    return getattr(import_module(f"memtrader.{_HOMES.get(name, 'api')}"), name)
