"""The visual adapter of the default recipe: it projects a picture's feature, and names what the picture shows."""

from collections import Counter
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from vstory.decoding.text import lower_words, split_words
from vstory.decoding.vocabulary import UNKNOWN, Vocabulary
from vstory.narrators.lessons import Batch, Material, Noise, Stage

TAGS = 8

_NEVER = -30.0  # log-odds
_JITTER = 0.25  # in a written story's log-odds, so that it is not learnt by its exact numbers


class Adapter(nn.Module):
    project: nn.Module  # only where the denoiser reads the feature itself

    def __init__(self, feature_width: int, words: int) -> None:
        super().__init__()
        # Not a linear layer, so that it stays in float32: small errors here reorder the tags.
        self.evidence = nn.Parameter(torch.zeros(words, feature_width))
        self.prior = nn.Parameter(torch.full([words], _NEVER))
        self.is_concept: Tensor = nn.Buffer(torch.zeros(words, dtype=torch.bool))

    def forward(self, features: Tensor) -> Tensor:
        """How much more or less likely than usual each word is, in log-odds, [..., words]."""
        return functional.linear(features, self.evidence)

    def tags(self, evidence: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest concepts' log-odds, and the concepts, each [..., TAGS]."""
        odds = (evidence + self.prior).masked_fill(~self.is_concept, _NEVER)
        return odds.topk(min(TAGS, odds.shape[-1]))

    def named(self, evidence: Tensor, vocabulary: Vocabulary) -> list[dict[str, float]]:
        """Each panel's tags in words, with their probabilities."""
        odds, tags = self.tags(evidence)
        return [
            {vocabulary.words[tag]: round(chance, 3) for tag, chance in zip(row, chances, strict=True)}
            for row, chances in zip(tags.tolist(), odds.sigmoid().tolist(), strict=True)
        ]

    def tags_of(self, batch: Batch, vocabulary: Vocabulary) -> tuple[Tensor, Tensor]:
        """Like `tags`, but stories that were told from tags bring their own."""
        if not all(batch.seen):
            return self.tags(self(batch.features))
        rows = [[*Counter(seen).most_common(TAGS), *[("", 0)] * TAGS][:TAGS] for seen in batch.seen]
        tags = torch.tensor([[vocabulary.index.get(word, UNKNOWN) for word, _ in row] for row in rows])
        odds = torch.tensor([[chance for _, chance in row] for row in rows], dtype=torch.float32).logit(eps=1e-3)
        odds, order = (odds + self.training * _JITTER * torch.randn_like(odds)).sort(descending=True)
        shape, device = (*batch.roles.shape, TAGS), batch.roles.device
        return odds.view(shape).to(device), tags.gather(1, order).view(shape).to(device)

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

    def tagging_parameters(self) -> list[Tensor]:
        return [weight for name, weight in self.named_parameters() if not name.startswith("project.")]

    def stage(self, vocabulary: Vocabulary, material: Material) -> Stage:
        learnt, unsaid = torch.tensor(vocabulary.penalised), _unsaid(vocabulary, material)
        return Stage(
            "adapter",
            lambda batch: self.loss(batch, vocabulary, learnt, unsaid),
            [(self.tagging_parameters(), 1.0)],
            learning_rate=3e-3,
            epochs=42,
            batch_panels=2048,
            time_share=0.15,
            keeps_best=False,
            picture_share=0.15,
            noise=Noise(2.0, 0.0, 1.0),
        )

    def loss(self, batch: Batch, vocabulary: Vocabulary, learnt: Tensor, unsaid: Tensor | None = None) -> Tensor:
        """Binary cross-entropy for the words of scene, sentence and label, summed over those that `learnt` marks."""
        odds = (self(batch.features) + self.prior).flatten(0, 1).float()
        if unsaid is not None:
            unlabelled = torch.tensor([not things for things in batch.things]).to(odds)
            odds = odds.addr(unlabelled, unsaid.to(odds), alpha=-1)
        present = [
            (row, word)
            for row, (text, scene, things) in enumerate(zip(batch.texts, batch.scenes, batch.things, strict=True))
            for word in set(vocabulary.ids(_words(f"{scene} {text}").union(things)))
        ]
        rows, words = torch.tensor(present, device=odds.device).T
        weight = learnt.to(odds)
        # The targets are nearly all zero, so they are never laid out in full.
        total = (functional.softplus(odds).sum(dim=0) * weight).sum() - (odds[rows, words] * weight[words]).sum()
        return total / len(odds)


def _unsaid(vocabulary: Vocabulary, material: Material) -> Tensor:
    """How much likelier each thing is to be in a picture than in its scene or sentence, in log-odds."""
    said: Counter[str] = Counter()
    there: Counter[str] = Counter()
    for text, scene, things in zip(material.texts, material.scenes, material.things, strict=True):
        if things:
            said.update(words := _words(f"{scene} {text}"))
            there.update(words.union(things))
    return torch.tensor([(there[word] + 5) / (said[word] + 5) for word in vocabulary.words]).log()


@lru_cache(maxsize=2**18)
def _words(text: str) -> frozenset[str]:
    return frozenset(split_words(text))
