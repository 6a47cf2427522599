"""Making room in a trained DiffuVST for the words and names of new stories."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from vstory.decoding.vocabulary import UNKNOWN

if TYPE_CHECKING:
    from vstory.narrators.diffuvst.absorbing import AbsorbingDiffuVST


@torch.no_grad()
def learn_words(narrator: AbsorbingDiffuVST, texts: Sequence[str]) -> None:
    """A new name starts between "he" and "she", where it already fits a sentence; another word starts as unknown."""
    old = narrator.vocabulary
    narrator.vocabulary = vocabulary = old.extended(texts)
    new = vocabulary.words[len(old) :]
    like = [old.ids(["he", "she"]) if not vocabulary.spellings.get(word, word).islower() else [UNKNOWN] for word in new]

    def grown(table: Tensor, rows: list[Tensor]) -> Tensor:
        return torch.cat([table, *(row[None].to(table) for row in rows)])

    words, adapter = narrator.denoiser.words, narrator.adapter
    spread = words.weight.std()
    starts = [words.weight[ids].mean(dim=0) + 0.5 * spread * torch.randn(words.embedding_dim) for ids in like]
    words.weight = nn.Parameter(grown(words.weight, starts))
    words.num_embeddings = len(vocabulary)
    narrator.word_bias = nn.Parameter(grown(narrator.word_bias, [narrator.word_bias.median()] * len(new)))
    adapter.evidence = nn.Parameter(grown(adapter.evidence, [torch.zeros_like(narrator.centre)] * len(new)))
    adapter.prior = nn.Parameter(grown(adapter.prior, [adapter.prior.min()] * len(new)))
    adapter.is_concept = grown(adapter.is_concept, [torch.tensor(False)] * len(new))
