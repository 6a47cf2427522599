"""Whole paths out of absorbing noise, so that one pass in training covers every step of sampling.

A word sees only the words that were known when it was, and a mask sees only known words. Nothing that a word computes
can then change at a later step, so each slot can be shown twice in one pass: as a mask, and as the word it becomes.
"""

import torch
from torch import Tensor

GIVEN = -100  # the step at which the first word of a fixed sentence counts as known

# Each choice, and how often it is taken.
_SCATTER = {0.0: 0.6, 1.0: 0.32, 5.0: 0.08}  # of the order of a sentence's words, in slots
_WORDS_A_STEP = {1: 0.85, 2: 0.07, 3: 0.04, 6: 0.02, 64: 0.02}
_MOST_DELAY = {0: 0.6, 4: 0.4}  # in steps, of one sentence behind another
_FIXED_SHARE = {0.0: 0.75, 0.45: 0.25}  # of a window's sentences
_CONTINUED_SHARE = 0.1  # of windows, whose first two sentences are fixed


def draw_steps(windows: int, panels: int, slots: int) -> Tensor:
    """[windows, panels, slots]: the step at which each slot is unmasked."""

    def draw(choices: dict[float, float] | dict[int, float]) -> Tensor:
        taken = torch.multinomial(torch.tensor([*choices.values()]), windows, replacement=True)
        return torch.tensor([*choices])[taken, None, None]

    in_order = torch.arange(slots)
    ranks = (in_order + draw(_SCATTER) * torch.randn(windows, panels, slots)).argsort().argsort()
    steps = ranks // draw(_WORDS_A_STEP) + (draw(_MOST_DELAY) * torch.rand(windows, panels, 1)).long()
    fixed = torch.rand(windows, panels, 1) < draw(_FIXED_SHARE)
    fixed[:, :2] |= torch.rand(windows, 1, 1) < _CONTINUED_SHARE
    return torch.where(fixed, GIVEN + in_order, steps)


def visible(steps: Tensor, is_word: Tensor, rows: Tensor) -> Tensor:
    """[windows, rows, tokens]: what each of the tokens at `rows` attends to. The others are [windows, tokens]."""
    latest = (steps - (~is_word).long()).gather(1, rows)
    itself = rows[..., None] == torch.arange(steps.shape[1], device=steps.device)
    return (is_word[:, None] & (steps[:, None] <= latest[..., None])) | itself


def packed(needed: Tensor) -> Tensor:
    """[windows, most needed]: the places of each window's needed tokens, then others to make the rows even."""
    return (~needed).long().argsort(dim=1, stable=True)[:, : max(1, int(needed.sum(dim=1).max()))]
