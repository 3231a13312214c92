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
    if config.dtype not in ("auto", "fastest"):
        return config.dtype
    if not find_spec("torch"):  # A run can be repeated from the cache without it.
        return AS_SAVED if config.device.startswith("cuda") else "float32"
    device = pick_device(config.device)
    if device.startswith("cuda"):
        return AS_SAVED
    return "bfloat16" if (config.dtype, device) == ("fastest", "cpu") and has_bfloat16() else "float32"


def has_bfloat16() -> bool:
    """Whether the processor multiplies such numbers itself."""
    import torch

    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
