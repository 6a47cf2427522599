"""GPT-2 as TAPM uses it: frozen but for low-rank changes, and limited to the tokens of the training data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn

from vstory.decoding import text
from vstory.decoding.vocabulary import SPECIAL, UNKNOWN, Vocabulary
from vstory.hub import Repository
from vstory.pretrained import load_frozen, load_pretrained

GPT2 = "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e"

_SPACE = "Ġ"  # how GPT-2's tokens write one


@cache
def _tokenizer(source: str) -> Any:
    return load_pretrained("AutoTokenizer", Repository.parse(source).fetch())


@dataclass(frozen=True)
class Tokens(Vocabulary):
    """Its words are GPT-2's tokens, with their case and their leading space."""

    source: str = GPT2

    @classmethod
    def used_by(cls, texts: Sequence[str], source: str) -> "Tokens":
        blank = cls([], text.capitalised_words(texts), source=source)
        used = {token for passage in texts for words in text.split_sentences(passage) for token in blank._split(words)}
        return cls([*SPECIAL, *sorted(used | {*text.STOPS})], blank.spellings, source=source)

    def ids(self, words: Iterable[str]) -> list[int]:
        return [self.index.get(token, UNKNOWN) for token in self._split(list(words))]

    def spell(self, ids: Iterable[int], opening: str = "") -> str:
        tokens = [self.words[number].replace(" ", _SPACE) for number in ids if number >= len(SPECIAL)]
        return text.join_words(text.split_words(_tokenizer(self.source).convert_tokens_to_string(tokens)), opening)

    @cached_property
    def names(self) -> frozenset[int]:
        return frozenset()  # a capital here is mostly the start of a sentence

    def originals(self) -> list[int]:
        """Each token's number in GPT-2; the special ones are all its end-of-text."""
        return _tokenizer(self.source).convert_tokens_to_ids([word.replace(" ", _SPACE) for word in self.words])

    def _split(self, words: list[str]) -> list[str]:
        sentence = text.join_words(self.spellings.get(word, word) for word in map(str.lower, words))
        if not words or words[-1] not in text.STOPS:
            sentence = sentence[:-1]
        return [token.replace(_SPACE, " ") for token in _tokenizer(self.source).tokenize(sentence)]


class LowRank(nn.Module):
    """A trainable change to one frozen layer (LoRA)."""

    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(inputs, rank) / inputs**0.5)
        self.up = nn.Parameter(torch.zeros(rank, outputs))

    def add_to_output(self, _layer: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
        return torch.addmm(output.flatten(0, -2), arguments[0].flatten(0, -2) @ self.down, self.up).view_as(output)


class Gpt2(nn.Module):
    def __init__(self, tokens: Tokens, rank: int) -> None:
        super().__init__()
        folder = Repository.parse(tokens.source).fetch()
        dropouts = {"attn_pdrop": 0.0, "resid_pdrop": 0.0, "embd_pdrop": 0.0}
        self.frozen = load_frozen("GPT2Model", folder, activation_function="gelu_pytorch_tanh", **dropouts)
        table = self.frozen.wte.weight[tokens.originals()]
        self.frozen.wte = nn.Embedding.from_pretrained(table)
        # Softmax ignores what all rows share, and half precision cannot resolve logits that still hold it.
        self.frozen.head = nn.Linear(table.shape[1], len(table), bias=False)
        self.frozen.head.weight = nn.Parameter(table - table.mean(dim=0), requires_grad=False)
        self.word_bias = nn.Parameter(torch.zeros(len(table)))
        self.changes = nn.ModuleList()
        for _, layer in self._layers():
            change = LowRank(layer.nx, layer.nf, rank)
            layer.register_forward_hook(change.add_to_output)
            self.changes.append(change)

    @property
    def words(self) -> nn.Embedding:
        return self.frozen.wte

    def forward(self, embeddings: Tensor, past: Any = None, *, remember: bool = False) -> tuple[Tensor, Any]:
        if torch.is_autocast_enabled(device := embeddings.device.type):
            for _, layer in self._layers():  # autocast would convert frozen weights again at every step
                layer.to(torch.get_autocast_dtype(device))
        output = self.frozen(inputs_embeds=embeddings, cache=past, use_cache=remember)
        return output.last_hidden_state, output.cache

    def logits(self, hidden: Tensor) -> Tensor:
        return self.frozen.head(hidden).float() + self.word_bias

    def merge_changes(self) -> None:
        for (name, layer), change in zip(self._layers(), self.changes, strict=True):
            merged = nn.Linear(*layer.weight.shape)
            weight = layer.weight + change.get_parameter("down") @ change.get_parameter("up")
            merged.weight, merged.bias = nn.Parameter(weight.T.contiguous(), requires_grad=False), layer.bias
            self.frozen.set_submodule(name, merged)
        self.changes = nn.ModuleList()

    def _layers(self) -> list[tuple[str, Any]]:
        return [pair for pair in self.frozen.named_modules() if pair[0].endswith(("c_attn", "c_proj", "c_fc"))]
