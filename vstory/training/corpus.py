"""Training stories as features, cut into batches of windows."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn import functional

from vstory.narrators.lessons import Batch, Noise, Stage

Span = tuple[range, range]  # a window's rows, and its story's

_PICTURE_CHANCE = 0.8  # that a panel with a picture and a scene shows the picture
_MIXED = 256  # directions that each batch's noise is a mix of


def rows_of(lengths: Iterable[int]) -> list[range]:
    """The rows that stories of these lengths take, laid end to end."""
    return [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


@dataclass(frozen=True)
class Corpus:
    """A row for each panel. Features are centred and of unit length, or zero where there are none."""

    stories: list[range]  # one that is listed twice is seen twice an epoch
    texts: list[str]
    scenes: list[str]
    picture_features: Tensor
    scene_features: Tensor
    text_features: Tensor | None = None
    seen: dict[int, dict[str, float]] = field(default_factory=dict)  # tags, for the rows that have nothing else
    things: dict[int, list[str]] = field(default_factory=dict)  # for the rows whose pictures are labelled

    def stories_for(self, stage: Stage) -> list[range]:
        return [rows for rows in self.stories if (rows.start in self.seen) == stage.tagged]

    def joined(self, other: "Corpus") -> "Corpus":
        shift = len(self.texts)
        return Corpus(
            self.stories + [range(rows.start + shift, rows.stop + shift) for rows in other.stories],
            self.texts + other.texts,
            self.scenes + other.scenes,
            torch.cat([self.picture_features, other.picture_features]),
            torch.cat([self.scene_features, other.scene_features]),
        )

    def repeated(self, times: int) -> "Corpus":
        return replace(self, stories=self.stories * times)


class Showing:
    """Rows as a narrator is shown them: a picture or a scene, and noise if there is any."""

    def __init__(self, corpus: Corpus, noise: Noise | None) -> None:
        self.corpus, self.noise = corpus, noise
        self.has_picture = corpus.picture_features.any(dim=1)
        self.has_scene = corpus.scene_features.any(dim=1)
        self.with_scene = self.has_scene.nonzero()[:, 0]
        self.with_both = (self.has_picture & self.has_scene).nonzero()[:, 0]

    def features(self, rows: Tensor) -> Tensor:
        real = self.has_picture[rows]
        if self.noise:
            real &= ~self.has_scene[rows] | (torch.rand(rows.shape) < _PICTURE_CHANCE)
        features = torch.where(real[..., None], self.corpus.picture_features[rows], self.corpus.scene_features[rows])
        return functional.normalize(features + self._noise(real, self.noise), dim=-1) if self.noise else features

    def _noise(self, real: Tensor, noise: Noise) -> Tensor:
        pictures, scenes = self.corpus.picture_features, self.corpus.scene_features
        isotropic = functional.normalize(torch.randn(*real.shape, pictures.shape[1]), dim=-1)

        def draw(rows: Tensor) -> Tensor:
            return rows[torch.randint(len(rows), (_MIXED,))] if len(rows) else rows

        def signed_mix(directions: Tensor) -> Tensor:
            return functional.normalize(torch.randn(*real.shape, len(directions)) @ directions, dim=-1)

        both = draw(self.with_both)
        of_scenes = noise.isotropic * isotropic + noise.residuals * signed_mix(pictures[both] - scenes[both])
        if noise.other_scenes:
            of_scenes += noise.other_scenes * signed_mix(scenes[draw(self.with_scene)])
        strength = 0.6 + 0.8 * torch.rand(*real.shape, 1)
        return torch.where(real[..., None], noise.picture * isotropic, strength * of_scenes)


class Batches:
    def __init__(self, corpus: Corpus, stage: Stage, window_panels: int, *, training: bool) -> None:
        self.corpus = corpus
        self.batch_panels = stage.batch_panels
        self.window_panels = window_panels
        self.showing = Showing(corpus, stage.noise if training and not stage.tagged else None)
        flags = self.showing.has_picture.tolist()
        stories = corpus.stories_for(stage)
        pictured = [rows for rows in stories if flags[rows.start]]
        count, total = sum(map(len, pictured)), sum(map(len, stories))
        wanted = stage.picture_share / (1 - stage.picture_share) * (total - count) / _PICTURE_CHANCE
        self.stories = stories + pictured * (min(max(round(wanted / max(count, 1)), 1), 8) - 1) * training

    def plan(self, seed: str) -> list[list[Span]]:
        """One epoch. A batch's windows are of one length, so nothing is padded."""
        chance = random.Random(seed)
        by_length = defaultdict(list)
        for story in self.stories:
            for window in self._cut(story, chance):
                by_length[len(window)].append((window, story))
        batches = []
        for length, spans in by_length.items():
            chance.shuffle(spans)
            count = -(-len(spans) // max(1, self.batch_panels // length))
            batches += [spans[start::count] for start in range(count)]
        chance.shuffle(batches)
        return batches

    def _cut(self, story: range, chance: random.Random) -> list[range]:
        windows = []
        while len(story) > self.window_panels:
            length = chance.randint(self.window_panels // 2, self.window_panels)
            windows.append(story[:length])
            story = story[length - chance.randint(0, 2) :]  # windows overlap when a long story is told, too
        return [*windows, story]

    def make(self, spans: Sequence[Span], progress: float, device: torch.device) -> Batch:
        corpus = self.corpus
        rows = torch.tensor([list(window) for window, _ in spans])
        roles = torch.tensor(
            [[(row == story[0]) + 2 * (row == story[-1]) for row in window] for window, story in spans]
        )
        listed = rows.flatten().tolist()
        return Batch(
            self.showing.features(rows).to(device),
            roles.to(device),
            [corpus.texts[row] for row in listed],
            [corpus.scenes[row] for row in listed],
            progress,
            None if corpus.text_features is None else corpus.text_features[rows].to(device),
            [corpus.seen.get(row, {}) for row in listed],
            [corpus.things.get(row, []) for row in listed],
        )
