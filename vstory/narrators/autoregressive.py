"""What the word-by-word narrators share: teacher forcing, and telling a story by diverse beam search."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from vstory.decoding.beam import END, START, Decoder, Search, hamming
from vstory.decoding.text import STOPS
from vstory.decoding.vocabulary import UNKNOWN
from vstory.narrators.lessons import Batch
from vstory.narrators.protocol import CHOICES, Narrator, Watcher, Window, draw_luck, marked, roles_of
from vstory.options import Options

SENTENCE_TOKENS = 24
IGNORED = -100  # a target that cross-entropy passes over

Begin = Callable[[list[list[list[int]]]], Decoder]


class Autoregressive(Narrator):
    defaults: ClassVar = {"beams": 3, "temperature": 0.6, "diversity": 2.0}

    def reader(self, features: Tensor, roles: Tensor) -> Begin:
        """Read the pictures, and return what makes each next panel's decoder from the sentences so far."""
        raise NotImplementedError

    def write(self, windows: Sequence[Window], options: Options, watch: Watcher | None = None) -> list[list[str]]:
        vocabulary, device = self.vocabulary, self.centre.device
        by_panel = list(zip(*(window.cues for window in windows), strict=True))
        given = [
            [vocabulary.view(cue.text, SENTENCE_TOKENS, whole=cue.whole) + [END] * cue.whole for cue in cues]
            for cues in by_panel
        ]
        stops = marked([vocabulary.index[stop] for stop in STOPS], vocabulary).to(device)
        begin = self.reader(self.centred(windows), roles_of(windows).to(device))

        search = Search(options.beams or 1, SENTENCE_TOKENS + 1)
        luck = draw_luck(windows, (len(by_panel), search.max_length, search.beams), options).to(device)

        def begin_sentence(written: list[list[list[int]]]) -> Decoder:
            if watch:
                watch([vocabulary.spell(sentences[0]) for sentences in written])
            decoder = _EndsAtStop(begin(written), stops)
            return _Drawn(decoder, luck[:, len(written)]) if any(w.seed is not None for w in windows) else decoder

        written = search.story(
            begin_sentence,
            given,
            options.penalty or hamming(options.diversity or 0.0),
            torch.tensor(vocabulary.penalised, device=device),
            marked([START, UNKNOWN, *vocabulary.forms(options.avoid)], vocabulary).to(device),
        )
        told = [
            [
                cue.text if cue.whole else vocabulary.spell(ids[len(opening) :], cue.text)
                for ids, opening, cue in zip(*panel, strict=True)
            ]
            for panel in zip(written, given, by_panel, strict=True)
        ]
        return [list(story) for story in zip(*told, strict=True)]

    def teacher_forcing(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What the decoder reads, and what it should answer, each [windows, panels, longest sentence + 1]."""
        tokens = batch.tokens(self.vocabulary, SENTENCE_TOKENS)
        tokens = tokens[..., : int((tokens != END).sum(dim=-1).max())]
        inputs = functional.pad(tokens, (1, 0), value=START)
        return inputs, functional.pad(tokens, (0, 1), value=END).masked_fill(inputs == END, IGNORED)


def word_loss(head: Callable[[Tensor], Tensor], hidden: Tensor, targets: Tensor) -> Tensor:
    scored = targets != IGNORED
    return functional.cross_entropy(head(hidden[scored]).float(), targets[scored])


class PanelNorm(nn.BatchNorm1d):
    """Batch norm over every panel of every window."""

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        if len(rows) == 1:  # one panel has no spread of its own
            return functional.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias).view_as(x)
        return super().forward(rows).view_as(x)


class _EndsAtStop:
    """A sentence ends after its stop, and nowhere else; it does not begin with one."""

    def __init__(self, decoder: Decoder, stops: Tensor) -> None:
        self.decoder = decoder
        self.stops = stops
        self.is_end = torch.arange(len(stops), device=stops.device) == END

    def step(self, tokens: Tensor) -> Tensor:
        barred = (self.stops[tokens, None] != self.is_end) | ((tokens == START)[:, None] & self.stops)
        return self.decoder.step(tokens).masked_fill(barred, -torch.inf)

    def select(self, rows: Tensor) -> None:
        self.decoder.select(rows)


class _Drawn:
    """Gumbel noise on each beam's likeliest few words, which turns the search into a draw."""

    def __init__(self, decoder: Decoder, luck: Tensor) -> None:
        self.decoder = decoder
        self.luck = iter(luck.unbind(1))  # [stories, beams, choices] for each step

    def step(self, tokens: Tensor) -> Tensor:
        scores, luck = self.decoder.step(tokens), next(self.luck)
        best, words = scores.topk(CHOICES)
        return scores.scatter(-1, words, best + luck[:, : len(tokens) // len(luck)].flatten(0, 1))

    def select(self, rows: Tensor) -> None:
        self.decoder.select(rows)
