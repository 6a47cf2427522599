"""The visual adapter of the default recipe: it projects a picture's feature, and names what the picture shows."""

from collections import Counter
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from vstory.decoding.text import lower_words, split_words
from vstory.decoding.vocabulary import Vocabulary
from vstory.narrators.lessons import Batch, Material

TAGS = 8


class Adapter(nn.Module):
    def __init__(self, feature_width: int, words: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(feature_width, width)
        # Not a linear layer, so that it stays in float32: small errors here reorder the tags.
        self.evidence = nn.Parameter(torch.empty(words, feature_width))
        self.prior = nn.Parameter(torch.zeros(words))
        self.is_concept: Tensor = nn.Buffer(torch.zeros(words, dtype=torch.bool))

    def forward(self, features: Tensor) -> Tensor:
        """How much more or less likely than usual each word is, in log-odds, [..., words]."""
        return functional.linear(features, self.evidence)

    def tags(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest concepts' log-odds, and the concepts, each [..., TAGS]."""
        odds = (evidence + self.prior).masked_fill(~self.is_concept, -30.0)
        return odds.topk(min(TAGS, odds.shape[-1]))

    @torch.no_grad()
    def initialise(self, vocabulary: Vocabulary, material: Material) -> None:
        """Start from the backbone's own idea of each word, and from how often the word occurs."""
        panels = zip(material.texts, material.scenes, strict=True)
        uses = Counter(word for text, scene in panels for word in set(lower_words(f"{scene} {text}")))
        described = [scene or text for text, scene in zip(material.texts, material.scenes, strict=True)]
        in_scenes = Counter(word for scene in described for word in set(lower_words(scene)))
        content = torch.tensor(vocabulary.penalised)
        prompts = [f"a picture of {word}" for word, kept in zip(vocabulary.words, content, strict=True) if kept]
        ideas = functional.normalize(material.encode(prompts), dim=-1)
        self.evidence.zero_()[content] = 12 * functional.normalize(ideas - ideas.mean(dim=0), dim=-1)
        self.prior.copy_(torch.tensor([uses[word] / len(described) for word in vocabulary.words]).logit(eps=1e-5))
        often = torch.tensor([in_scenes[word] >= material.least_uses(3) for word in vocabulary.words])
        self.is_concept.copy_(content & often)

    def loss(self, batch: Batch, vocabulary: Vocabulary, learnt: Tensor) -> Tensor:
        """Binary cross-entropy for the words of scene and sentence, summed over those that `learnt` marks."""
        odds = (self(batch.features) + self.prior).flatten(0, 1).float()
        present = [
            (row, word)
            for row, (text, scene) in enumerate(zip(batch.texts, batch.scenes, strict=True))
            for word in set(vocabulary.ids(_words(f"{scene} {text}")))
        ]
        rows, words = torch.tensor(present, device=odds.device).T
        weight = learnt.to(odds)
        # The targets are nearly all zero, so they are never laid out in full.
        total = (functional.softplus(odds).sum(dim=0) * weight).sum() - (odds[rows, words] * weight[words]).sum()
        return total / len(odds)


@lru_cache(maxsize=2**18)
def _words(text: str) -> frozenset[str]:
    return frozenset(split_words(text))
