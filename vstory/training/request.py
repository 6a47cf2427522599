"""What to train, on what, and where to put it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Request:
    data: Sequence[Path]
    out: Path
    validation: Sequence[Path] = ()
    kind: str = "diffuvst"
    start: str | None = None  # a checkpoint to fine-tune, or for a teacher or student to follow
    backbone: str = "siglip"
    size: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    centre_on: Path | None = None
    replay_panels: int = 0
    epochs: int | None = None
    learning_rate: float | None = None
    batch_panels: int | None = None
    minutes: float | None = None
    seed: int = 0
    device: str | None = None
    cache: bool = True
    skip_broken: bool = False
    resume: bool = False
    force: bool = False
