"""Starting a denoiser from DistilBERT."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from vstory.decoding.text import capitalised_words, lower_words
from vstory.decoding.vocabulary import SPECIAL, Vocabulary
from vstory.hub import Repository
from vstory.narrators.diffuvst.network import Denoiser, Shape
from vstory.pretrained import load_frozen, load_pretrained, word_embeddings

DISTILBERT = Repository("distilbert/distilbert-base-uncased", "12040accade4e8a0f71eabdb258fecc2e7e948be")

_BLOCK_PARTS = {
    "out": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "output_norm": "output_layer_norm",
}


def word_pieces(texts: Sequence[str]) -> Vocabulary:
    """DistilBERT's own tokens, as far as the texts use them."""
    words = sorted({word for text in texts for word in lower_words(text)})
    pieces = sorted({".", "!", ",", *_tokenizer().tokenize(" ".join(words))} - {"[UNK]"})
    plain = _tokenizer().backend_tokenizer.normalizer.normalize_str
    spellings = {plain(word): form for word, form in capitalised_words(texts).items()}
    return Vocabulary([*SPECIAL, *pieces], spellings, pieces=True)


@torch.no_grad()
def initialise(denoiser: Denoiser, shape: Shape, vocabulary: Vocabulary) -> None:
    """A denoiser of DistilBERT's width takes its weights; another, only its embeddings' main directions."""
    bert = load_frozen("DistilBertForMaskedLM", DISTILBERT.fetch())
    source = bert.distilbert
    words = _embed(vocabulary, source.embeddings.word_embeddings.weight)
    for module in denoiser.modules():
        if isinstance(module, nn.Linear | nn.Embedding):
            nn.init.normal_(module.weight, std=0.02)
        if isinstance(module, nn.Linear):
            nn.init.zeros_(module.bias)
    if (shape.width, shape.heads) != (bert.config.dim, bert.config.n_heads):
        words = words - words.mean(dim=0)
        main = words @ torch.linalg.svd(words, full_matrices=False).Vh[: shape.width].T
        denoiser.words.weight[:, : main.shape[1]] = 0.04 * shape.width**0.5 * functional.normalize(main, dim=-1)
        return
    denoiser.words.weight.copy_(words)
    positions = source.embeddings.position_embeddings.weight[: denoiser.positions.num_embeddings]
    denoiser.positions.weight[: len(positions)] = positions
    denoiser.input_norm.load_state_dict(source.embeddings.LayerNorm.state_dict())
    denoiser.dense.load_state_dict(bert.vocab_transform.state_dict())
    denoiser.norm.load_state_dict(bert.vocab_layer_norm.state_dict())
    for block, layer in zip(denoiser.blocks, source.transformer.layer, strict=False):
        for ours, theirs in _BLOCK_PARTS.items():
            block.get_submodule(ours).load_state_dict(layer.get_submodule(theirs).state_dict())
        for kind in ("weight", "bias"):
            parts = [layer.get_parameter(f"attention.{part}_lin.{kind}") for part in "qkv"]
            block.get_parameter(f"qkv.{kind}").copy_(torch.cat(parts))


def _embed(vocabulary: Vocabulary, table: Tensor) -> Tensor:
    tokenizer = _tokenizer()
    known = tokenizer.get_vocab()
    words = (word.upper() if word in SPECIAL else word for word in vocabulary.words)
    pieces = ([known[word]] if word in known else tokenizer.encode(word, add_special_tokens=False) for word in words)
    return word_embeddings([ids or [tokenizer.unk_token_id] for ids in pieces], table)


def _tokenizer() -> Any:
    return load_pretrained("AutoTokenizer", DISTILBERT.fetch())
