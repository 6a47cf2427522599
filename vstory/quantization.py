"""Weights in int8: how they are stored, and a linear layer that computes with them."""

import torch
from torch import Tensor, nn

from vstory.hardware import sums_int8_exactly


def quantize(weight: Tensor, levels: int = 127) -> tuple[Tensor, Tensor]:
    """Integers and a scale for each row, such that `weight` is about `integers * scale`."""
    scale = weight.float().abs().amax(dim=-1, keepdim=True).clamp(min=1e-12) / levels
    return (weight / scale).round().to(torch.int8), scale


class Int8Linear(nn.Module):
    """A linear layer on oneDNN's int8 kernels, for x86.

    Each row of the input gets its own scale, so that one large token does not blur the others, and a story's
    words do not depend on what shares its batch.
    """

    def __init__(self, integers: Tensor, scale: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = torch.ops.onednn.qlinear_prepack(integers, None)
        self.scale = scale.flatten().clone()
        self.zero_points = torch.zeros(len(integers), dtype=torch.long)
        self.bias = torch.zeros(len(integers)) if bias is None else bias.float().clone()
        self.levels = 127 if sums_int8_exactly() else 63
        self.rounding = torch.tensor(self.levels + 1.5)  # the zero point, and a half since the cast rounds down

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        step = rows.abs().amax(dim=-1, keepdim=True).clamp_(min=1e-12).div_(self.levels)
        zero = self.levels + 1
        unsigned = torch.addcdiv(self.rounding, rows, step).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, zero, self.packed, self.scale, self.zero_points, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, y, step, out=y).view(*x.shape[:-1], len(self.bias))
