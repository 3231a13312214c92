"""Chooses the device and the numeric precision for a local model."""

from functools import cache
from importlib.util import find_spec

from memtrader.llm.config import LlmConfig

AS_SAVED = "checkpoint"
"""The precision name that means "as the checkpoint was saved", which the model's revision determines."""


def pick_device(wanted: str) -> str:
    if wanted != "auto":
        return wanted
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def precision(config: LlmConfig) -> str:
    if config.dtype not in ("auto", "fastest"):
        return config.dtype
    if not find_spec("torch"):  # A run can be repeated from the cache without torch.
        return AS_SAVED if config.device.startswith("cuda") else "float32"
    device = pick_device(config.device)
    if device.startswith("cuda"):
        return AS_SAVED
    return "bfloat16" if (config.dtype, device) == ("fastest", "cpu") and has_bfloat16() else "float32"


@cache
def has_bfloat16() -> bool:
    """Return whether the CPU has native bfloat16 instructions."""
    import torch

    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
