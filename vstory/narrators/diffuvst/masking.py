"""Absorbing noise, as training adds it."""

import torch
from torch import Tensor

from vstory.decoding.vocabulary import MASK, PAD, UNKNOWN

_PAD_SHARE = 0.3  # of masked pads that are scored; drawing them costs less than weighting them all


def mask_for_training(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The [windows, panels, slots] tokens with some masked, and each slot's weight in the loss."""
    windows, panels, slots = tokens.shape

    def uniform(*shape: int) -> Tensor:
        return torch.rand(*shape, device=tokens.device)

    # Where each panel has its own share, down to none, the model learns to fill in around fixed sentences.
    share = torch.where(uniform(windows, 1, 1) < 0.25, uniform(windows, panels, 1) * 1.4 - 0.4, uniform(windows, 1, 1))
    # The sampler works mostly from left to right, so most masks lean to the sentence's end.
    leans = uniform(windows, 1, 1) < 0.6
    lean = leans * (0.6 + 0.4 * uniform(windows, 1, 1))
    length = (tokens != PAD).sum(dim=-1, keepdim=True)
    from_end = 1 - (torch.arange(slots, device=tokens.device) + 0.5) / length
    masked = (1 - lean) * uniform(windows, panels, slots) + lean * from_end < share * 1.1
    # Pads that showed before the full stop would give the sentence's length away.
    masked = torch.where(tokens == PAD, masked.gather(-1, length - 1), masked)

    nearness = torch.where(leans, 0.25 + 2 / masked.cumsum(dim=-1).clamp(min=1), 1.0)
    scored = masked & (tokens != UNKNOWN) & ((tokens != PAD) | (uniform(windows, panels, slots) < _PAD_SHARE))
    return tokens.masked_fill(masked, MASK), nearness * scored
