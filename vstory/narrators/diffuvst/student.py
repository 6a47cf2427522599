"""The distilled DiffuVST: its denoiser reads the adapter's tags alone, so it can learn from stories told from tags."""

from dataclasses import replace
from functools import reduce
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn import functional

from vstory.decoding.text import STOPS
from vstory.decoding.vocabulary import MASK, PAD, UNKNOWN
from vstory.narrators.diffuvst.absorbing import AbsorbingDiffuVST
from vstory.narrators.diffuvst.adapter import TAGS
from vstory.narrators.diffuvst.network import Shape
from vstory.narrators.diffuvst.remembering import Remembering
from vstory.narrators.diffuvst.sight import Sight
from vstory.narrators.diffuvst.trajectories import GIVEN, draw_steps, packed, visible
from vstory.narrators.diffuvst.unmasking import Predictor
from vstory.narrators.lessons import Batch, Material, Stage
from vstory.narrators.protocol import Narrator, Share

_SUREST = 3.0  # log-odds; adapters differ beyond this, and the stories do not
_COPY_PULL = 5.0  # about what a tag at even odds gains over its prior


class StudentShape(Shape):
    dropout: Share = 0.0


class Student(AbsorbingDiffuVST):
    settings_type = StudentShape
    reads_pooled_feature = False
    lookahead = 1
    defaults: ClassVar = AbsorbingDiffuVST.defaults | {"beams": 3}

    def look(self, features: Tensor, evidence: Tensor, roles: Tensor) -> Sight:
        return self._read(*self.adapter.tags(evidence), roles)

    def look_in_training(self, batch: Batch) -> Sight:
        return self._read(*self.adapter.tags_of(batch, self.vocabulary), batch.roles)

    def _read(self, odds: Tensor, tags: Tensor, roles: Tensor) -> Sight:
        odds = odds.clamp(-_SUREST, _SUREST)
        return replace(self.sight(self.named(odds, tags), odds + _COPY_PULL, roles), tags=tags)

    def loss(self, batch: Batch) -> Tensor:
        tokens = batch.tokens(self.vocabulary, self.settings.sentence_tokens)
        sight = self.look_in_training(batch)
        steps = draw_steps(*tokens.shape).to(tokens.device)
        # Once its sentence is whole, a pad is no longer asked for.
        finished = steps.masked_fill(tokens == PAD, GIVEN).amax(dim=-1, keepdim=True)
        scored = ((tokens != UNKNOWN) & (steps <= finished)).flatten(1)
        is_word = torch.cat([self.is_word(tokens).flatten(1), torch.zeros_like(scored)], dim=1)
        rows = packed(torch.cat([is_word[:, : scored.shape[1]], scored], dim=1))
        both = torch.cat([self.embed(one, sight.roles) for one in (tokens, torch.full_like(tokens, MASK))], dim=1)
        slots = rows % scored.shape[1]
        everything = torch.arange(rows.shape[1], device=rows.device).expand_as(rows)
        seen = visible(steps.flatten(1).gather(1, slots), is_word.gather(1, rows), everything)
        window, row = ((rows != slots) & scored.gather(1, slots)).nonzero().T
        hidden = self.denoiser(
            both.take_along_dim(rows[..., None], dim=1),
            sight.bias_for(slots, seen, slots),
            sight.memory,
            window * rows.shape[1] + row,
        )
        wanted = window * scored.shape[1] + slots[window, row]
        return functional.cross_entropy(self.logits(hidden, sight, wanted), tokens.flatten()[wanted])

    def is_word(self, tokens: Tensor) -> Tensor:
        """Known, and worth attending to: a stop or a pad comes only when its sentence is whole."""
        return reduce(torch.logical_and, (tokens != blank for blank in (PAD, MASK, *self.vocabulary.ids(STOPS))))

    def predictor(self, sight: Sight, given: Tensor) -> Predictor:
        return Remembering(self, sight, given)

    @classmethod
    @torch.no_grad()
    def following(cls, parent: Narrator, settings: Any, material: Material) -> Self:
        """It takes the parent's adapter and, where they are as wide, as many of its layers and slots as fit."""
        student = cls(settings, parent.vocabulary.extended(material.texts, settings.least_uses), material.feature_width)
        student.take(parent, "centre", "adapter.")
        student.initialise_denoiser()
        if isinstance(parent, AbsorbingDiffuVST) and parent.settings.width == settings.width:
            student.take(parent, "")
            first = parent.picture_slots - TAGS
            count = min(len(student.slots), len(parent.slots) - first)
            student.slots[:count] = parent.slots[first : first + count]
            ours, theirs = (
                n.denoiser.positions.weight.unflatten(0, (cls.window_panels, -1)) for n in (student, parent)
            )
            ours[:, :count] = theirs[:, first : first + count]
        student.adapter.is_concept &= torch.tensor(student.vocabulary.penalised)
        return student

    def stages(self, material: Material) -> list[Stage]:
        pretrained = self.settings.width == Shape().width
        denoising = Stage(
            "denoiser",
            self.loss,
            self.denoiser_parameters(embeddings=0.3 if pretrained else 1.0),
            learning_rate=3e-4 if pretrained else 1.5e-3,
            epochs=12,
            batch_panels=96,
            weight_decay=0.05,
            keeps_best=False,
            tagged=True,
        )
        seeing = replace(self.adapter.stage(self.vocabulary, material), epochs=3, batch_panels=512, time_share=0.02)
        return [seeing, denoising]
