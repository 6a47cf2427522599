"""What the training loop and a narrator tell each other."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from vstory.decoding.vocabulary import PAD, Vocabulary
from vstory.story import Panel

_SMALL_MATERIAL = 2000  # panels


def things_in(panel: Panel) -> list[str]:
    """A labelled picture's things. What a narrator merely guessed, with --explain, is not a label."""
    return list(panel.seen) if panel.picture and set(panel.seen.values()) == {1} else []


@dataclass(frozen=True)
class Material:
    """The training data, as far as a narrator needs it to take shape."""

    texts: Sequence[str]
    scenes: Sequence[str]  # one for each text; empty where there is none
    feature_width: int
    encode: Callable[[Sequence[str]], Tensor]  # the backbone's raw text features
    things: Sequence[Sequence[str]] = ()  # for each text, all that its picture shows; empty where that is not known

    @classmethod
    def of(cls, panels: Sequence[Panel], feature_width: int, encode: Callable[[Sequence[str]], Tensor]) -> "Material":
        texts, scenes = [panel.text for panel in panels], [panel.scene or "" for panel in panels]
        return cls(texts, scenes, feature_width, encode, [things_in(panel) for panel in panels])

    def least_uses(self, usual: int) -> int:
        """In a small set a rare word is no slip of the pen, and every word is kept."""
        return usual if len(self.texts) > _SMALL_MATERIAL else 1


@dataclass(frozen=True)
class Batch:
    """Windows of one length."""

    features: Tensor  # [windows, panels, width]: centred, of unit length, and in training noisy
    roles: Tensor  # [windows, panels]: 1 for a story's first panel, plus 2 for its last
    texts: list[str]  # window after window
    scenes: list[str]
    progress: float  # through the stage, from 0 to 1
    text_features: Tensor | None = None
    seen: Sequence[dict[str, float]] = ({},)  # each panel's tags, where they stand in for a picture
    things: Sequence[Sequence[str]] = ()

    def tokens(self, vocabulary: Vocabulary, slots: int) -> Tensor:
        """[windows, panels, slots]. Of a passage of several sentences, each batch draws one."""
        rows = []
        for text in self.texts:
            sentences = vocabulary.sentences(text, slots)
            # Taken out of its passage, a sentence that names someone stands alone better than one that says "she".
            rows.append(random.choice([ids for ids in sentences if not vocabulary.names.isdisjoint(ids)] or sentences))
        padded = torch.tensor([row + [PAD] * (slots - len(row)) for row in rows], device=self.features.device)
        return padded.view(*self.roles.shape, slots)


@dataclass(frozen=True)
class Noise:
    """Lengths of what is added to a unit feature, so that a scene's text can stand in for a picture."""

    isotropic: float = 1.2
    other_scenes: float = 0.3
    residuals: float = 0.6  # differences between real pictures and their scenes
    picture: float = 0.5


@dataclass(frozen=True)
class Stage:
    name: str
    loss: Callable[[Batch], Tensor]
    parameters: Sequence[tuple[Iterable[Tensor], float]]  # each group, and its share of the learning rate
    learning_rate: float
    epochs: int
    batch_panels: int
    weight_decay: float = 0.0
    least_steps: int = 0  # small data is gone over more often than `epochs`
    time_share: float = 1.0  # of a time budget, against the other stages'
    patience: int | None = None  # checks without a better validation loss before it stops
    keeps_best: bool = True  # otherwise the last weights are kept
    picture_share: float = 0.0  # stories with pictures are repeated until they make up this much
    noise: Noise = field(default_factory=Noise)
    needs_text_features: bool = False
    tagged: bool = False  # it learns from the stories that have only tags, and not from the others
