"""From stories to a corpus: every picture and scene through the frozen backbone, once."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from vstory.backbone.encoder import Encoder
from vstory.backbone.pixels import CheckedPictures
from vstory.datasets import Dataset
from vstory.files import SAMPLE
from vstory.narrators.lessons import things_in
from vstory.narrators.protocol import centred
from vstory.pictures import find_pictures, story_folders
from vstory.progress import Progress
from vstory.story import Story
from vstory.training.corpus import Corpus, rows_of

_OTHER_PICTURES_SHARE = 0.35
_FEW = 32  # pictures or texts, whose mean would be their content and not their medium


class Features:
    def __init__(self, encoder: Encoder, dataset: Dataset, progress: Progress) -> None:
        self.encoder, self.dataset, self.progress = encoder, dataset, progress
        self.pictures = self._pictures(dataset.checked)

    def texts(self, texts: Sequence[str], what: str = "words") -> Tensor:
        with self.progress.task(f"Encoding {what}", len(texts)) as task:
            return self.encoder.texts(texts, task.advance)

    def picture_centre(self, stories: Sequence[Story], others: Path | None) -> Tensor:
        """The mean of the stories' pictures, drawn towards that of `others`: pictures like those it will be shown."""
        places = sorted({self.dataset.place_of[p.picture] for story in stories for p in story.panels if p.picture})
        if others is None and len(places) >= _FEW:
            return _mean(self.pictures[places])
        pictures = find_pictures(story_folders(others or SAMPLE))
        theirs = self._pictures(
            CheckedPictures(pictures, self.encoder.backbone.side, self.encoder.cache).require_sound()
        )
        return (
            torch.lerp(_mean(self.pictures[places]), _mean(theirs), _OTHER_PICTURES_SHARE) if places else _mean(theirs)
        )

    def corpus(self, stories: Sequence[Story], centre: Tensor, *, scenes: bool, sentences: bool = False) -> Corpus:
        """Without `scenes`, only panels that have no picture are given their scene's feature."""
        panels = [panel for story in stories for panel in story.panels]
        picture_features, scene_features = torch.zeros(2, len(panels), len(centre))
        places = {row: self.dataset.place_of[panel.picture] for row, panel in enumerate(panels) if panel.picture}
        picture_features[list(places)] = centred(self.pictures[list(places.values())], centre)
        described = {
            row: panel.scene for row, panel in enumerate(panels) if panel.scene and (scenes or not panel.picture)
        }
        if described:
            scene_features[list(described)] = self._centred_texts(list(described.values()), "scenes")
        texts = [panel.text for panel in panels]
        return Corpus(
            rows_of(len(story.panels) for story in stories),
            texts,
            [panel.scene or "" for panel in panels],
            picture_features,
            scene_features,
            self._centred_texts(texts, "sentences") if sentences else None,
            {row: panel.seen for row, panel in enumerate(panels) if not (panel.picture or panel.scene)},
            {row: things for row, panel in enumerate(panels) if (things := things_in(panel))},
        )

    def _centred_texts(self, texts: list[str], what: str) -> Tensor:
        features = self.texts(texts, what)
        if len(set(texts)) >= _FEW:
            return centred(features, _mean(features))
        subjects = "girl boy woman man dog bird house tree river street kitchen field car ball meal night".split()  # noqa: SIM905
        return centred(features, _mean(self.texts([f"a drawing of a {subject}" for subject in subjects])))

    def _pictures(self, checked: CheckedPictures) -> Tensor:
        with self.progress.task("Encoding pictures", len(checked)) as task:
            return self.encoder.pictures(checked, range(len(checked)), task.advance)


def _mean(features: Tensor) -> Tensor:
    return functional.normalize(features, dim=-1).mean(dim=0)
