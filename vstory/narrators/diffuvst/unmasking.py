"""Absorbing noise, as sampling takes it away: each step commits the surest few words of every sentence."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from vstory.decoding.text import DANGLING, STOPS
from vstory.decoding.vocabulary import MASK, PAD, UNKNOWN, Vocabulary
from vstory.narrators.diffuvst import echoes
from vstory.narrators.protocol import CHOICES, Window, draw_luck, marked
from vstory.options import Options

_REPEAT_COST = 3.0  # for each use of a word, singular or plural, in its own sentence
_MOST_USES = 2  # in other sentences that count towards the hamming penalty
_BROKEN_COST = 30.0  # for ending mid-phrase, or not at all
_WORD_BONUS = 0.5  # or the shortest draft would win
_LEAN = 1.0  # what a slot loses, in the contest to go next, for each mask to its left
_LOST = -1e4  # the score of a draft that does not exist


class Predictor(Protocol):
    """The denoiser, for some drafts of each window."""

    def predict(self, tokens: Tensor, wanted: Tensor | None) -> Tensor:
        """From [drafts, panels, slots] to logits, for the `wanted` places among them, flattened, or for all."""

    def follow(self, parents: Tensor) -> None:
        """Each draft's sentences go on from those of these drafts, [drafts, panels]."""


def picks_masked_slots(device: torch.device) -> bool:
    """It saves a CPU most of the work, but would make a GPU wait for the host at every step."""
    return device.type == "cpu"


