"""Loads a causal language model's weights onto its device, and speeds them up on x86 CPUs."""

import platform
from typing import Any

import torch
import transformers

from memtrader.errors import ConfigError, ModelError, first_line
from memtrader.llm.backends.devices import AS_SAVED, has_bfloat16, pick_device, precision
from memtrader.llm.backends.int8 import Int8Linear
from memtrader.llm.backends.local_passes import PLAIN
from memtrader.llm.config import LlmConfig


def load(name: str, config: LlmConfig) -> tuple[Any, Any]:
    """Return the tokenizer and the model, ready for inference."""
    device = pick_device(config.device)
    dtype = "auto" if precision(config) == AS_SAVED else precision(config)
    if is_int8 := dtype == "int8":
        if device != "cpu" or not _has_onednn():
            raise ConfigError("llm.dtype = int8 runs only on an x86 processor. Set llm.device = cpu, or leave it out.")
        dtype = "bfloat16" if has_bfloat16() else "float32"
    transformers.utils.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
        # Casting to float32 one layer at a time avoids holding two copies of the weights while packing them.
        is_widened = (device, dtype) == ("cpu", "float32") and _has_onednn() and _widens_exactly(name)
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="auto" if is_widened else dtype)
        model.to(device).eval()
    except (OSError, ValueError, RuntimeError, AssertionError) as error:
        raise ModelError(f"{name} could not be loaded on {device}: {first_line(error)}") from error
    if is_widened or is_int8:
        _pack(model, getattr(torch, dtype), Int8Linear if is_int8 else None)
    if is_widened:
        model.float()
    speed_up(model)
    return tokenizer, model


def _widens_exactly(name: str) -> bool:
    """Return whether casting the model to float32 after loading is exact. Some architectures round constants."""
    return transformers.AutoConfig.from_pretrained(name).model_type in (*PLAIN, "granitemoehybrid")


def speed_up(model: Any) -> None:
    """Replace a CPU model's linear layers with faster oneDNN ones where possible. It cannot be trained afterwards."""
    if model.device.type != "cpu" or not _has_onednn():
        return
    if model.dtype == torch.float32 or (model.dtype == torch.bfloat16 and has_bfloat16()):
        _pack(model, model.dtype)


def _pack(model: Any, dtype: torch.dtype, layer: type[Int8Linear] | None = None) -> None:
    # The output layer stays in float32, because bfloat16 logits come in steps of an eighth and often tie.
    head = model.get_output_embeddings()
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear:
                packed = (
                    _PackedLinear(child, torch.float32) if child is head else (layer or _PackedLinear)(child, dtype)
                )
                setattr(parent, name, packed)


def _has_onednn() -> bool:
    operators = ("_reorder_linear_weight", "_linear_pointwise")
    return platform.machine() in ("x86_64", "AMD64") and all(hasattr(torch.ops.mkldnn, name) for name in operators)


class _PackedLinear(torch.nn.Module):
    """A linear layer that runs on oneDNN. On AMD processors it takes about half the time of torch's default."""

    def __init__(self, linear: torch.nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach().to(dtype), None)
        self.bias = None if linear.bias is None else linear.bias.detach().to(dtype)

    def forward(self, inputs: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(inputs.to(self.weight.dtype), self.weight, self.bias, "none", [], "")
