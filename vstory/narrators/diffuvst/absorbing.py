"""DiffuVST with absorbing noise: a word is known or masked, and the adapter's tags stand beside the picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from vstory.decoding.text import lower_words
from vstory.decoding.vocabulary import Vocabulary
from vstory.errors import VstoryError
from vstory.narrators.diffuvst.adapter import TAGS, Adapter
from vstory.narrators.diffuvst.graphs import Replayed
from vstory.narrators.diffuvst.masking import mask_for_training
from vstory.narrators.diffuvst.network import Denoiser, Shape
from vstory.narrators.diffuvst.sampler import DiffuVST, Draft
from vstory.narrators.diffuvst.sight import Sight
from vstory.narrators.diffuvst.unmasking import Predictor, Unmasking
from vstory.narrators.lessons import Batch, Material, Stage
from vstory.narrators.protocol import Window, marked, roles_of
from vstory.options import Options

_SLOPES = (4, 4, 4, 2, 2, 2, 1, 1, 0.5, 0.25, 0, 0)  # how fast each head's attention fades between panels
_CERTAIN = 5.0  # log-odds of a thing that the user says is there


@dataclass(frozen=True)
class _Rereading:
    """A predictor that reads every slot again at every step."""

    narrator: "AbsorbingDiffuVST"
    sight: Sight

    def predict(self, tokens: Tensor, wanted: Tensor | None) -> Tensor:
        return self.narrator.predict(tokens, self.sight, wanted)

    def follow(self, parents: Tensor) -> None:
        pass


class AbsorbingDiffuVST(DiffuVST):
    settings_type = Shape
    defaults: ClassVar = {"steps": 16, "temperature": 0.6, "diversity": 0.5}
    reads_pooled_feature: ClassVar = True
    lookahead: ClassVar = 64  # masks that compete to go next, beyond the leftmost ones that are due

    def __init__(self, settings: Shape, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(settings, vocabulary, feature_width)
        self.picture_slots = self.reads_pooled_feature + TAGS
        slots = self.picture_slots + settings.sentence_tokens
        self.adapter = Adapter(feature_width, len(vocabulary))
        if self.reads_pooled_feature:
            self.adapter.project = nn.Linear(feature_width, settings.width)
        self.denoiser = Denoiser(settings, len(vocabulary), slots, self.window_panels)
        self.slots = nn.Parameter(0.02 * torch.randn(slots, settings.width))
        self.roles = nn.Parameter(torch.zeros(4, settings.width))
        self.confidence = nn.Parameter(0.02 * torch.randn(settings.width))
        self.word_bias = nn.Parameter(torch.zeros(len(vocabulary)))
        self.gate = nn.Linear(settings.width, 1)
        self.head: nn.Module | None = None
        self._replayed = Replayed(self._hidden)

    def look(self, features: Tensor, evidence: Tensor, roles: Tensor) -> Sight:
        pooled = self.adapter.project(features.to(self.slots.dtype))[:, :, None]
        return self.sight(torch.cat([pooled, self.named(*self.adapter.tags(evidence))], dim=2), evidence, roles)

    def look_in_training(self, batch: Batch) -> Sight:
        shown = batch.features
        if self.training:  # so that the tags alone are enough
            shown = shown * (torch.rand(len(shown), 1, 1, device=shown.device) > 0.08)
        return self.look(shown, self.adapter(batch.features), batch.roles)

    def named(self, odds: Tensor, tags: Tensor) -> Tensor:
        return self.denoiser.words(tags) + ((odds + 2) / 2).to(self.slots.dtype)[..., None] * self.confidence

    def sight(self, tokens: Tensor, evidence: Tensor, roles: Tensor) -> Sight:
        role_vectors = functional.embedding(roles, self.roles)[:, :, None]
        panels = torch.arange(roles.shape[1], device=roles.device)
        of_pictures = panels.repeat_interleave(tokens.shape[2])
        of_words = panels.repeat_interleave(self.settings.sentence_tokens)
        x = self.denoiser.place(tokens + self.slots[: tokens.shape[2]] + role_vectors)
        memory = self.denoiser.remember(x, self._fade(of_pictures, of_pictures))
        return Sight(evidence, role_vectors, self._fade(of_words, torch.cat([of_pictures, of_words])), memory)

    def predict(self, tokens: Tensor, sight: Sight, wanted: Tensor | None) -> Tensor:
        """Logits, [slots, words], for the `wanted` places in the flattened tokens, or for them all."""
        memory = [part for pair in sight.memory for part in pair]
        if wanted is None:
            return self.logits(self._replayed(tokens, sight.roles, sight.bias, *memory), sight, None)
        return self.logits(self._hidden(tokens, sight.roles, sight.bias, *memory, wanted=wanted), sight, wanted)

    def predictor(self, sight: Sight, given: Tensor) -> Predictor:
        return _Rereading(self, sight)

    def embed(self, tokens: Tensor, roles: Tensor) -> Tensor:
        first = self.picture_slots
        return self.denoiser.place(self.denoiser.words(tokens) + self.slots[first:] + roles, first)

    def logits(self, hidden: Tensor, sight: Sight, places: Tensor | None) -> Tensor:
        places = torch.arange(len(hidden), device=hidden.device) if places is None else places
        panels = places // self.settings.sentence_tokens
        logits = (
            self.head(hidden) if self.head else functional.linear(hidden, self.denoiser.words.weight, self.word_bias)
        )
        pull = self.gate(hidden).float() * sight.evidence.flatten(0, 1)[panels]
        if sight.tags is None:
            return logits.float() + pull
        return logits.float().scatter_add_(1, sight.tags.flatten(0, 1)[panels], pull)

    def _hidden(
        self, tokens: Tensor, roles: Tensor, bias: Tensor, *memory: Tensor, wanted: Tensor | None = None
    ) -> Tensor:
        return self.denoiser(self.embed(tokens, roles), bias, list(zip(memory[::2], memory[1::2], strict=True)), wanted)

    def _fade(self, query_panels: Tensor, key_panels: Tensor) -> Tensor:
        spread = torch.linspace(0, len(_SLOPES) - 1, self.settings.heads).round().long()
        slopes = torch.tensor(_SLOPES)[spread].to(query_panels.device)
        distance = (query_panels[:, None] - key_panels).abs().sqrt()
        return (-slopes[None, :, None, None] * distance).to(self.slots.dtype)

    def prepare_to_write(self) -> None:
        # As a layer of its own, the tied output head takes the precision of the others.
        self.head = nn.Linear(self.settings.width, len(self.vocabulary))
        self.head.weight, self.head.bias = self.denoiser.words.weight, self.word_bias

    def draft(self, windows: Sequence[Window], given: Tensor, options: Options) -> Draft:
        roles = roles_of(windows)
        evidence = self._corrected_evidence(windows, options)
        sight = self.look(self.centred(windows), evidence, roles.to(given.device))
        beams = options.beams or 1
        predictor = self.predictor(sight.repeated(beams), given.repeat_interleave(beams, dim=0))
        return Unmasking(predictor, given, windows, self.vocabulary, options, self.lookahead)

    def sees(self, window: Window, options: Options) -> list[dict[str, float]]:
        return self.adapter.named(self._corrected_evidence([window], options)[0], self.vocabulary)

    def _corrected_evidence(self, windows: Sequence[Window], options: Options) -> Tensor:
        # A window at a time, since rounding in a matrix product depends on its size.
        evidence = torch.stack([self.adapter(features) for features in self.centred(windows)])
        if options.avoid:
            evidence[..., self.vocabulary.forms(options.avoid)] = -20.0
        for row, window in enumerate(windows):
            for panel, cue in enumerate(window.cues):
                if things := self._concepts(cue.see):
                    odds = evidence[row, panel] + self.adapter.prior
                    # What the user names outranks, and so displaces, what the adapter was surest of.
                    odds = odds.clamp(max=1.0)
                    odds[things] = _CERTAIN
                    evidence[row, panel] = odds - self.adapter.prior
        return evidence

    def _concepts(self, things: Sequence[str]) -> list[int]:
        for thing in things:
            if not lower_words(thing) or any(word not in self.vocabulary.index for word in lower_words(thing)):
                raise VstoryError(
                    f"The narrator does not know {thing!r}: try a plainer word, or fix the sentence with --keep."
                )
        return [
            number for number in self.vocabulary.ids(lower_words(" ".join(things))) if self.vocabulary.penalised[number]
        ]

    def loss(self, batch: Batch) -> Tensor:
        tokens = batch.tokens(self.vocabulary, self.settings.sentence_tokens)
        noisy, weights = mask_for_training(tokens)
        sight = self.look_in_training(batch)
        wanted = weights.flatten().nonzero()[:, 0]
        errors = functional.cross_entropy(
            self.predict(noisy, sight, wanted), tokens.flatten()[wanted], reduction="none"
        )
        return (errors * weights.flatten()[wanted]).sum() / weights.sum().clamp(min=1e-6)

    @classmethod
    def create(cls, settings: Any, material: Material) -> Self:
        vocabulary = Vocabulary.learn([*material.texts, *material.scenes], material.least_uses(settings.least_uses))
        narrator = cls(settings, vocabulary, material.feature_width)
        narrator.initialise_denoiser()
        narrator.adapter.initialise(vocabulary, material)
        return narrator

    def initialise_denoiser(self) -> None:
        from vstory.narrators.diffuvst import distilbert

        distilbert.initialise(self.denoiser, self.settings, self.vocabulary)
        nn.init.zeros_(self.gate.weight)
        nn.init.constant_(self.gate.bias, 0.5)

    def stages(self, material: Material) -> list[Stage]:
        pretrained = self.settings.width == Shape().width
        denoising = Stage(
            "denoiser",
            self.loss,
            self.denoiser_parameters(embeddings=0.3),
            learning_rate=3e-4 if pretrained else 1.5e-3,
            epochs=36,
            batch_panels=384 if pretrained else 128,
            weight_decay=0.05,
        )
        return [self.adapter.stage(self.vocabulary, material), denoising]

    def adapt(self, material: Material) -> list[Stage]:
        from vstory.narrators.diffuvst.new_words import learn_words

        names = learn_words(self, material.texts)
        # The adapter learns to see each name in its pictures, so that the name comes with them and not with others.
        recognising = Stage(
            "adapter",
            lambda batch: self.adapter.loss(batch, self.vocabulary, marked(names, self.vocabulary)),
            [([self.adapter.evidence], 1.0)],
            learning_rate=0.12,
            epochs=1,
            least_steps=120,
            batch_panels=256,
            time_share=0.15,
            keeps_best=False,
        )
        groups = self.denoiser_parameters(embeddings=20.0)
        tuning = Stage(
            "denoiser", self.loss, groups, 4e-5, epochs=2, batch_panels=32, least_steps=120, keeps_best=False
        )
        return [recognising, tuning] if names else [tuning]

    def denoiser_parameters(self, embeddings: float) -> list[tuple[list[Tensor], float]]:
        words = self.denoiser.words.weight
        apart = {words, *self.adapter.tagging_parameters()}
        return [([weight for weight in self.parameters() if weight not in apart], 1.0), ([words], embeddings)]
