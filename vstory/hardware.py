"""Which device to run on, and in which precision."""

import os
from dataclasses import dataclass
from typing import Literal, get_args

import torch

from vstory.errors import VstoryError

Precision = Literal["int8", "bfloat16", "float16", "float32"]


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    encoder: Precision
    narrator: Precision

    @classmethod
    def choose(cls, device: str | None = None, precision: str | None = None) -> "Hardware":
        """By default CUDA, then MPS, then the CPU, each in its fastest sound precision."""
        chosen = _find_device(device)
        if precision is None:
            if chosen.type == "cuda":
                return cls(chosen, "float16", "float16")
            # Beside MPS too the encoder stays on the CPU, where it starts seconds sooner.
            is_x86 = torch.cpu.get_capabilities()["architecture"] == "x86_64"
            return cls(chosen, "int8", "int8" if chosen.type == "cpu" and is_x86 else float_precision(chosen))
        for known in get_args(Precision):
            if precision == known:
                if known == "int8" and chosen.type != "cpu":
                    raise VstoryError("int8 runs on the CPU only: add --device cpu, or choose another precision.")
                return cls.choose("cpu") if known == "int8" else cls(chosen, known, known)
        raise VstoryError(f"There is no precision {precision!r}: choose one of {', '.join(get_args(Precision))}.")

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        processor = torch.cpu.get_capabilities()["cpu_name"]
        return f"{processor}, {'MPS' if self.device.type == 'mps' else f'{torch.get_num_threads()} threads'}"

    def synchronize(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


def float_precision(device: torch.device) -> Precision:
    """The fastest floating point. Without hardware support bfloat16 is fifteen times slower than float32."""
    if device.type != "cpu":
        return "float16"
    return "bfloat16" if _processor_has("avx512_bf16", "amx_bf16") else "float32"


def dtype_of(precision: Precision) -> torch.dtype:
    """The type of the activations: int8 layers read and write float32."""
    return torch.float32 if precision == "int8" else getattr(torch, precision)


def sums_int8_exactly() -> bool:
    """Without VNNI, x86 adds pairs of int8 products in 16 bits, which overflow unless one factor has 7 bits."""
    return torch.cpu.get_capabilities()["architecture"] != "x86_64" or _processor_has("avx512_vnni", "avx_vnni")


def _processor_has(*features: str) -> bool:
    return any(torch.cpu.get_capabilities().get(feature) for feature in features)


def _find_device(name: str | None) -> torch.device:
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ and torch.cuda.is_available():  # under `accelerate launch`
        name = f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
    kind, _, index = name.lower().partition(":")
    counters = {"cpu": lambda: 1, "cuda": torch.cuda.device_count, "mps": torch.mps.device_count}
    if kind not in counters or (index and not index.isdecimal()):
        raise VstoryError(f"There is no device {name!r}: choose cpu, cuda, cuda:N or mps.")
    if int(index or 0) >= counters[kind]():
        raise VstoryError(f"The device {name} is not available here: leave out --device, or use --device cpu.")
    return torch.device(kind, int(index)) if index else torch.device(kind)
