"""The training loop, on Accelerate: one process or many, on CPUs or GPUs."""

import logging
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from vstory.errors import VstoryError
from vstory.narrators.lessons import Batch, Stage
from vstory.narrators.protocol import Narrator
from vstory.progress import Progress
from vstory.training.corpus import Batches, Corpus, Span
from vstory.training.state import Check, Position, State, save_state

log = logging.getLogger(__name__)

_WARM_UP = 0.04
_CHECKS = 12  # in a stage, unless its epochs are shorter than that
_SECONDS_BETWEEN_SAVES = 120
_VALIDATION_PANELS = 4000


@dataclass
class Trainer:
    accelerator: Accelerator
    narrator: Narrator
    training: Corpus
    validation: Corpus
    folder: Path
    publish: Callable[[Sequence[Check]], None]  # writes the narrator as it stands, as a checkpoint
    progress: Progress
    seed: int

    def run(self, stages: Sequence[Stage], state: State, minutes: float | None) -> list[Check]:
        position = state.position
        self.narrator.load_state_dict(state.weights, strict=False)
        self.narrator.to(self.accelerator.device)
        while position.stage < len(stages):
            stage = stages[position.stage]
            share = stage.time_share / sum(later.time_share for later in stages[position.stage :])
            budget = max(60 * minutes - position.earlier_seconds, 1e-3) * share if minutes else math.inf
            self._run_stage(stage, position, state.moments, budget, is_last=stage is stages[-1])
            state.moments = {}
            spent = position.earlier_seconds + position.seconds
            position = Position(position.run, position.stage + 1, earlier_seconds=spent, checks=position.checks)
            if position.stage < len(stages):
                self._save(position, None)
        return position.checks

    def _run_stage(
        self, stage: Stage, position: Position, moments: dict[int, Any], budget: float, is_last: bool
    ) -> None:
        accelerator = self.accelerator
        objective, optimizer = self._prepare(stage, moments)
        batches = Batches(self.training, stage, self.narrator.window_panels, training=True)
        epoch_steps = math.ceil(len(batches.plan("")) / accelerator.num_processes)
        steps = max(stage.epochs * epoch_steps, stage.least_steps)
        started, saved = time.monotonic() - position.seconds, time.monotonic()
        done = checked = min(max(position.step / steps, position.seconds / budget), 1.0)
        losses: list[Tensor] = []
        with self.progress.task(f"Training the {stage.name}", 1.0) as task:
            for spans in self._spans(batches, position):
                if done >= 1:
                    return
                self._seed(position.stage, position.step, accelerator.process_index)
                rate = stage.learning_rate * _schedule(max(done, 1 / steps))
                losses.append(self._step(objective, optimizer, batches.make(spans, done, accelerator.device), rate))
                position.step += 1
                position.seconds = self._agreed(time.monotonic() - started)
                done = min(max(position.step / steps, position.seconds / budget), 1.0)
                task.update(done, f"step {position.step}")
                is_due = done >= 1 or int(done * _CHECKS) > int(checked * _CHECKS)
                if is_due:
                    training_loss = torch.stack(losses).mean().item()
                    losses, checked = [], done
                    stale = self._check(stage, position, position.step / epoch_steps, training_loss, is_last)
                    if stage.patience and stale >= stage.patience:
                        return
                if self._agreed(is_due or time.monotonic() - saved > _SECONDS_BETWEEN_SAVES):
                    self._save(position, optimizer)
                    saved = time.monotonic()

    def _prepare(self, stage: Stage, moments: dict[int, Any]) -> tuple[nn.Module, torch.optim.Optimizer]:
        self.narrator.requires_grad_(False)
        groups = []
        for parameters, share in stage.parameters:
            learnt = [parameter.requires_grad_() for parameter in parameters]
            groups += [
                {"params": [p for p in learnt if (p.ndim > 1) == decays], "share": share, "weight_decay": decay}
                for decays, decay in ((True, stage.weight_decay), (False, 0.0))
            ]
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        return self.accelerator.prepare(_Objective(self.narrator, stage.loss).train(), optimizer)

    def _spans(self, batches: Batches, position: Position) -> Iterator[list[Span]]:
        """This process's batches, from where the run had got to."""
        while True:
            plan = batches.plan(f"{self.seed} {position.stage} {position.epoch}")
            while position.batch < len(plan):
                mine = plan[(position.batch + self.accelerator.process_index) % len(plan)]
                position.batch += self.accelerator.num_processes
                yield mine
            position.epoch, position.batch = position.epoch + 1, 0

    def _step(self, objective: nn.Module, optimizer: torch.optim.Optimizer, batch: Batch, rate: float) -> Tensor:
        for group in optimizer.param_groups:
            group["lr"] = rate * group["share"]
        # On a CPU the fused kernel's backward pass is several times slower than plain products, at these lengths.
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(self.accelerator.device.type == "cpu")  # no upcast
        with sdpa_kernel(SDPBackend.MATH) if self.accelerator.device.type == "cpu" else nullcontext():
            loss = objective(batch)
        self.accelerator.backward(loss)
        self.accelerator.clip_grad_norm_([p for group in optimizer.param_groups for p in group["params"]], 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    def _check(self, stage: Stage, position: Position, epoch: float, training_loss: float, is_last: bool) -> int:
        """Validate, keep the narrator if it is the best so far, and say how many checks ago the best was."""
        loss = self._agreed(self._validate(stage))
        if not math.isfinite(loss):
            raise VstoryError("Training diverged: start again with a lower --learning-rate.")
        minutes = (position.earlier_seconds + position.seconds) / 60
        position.checks.append(Check(stage.name, position.step, epoch, minutes, training_loss, loss))
        history = [check.validation_loss for check in position.checks if check.stage == stage.name]
        stale = len(history) - 1 - history.index(min(history)) if stage.keeps_best else 0
        if self.accelerator.is_main_process:
            report = "%s, epoch %.1f, %.1f min: training loss %.3f, validation loss %.3f"
            log.info(report, stage.name, epoch, minutes, training_loss, loss)
            if is_last and not stale:
                self.publish(position.checks)
        return stale

    @torch.no_grad()
    def _validate(self, stage: Stage) -> float:
        """On the same windows and the same noise every time, so that checks can be compared."""
        corpus = self.validation if self.validation.stories_for(stage) else self.training
        batches = Batches(corpus, stage, self.narrator.window_panels, training=False)
        plan = batches.plan("")[: max(1, _VALIDATION_PANELS // stage.batch_panels)]
        self._seed()
        self.narrator.eval()
        with self.accelerator.autocast():
            losses = [stage.loss(batches.make(spans, 0.0, self.accelerator.device)).item() for spans in plan]
        self.narrator.train()
        return fmean(losses, [len(spans) * len(spans[0][0]) for spans in plan])

    def _save(self, position: Position, optimizer: torch.optim.Optimizer | None) -> None:
        if self.accelerator.is_main_process:
            save_state(self.folder, position, self.narrator, optimizer)

    def _agreed(self, value: float) -> float:
        """The main process's value, so that all take the same turns."""
        if self.accelerator.num_processes == 1:
            return value
        return broadcast(torch.tensor(float(value), device=self.accelerator.device)).item()

    def _seed(self, *place: int) -> None:
        """Each step's draws depend on its place alone, so a resumed run repeats an unbroken one."""
        random.seed(repr((self.seed, *place)))
        torch.manual_seed(random.getrandbits(63))


class _Objective(nn.Module):
    """Data parallelism hooks into `forward`, so the loss has to be one."""

    def __init__(self, narrator: Narrator, loss: Callable[[Batch], Tensor]) -> None:
        super().__init__()
        self.narrator, self.loss = narrator, loss

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(batch)


def _schedule(done: float) -> float:
    return min(done / _WARM_UP, 0.01 + 0.99 * (1 + math.cos(math.pi * done)) / 2)
