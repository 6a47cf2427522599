"""Scoring narrators against reference stories."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from vstory.backbone.cache import FeatureCache
from vstory.brief import Job
from vstory.datasets import check_pictures
from vstory.datasets.records import Record, report
from vstory.datasets.story_files import stories_in
from vstory.directions import Cue
from vstory.errors import VstoryError
from vstory.metrics import overlap, variety
from vstory.metrics.bootstrap import Score, with_interval
from vstory.metrics.meteor import Meteor
from vstory.metrics.retrieval import retrieval
from vstory.options import Options
from vstory.progress import Progress
from vstory.story import Picture, Story

if TYPE_CHECKING:
    from torch import Tensor

    from vstory.backbone.encoder import Encoder
    from vstory.storyteller import Storyteller

_STORIES_AT_ONCE = 64
_LEAST_BOOKS = 10  # folders of pictures, for them rather than stories to be resampled


def chosen(records: Sequence[Record], pattern: str | None) -> list[Record]:
    kept = [record for record in records if pattern is None or fnmatchcase(record.story.id or "", pattern)]
    if not kept:
        raise VstoryError(f"No story's id matches {pattern}." if pattern else "The data has no stories in this split.")
    unseen = [record for record in kept if len(record.pictures) < len(record.story.panels)]
    report([f"{record.where}: a panel has no image, so it cannot be told or scored." for record in unseen], skip=False)
    return kept


def jobs_for(records: Sequence[Record], side: int, cache: FeatureCache) -> list[Job]:
    dataset = check_pictures(records, side, cache)
    return [
        Job(
            record.story,
            [Cue()] * len(record.pictures),
            dataset.checked,
            [dataset.place_of[p] for p in record.pictures],
        )
        for record in records
    ]


def tell_all(teller: Storyteller, jobs: Sequence[Job], options: Options, progress: Progress) -> list[Story]:
    stories: list[Story] = []
    with progress.task("Telling", len(jobs)) as task:
        for start in range(0, len(jobs), _STORIES_AT_ONCE):
            stories += teller.tell(jobs[start : start + _STORIES_AT_ONCE], options)
            task.update(len(stories))
    return stories


def read_predictions(path: Path, records: Sequence[Record]) -> list[Story]:
    """Another system's stories, matched to the records by id where both have ids, and otherwise in order."""
    entries = list(stories_in(path))
    report([story for story, _ in entries if isinstance(story, str)], skip=False)
    found = [(story, where) for story, where in entries if isinstance(story, Story)]
    if all(record.story.id for record in records) and all(story.id for story, _ in found):
        by_id = {story.id: (story, where) for story, where in found}
        if len(by_id) < len(found):
            raise VstoryError(f"{path} gives two stories the same id.")
        report([f"{path} has no story {r.story.id}." for r in records if r.story.id not in by_id], skip=False)
        found = [by_id[record.story.id] for record in records]
    elif len(found) != len(records):
        raise VstoryError(
            f"{path} has {len(found)} stories for {len(records)}: give each the id of the story it tells."
        )
    stories = []
    for (story, where), record in zip(found, records, strict=True):
        if len(story.panels) != len(record.story.panels):
            raise VstoryError(
                f"{where} has {len(story.panels)} panels, but {record.where} has {len(record.story.panels)}."
            )
        panels = [
            replace(ours, text=theirs.text) for ours, theirs in zip(record.story.panels, story.panels, strict=True)
        ]
        stories.append(replace(record.story, panels=panels, model=str(path)))
    return stories


def groups_of(records: Sequence[Record]) -> list[Hashable]:
    """What the bootstrap draws, for each panel: its book, where folders are books, or else its story."""
    folders = [(record.pictures[0].path or Path()).parent for record in records]
    keys: Sequence[Hashable] = folders if len(set(folders)) >= _LEAST_BOOKS else range(len(records))
    return [key for key, record in zip(keys, records, strict=True) for _ in record.pictures]


@dataclass
class Scorer:
    """Scores stories panel by panel. A picture's references are all the sentences that `sources` have for it."""

    records: Sequence[Record]
    sources: Sequence[Record]
    meteor: Meteor | None = None
    eyes: Encoder | None = None  # for retrieval

    def __post_init__(self) -> None:
        self._pictures: tuple[Tensor, list[int]] | None = None
        texts = defaultdict(list)
        for panel in (panel for record in self.sources for panel in record.story.panels):
            if panel.picture:
                texts[_identity(panel.picture)].append(overlap.tokenize(panel.text))
        references = [texts[_identity(picture)] for record in self.records for picture in record.pictures]
        self.scored = [row for row, found in enumerate(references) if found]
        self.references = [references[row] for row in self.scored]
        if not self.scored:
            raise VstoryError("The references are for other pictures: their paths must lead to the same files.")

    def score(self, stories: Sequence[Story]) -> dict[str, Score]:
        tokens = [[overlap.tokenize(panel.text) for panel in story.panels] for story in stories]
        sentences = [sentence for story in tokens for sentence in story]
        pairs = [sentences[row] for row in self.scored], self.references
        against_references = {"BLEU-1": overlap.bleu(*pairs, 1), "BLEU-4": overlap.bleu(*pairs, 4)}
        if self.meteor:
            against_references["METEOR"], against_references["max-METEOR"] = self.meteor.statistics(*pairs)
        against_references |= {"ROUGE-L": overlap.rouge_l(*pairs), "CIDEr-D": overlap.cider_d(*pairs)}
        groups = groups_of(self.records)
        scores = {
            name: with_interval(rows, [groups[row] for row in self.scored]) for name, rows in against_references.items()
        }
        if self.eyes:
            scores["retrieval"] = with_interval(self._retrieval(self.eyes, stories), groups)
        scores["repetition"] = with_interval(variety.repetition(tokens), groups)
        # A story drawn twice would count as repetition, so these have no interval.
        return scores | {f"distinct-{n}": Score(100 * variety.distinct(sentences, n)) for n in (1, 2, 3)}

    def _retrieval(self, eyes: Encoder, stories: Sequence[Story]) -> overlap.Statistic:
        if self._pictures is None:
            jobs = jobs_for(self.records, eyes.backbone.side, eyes.cache)
            places = [place for job in jobs for place in job.places]
            self._pictures = eyes.pictures(jobs[0].pictures, places), places
        pictures, places = self._pictures
        sentences = eyes.texts([panel.text.lower() for story in stories for panel in story.panels])
        return retrieval(pictures.numpy(), sentences.numpy(), places)


def _identity(picture: Picture) -> Picture:
    return replace(picture, path=picture.path and picture.path.resolve())
