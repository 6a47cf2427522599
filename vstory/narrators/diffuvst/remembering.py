"""The student's predictor. It keeps each word's keys and values, so a step reads only what is new."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from vstory.decoding.vocabulary import MASK
from vstory.narrators.diffuvst.network import KeysAndValues
from vstory.narrators.diffuvst.sight import Sight
from vstory.narrators.diffuvst.trajectories import GIVEN, packed, visible

if TYPE_CHECKING:
    from vstory.narrators.diffuvst.student import Student


class Remembering:
    def __init__(self, student: Student, sight: Sight, given: Tensor) -> None:
        self.student, self.sight = student, sight
        in_order = GIVEN + torch.arange(given.shape[2], device=given.device)
        self.steps = torch.where(given == MASK, 0, in_order).flatten(1)
        self.known = given.flatten(1) != MASK
        self.read = torch.zeros_like(self.known)
        self.step = 0
        self.memory: list[KeysAndValues] = []  # unused on a GPU, where fixed shapes are worth more

    def predict(self, tokens: Tensor, wanted: Tensor | None) -> Tensor:
        student, sight = self.student, self.sight
        self.step += 1
        is_word = student.is_word(tokens).flatten(1)
        # A new word belongs to the step before this one, where it was chosen.
        self.steps = torch.where(self.known, self.steps, self.step - is_word.long())
        self.known = tokens.flatten(1) != MASK
        if wanted is None:
            rows = torch.arange(is_word.shape[1], device=tokens.device).expand_as(is_word)
            bias = sight.bias_for(rows, visible(self.steps, is_word, rows))
            return student.predict(tokens, replace(sight, bias=bias), None)
        if not self.memory:
            room = (0, 0, 0, is_word.shape[1])
            self.memory = [(functional.pad(keys, room), functional.pad(values, room)) for keys, values in sight.memory]
        asked = torch.zeros_like(is_word).flatten().index_fill_(0, wanted, True).view_as(is_word)
        rows = packed(asked | (is_word & ~self.read))
        self.read = is_word
        hidden = student.denoiser(
            student.embed(tokens, sight.roles).take_along_dim(rows[..., None], dim=1),
            sight.bias_for(rows, visible(self.steps, is_word, rows)),
            self.memory,
            asked.gather(1, rows).flatten().nonzero()[:, 0],
            places=rows + sight.picture_tokens,
        )
        return student.logits(hidden, sight, wanted)

    def follow(self, parents: Tensor) -> None:
        index = parents.repeat_interleave(self.steps.shape[1] // parents.shape[1], dim=1)
        self.steps, self.known, self.read = (state.gather(0, index) for state in (self.steps, self.known, self.read))
        if not self.memory:
            return
        moved = (index != torch.arange(len(index))[:, None]) & self.read
        drafts, slots = moved.nonzero().T
        sources, places = index[drafts, slots], slots + self.sight.picture_tokens
        for part in (part for pair in self.memory for part in pair):
            part[drafts, :, places] = part[sources, :, places]
