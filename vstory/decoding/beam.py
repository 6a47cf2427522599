"""Inter-sentence diverse beam search (Hsu, Chen, Hsieh and Ku), batched over stories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from vstory.decoding.vocabulary import MASK, PAD

START, END = MASK, PAD
_UNFINISHED = 1e4  # so that a sentence cut off at the length limit wins only when all are

Penalty = Callable[[Tensor], Tensor]
"""From each word's uses in the earlier sentences to what its log-probability loses; both are [stories, words]."""


def hamming(strength: float) -> Penalty:
    return lambda uses: strength * uses


class Decoder(Protocol):
    """A language model part of the way through one sentence in each of its rows."""

    def step(self, tokens: Tensor) -> Tensor:
        """Read a token for each row, and give the next one's log-probabilities, [rows, words]."""

    def select(self, rows: Tensor) -> None:
        """Go on from these rows, which may repeat."""


@dataclass(frozen=True)
class Search:
    beams: int
    max_length: int

    def sentence(self, decoder: Decoder, cost: Tensor, given: Sequence[Sequence[int]]) -> list[list[int]]:
        """Each story's best sentence that starts with its `given` tokens, where each word costs `cost` more."""
        stories, words = cost.shape
        device = cost.device
        forced = torch.tensor([[*row, *[-1] * self.max_length][: self.max_length] for row in given], device=device)
        every_word = torch.arange(words, device=device)
        story = torch.arange(stories, device=device)[:, None]
        tokens = torch.full((stories, 1, 1), START, device=device)
        scores = torch.zeros(stories, 1, device=device)
        for position in range(self.max_length):
            live = tokens.shape[1]
            step = decoder.step(tokens[..., -1].flatten()).view(stories, live, words) - cost[:, None]
            only = torch.where(tokens[..., -1] == END, END, forced[:, position, None])[..., None]
            step = torch.where(only < 0, step, torch.where(every_word == only, 0.0, -torch.inf))
            scores, best = (scores[..., None] + step).flatten(1).topk(min(self.beams, live * words))
            tokens = torch.cat([tokens[story, best // words], (best % words)[..., None]], dim=-1)
            if ((tokens[..., -1] == END) | scores.isinf()).all():
                break
            decoder.select((story * live + best // words).flatten())
        ranks = scores / (tokens != END).sum(dim=-1)
        winner = (ranks - _UNFINISHED * (tokens[..., -1] != END)).argmax(dim=1)
        return [[token for token in row if token != END] for row in tokens[story[:, 0], winner, 1:].tolist()]

    def story(
        self,
        begin: Callable[[list[list[list[int]]]], Decoder],
        given: Sequence[Sequence[Sequence[int]]],
        penalty: Penalty,
        penalised: Tensor,
        forbidden: Tensor,
    ) -> list[list[list[int]]]:
        """Sentences by panel and story, each steered away from the words of those before it.

        `begin` makes the decoder for the next panel from the sentences so far. `given` is by panel and story too,
        and ends in END where a whole sentence is fixed.
        """
        uses = torch.zeros(len(given[0]), len(penalised), device=penalised.device)
        written: list[list[list[int]]] = []
        for openings in given:
            if all(END in opening for opening in openings):
                written.append([list(opening[:-1]) for opening in openings])
            else:
                cost = penalty(uses * penalised) if written else uses
                written.append(self.sentence(begin(written), cost.masked_fill(forbidden, torch.inf), openings))
            uses = uses + count_words(written[-1], len(penalised)).to(uses.device)
        return written


def count_words(sentences: Sequence[Sequence[int]], words: int) -> Tensor:
    return torch.stack([torch.bincount(torch.tensor(row, dtype=torch.long), minlength=words) for row in sentences])
