"""How a story is to be told."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from vstory.errors import VstoryError

MAX_TAKES = 20
LIMITS = {"steps": (1, 1000), "beams": (1, 64), "temperature": (0, 10), "diversity": (0, 100)}


@dataclass(frozen=True)
class Options:
    """An option that is left out takes the narrator's own default, from its config.json."""

    steps: int | None = None
    seed: int | None = None
    temperature: float | None = None
    diversity: float | None = None
    beams: int | None = None
    penalty: Callable[[Any], Any] | None = None  # takes the place of the hamming penalty in beam search
    avoid: tuple[str, ...] = ()
    explain: bool = False

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            value = getattr(self, name)
            if value is not None and (math.isnan(value) or not low <= value <= high):
                raise VstoryError(f"{name} must be from {low} to {high}, not {value}.")

    @property
    def first_seed(self) -> int | None:
        """Of options as the user gave them: asking for a temperature is asking for a drawn story."""
        return 0 if self.seed is None and self.temperature else self.seed

    def only(self, defaults: Mapping[str, float]) -> "Options":
        """Without those that a narrator with these defaults does not have."""
        absent: dict[str, Any] = {name: None for name in LIMITS if name not in defaults}
        return replace(self, **absent)

    def completed(self, defaults: Mapping[str, float], narrator: str) -> "Options":
        for name in LIMITS:
            if getattr(self, name) is not None and name not in defaults:
                raise VstoryError(f"{narrator} has no use for --{name}: leave it out.")
        missing: dict[str, Any] = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return replace(self, **missing)
