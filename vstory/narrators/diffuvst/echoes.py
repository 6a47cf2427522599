"""Keeping a story's sentences from echoing each other.

Like pictures commit the same words in the same step, where the denoiser cannot see them yet. So each step's
candidates are weighed panel by panel, against the leading drafts of the panels before.
"""

import torch
from torch import Tensor
from torch.nn import functional

from vstory.decoding.vocabulary import MASK, PAD

_SAME_OPENING = 2.0
_SAME_PHRASE = 1.0  # for each run of three words
_SAME_SENTENCE = 50.0
_RECENT = 4  # sentences whose openings and phrases count; with more, a long story runs out of natural ones


def choose(candidates: Tensor, scores: Tensor, earlier: Tensor, fixed: Tensor, keep: int) -> Tensor:
    """Each panel's `keep` best candidates, best first, as [windows, panels, keep].

    `candidates` is [windows, panels, choices, slots] and `earlier`, the sentences before the window,
    [windows, sentences, slots]. `fixed` is the window's own sentences where the user gave them, and pads elsewhere.
    """
    all_phrases = _phrases(candidates)
    told = torch.cat([earlier, fixed], dim=1)
    phrases = _phrases(told)
    chosen = []
    for panel in range(candidates.shape[1]):
        own, place = candidates[:, panel], earlier.shape[1] + panel
        recent = slice(max(0, place - _RECENT), None)
        opens_alike = (own[..., :1] == told[:, None, recent, 0]).any(dim=-1) & (own[..., 0] != MASK)
        shared = (all_phrases[:, panel, :, :, None] == phrases[:, None, None, recent].flatten(3)).any(dim=-1)
        same = (own[:, :, None] == told[:, None]).all(dim=-1).any(dim=-1) & (own != MASK).all(dim=-1)
        shared_count = (shared & (all_phrases[:, panel] > 0)).sum(dim=-1)
        cost = _SAME_OPENING * opens_alike + _SAME_PHRASE * shared_count + _SAME_SENTENCE * same
        best = (scores[:, panel] - cost).sort(descending=True, stable=True).indices[:, :keep]
        told[:, place] = own.take_along_dim(best[:, :1, None], dim=1)[:, 0]
        phrases[:, place] = all_phrases[:, panel].take_along_dim(best[:, :1, None], dim=1)[:, 0]
        chosen.append(best)
    return torch.stack(chosen, dim=1)


def _phrases(tokens: Tensor) -> Tensor:
    """A number for each run of three known words, and zero for other runs."""
    runs = functional.pad(tokens, (0, 2), value=PAD).unfold(-1, 3, 1)
    return ((runs[..., 0] * 2**20 + runs[..., 1]) * 2**20 + runs[..., 2]) * (runs > MASK).all(dim=-1)
