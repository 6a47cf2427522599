"""A story waiting to be told: its pictures, and all that the user has decided. No model is needed to make one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vstory.backbone.cache import FeatureCache
from vstory.backbone.pixels import CheckedPictures
from vstory.directions import Cue, direct
from vstory.errors import VstoryError
from vstory.files import SAMPLE
from vstory.pictures import Layout, Source, find_pictures
from vstory.pictures.finding import MAX_PICTURES
from vstory.story import Panel, Story


@dataclass(frozen=True)
class Brief:
    story: Story  # all of it but the sentences
    cues: Sequence[Cue]

    @classmethod
    def of(
        cls,
        source: Source | Story | None = None,
        layout: Layout | None = None,
        *,
        keep: Mapping[int, str] | None = None,
        see: Mapping[int, str | Sequence[str]] | None = None,
        names: Mapping[str, str] | None = None,
        title: str | None = None,
    ) -> "Brief":
        """From pictures, or from a story or a story file whose blanks are to be filled."""
        if isinstance(source, str | os.PathLike) and is_story_file(Path(source)):
            story = _retellable(Story.read(source), str(source), layout)
        elif isinstance(source, Story):
            story = _retellable(source, "The story", layout)
        else:
            story = Story(
                [Panel("", picture) for picture in find_pictures(SAMPLE if source is None else source, layout)]
            )
        cues = direct([Cue.saved(panel.text) for panel in story.panels], keep or {}, see or {})
        return cls(replace(story, title=title or story.title, names=story.names | dict(names or {})), cues)

    def checked(self, side: int, cache: FeatureCache, *, skip_broken: bool = False) -> "Job":
        pictures = [panel.picture for panel in self.story.panels if panel.picture]
        checked = CheckedPictures(pictures, side, cache).require_sound(skip_broken=skip_broken)
        story = replace(self.story, panels=[self.story.panels[index] for index in checked.positions])
        return Job(story, [self.cues[index] for index in checked.positions], checked, range(len(checked)))


@dataclass(frozen=True)
class Job:
    """A brief whose pictures are known to decode."""

    story: Story
    cues: Sequence[Cue]
    pictures: CheckedPictures
    places: Sequence[int]  # of each panel, in `pictures`


def is_story_file(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not path.is_dir()


def _retellable(story: Story, where: str, layout: Layout | None) -> Story:
    if layout not in (None, Layout()):
        raise VstoryError(f"{where} already lists its panels in order: leave out --sort and --split.")
    if not 1 <= len(story.panels) <= MAX_PICTURES:
        raise VstoryError(f"{where} has {len(story.panels):,} panels, and the limit is 1 to {MAX_PICTURES:,}.")
    for number, panel in enumerate(story.panels, start=1):
        if not panel.picture:
            raise VstoryError(f'{where}: panel {number} has no "image". Give it one, or remove the panel.')
    return story
