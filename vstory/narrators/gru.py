"""The diverse-beam paper's model: a BiGRU over the pictures, and a GRU that is fed its picture at every word."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from vstory.decoding.vocabulary import Vocabulary
from vstory.narrators import protocol
from vstory.narrators.autoregressive import Autoregressive, Begin, PanelNorm, word_loss
from vstory.narrators.lessons import Batch, Material, Stage
from vstory.narrators.protocol import Count, Share, Size


class Settings(protocol.Settings):
    width: Size = 512
    picture_width: Size = 256
    word_width: Size = 256
    dropout: Share = 0.15
    scheduled_sampling: Share = 0.1  # of words that are the model's own guesses, by the end of training
    least_uses: Count = 4


class Gru(Autoregressive):
    settings_type = Settings
    sizes: ClassVar = {"paper": {}}

    def __init__(self, settings: Settings, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(settings, vocabulary, feature_width)
        narrow = settings.picture_width
        self.local = nn.Sequential(nn.Linear(feature_width, narrow), PanelNorm(narrow))
        self.roles = nn.Embedding(4, narrow)
        self.context = nn.GRU(narrow, narrow, batch_first=True, bidirectional=True)
        self.merge = nn.Linear(2 * narrow, narrow)
        self.norm = PanelNorm(narrow)
        self.words = nn.Embedding(len(vocabulary), settings.word_width)
        self.cell = nn.GRUCell(settings.word_width + narrow, settings.width)
        self.head = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(settings.width, len(vocabulary)))

    def encode(self, features: Tensor, roles: Tensor) -> Tensor:
        local = self.local(features.to(self.roles.weight.dtype))
        return self.norm(local + self.merge(self.context(local + self.roles(roles))[0]))

    def loss(self, batch: Batch) -> Tensor:
        inputs, targets = (tokens.flatten(0, 1) for tokens in self.teacher_forcing(batch))
        decoder = _Decoder(self, self.encode(batch.features, batch.roles).flatten(0, 1))
        guessing = self.settings.scheduled_sampling * batch.progress * self.training
        hidden: list[Tensor] = []
        for tokens in inputs.T:
            if hidden and guessing:
                own = torch.rand(len(tokens), device=tokens.device) < guessing
                with torch.no_grad():
                    tokens = tokens.masked_scatter(own, self.head(hidden[-1][own]).argmax(dim=-1))
            hidden.append(decoder.read(tokens))
        return word_loss(self.head, torch.stack(hidden, dim=1), targets)

    def reader(self, features: Tensor, roles: Tensor) -> Begin:
        pictures = self.encode(features, roles)
        return lambda written: _Decoder(self, pictures[:, len(written)])

    def stages(self, material: Material) -> list[Stage]:
        groups = [(self.parameters(), 1.0)]
        return [Stage("narrator", self.loss, groups, 2e-3, epochs=10, batch_panels=256, weight_decay=0.05, patience=5)]


class _Decoder:
    def __init__(self, model: Gru, pictures: Tensor) -> None:
        self.model, self.pictures = model, pictures
        self.state = pictures.new_zeros(len(pictures), model.settings.width)

    def read(self, tokens: Tensor) -> Tensor:
        self.state = self.model.cell(torch.cat([self.model.words(tokens), self.pictures], dim=-1), self.state)
        return self.state

    def step(self, tokens: Tensor) -> Tensor:
        return self.model.head(self.read(tokens)).float().log_softmax(dim=-1)

    def select(self, rows: Tensor) -> None:
        self.pictures, self.state = self.pictures[rows], self.state[rows]