class Unmasking:
    """Every sentence keeps `options.beams` rival drafts, and after each step the likeliest go on."""

    def __init__(
        self,
        predictor: Predictor,
        given: Tensor,
        windows: Sequence[Window],
        vocabulary: Vocabulary,
        options: Options,
        lookahead: int,
    ) -> None:
        device, (_, panels, slots) = given.device, given.shape
        self.predictor = predictor
        self.beams = options.beams or 1
        self.drafts = given.repeat_interleave(self.beams, dim=0)
        self.scores = torch.full((len(windows), self.beams, panels), _LOST, device=device)
        self.scores[:, 0] = 0
        self.fixed = given * (given != MASK).all(dim=-1, keepdim=True)
        self.earlier = _earlier_tokens(windows, vocabulary, slots).to(device)
        self.lookahead = lookahead
        self.diversity = options.diversity or 0.0
        self.masked_only = picks_masked_slots(device)
        self.is_stop = marked(vocabulary.ids(STOPS), vocabulary).to(device)
        self.ends = marked([PAD, *vocabulary.ids(STOPS)], vocabulary).to(device)
        self.dangles = torch.tensor([word in DANGLING for word in vocabulary.words], device=device)
        self.penalised = torch.tensor(vocabulary.penalised, device=device)
        self.singulars = torch.tensor(vocabulary.singulars, device=device)
        self.forbidden = marked([MASK, UNKNOWN, *vocabulary.forms(options.avoid)], vocabulary).to(device)
        self.luck = draw_luck(windows, (options.steps or 1, self.beams, panels, slots), options).to(device)

    @property
    def tokens(self) -> Tensor:
        return self.drafts[:: self.beams]

    def step(self, left: int) -> bool:
        masked = self.drafts == MASK
        due = (masked.sum(dim=-1, keepdim=True) // left).clamp(min=1)
        masked &= masked.cumsum(dim=-1) <= due + self.lookahead
        wanted = masked.flatten().nonzero()[:, 0] if self.masked_only else None
        if wanted is not None and not len(wanted):
            return True
        places = torch.arange(masked.numel(), device=masked.device) if wanted is None else wanted
        log_odds = self.predictor.predict(self.drafts, wanted).log_softmax(dim=-1)

        def spread(values: Tensor) -> Tensor:
            everywhere = values.new_zeros(masked.numel(), *values.shape[1:])
            return everywhere.index_copy_(0, places, values).unflatten(0, masked.shape)

        words_to_come = (spread(1 - log_odds[:, PAD].exp()) * masked).sum(dim=-1, keepdim=True)
        best, words = self._penalised(log_odds, places, may_pad=left == 1).topk(CHOICES)
        best, order = (best + self.luck[:, left - 1].flatten(0, 3)[places]).sort(descending=True, stable=True)
        best, words = spread(best), spread(words.gather(-1, order))

        masked_before = masked.cumsum(dim=-1) - masked.long()
        # A stop goes last, because it ends the sentence for good.
        sureness = best[..., 0] - masked_before * (_LEAN + 100 * self.is_stop[words[..., 0]])
        ranks = sureness.masked_fill(~masked, -torch.inf).argsort(descending=True, stable=True).argsort()
        count = due if left == 1 else due.minimum((words_to_come - 1).round().clamp(min=1))
        self._commit(masked & (ranks < count), masked & (ranks == 0), best, words)
        return False

    def _commit(self, commit: Tensor, surest: Tensor, best: Tensor, words: Tensor) -> None:
        """Drafts branch on the words of their `surest` slot; the others that they `commit` take their likeliest."""
        branches = surest[..., None]
        tokens = torch.where(commit[..., None], torch.where(branches, words, words[..., :1]), self.drafts[..., None])
        stopped = self.is_stop[tokens].long()
        tokens = tokens.masked_fill(stopped.cumsum(dim=-2) > stopped, PAD)
        counted = commit[..., None] & (tokens != PAD)
        gains = torch.where(counted, torch.where(branches, best, best[..., :1]) + _WORD_BONUS, 0).sum(dim=-2)
        gains[..., 1:].masked_fill_(~surest.any(dim=-1, keepdim=True), _LOST)  # a finished draft goes on once

        # From [windows * beams, panels, ..., CHOICES] to [windows, panels, beams * CHOICES, ...].
        scores = (self.scores[..., None] + gains.unflatten(0, (-1, self.beams))).transpose(1, 2).flatten(2)
        candidates = tokens.unflatten(0, (-1, self.beams)).permute(0, 2, 1, 4, 3).flatten(2, 3)
        chosen = echoes.choose(candidates, scores, self.earlier, self.fixed, self.beams)
        self.scores = scores.gather(2, chosen).transpose(1, 2)
        self.drafts = candidates.take_along_dim(chosen[..., None], dim=2).transpose(1, 2).flatten(0, 1)
        if self.beams > 1:
            self._give_up_hopeless()
            first = self.beams * torch.arange(len(chosen), device=chosen.device)[:, None, None]
            self.predictor.follow((first + chosen // CHOICES).transpose(1, 2).flatten(0, 1))

    def _give_up_hopeless(self) -> None:
        """A draft that trails a finished leader takes no more steps."""
        drafts = self.drafts.unflatten(0, (-1, self.beams))
        finished = (drafts != MASK).all(dim=-1)
        hopeless = finished[:, :1] & ~finished & (self.scores < self.scores[:, :1] - _WORD_BONUS)
        self.scores = self.scores.masked_fill(hopeless, _LOST)
        self.drafts = drafts.masked_fill(hopeless[..., None], PAD).flatten(0, 1)

    def _penalised(self, log_odds: Tensor, places: Tensor, *, may_pad: bool) -> Tensor:
        """Less the costs of repeating a word, and of ending a sentence in the wrong place."""
        tokens = self.drafts
        slots = tokens.shape[-1]
        uses = log_odds.new_zeros(*tokens.shape[:2], log_odds.shape[-1])
        # A picture's tags often hold both, which would give "a cat and some cats".
        uses = uses.scatter_add_(-1, self.singulars[tokens], self.penalised[tokens].float())[..., self.singulars]
        elsewhere = (uses.sum(dim=1, keepdim=True) - uses).clamp_(max=_MOST_USES)
        cost = (_REPEAT_COST * uses + self.diversity * elsewhere).masked_fill_(self.forbidden, -_LOST)
        if not may_pad:
            cost[..., PAD] = -_LOST
        known = (tokens != MASK) & (tokens != PAD)
        cannot_end = known.flip(-1).cumsum(dim=-1).flip(-1) > 0
        cannot_end |= functional.pad(self.dangles[tokens[..., :-1]], (1, 0), value=True)
        must_end = places % slots == slots - 1
        broken = torch.where(self.ends, cannot_end.flatten()[places, None], must_end[:, None])
        return (log_odds - cost.flatten(0, 1)[places // slots]).sub_(broken.float(), alpha=_BROKEN_COST)


def _earlier_tokens(windows: Sequence[Window], vocabulary: Vocabulary, slots: int) -> Tensor:
    """[windows, sentences, slots], with pads before those of a window that has fewer."""
    tokens = torch.full((len(windows), max(len(window.earlier) for window in windows), slots), PAD)
    for rows, window in zip(tokens, windows, strict=True):
        for row, text in enumerate(window.earlier, start=len(rows) - len(window.earlier)):
            ids = vocabulary.sentences(text, slots)[0]
            rows[row, : len(ids)] = torch.tensor(ids)
    return tokens
