"""Writes an image tower as an int8 ONNX graph. It runs once, in a process of its own.

Plain int8 damages SigLIP, whose activations have a few very large channels. Each linear layer here first divides its
input by each channel's usual size and moves that factor into its weights (SmoothQuant), then has the mean error
that remains taken out of its bias. The bundled sample gives most of the statistics.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch import Tensor, nn

from vstory.backbone.pixels import square_pixels
from vstory.backbone.towers import ImageTower
from vstory.files import SAMPLE, replacing
from vstory.hardware import sums_int8_exactly
from vstory.pictures import find_pictures
from vstory.quantization import quantize

# Most of the error arises in the first blocks, so there each token gets a scale of its own.
_BY_TOKEN = (".layers.0.", ".layers.1.")
_SMOOTHING = 0.6  # the share of each channel's size that moves to the weights


class SmoothedLinear(nn.Module):
    def __init__(self, linear: nn.Linear, inputs: Tensor, by_token: bool) -> None:
        super().__init__()
        self.by_token = by_token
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
        x = x * self.shrink
        if not self.by_token:
            return self._multiply(x, self.bias)
        size = x.abs().amax(dim=-1, keepdim=True) + 1e-9
        return self._multiply(x / size) * size + self.bias

    def _multiply(self, x: Tensor, *bias: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul",
            (x, self.integers, self.scale, self.zero_points, *bias),
            dtype=x.dtype,
            shape=(*x.shape[:-1], len(self.scale)),
            version=1,
        )


def _calibration_pixels(side: int) -> Tensor:
    """The sample's flat colours, and for want of photos and sketches, textures and outlines."""
    sample = [Image.fromarray(square_pixels(picture, side)) for picture in find_pictures(SAMPLE)]
    chance = np.random.default_rng(0)
    grains = [Image.fromarray(chance.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (4, 12, 40, 120)]
    texture = np.mean([np.asarray(grain.resize((side, side))) for grain in grains], axis=0) * 2 - 128
    colour = Image.fromarray(texture.clip(0, 255).astype(np.uint8))
    others = [colour, colour.convert("L").rotate(90), sample[0].convert("L").filter(ImageFilter.CONTOUR)]
    return torch.from_numpy(np.stack([np.asarray(image.convert("RGB")) for image in [*sample, *others]]))


@torch.no_grad()
def export(folder: Path, side: int, target: Path) -> None:
    tower = ImageTower(folder, torch.float32).eval()
    pixels = _calibration_pixels(side)
    smoothed: dict[nn.Module, nn.Module] = {}

    def calibrate(name: str, linear: nn.Linear, arguments: tuple[Tensor]) -> None:
        smoothed[linear] = SmoothedLinear(linear, arguments[0].flatten(0, -2), any(part in name for part in _BY_TOKEN))

    # The patch embedding and the pooling head cost little, and are left exact.
    layers = {
        name: layer for name, layer in tower.named_modules() if isinstance(layer, nn.Linear) and ".layers." in name
    }
    for name, layer in layers.items():
        layer.register_forward_pre_hook(partial(calibrate, name))
    tower(pixels)
    for name, layer in layers.items():
        tower.set_submodule(name, smoothed[layer])
    program = torch.onnx.export(tower, (pixels[:1],), input_names=["pixels"], opset_version=23, verbose=False)
    assert program is not None
    with replacing(target) as draft:
        program.save(draft, external_data=False)


if __name__ == "__main__":
    export(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
