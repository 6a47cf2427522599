"""Timing narrators side by side. Each lives in a process of its own, so that its peak memory is its own."""

from __future__ import annotations

import multiprocessing
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

import vstory
from vstory.backbone.cache import FeatureCache
from vstory.brief import Brief
from vstory.errors import VstoryError
from vstory.options import Options
from vstory.progress import Progress

if TYPE_CHECKING:
    from vstory.storyteller import Storyteller

STAGES = ("decode", "encode", "write", "total")

_WARM_UPS = 2
_LONG_STORY = 2.0  # seconds; one warm-up is enough for a story that takes longer


@dataclass(frozen=True)
class Contender:
    model: str
    steps: int | None
    device: str | None
    precision: str | None


@dataclass(frozen=True)
class Spread:
    """Seconds."""

    median: float
    low: float  # the first and third quartiles
    high: float


@dataclass(frozen=True)
class Result:
    model: str
    steps: int | None
    hardware: str
    encoder_precision: str | None
    narrator_precision: str
    seconds: dict[str, Spread]
    stories_per_second: float
    peak_bytes: int | None
    peak_device_bytes: int | None

    @property
    def label(self) -> str:
        return self.model if self.steps is None else f"{self.model}, {self.steps} step{'s' * (self.steps != 1)}"

    def speedup_over(self, other: Result) -> dict[str, float]:
        return {stage: other.seconds[stage].median / self.seconds[stage].median for stage in ("write", "total")}


def benchmark(
    brief: Brief,
    contenders: Sequence[Contender],
    repeats: int,
    progress: Progress,
    set_up: Callable[[], None] | None = None,
) -> list[Result]:
    """The contenders take turns, so that a slow spell of the machine falls on them all."""
    times: dict[Contender, list[list[float]]] = {contender: [] for contender in contenders}
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        models = dict.fromkeys(contender.model for contender in contenders)
        workers = {model: stack.enter_context(ProcessPoolExecutor(1, spawn, set_up)) for model in models}
        try:
            for contender in contenders:
                for _ in range(_WARM_UPS):
                    if workers[contender.model].submit(_time_story, contender, brief).result()[2] > _LONG_STORY:
                        break
            with progress.task("Timing", repeats * len(contenders)) as task:
                for contender in list(contenders) * repeats:
                    times[contender].append(workers[contender.model].submit(_time_story, contender, brief).result())
                    task.advance()
            return [workers[one.model].submit(_summarise, one, times[one]).result() for one in contenders]
        except BrokenExecutor as error:
            raise VstoryError(
                "A narrator's process was stopped, perhaps for lack of memory: time fewer at once."
            ) from error


@cache
def _load(model: str, device: str | None, precision: str | None) -> Storyteller:
    return vstory.load(model, device=device, precision=precision, cache=False)


def _time_story(contender: Contender, brief: Brief) -> list[float]:
    teller = _load(contender.model, contender.device, contender.precision)

    def now() -> float:
        teller.hardware.synchronize()
        return time.perf_counter()

    started = now()
    job = brief.checked(teller.encoder.backbone.side, FeatureCache(enabled=False))
    decoded = now()
    features = teller.encode(job)
    encoded = now()
    teller.tell_encoded(job, features, Options(steps=contender.steps))
    written = now()
    return [decoded - started, encoded - decoded, written - encoded, written - started]


def _summarise(contender: Contender, times: list[list[float]]) -> Result:
    import torch

    teller = _load(contender.model, contender.device, contender.precision)
    hardware = teller.hardware
    quartiles = np.percentile(times, [50, 25, 75], axis=0).T.tolist()
    seconds = {stage: Spread(*three) for stage, three in zip(STAGES, quartiles, strict=True)}
    return Result(
        contender.model,
        teller.completed(Options(steps=contender.steps)).steps,
        hardware.name,
        hardware.encoder if teller.narrator.reads_features else None,
        hardware.narrator,
        seconds,
        1 / seconds["total"].median,
        _peak_bytes(),
        torch.cuda.max_memory_allocated(hardware.device) if hardware.device.type == "cuda" else None,
    )


def _peak_bytes() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
