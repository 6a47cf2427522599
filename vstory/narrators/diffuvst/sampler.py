"""The denoising loop that every noise process shares."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

import torch
from torch import Tensor

from vstory.decoding.vocabulary import MASK, PAD
from vstory.narrators.diffuvst.network import SIZES
from vstory.narrators.protocol import Narrator, Watcher, Window
from vstory.options import Options


class Draft(Protocol):
    """Stories on their way out of noise."""

    @property
    def tokens(self) -> Tensor:
        """[windows, panels, slots]: the words so far."""

    def step(self, left: int) -> bool:
        """Denoise once, with `left` steps to go counting this one. True means that nothing is left to do."""


class DiffuVST(Narrator):
    sizes: ClassVar = SIZES

    def draft(self, windows: Sequence[Window], given: Tensor, options: Options) -> Draft:
        """Pure noise, but for the `given` tokens that are not masks."""
        raise NotImplementedError

    def write(self, windows: Sequence[Window], options: Options, watch: Watcher | None = None) -> list[list[str]]:
        slots = self.settings.sentence_tokens
        views = [[self.vocabulary.view(cue.text, slots, whole=cue.whole) for cue in window.cues] for window in windows]
        given = [
            [
                view + [PAD if cue.whole else MASK] * (slots - len(view))
                for view, cue in zip(row, window.cues, strict=True)
            ]
            for row, window in zip(views, windows, strict=True)
        ]
        draft = self.draft(windows, torch.tensor(given, device=self.centre.device), options)
        for left in range(options.steps or 1, 0, -1):
            finished = draft.step(left)
            if watch:
                watch([self._unfinished(row) for row in draft.tokens[0].tolist()])
            if finished:
                break
        return [
            [
                cue.text if cue.whole else self.vocabulary.spell(row[len(view) :], cue.text)
                for row, view, cue in zip(rows, seen, window.cues, strict=True)
            ]
            for rows, seen, window in zip(draft.tokens.tolist(), views, windows, strict=True)
        ]

    def _unfinished(self, row: list[int]) -> str:
        return " ".join("░░░" if token == MASK else self.vocabulary.words[token] for token in row if token != PAD)
