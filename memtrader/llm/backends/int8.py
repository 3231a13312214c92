"""A linear layer with 8-bit weights, which runs on torch's oneDNN kernels."""

import torch

MIXED = 64
"""How many inputs are mixed before they are rounded. A few are far larger than the rest, and would set the scale."""


class Int8Linear(torch.nn.Module):
    """Rounds each row of the weights, and each token's inputs, to 8 bits on a scale of its own.

    Both are first turned by the same orthogonal matrix, which leaves their product as it is.
    """

    def __init__(self, linear: torch.nn.Linear, dtype: torch.dtype) -> None:
        from scipy.linalg import hadamard

        super().__init__()
        size = min(MIXED, linear.in_features & -linear.in_features)
        turn = torch.tensor(hadamard(size) / size**0.5).float()
        weight = (linear.weight.detach().float().view(-1, size) @ turn).view_as(linear.weight)
        # Without VNNI instructions, two products are added in 16 bits, which only 7-bit weights cannot overflow.
        largest = 127 if torch.cpu.get_capabilities().get("avx512_vnni") else 63
        self._turn, self._scales = turn.to(dtype), weight.abs().amax(1).clamp(min=1e-8) / largest
        self._weight = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().to(torch.int8), None)
        self._zeros = torch.zeros(linear.out_features, dtype=torch.long)
        self._bias = None if linear.bias is None else linear.bias.detach().to(dtype)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        dtype = self._turn.dtype
        turned = (inputs.reshape(-1, len(self._turn)).to(dtype) @ self._turn).view(-1, inputs.shape[-1]).float()
        scales = turned.abs().amax(1, keepdim=True).clamp_(min=1e-8) / 127
        # The inputs are unsigned, since oneDNN has no fast kernel here for signed ones.
        rounded = turned.div_(scales).add_(128.5).to(torch.uint8)
        outputs: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self._weight, self._scales, self._zeros, None, 1.0, 0, dtype, "none", [], ""
        )
        outputs = outputs.mul_(scales.to(dtype)).view(*inputs.shape[:-1], -1)
        return outputs if self._bias is None else outputs.add_(self._bias)
