"""Where a local model runs, and at what precision."""

from importlib.util import find_spec

from memtrader.llm.config import LlmConfig

AS_SAVED = "checkpoint"
"""The precision in which the weights were saved, which their revision settles."""


def pick_device(wanted: str) -> str:
    if wanted != "auto":
        return wanted
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def precision(config: LlmConfig) -> str:
    if config.dtype != "auto":
        return config.dtype
    # A run can be replayed from the cache without torch.
    device = pick_device(config.device) if find_spec("torch") else config.device
    return AS_SAVED if device.startswith("cuda") else "float32"
