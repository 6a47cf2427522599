"""What `vstory narrate` does once its arguments are read: load, tell, show and save."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

from vstory import writers
from vstory.brief import Brief, Job
from vstory.checkpoint import Checkpoint
from vstory.cli.console import note
from vstory.cli.display import show_heading, show_panel, watching
from vstory.cli.setup import Setup
from vstory.options import Options
from vstory.story import Story, dump_json
from vstory.writers.sidecars import sidecar_paths, write_sidecars

if TYPE_CHECKING:
    from vstory.storyteller import Storyteller


@dataclass(frozen=True)
class Outputs:
    files: Sequence[Path]
    sidecar: bool
    force: bool
    json: bool

    def paths(self, story: Story) -> list[Path]:
        for file in self.files:
            writers.require_format(file, len(story.panels))
        return [*self.files, *(sidecar_paths(story) if self.sidecar else ())]

    def numbered(self, take: int) -> Outputs:
        return replace(self, files=[file.with_stem(f"{file.stem}-{take}") for file in self.files])

    def save(self, story: Story, *, only_missing: bool = False) -> None:
        for file in self.files:
            if self.force or not (only_missing and file.exists()):
                writers.write(story, file, force=self.force)
                note(f"Saved {file}")
        if self.sidecar:
            write_sidecars(story, force=self.force)


def tell_one(
    brief: Brief, model: str | None, setup: Setup, options: Options, outputs: Outputs, takes: int, watch: bool
) -> None:
    each = [outputs.numbered(take + 1) for take in range(takes)] if takes > 1 else [outputs]
    writers.require_outputs(
        [path for one in each for path in one.paths(brief.story)], [brief.story], force=outputs.force
    )
    checkpoint = Checkpoint.find(model)
    options.completed(checkpoint.config.options, checkpoint.name)
    if all(cue.whole for cue in brief.cues) and not options.explain:  # nothing to write, so no model to load
        job = setup.check(brief, checkpoint)
        panels = [replace(panel, text=cue.text) for panel, cue in zip(job.story.panels, job.cues, strict=True)]
        stories = [replace(job.story, panels=panels)]
        _show(stories, outputs, options)
    else:
        job = _while_importing(lambda: setup.check(brief, checkpoint))
        teller = setup.load(checkpoint)
        if takes > 1:
            stories = teller.tell_takes(job, options, takes)
            if len(stories) < takes:
                note(f"Only {len(stories)} different stories came out: a higher --temperature gives more.")
            _show(stories, outputs, options)
        else:
            stories = [_tell_as_it_comes(teller, job, options, outputs, watch)]
    for story, one in zip(stories, each, strict=False):
        one.save(story)


def _while_importing(work: Callable[[], Job]) -> Job:
    """Decoding and importing torch each keep one core busy."""
    future: Future[Job] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    import_module("torch")
    return future.result()


def _tell_as_it_comes(teller: Storyteller, job: Job, options: Options, outputs: Outputs, watch: bool) -> Story:
    with watching() if watch else nullcontext() as watcher:
        written = (panel for _, panel in teller.panels([job], options, watcher))
        coming = list(written) if watch else written
    panels = []
    for panel in coming:
        panels.append(panel)
        if not outputs.json:
            show_panel(panel, explain=options.explain)
    story = teller.story(job, panels)
    if outputs.json:
        _show([story], outputs, options)
    return story


def _show(stories: Sequence[Story], outputs: Outputs, options: Options) -> None:
    if outputs.json:
        takes = {"takes": [story.to_dict() for story in stories]} if len(stories) > 1 else {}
        print(dump_json(stories[0].to_dict() | takes), end="")
        return
    for take, story in enumerate(stories, start=1):
        if len(stories) > 1:
            show_heading(f"Take {take}")
        for panel in story.panels:
            show_panel(panel, explain=options.explain)
