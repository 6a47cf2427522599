"""BLEU, ROUGE-L and CIDEr-D, as the COCO caption evaluation defines them.

Each gives a row of numbers for each sentence, and a way to turn the rows' sum into the score. That is what lets a
bootstrap resample them.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import regex

Words = Sequence[str]
Grams = Counter[tuple[str, ...]]

_CLITIC = r"n't\b|'(?:s|re|ve|ll|d|m)\b"
_TOKEN = regex.compile(
    rf"\b(?:mrs?|ms|dr)\.|\bcan(?=not\b)|\w+?(?=n't\b)|{_CLITIC}|\d+(?:[.,:]\d+)+|\w+(?:(?!{_CLITIC})[-']\w+)*"
)


@dataclass(frozen=True)
class Statistic:
    rows: np.ndarray  # [sentences, numbers]
    score: Callable[[np.ndarray], np.ndarray]  # from sums of rows, [samples, numbers], to [samples]

    @classmethod
    def mean_of(cls, values: Sequence[float], counts: Sequence[float] | None = None) -> "Statistic":
        rows = np.column_stack([values, np.ones(len(values)) if counts is None else counts])
        return cls(rows, lambda sums: sums[:, 0] / np.maximum(sums[:, 1], 1))

    @property
    def value(self) -> float:
        return float(self.score(self.rows.sum(axis=0, keepdims=True))[0])


def tokenize(text: str) -> list[str]:
    """Penn Treebank tokens, lower-cased and without punctuation."""
    return _TOKEN.findall(text.lower().replace("’", "'"))


def grams(words: Words, n: int) -> Grams:
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


def bleu(candidates: Sequence[Words], references: Sequence[Sequence[Words]], order: int) -> Statistic:
    rows = []
    for candidate, others in zip(candidates, references, strict=True):
        closest = min((abs(len(other) - len(candidate)), len(other)) for other in others)[1]
        row = [len(candidate), closest]
        for n in range(1, order + 1):
            own, most = grams(candidate, n), Grams()
            for other in others:
                most |= grams(other, n)
            row += [(own & most).total(), own.total()]
        rows.append(row)

    def score(sums: np.ndarray) -> np.ndarray:
        precisions = (sums[:, 2::2] + 1e-15) / (sums[:, 3::2] + 1e-9)
        length_ratio = (sums[:, 0] + 1e-15) / (sums[:, 1] + 1e-9)
        return precisions.prod(axis=1) ** (1 / order) * np.exp(np.minimum(0, 1 - 1 / length_ratio))

    return Statistic(np.array(rows, dtype=float), score)


def rouge_l(candidates: Sequence[Words], references: Sequence[Sequence[Words]]) -> Statistic:
    beta_squared = 1.2**2
    scores = []
    for candidate, others in zip(candidates, references, strict=True):
        common = [_longest_common_subsequence(candidate, other) for other in others]
        precision = max(common) / max(len(candidate), 1)
        recall = max(length / max(len(other), 1) for length, other in zip(common, others, strict=True))
        scores.append((1 + beta_squared) * precision * recall / (recall + beta_squared * precision) if recall else 0.0)
    return Statistic.mean_of(scores)


def cider_d(candidates: Sequence[Words], references: Sequence[Sequence[Words]]) -> Statistic:
    scores = np.zeros(len(candidates))
    for n in range(1, 5):
        items_with = Counter(gram for others in references for gram in {g for other in others for g in grams(other, n)})
        for item, (candidate, others) in enumerate(zip(candidates, references, strict=True)):
            own = _weighted(grams(candidate, n), items_with, len(references))
            for other in others:
                theirs = _weighted(grams(other, n), items_with, len(references))
                shared = sum(min(weight, theirs[gram]) * theirs[gram] for gram, weight in own.items() if gram in theirs)
                norms = math.hypot(*own.values()) * math.hypot(*theirs.values())
                gap = max(len(candidate) - 1, 0) - max(len(other) - 1, 0)
                scores[item] += shared / (norms or 1) * math.exp(-(gap**2) / 72) / len(others)
    return Statistic.mean_of((10 / 4 * scores).tolist())


def _weighted(counts: Grams, items_with: Grams, items: int) -> dict[tuple[str, ...], float]:
    return {gram: count * math.log(items / max(1, items_with[gram])) for gram, count in counts.items()}


def _longest_common_subsequence(first: Words, second: Words) -> int:
    lengths = [0] * (len(second) + 1)
    for word in first:
        above = lengths.copy()
        for column, other in enumerate(second):
            lengths[column + 1] = above[column] + 1 if word == other else max(above[column + 1], lengths[column])
    return lengths[-1]
