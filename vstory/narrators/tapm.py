"""TAPM (Yu and others): GPT-2 behind a visual prefix, which is first adapted by a sequential coherence loss."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from vstory.decoding.text import FREE_TO_REPEAT
from vstory.decoding.vocabulary import Vocabulary
from vstory.narrators import protocol
from vstory.narrators.autoregressive import IGNORED, Autoregressive, Begin, word_loss
from vstory.narrators.gpt2 import GPT2, Gpt2, Tokens
from vstory.narrators.lessons import Batch, Material, Stage
from vstory.narrators.protocol import Size

_NEIGHBOURS = (-2, -1, 1, 2)


class Settings(protocol.Settings):
    language_model: str = GPT2
    rank: Size = 16
    width: Size = 512  # inside the visual encoder


class Tapm(Autoregressive):
    settings_type = Settings
    takes_int8: ClassVar = False

    def __init__(self, settings: Settings, vocabulary: Vocabulary, feature_width: int) -> None:
        tokens = Tokens(vocabulary.words, vocabulary.spellings, source=settings.language_model)
        super().__init__(settings, tokens, feature_width)
        self.gpt2 = Gpt2(tokens, settings.rank)
        wide = self.gpt2.words.embedding_dim
        self.direct = nn.Linear(feature_width, wide)
        self.encoder = nn.Sequential(
            nn.Linear(feature_width, settings.width), nn.LeakyReLU(), nn.Linear(settings.width, 2 * wide)
        )
        self.surroundings = nn.Linear((1 + len(_NEIGHBOURS)) * feature_width, wide)
        self.roles = nn.Parameter(0.05 * torch.randn(4, wide))
        self.ahead = nn.Linear(wide, wide, bias=False)
        self.behind = nn.Linear(wide, wide, bias=False)

    def prefix(self, features: Tensor, roles: Tensor) -> Tensor:
        """[windows, panels, 3, width]: the story around a picture, then the picture twice over."""
        features = features.to(self.roles.dtype)
        panels = features.shape[1]
        padded = functional.pad(features, (0, 0, 2, 2))
        around = [features.mean(dim=1, keepdim=True).expand_as(features)]
        around += [padded[:, 2 + offset : 2 + offset + panels] for offset in _NEIGHBOURS]
        context = self.surroundings(torch.cat(around, dim=-1)) + functional.embedding(roles, self.roles)
        first, second = self.encoder(4 * features).chunk(2, dim=-1)
        return torch.stack([context, first, second + self.direct(features)], dim=2)

    def coherence_loss(self, batch: Batch) -> Tensor:
        """A picture should match GPT-2's state for its own panel and, through two maps, for those either side."""
        prefix = self.prefix(batch.features, batch.roles)
        with torch.no_grad():
            start = self.gpt2.words(self.teacher_forcing(batch)[0][..., :1])
            states = self.gpt2(torch.cat([prefix, start], dim=2).flatten(0, 1))[0][:, -1].float()
            texts = (states - states.mean(dim=0)).unflatten(0, prefix.shape[:2])
        pictures = prefix.mean(dim=2)
        return (
            _hinge(pictures, texts)
            + _hinge(self.ahead(pictures)[:, :-1], texts[:, 1:])
            + _hinge(self.behind(pictures)[:, 1:], texts[:, :-1])
        )

    def loss(self, batch: Batch) -> Tensor:
        inputs, targets = (tokens.flatten(0, 1) for tokens in self.teacher_forcing(batch))
        prefix = self.prefix(batch.features, batch.roles).flatten(0, 1)
        # The search ends a sentence at its stop, so the stop need not be read.
        lengths = (targets != IGNORED).sum(dim=1) - 1
        targets = targets.scatter(1, lengths[:, None], IGNORED)
        total = prefix.new_zeros((), dtype=torch.float32)
        for rows in lengths.argsort().chunk(2):  # short sentences apart from long ones, to spare padding
            longest = int(lengths[rows].max())
            hidden, _ = self.gpt2(torch.cat([prefix[rows], self.gpt2.words(inputs[rows, :longest])], dim=1))
            total = total + lengths[rows].sum() * word_loss(
                self.gpt2.logits, hidden[:, -longest:], targets[rows, :longest]
            )
        return total / lengths.sum()

    def reader(self, features: Tensor, roles: Tensor) -> Begin:
        prefix = self.prefix(features, roles)
        return lambda written: _Decoder(self.gpt2, prefix[:, len(written)])

    def stored(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if not name.startswith("gpt2.frozen.")}

    def prepare_to_write(self) -> None:
        self.gpt2.merge_changes()

    @classmethod
    def create(cls, settings: Any, material: Material) -> Self:
        narrator = cls(settings, Tokens.used_by(material.texts, settings.language_model), material.feature_width)
        if any(material.scenes):
            narrator._point_at_words(material)
        return narrator

    @torch.no_grad()
    def _point_at_words(self, material: Material) -> None:
        """Start the prefix near GPT-2's embeddings of the things pictured, by ridge regression over its words."""
        words = self.vocabulary.words
        rows = [
            row
            for row, word in enumerate(words)
            if word[0] == " " and word.islower() and word[1:] not in FREE_TO_REPEAT
        ]
        ideas = functional.normalize(material.encode([f"a picture of{words[row]}" for row in rows]), dim=-1)
        ideas = functional.normalize(ideas - ideas.mean(dim=0), dim=-1)
        embeddings = self.gpt2.words.weight[rows]
        gram = ideas.T @ ideas + 3 * torch.eye(ideas.shape[1])
        self.direct.weight.copy_(3 * torch.linalg.solve(gram, ideas.T @ (embeddings - embeddings.mean(dim=0))).T)
        self.direct.bias.copy_(embeddings.mean(dim=0))

    def stages(self, material: Material) -> list[Stage]:
        visual = [self.roles, *self.direct.parameters(), *self.encoder.parameters(), *self.surroundings.parameters()]
        maps = [self.ahead.weight, self.behind.weight]
        language = [self.gpt2.word_bias, *self.gpt2.changes.parameters()]
        return [
            Stage("adaptation", self.coherence_loss, [(visual, 1.0), (maps, 1.0)], 5e-5, 3, 128, time_share=0.015),
            Stage(
                "fine-tune", self.loss, [(visual, 1.0), (language, 1.0)], 1e-3, 10, 64, weight_decay=0.01, patience=5
            ),
        ]


def _hinge(pictures: Tensor, texts: Tensor) -> Tensor:
    """Each picture against the other texts of its story, and each text against the other pictures."""
    scores = functional.normalize(pictures.float(), dim=-1) @ functional.normalize(texts, dim=-1).mT
    right = scores.diagonal(dim1=1, dim2=2)
    wrong = ~torch.eye(scores.shape[1], dtype=torch.bool, device=scores.device)
    margins = (1 + scores - right[:, :, None]).relu() + (1 + scores - right[:, None]).relu()
    return (margins * wrong).sum() / (len(scores) * wrong.sum()).clamp(min=1)


class _Decoder:
    def __init__(self, gpt2: Gpt2, prefix: Tensor) -> None:
        self.gpt2, self.prefix = gpt2, prefix
        self.past: Any = None

    def step(self, tokens: Tensor) -> Tensor:
        embeddings = self.gpt2.words(tokens)[:, None]
        if self.past is None:
            embeddings = torch.cat([self.prefix, embeddings], dim=1)
        hidden, self.past = self.gpt2(embeddings, self.past, remember=True)
        return self.gpt2.logits(hidden[:, -1]).log_softmax(dim=-1)

    def select(self, rows: Tensor) -> None:
        self.past.reorder_cache(rows)
