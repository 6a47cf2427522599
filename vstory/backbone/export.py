"""Writes an image tower as an int8 ONNX graph. It runs once, in a process of its own.

Plain int8 damages SigLIP, whose activations have a few very large channels. Each linear layer here first divides its
input by each channel's usual size and moves that factor into its weights (SmoothQuant), then has the mean error
that remains taken out of its bias. The bundled sample gives the statistics.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from vstory.backbone.pixels import square_pixels
from vstory.backbone.towers import ImageTower
from vstory.files import SAMPLE, replacing
from vstory.hardware import sums_int8_exactly
from vstory.pictures import find_pictures
from vstory.quantization import quantize

_SMOOTHING = 0.65  # the share of each channel's size that moves to the weights


class SmoothedLinear(nn.Module):
    def __init__(self, linear: nn.Linear, inputs: Tensor) -> None:
        super().__init__()
        size = inputs.square().mean(dim=0).sqrt()
        size = size.clamp(min=size.median().item() / 2 + 1e-6)
        smooth = size**_SMOOTHING / linear.weight.abs().amax(dim=0).clamp(min=1e-6) ** (1 - _SMOOTHING)
        integers, scale = quantize(linear.weight * smooth, 127 if sums_int8_exactly() else 63)
        mean = inputs.mean(dim=0)
        self.shrink = nn.Buffer(1 / smooth)
        self.integers = nn.Buffer(integers.T.contiguous())
        self.scale = nn.Buffer(scale.flatten())
        self.zero_points = nn.Buffer(torch.zeros(len(scale), dtype=torch.int8))
        self.bias = nn.Buffer(linear.weight @ mean + linear.bias - (integers * scale) @ (mean / smooth))

    def forward(self, x: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            (x * self.shrink, self.integers, self.scale, self.zero_points, self.bias),
            dtype=x.dtype,
            shape=(*x.shape[:-1], len(self.bias)),
            version=1,
        )


@torch.no_grad()
def export(folder: Path, side: int, target: Path) -> None:
    tower = ImageTower(folder, torch.float32).eval()
    pixels = torch.from_numpy(np.stack([square_pixels(picture, side) for picture in find_pictures(SAMPLE)]))
    smoothed: dict[nn.Module, nn.Module] = {}

    def calibrate(linear: nn.Linear, arguments: tuple[Tensor]) -> None:
        smoothed[linear] = SmoothedLinear(linear, arguments[0].flatten(0, -2))

    # The pooling head sees one token, so it costs little, and is left exact.
    layers = {
        name: layer for name, layer in tower.named_modules() if isinstance(layer, nn.Linear) and ".layers." in name
    }
    for layer in layers.values():
        layer.register_forward_pre_hook(calibrate)
    tower(pixels)
    for name, layer in layers.items():
        tower.set_submodule(name, smoothed[layer])
    program = torch.onnx.export(tower, (pixels[:1],), input_names=["pixels"], opset_version=23, verbose=False)
    assert program is not None
    with replacing(target) as draft:
        program.save(draft, external_data=False)


if __name__ == "__main__":
    export(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
