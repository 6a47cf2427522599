"""GLAC Net (Kim and others): glocal vectors from a BiLSTM, and an LSTM whose state cascades between sentences."""

from typing import Annotated, ClassVar

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence

from vstory.decoding.beam import START, Decoder, count_words
from vstory.decoding.vocabulary import Vocabulary
from vstory.narrators import protocol
from vstory.narrators.autoregressive import IGNORED, Autoregressive, Begin, PanelNorm, word_loss
from vstory.narrators.lessons import Batch, Material, Stage
from vstory.narrators.protocol import Count, Share, Size

State = tuple[Tensor, Tensor]


class Settings(protocol.Settings):
    width: Size = 384
    word_width: Size = 256
    dropout: Share = 0.2
    count_penalty: Annotated[float, Meta(ge=0)] = 5.0
    least_uses: Count = 3


class GlacNet(Autoregressive):
    settings_type = Settings
    sizes: ClassVar = {"small": {}, "paper": {"width": 1024, "dropout": 0.5, "least_uses": 10}}

    def __init__(self, settings: Settings, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(settings, vocabulary, feature_width)
        width, dropout = settings.width, settings.dropout
        self.local = nn.Sequential(nn.Linear(feature_width, width), PanelNorm(width))
        self.roles = nn.Embedding(4, width)
        self.context = nn.LSTM(width, width // 2, 2, batch_first=True, dropout=dropout, bidirectional=True)
        self.glocal = nn.Sequential(
            nn.Linear(width + width // 2 * 2, 2 * width),
            nn.Dropout(dropout),
            PanelNorm(2 * width),
            nn.Linear(2 * width, width),
            nn.ReLU(),
        )
        self.words = nn.Embedding(len(vocabulary), settings.word_width)
        self.decoder = nn.LSTM(settings.word_width + width, width, 2, batch_first=True, dropout=dropout)
        # Without a way round the LSTM, the decoder learns to lean on the story so far and ignores the picture.
        self.shortcut = nn.Linear(width, width)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Dropout(dropout), nn.Linear(width, len(vocabulary)))
        nn.init.normal_(self.shortcut.weight, std=0.2 / width**0.5)
        # At PyTorch's default scale the picture barely reaches the top of two LSTM layers.
        for name, weight in self.decoder.named_parameters():
            if name.startswith("weight_ih"):
                nn.init.normal_(weight, std=(3 if name.endswith("1") else 1) / weight.shape[1] ** 0.5)

    def encode(self, features: Tensor, roles: Tensor) -> Tensor:
        local = self.local(features.to(self.roles.weight.dtype))
        return self.glocal(torch.cat([local, self.context(local + self.roles(roles))[0]], dim=-1))

    def loss(self, batch: Batch) -> Tensor:
        inputs, targets = self.teacher_forcing(batch)
        glocal = self.encode(batch.features, batch.roles)
        # A window's sentences are laid end to end, so one pass carries the state from each to the next.
        padding = (targets == IGNORED).flatten(1)
        order = padding.long().argsort(dim=1, stable=True)[:, : int((~padding).sum(dim=1).max())]
        pictures = glocal.gather(1, (order // inputs.shape[2])[..., None].expand(-1, -1, glocal.shape[2]))
        hidden, _ = self.decoder(torch.cat([self.words(inputs.flatten(1).gather(1, order)), pictures], dim=-1))
        return word_loss(self.head, hidden + self.shortcut(pictures), targets.flatten(1).gather(1, order))

    def reader(self, features: Tensor, roles: Tensor) -> Begin:
        glocal = self.encode(features, roles)
        states: list[State | None] = [None]  # at the start of each sentence

        def begin(written: list[list[list[int]]]) -> Decoder:
            for panel in range(len(states) - 1, len(written)):
                states.append(self._read_sentences(written[panel], glocal[:, panel], states[-1]))
            so_far = [[token for sentences in written for token in sentences[row]] for row in range(len(glocal))]
            uses = count_words(so_far, len(self.vocabulary)).to(glocal.device)
            return _Decoder(self, glocal[:, len(written)], states[-1], uses.float())

        return begin

    def _read_sentences(self, sentences: list[list[int]], glocal: Tensor, state: State | None) -> State:
        rows = [torch.tensor([START, *sentence], device=glocal.device) for sentence in sentences]
        words = self.words(pad_sequence(rows, batch_first=True))
        inputs = torch.cat([words, glocal[:, None].expand(-1, words.shape[1], -1)], dim=-1)
        lengths = [len(row) for row in rows]
        return self.decoder(pack_padded_sequence(inputs, lengths, batch_first=True, enforce_sorted=False), state)[1]

    def stages(self, material: Material) -> list[Stage]:
        groups = [(self.parameters(), 1.0)]
        return [Stage("narrator", self.loss, groups, 2e-3, epochs=8, batch_panels=256, weight_decay=0.05, patience=5)]


class _Decoder:
    def __init__(self, model: GlacNet, glocal: Tensor, state: State | None, uses: Tensor) -> None:
        self.model, self.glocal, self.state, self.uses = model, glocal, state, uses
        self.penalty = model.settings.count_penalty * torch.tensor(model.vocabulary.penalised, device=uses.device)

    def step(self, tokens: Tensor) -> Tensor:
        model = self.model
        hidden, self.state = model.decoder(torch.cat([model.words(tokens), self.glocal], dim=-1)[:, None], self.state)
        self.uses = self.uses.scatter_add(1, tokens[:, None], torch.ones_like(self.uses[:, :1]))
        # The count penalty: p / (1 + 5 x uses in the story so far), renormalised.
        return (
            model.head(hidden[:, 0] + model.shortcut(self.glocal)).float() - (self.penalty * self.uses).log1p()
        ).log_softmax(dim=-1)

    def select(self, rows: Tensor) -> None:
        self.glocal, self.uses = self.glocal[rows], self.uses[rows]
        self.state = self.state and (self.state[0][:, rows], self.state[1][:, rows])
