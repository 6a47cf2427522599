"""A checkpoint's tensors: saving them in int8, and loading them in the precision that suits the hardware."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vstory.checkpoint import CONFIG, WEIGHTS, Checkpoint, damaged
from vstory.errors import first_line
from vstory.files import replacing
from vstory.hardware import Hardware, dtype_of, float_precision
from vstory.narrators import narrator_class
from vstory.narrators.protocol import Narrator
from vstory.quantization import Int8Linear, quantize

_SCALE = "_scale"
_SMALLEST_QUANTIZED = 12_000  # numbers in a matrix; the low-rank changes of tapm are just above it


def save_tensors(tensors: Mapping[str, Tensor], path: Path, metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as draft:
        content = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        draft.write_bytes(safetensors.torch.save(content, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError) as error:
        raise damaged(path, "it is missing" if not path.exists() else first_line(error)) from error


def packed(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each large matrix `X` as int8, beside an `X_scale`."""
    result = dict(tensors)
    for name, tensor in tensors.items():
        if tensor.ndim == 2 and tensor.numel() >= _SMALLEST_QUANTIZED:
            result[name], result[name + _SCALE] = quantize(tensor.detach())
    return result


def unpacked(tensors: Mapping[str, Tensor], name: str) -> Tensor:
    return tensors[name] * tensors[name + _SCALE] if name + _SCALE in tensors else tensors[name].clone()


def load_to_train(checkpoint: Checkpoint) -> Narrator:
    """In float32, on the CPU."""
    narrator, tensors = _open(checkpoint)
    narrator.load_state_dict({name: unpacked(tensors, name) for name in narrator.stored()}, strict=False, assign=True)
    return narrator


def load_to_write(checkpoint: Checkpoint, hardware: Hardware) -> tuple[Narrator, Hardware]:
    """The narrator, and the hardware with the precision that it really takes."""
    narrator, tensors = _open(checkpoint)
    if hardware.narrator == "int8" and not narrator.takes_int8:
        hardware = replace(hardware, narrator=float_precision(hardware.device))
    names = set(narrator.stored())
    if hardware.narrator == "int8":
        # Straight from the file's integers, without a float32 copy on the way.
        for name, layer in _linear_layers(narrator):
            if (weight := f"{name}.weight") + _SCALE in tensors:
                bias = tensors.get(f"{name}.bias")
                narrator.set_submodule(name, Int8Linear(tensors[weight], tensors[weight + _SCALE], bias))
                names -= {f"{name}.{part}" for part in layer.state_dict()}
    narrator.load_state_dict({name: unpacked(tensors, name) for name in names}, strict=False, assign=True)
    narrator.requires_grad_(False)
    with _NoInitialisation():
        narrator.prepare_to_write()
    if hardware.narrator == "int8":
        for name, layer in _linear_layers(narrator):
            if layer.weight.numel() >= _SMALLEST_QUANTIZED:
                narrator.set_submodule(name, Int8Linear(*quantize(layer.weight), layer.bias))
    narrator.settle(hardware.device, dtype_of(hardware.narrator))
    return narrator.eval(), hardware


def _linear_layers(narrator: Narrator) -> list[tuple[str, nn.Linear]]:
    return [(name, layer) for name, layer in narrator.named_modules() if isinstance(layer, nn.Linear)]


def _open(checkpoint: Checkpoint) -> tuple[Narrator, dict[str, Tensor]]:
    """An empty narrator, and tensors known to fit it."""
    config = checkpoint.config
    kind = narrator_class(config.narrator)
    try:
        settings = msgspec.convert(config.settings, kind.settings_type)
    except msgspec.ValidationError as error:
        raise damaged(checkpoint.folder / CONFIG, str(error)) from error
    if missing := kind.defaults.keys() - config.options.keys():
        raise damaged(checkpoint.folder / CONFIG, f"it has no default for {min(missing)}")
    with _NoInitialisation():
        narrator = kind(settings, config.vocabulary, config.backbone.width)
    expected = narrator.stored()
    path = checkpoint.folder / WEIGHTS
    tensors = read_tensors(path)[0] if expected else {}
    for name, tensor in expected.items():
        found, scale = tensors.get(name), tensors.get(name + _SCALE)
        if found is None or found.shape != tensor.shape:
            raise damaged(path, f"{name} does not fit {CONFIG}")
        if (found.dtype == torch.int8) != (scale is not None and scale.shape == (*found.shape[:1], 1)):
            raise damaged(path, f"{name} does not fit its scale")
        if not (found if scale is None else scale).isfinite().all():
            raise damaged(path, f"{name} is not finite")
    return narrator, tensors


class _NoInitialisation(TorchFunctionMode):
    """Skips drawing weights that are about to be replaced. The meta device would too, but takes a second to import."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == nn.init.__name__:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **(kwargs or {}))
