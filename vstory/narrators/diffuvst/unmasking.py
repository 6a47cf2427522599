"""Absorbing noise, as sampling takes it away: each step commits the surest few words of every sentence."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from vstory.decoding.text import STOPS
from vstory.decoding.vocabulary import MASK, PAD, UNKNOWN, Vocabulary
from vstory.narrators.protocol import CHOICES, Window, draw_luck, marked
from vstory.options import Options

_REPEAT_COST = 3.0  # for each use of a word in its own sentence
_MOST_USES = 2  # in other sentences that count towards the hamming penalty
_LONGEST_ECHO = 3  # words that two sentences may begin with before they must part


def picks_masked_slots(device: torch.device) -> bool:
    """It saves a CPU most of the head's work, but would make a GPU wait for the host at every step."""
    return device.type == "cpu"


class Unmasking:
    def __init__(
        self,
        predict: Callable[[Tensor, Tensor | None], Tensor],
        given: Tensor,
        windows: Sequence[Window],
        vocabulary: Vocabulary,
        options: Options,
    ) -> None:
        self.predict = predict
        self.tokens = given
        self.diversity = options.diversity or 0.0
        device = given.device
        self.masked_only = picks_masked_slots(device)
        self.stops = torch.tensor(vocabulary.ids(STOPS), device=device)
        self.penalised = torch.tensor(vocabulary.penalised, device=device)
        self.ends = marked([PAD, *vocabulary.ids(STOPS)], vocabulary).to(device)
        self.forbidden = marked([MASK, UNKNOWN, *vocabulary.forms(options.avoid)], vocabulary).to(device)
        self.luck = draw_luck(windows, (options.steps or 1, *given.shape[1:]), options).to(device)

    def step(self, left: int) -> bool:
        masked = self.tokens == MASK
        wanted = masked.flatten().nonzero()[:, 0] if self.masked_only else None
        if wanted is not None and not len(wanted):
            return True
        places = torch.arange(masked.numel(), device=masked.device) if wanted is None else wanted
        log_odds = self._log_probabilities(self.predict(self.tokens, wanted), places)

        def spread(values: Tensor) -> Tensor:
            return values.new_zeros(masked.numel()).index_copy_(0, places, values).view_as(masked)

        words_to_come = (spread(1 - log_odds[:, PAD].exp()) * masked).sum(dim=-1, keepdim=True)
        if left > 1:
            log_odds[:, PAD] = -torch.inf
        likeliest = torch.where(masked, spread(log_odds.argmax(dim=-1)), self.tokens)
        log_odds.scatter_(1, self._echoes(likeliest).flatten()[places, None], -torch.inf)
        sureness, proposals = map(spread, self._propose(log_odds, self.luck[:, left - 1].flatten(0, 2)[places]))
        commit = masked
        if left > 1:
            masked_before = masked.cumsum(dim=-1) - masked.long()
            # A stop goes last, because it ends the sentence for good.
            scores = sureness - masked_before * (1 + 100 * self._is_stop(proposals))
            ranks = (
                scores.masked_fill(~masked, -torch.inf).argsort(dim=-1, descending=True, stable=True).argsort(dim=-1)
            )
            commit = masked & (ranks < (words_to_come / left - 0.25).ceil().clamp(min=1))
        tokens = torch.where(commit, proposals, self.tokens)
        stopped = self._is_stop(tokens).long()
        self.tokens = tokens.masked_fill(stopped.cumsum(dim=-1) > stopped, PAD)
        return False

    def _log_probabilities(self, logits: Tensor, places: Tensor) -> Tensor:
        """Those of the words that each place may take, less the penalties for repeating one."""
        tokens = self.tokens
        slots = tokens.shape[-1]
        uses = logits.new_zeros(*tokens.shape[:2], logits.shape[-1])
        uses.scatter_add_(-1, tokens, self.penalised[tokens].float())
        elsewhere = (uses.sum(dim=1, keepdim=True) - uses).clamp_(max=_MOST_USES)
        cost = (_REPEAT_COST * uses + self.diversity * elsewhere).masked_fill_(self.forbidden, torch.inf)
        known = (tokens != MASK) & (tokens != PAD)
        cannot_end = known.flip(-1).cumsum(dim=-1).flip(-1) > 0
        cannot_end[..., 0] = True  # no sentence is empty
        logits = logits - cost.flatten(0, 1)[places // slots]
        return logits.masked_fill_(cannot_end.flatten()[places, None] & self.ends, -torch.inf).log_softmax(dim=-1)

    def _echoes(self, likeliest: Tensor) -> Tensor:
        """For each slot, the word that would go on copying an earlier sentence; elsewhere the mask.

        Like pictures commit the same words in the same step, where the hamming penalty cannot see them yet.
        """
        tokens = self.tokens
        masked = tokens == MASK
        copies = ((tokens[:, :, None] == tokens[:, None]) | masked[:, :, None]).all(dim=-1).tril(-1)
        copies &= (~masked).sum(dim=-1, keepdim=True) >= _LONGEST_ECHO
        words = likeliest.gather(1, copies.long().argmax(dim=-1, keepdim=True).expand_as(tokens))
        return words.masked_fill(~(copies.any(dim=-1, keepdim=True) & self.penalised[words]), MASK)

    def _propose(self, log_odds: Tensor, luck: Tensor) -> tuple[Tensor, Tensor]:
        """A word for each place, and its log-probability."""
        best, words = log_odds.topk(CHOICES)
        choice = (best + luck).argmax(dim=-1, keepdim=True)
        return best.gather(-1, choice)[:, 0], words.gather(-1, choice)[:, 0]

    def _is_stop(self, tokens: Tensor) -> Tensor:
        return (tokens[..., None] == self.stops).any(dim=-1)
