"""The denoiser: DistilBERT over the tokens of all of a window's panels at once."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from vstory.narrators import protocol
from vstory.narrators.protocol import Count, Share, Size

KeysAndValues = tuple[Tensor, Tensor]

_EPSILON = 1e-12


class Shape(protocol.Settings):
    """The defaults are DistilBERT's."""

    width: Size = 768
    layers: Count = 6
    heads: Count = 12
    dropout: Share = 0.1
    sentence_tokens: Count = 16
    least_uses: Count = 2  # of a word in the training data, for it to be learnt

    def __post_init__(self) -> None:
        if self.width % self.heads or self.sentence_tokens < 4:
            raise ValueError("width must be a multiple of heads, and sentence_tokens at least 4")


SIZES = {"base": {}, "small": {"width": 256, "layers": 4, "heads": 4, "dropout": 0.0}}


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = shape.heads
        self.qkv = nn.Linear(shape.width, 3 * shape.width)
        self.out = nn.Linear(shape.width, shape.width)
        self.attention_norm = nn.LayerNorm(shape.width, eps=_EPSILON)
        self.up = nn.Linear(shape.width, 4 * shape.width)
        self.down = nn.Linear(4 * shape.width, shape.width)
        self.output_norm = nn.LayerNorm(shape.width, eps=_EPSILON)
        self.dropout = nn.Dropout(shape.dropout)

    def project(self, x: Tensor) -> tuple[Tensor, ...]:
        """Queries, keys and values, each [windows, heads, tokens, width / heads]."""
        return self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = self.attention_norm(x + self.dropout(self.out(attended)))
        return self.output_norm(x + self.dropout(self.down(functional.gelu(self.up(x)))))


class Denoiser(nn.Module):
    def __init__(self, shape: Shape, words: int, slots: int, panels: int) -> None:
        super().__init__()
        self.words = nn.Embedding(words, shape.width)
        self.positions = nn.Embedding(panels * slots, shape.width)
        self.input_norm = nn.LayerNorm(shape.width, eps=_EPSILON)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))
        self.dense = nn.Linear(shape.width, shape.width)
        self.norm = nn.LayerNorm(shape.width, eps=_EPSILON)
        self.slots = slots

    def place(self, tokens: Tensor, first_slot: int = 0) -> Tensor:
        """[windows, panels, slots, width], given their positions and laid end to end."""
        _, panels, slots, width = tokens.shape
        positions = self.positions.weight.view(-1, self.slots, width)[:panels, first_slot : first_slot + slots]
        return self.input_norm(tokens + positions).flatten(1, 2)

    def remember(self, x: Tensor, bias: Tensor) -> list[KeysAndValues]:
        """Each block's keys and values for tokens that see only each other, and so never change between steps."""
        memory = []
        for block in self._blocks:
            queries, keys, values = block.project(x)
            memory.append((keys, values))
            if len(memory) < len(self.blocks):
                x = block.finish(x, _attend(queries, keys, values, bias))
        return memory

    def forward(
        self,
        x: Tensor,
        bias: Tensor | None,
        memory: Sequence[KeysAndValues] = (),
        wanted: Tensor | None = None,
        places: Tensor | None = None,
    ) -> Tensor:
        """An output for each token of each window, [tokens, width], or for just the `wanted` ones.

        The tokens follow those in `memory`; or, given `places`, [windows, tokens], they are written into it there.
        """
        for depth, block in enumerate(self._blocks):
            queries, keys, values = block.project(x)
            if places is not None:
                index = places[:, None, :, None].expand_as(keys)
                keys, values = memory[depth][0].scatter_(2, index, keys), memory[depth][1].scatter_(2, index, values)
            elif memory:
                keys, values = torch.cat([memory[depth][0], keys], dim=2), torch.cat([memory[depth][1], values], dim=2)
            attended = _attend(queries, keys, values, bias)
            if wanted is not None and depth == len(self.blocks) - 1:
                x, attended = x.flatten(0, 1)[wanted], attended.flatten(0, 1)[wanted]
            x = block.finish(x, attended)
        return self.norm(functional.gelu(self.dense(x.flatten(0, -2))))

    @property
    def _blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)]


def _attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    bias = None if bias is None else bias.to(queries.dtype)
    return functional.scaled_dot_product_attention(queries, keys, values, bias).transpose(1, 2).flatten(2)
