"""DiffuVST as its paper gives it: Gaussian noise on frozen word embeddings, guided in training by the true text."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional

from vstory.decoding.vocabulary import MASK, PAD, UNKNOWN, Vocabulary
from vstory.errors import VstoryError
from vstory.narrators.diffuvst.network import Denoiser, Shape
from vstory.narrators.diffuvst.sampler import DiffuVST, Draft
from vstory.narrators.lessons import Batch, Material, Stage
from vstory.narrators.protocol import Count, Share, Window
from vstory.options import Options

TIMESTEPS = 1000
SUBSET = 30
FEATURE_SLOTS = 2  # the picture's, then the true sentence's

_SIGNAL = torch.cumprod(1 - torch.linspace(1e-4, 0.02, TIMESTEPS), dim=0)  # x_t's share of x_0's variance
_TRAINED = torch.linspace(TIMESTEPS / SUBSET, TIMESTEPS, SUBSET).round().long() - 1
_EXACT_LOGIT = 24.0  # of a word whose embedding is predicted exactly


class PaperSettings(Shape):
    sentence_tokens: Count = 32
    guidance: Annotated[float, Meta(ge=0, le=10)] = 0.3
    p_unguide: Share = 0.5
    adapters: bool = True


class GaussianDiffuVST(DiffuVST):
    settings_type = PaperSettings
    defaults: ClassVar = {"steps": 10}

    def __init__(self, settings: PaperSettings, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(settings, vocabulary, feature_width)
        slots = FEATURE_SLOTS + settings.sentence_tokens
        self.denoiser = Denoiser(settings, len(vocabulary), slots, self.window_panels)
        self.image_adapter = nn.Linear(feature_width, settings.width)
        self.text_adapter = nn.Linear(feature_width, settings.width)
        self.segments = nn.Parameter(0.02 * torch.randn(2, settings.width))
        self.rounding_weight = nn.Buffer(torch.ones(()))  # the paper's lambda

    def predict(self, noisy: Tensor, features: Tensor, text_features: Tensor | None = None) -> Tensor:
        """x_0 from x_t, both [windows, panels, slots, width]. Absent text features are zero and masked."""
        dtype = self.segments.dtype
        # Unit features are scaled to the variance of the words.
        pictures = self.image_adapter(features.to(dtype)) * features.shape[-1] ** 0.5
        texts = torch.zeros_like(pictures)
        if text_features is not None:
            texts = self.text_adapter(text_features) * features.shape[-1] ** 0.5
        given = torch.stack([pictures, texts], dim=2)
        # DistilBERT's embeddings, positions included, are about a twentieth of that size.
        tokens = torch.cat([0.05 * given + self.segments[1], 0.05 * noisy.to(dtype) + self.segments[0]], dim=2)
        bias = None
        if text_features is None:
            bias = tokens.new_zeros(1, 1, 1, *tokens.shape[1:3])
            bias[..., 1] = -torch.inf
            bias = bias.flatten(-2)
        return self.denoiser(self.denoiser.place(tokens), bias).view(tokens.shape)[:, :, FEATURE_SLOTS:].float()

    def logits(self, clean: Tensor) -> Tensor:
        words = self.denoiser.words.weight
        return functional.linear((clean * (_EXACT_LOGIT / words.shape[1])).to(words.dtype), words).float()

    def draft(self, windows: Sequence[Window], given: Tensor, options: Options) -> Draft:
        if (options.steps or 1) > SUBSET:
            raise VstoryError(f"The paper's sampler takes at most {SUBSET} steps.")
        return _Denoising(self, windows, given, options)

    def loss(self, batch: Batch) -> Tensor:
        tokens = batch.tokens(self.vocabulary, self.settings.sentence_tokens)
        clean = self.denoiser.words(tokens)
        distance = rounding = clean.new_zeros(())
        guided = torch.rand(len(tokens)) >= (self.settings.p_unguide if self.training else 1.0)
        for times in (_TRAINED[torch.randint(SUBSET, (len(tokens),))], torch.zeros(len(tokens), dtype=torch.long)):
            signal = _SIGNAL[times].to(clean.device).view(-1, 1, 1, 1)
            predicted = self._guided(_mix(clean, torch.randn_like(clean), signal), batch, guided.to(clean.device))
            distance = distance + functional.l1_loss(predicted, clean)
            rounding = rounding + functional.cross_entropy(self.logits(predicted).flatten(0, 2), tokens.flatten())
        if not self.training:  # lambda moves, so it would make checks incomparable
            return distance + rounding
        loss = distance + self.rounding_weight.clone() * rounding
        self.rounding_weight.copy_((distance / rounding.clamp(min=1e-4)).detach())
        return loss

    def _guided(self, noisy: Tensor, batch: Batch, guided: Tensor) -> Tensor:
        without = self.predict(noisy, batch.features)
        if batch.text_features is None or not guided.any():
            return without
        with_text = self.predict(noisy[guided], batch.features[guided], batch.text_features[guided])
        weight = self.settings.guidance
        return without.index_put((guided,), (1 + weight) * with_text - weight * without[guided])

    @classmethod
    def create(cls, settings: Any, material: Material) -> Self:
        from vstory.narrators.diffuvst import distilbert

        narrator = cls(settings, distilbert.word_pieces(material.texts), material.feature_width)
        distilbert.initialise(narrator.denoiser, settings, narrator.vocabulary)
        words = narrator.denoiser.words.weight.data
        words.copy_(functional.layer_norm(words - words.mean(dim=0), words.shape[1:]))  # the noise has variance 1
        narrator.denoiser.norm.reset_parameters()
        for adapter in (narrator.image_adapter, narrator.text_adapter):
            # Left untrained, an adapter hands the feature on as it is, or turned to fit another width.
            (nn.init.eye_ if adapter.in_features == adapter.out_features else nn.init.orthogonal_)(adapter.weight)
            nn.init.zeros_(adapter.bias)
        return narrator

    def stages(self, material: Material) -> list[Stage]:
        frozen = {self.denoiser.words.weight}
        if not self.settings.adapters:
            frozen |= {*self.image_adapter.parameters(), *self.text_adapter.parameters()}
        stage = Stage(
            "denoiser",
            self.loss,
            [([weight for weight in self.parameters() if weight not in frozen], 1.0)],
            learning_rate=1e-4 if self.settings.width == Shape().width else 1e-3,
            epochs=30,
            batch_panels=64,
            weight_decay=0.01,
            needs_text_features=self.settings.p_unguide < 1,
        )
        return [stage]


class _Denoising:
    """Predict x_0, then go to the next timestep along the noise that the prediction implies (DDIM)."""

    def __init__(self, model: GaussianDiffuVST, windows: Sequence[Window], given: Tensor, options: Options) -> None:
        self.model = model
        self.features = model.centred(windows)
        self.given = given
        self.forbidden = [MASK, UNKNOWN, *model.vocabulary.forms(options.avoid)]
        shape = (*given.shape[1:], model.settings.width)
        self.noisy = torch.stack([torch.randn(shape, generator=w.generator()) for w in windows]).to(given.device)
        self.clean = self.noisy
        steps = options.steps or 1
        self.signals = _SIGNAL[_TRAINED[(torch.arange(1, steps + 1) * SUBSET // steps) - 1]].to(given.device)

    @property
    def tokens(self) -> Tensor:
        logits = self.model.logits(self.clean)
        logits[..., self.forbidden] = -torch.inf
        logits[:, :, 0, PAD] = -torch.inf
        return torch.where(self.given == MASK, logits.argmax(dim=-1), self.given)

    def step(self, left: int) -> bool:
        predicted = self.model.predict(self.noisy, self.features)
        self.clean = torch.where((self.given == MASK)[..., None], predicted, self.model.denoiser.words(self.given))
        if left > 1:
            signal = self.signals[left - 1]
            noise = (self.noisy - signal.sqrt() * self.clean) / (1 - signal).sqrt()
            self.noisy = _mix(self.clean, noise, self.signals[left - 2])
        return False


def _mix(clean: Tensor, noise: Tensor, signal: Tensor) -> Tensor:
    return signal.sqrt() * clean + (1 - signal).sqrt() * noise
