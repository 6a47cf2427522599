"""The whole pipeline: pictures, backbone, narrator, story."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor

from vstory.backbone.cache import FeatureCache
from vstory.backbone.encoder import Encoder
from vstory.brief import Brief, Job
from vstory.checkpoint import Checkpoint
from vstory.errors import VstoryError
from vstory.hardware import Hardware
from vstory.narrators.protocol import Watcher, Window
from vstory.options import MAX_TAKES, Options
from vstory.pictures import Layout, Source
from vstory.story import Panel, Story
from vstory.telling import Telling
from vstory.weights import load_to_write

_BATCH_PANELS = {"cpu": 48, "mps": 128, "cuda": 512}
_ROUNDS_OF_TAKES = 3
_EVERY_PANEL = slice(None)


class Storyteller:
    """A loaded narrator. `vstory.load` makes one; docs/python.md lists the arguments of its methods."""

    def __init__(self, checkpoint: Checkpoint, hardware: Hardware, cache: FeatureCache) -> None:
        self.checkpoint = checkpoint
        self.narrator, self.hardware = load_to_write(checkpoint, hardware)
        self.encoder = Encoder(checkpoint.config.backbone, hardware, cache)

    def narrate(self, source: Source | Story | None = None, **arguments: Any) -> Story:
        """The story of a folder, an archive, a PDF, paths or PIL images; or a saved story with its blanks filled."""
        job, options = self._prepare(source, **arguments)
        return self.tell([job], options)[0]

    def stream(self, source: Source | Story | None = None, **arguments: Any) -> Iterator[Panel]:
        """Like `narrate`, but each panel comes as soon as it is written."""
        job, options = self._prepare(source, **arguments)
        return (panel for _, panel in self.panels([job], options))

    def takes(self, source: Source | Story | None = None, takes: int = 3, **arguments: Any) -> list[Story]:
        """Different stories of the same pictures; the first is the one that `narrate` tells."""
        job, options = self._prepare(source, **arguments)
        return self.tell_takes(job, options, takes)

    def tell(self, jobs: Sequence[Job], options: Options) -> list[Story]:
        return self._stories(self._tellings(jobs, options), options)

    def panels(
        self, jobs: Sequence[Job], options: Options, watch: Watcher | None = None
    ) -> Iterator[tuple[int, Panel]]:
        """Each new panel, with its job's place among `jobs`."""
        return self._run(self._tellings(jobs, options), options, watch)

    def tell_takes(self, job: Job, options: Options, takes: int) -> list[Story]:
        """Made in one batch. Seeds that repeat an earlier story are replaced, as long as that helps."""
        if not 1 <= takes <= MAX_TAKES:
            raise VstoryError(f"takes must be from 1 to {MAX_TAKES}, not {takes}.")
        first = options.first_seed
        later = count((first or 0) + 1)
        features = self.encode(job)
        stories: dict[str, Story] = {}
        for _ in range(_ROUNDS_OF_TAKES):
            seeds = [next(later) if stories or take else first for take in range(takes - len(stories))]
            for story in self.tell_encoded(job, features, options, seeds):
                stories.setdefault(str(story), story)
        return list(stories.values())

    def encode(self, job: Job, panels: slice = _EVERY_PANEL) -> Tensor:
        places = job.places[panels]
        return (
            self.encoder.pictures(job.pictures, places) if self.narrator.reads_features else torch.empty(len(places), 0)
        )

    def tell_encoded(
        self, job: Job, features: Tensor, options: Options, seeds: Sequence[int | None] | None = None
    ) -> list[Story]:
        """A story for each seed, or for the options' own, from features that `encode` gave."""
        seeds = [options.first_seed] if seeds is None else seeds
        return self._stories(
            [Telling(job, seed, features.__getitem__, self.narrator.window_panels) for seed in seeds], options
        )

    def story(self, job: Job, panels: list[Panel]) -> Story:
        return replace(job.story, panels=panels, model=self.checkpoint.name)

    def _prepare(
        self,
        source: Source | Story | None,
        *,
        sort: Any = "name",
        split: bool = False,
        right_to_left: bool = False,
        skip_broken: bool = False,
        keep: Mapping[int, str] | None = None,
        see: Mapping[int, str | Sequence[str]] | None = None,
        names: Mapping[str, str] | None = None,
        title: str | None = None,
        avoid: str | Sequence[str] = (),
        **options: Any,
    ) -> tuple[Job, Options]:
        telling = Options(avoid=(avoid,) if isinstance(avoid, str) else tuple(avoid), **options)
        brief = Brief.of(source, Layout(sort, split, right_to_left), keep=keep, see=see, names=names, title=title)
        return brief.checked(self.encoder.backbone.side, self.encoder.cache, skip_broken=skip_broken), telling

    def completed(self, options: Options) -> Options:
        return options.completed(self.checkpoint.config.options, self.checkpoint.name)

    def _tellings(self, jobs: Sequence[Job], options: Options) -> list[Telling]:
        seed = options.first_seed
        return [Telling(job, seed, partial(self.encode, job), self.narrator.window_panels) for job in jobs]

    def _stories(self, tellings: Sequence[Telling], options: Options) -> list[Story]:
        for _ in self._run(tellings, options, None):
            pass
        return [self.story(telling.job, telling.panels) for telling in tellings]

    def _run(self, tellings: Sequence[Telling], options: Options, watch: Watcher | None) -> Iterator[tuple[int, Panel]]:
        """Every unfinished story's next window, batched with others of its length, until none is left."""
        options = self.completed(options)
        while unfinished := [place for place, telling in enumerate(tellings) if not telling.is_finished]:
            by_length = defaultdict(list)
            for place in unfinished:
                window = tellings[place].next_window()
                by_length[len(window.cues)].append((place, window))
            for length, group in by_length.items():
                size = max(1, _BATCH_PANELS[self.hardware.device.type] // length)
                for batch in (group[start : start + size] for start in range(0, len(group), size)):
                    written = self._write([window for _, window in batch], options, watch)
                    for (place, window), (sentences, seen) in zip(batch, written, strict=True):
                        yield from ((place, panel) for panel in tellings[place].accept(window, sentences, seen))

    @torch.inference_mode()
    def _write(
        self, windows: list[Window], options: Options, watch: Watcher | None
    ) -> list[tuple[list[str], list[dict[str, float]] | None]]:
        needs_sight = options.explain or any(cue.see for window in windows for cue in window.cues)
        seen = [self.narrator.sees(window, options) if needs_sight else None for window in windows]
        written = self.narrator.write(windows, options, watch)
        return [(sentences, sight if options.explain else None) for sentences, sight in zip(written, seen, strict=True)]
