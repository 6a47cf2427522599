"""Where a run has got to, saved whole in one safetensors file so that it can be resumed."""

from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import torch
from torch import Tensor

from vstory.checkpoint import damaged
from vstory.narrators.protocol import Narrator
from vstory.weights import read_tensors, save_tensors

STATE = "resume.safetensors"


class Check(msgspec.Struct):
    stage: str
    step: int
    epoch: float
    minutes: float
    training_loss: float
    validation_loss: float


class Position(msgspec.Struct):
    run: str  # a digest of the data and settings
    stage: int = 0
    step: int = 0  # this and the next three count from the stage's start
    epoch: int = 0
    batch: int = 0
    seconds: float = 0.0
    earlier_seconds: float = 0.0
    checks: list[Check] = []


@dataclass
class State:
    position: Position
    weights: dict[str, Tensor] = field(default_factory=dict)
    moments: dict[int, dict[str, Tensor]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "State":
        tensors, metadata = read_tensors(folder / STATE)
        try:
            state = cls(msgspec.json.decode(metadata.get("position", ""), type=Position))
        except msgspec.DecodeError as error:
            raise damaged(folder / STATE, str(error)) from error
        for key, tensor in tensors.items():
            owner, _, name = key.partition("/")
            (state.weights if owner == "weights" else state.moments.setdefault(int(owner), {}))[name] = tensor.clone()
        return state


def save_state(folder: Path, position: Position, narrator: Narrator, optimizer: torch.optim.Optimizer | None) -> None:
    tensors = {f"weights/{name}": tensor for name, tensor in narrator.stored().items()}
    for number, moments in (optimizer.state_dict()["state"] if optimizer else {}).items():
        tensors |= {f"{number}/{name}": tensor for name, tensor in moments.items()}
    save_tensors(tensors, folder / STATE, {"position": msgspec.json.encode(position).decode()})
