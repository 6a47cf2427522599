"""Making room in a trained DiffuVST for the words and names of new stories."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from vstory.decoding.vocabulary import UNKNOWN

if TYPE_CHECKING:
    from vstory.narrators.diffuvst.absorbing import AbsorbingDiffuVST

_UNSEEN = -6.0  # log-odds of a new word, before any picture speaks for it


@torch.no_grad()
def learn_words(narrator: AbsorbingDiffuVST, texts: Sequence[str]) -> list[int]:
    """Add the new words, and say which of them are names.

    A name starts between "he" and "she", where it already fits a sentence, and can become a tag. Any other word
    starts as the unknown one.
    """
    old = narrator.vocabulary
    narrator.vocabulary = vocabulary = old.extended(texts)
    new = range(len(old), len(vocabulary))
    is_name = [number in vocabulary.names for number in new]
    like = [old.ids(["he", "she"]) if named else [UNKNOWN] for named in is_name]

    def grown(table: Tensor, rows: Sequence[Tensor | float]) -> Tensor:
        return torch.cat([table, *(torch.as_tensor(row).to(table)[None] for row in rows)])

    words, adapter = narrator.denoiser.words, narrator.adapter
    spread = words.weight.std()
    starts = [words.weight[ids].mean(dim=0) + 0.5 * spread * torch.randn(words.embedding_dim) for ids in like]
    words.weight = nn.Parameter(grown(words.weight, starts))
    # The old words stay where they are, so that the new ones can learn fast.
    words.weight.register_hook(
        lambda gradient: torch.cat([torch.zeros_like(gradient[: len(old)]), gradient[len(old) :]])
    )
    words.num_embeddings = len(vocabulary)
    narrator.word_bias = nn.Parameter(grown(narrator.word_bias, [narrator.word_bias[ids].mean() for ids in like]))
    adapter.evidence = nn.Parameter(grown(adapter.evidence, [torch.zeros_like(narrator.centre)] * len(new)))
    adapter.prior = nn.Parameter(grown(adapter.prior, [_UNSEEN] * len(new)))
    adapter.is_concept = grown(adapter.is_concept, is_name)
    return [number for number in new if number in vocabulary.names]
