"""The pictures of some windows, as the denoiser has read them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vstory.narrators.diffuvst.network import KeysAndValues


@dataclass(frozen=True)
class Sight:
    """All that the denoiser needs of the pictures; it is the same at every step."""

    evidence: Tensor  # [windows, panels, words]; or, given `tags`, for those words alone
    roles: Tensor  # [windows, panels, 1, width]
    bias: Tensor  # [1, heads, word tokens, picture and word tokens]
    memory: Sequence[KeysAndValues]
    tags: Tensor | None = None

    def repeated(self, times: int) -> "Sight":
        """For several drafts of each window."""

        def each(tensor: Tensor) -> Tensor:
            return tensor.repeat_interleave(times, dim=0)

        memory = [(each(keys), each(values)) for keys, values in self.memory]
        tags = None if self.tags is None else each(self.tags)
        return Sight(each(self.evidence), each(self.roles), self.bias, memory, tags)

    @property
    def picture_tokens(self) -> int:
        return self.memory[0][0].shape[2]

    def bias_for(self, query_slots: Tensor, seen: Tensor, key_slots: Tensor | None = None) -> Tensor:
        """The bias of these slots alone, [windows, slots], with the words that are not `seen` shut out."""
        fading = self.bias[0][:, query_slots].transpose(0, 1)
        of_pictures, of_words = fading[..., : self.picture_tokens], fading[..., self.picture_tokens :]
        if key_slots is not None:
            of_words = of_words.take_along_dim(key_slots[:, None, None], dim=-1)
        return torch.cat([of_pictures, of_words.masked_fill(~seen[:, None], -torch.inf)], dim=-1)
