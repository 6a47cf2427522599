"""Whether a sentence is about its own picture, in the eyes of SigLIP."""

from collections.abc import Sequence

import numpy as np

from vstory.metrics.overlap import Statistic

RIVALS = 99


def retrieval(pictures: np.ndarray, sentences: np.ndarray, identities: Sequence[int]) -> Statistic:
    """The share of pictures nearer to their own sentence than to any of up to 99 told of other pictures.

    Row i of each array is panel i's feature. Panels that show one picture have the same identity.
    """
    sentences = sentences / np.linalg.norm(sentences, axis=1, keepdims=True)
    identity = np.asarray(identities)
    chance = np.random.default_rng(0)
    hits = []
    for row, picture in enumerate(pictures):
        drawn = chance.choice(len(pictures), min(len(pictures), 2 * RIVALS), replace=False)
        rivals = drawn[identity[drawn] != identity[row]][:RIVALS]
        scores = (sentences[[row, *rivals]] * picture).sum(axis=1)
        hits.append(float((scores[1:] < scores[0]).all()))
    return Statistic.mean_of(hits)
