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
    from memtrader.analysis.ablation.arms import run_ablation
    from memtrader.analysis.audit.auditing import audit_run
    from memtrader.analysis.reporting import write_report
    from memtrader.analysis.sweep.running import run_sweep
    from memtrader.analysis.why import explain_decision
    from memtrader.api import check_models, compare_runs, estimate_backtest, open_run, resume_run, run_backtest
    from memtrader.config import Config
    from memtrader.llm.backend import Backend, Reply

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
    "Config": "config",
    "audit_run": "analysis.audit.auditing",
    "explain_decision": "analysis.why",
    "run_ablation": "analysis.ablation.arms",
    "run_sweep": "analysis.sweep.running",
    "write_report": "analysis.reporting",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'memtrader' has no attribute {name!r}")
    return getattr(import_module(f"memtrader.{_HOMES.get(name, 'api')}"), name)
