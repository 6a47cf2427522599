"""One story on its way through a narrator, window by window."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from vstory.brief import Job
from vstory.directions import Cue
from vstory.naming import named, unnamed
from vstory.narrators.protocol import Window
from vstory.story import Panel

CONTEXT = 2  # finished sentences that each later window starts from
REMEMBERED = 64  # sentences before those, which it may not repeat


class Telling:
    def __init__(self, job: Job, seed: int | None, encode: Callable[[slice], Tensor], window_panels: int) -> None:
        self.job, self.seed, self.encode, self.window_panels = job, seed, encode, window_panels
        self.cues = [replace(cue, text=unnamed(cue.text, job.story.names)) for cue in job.cues]  # the narrator's view
        self.panels: list[Panel] = []
        self._context = torch.empty(0)

    @property
    def is_finished(self) -> bool:
        return len(self.panels) == len(self.cues)

    def next_window(self) -> Window:
        done, total = len(self.panels), len(self.cues)
        start = max(0, done - CONTEXT)
        end = min(total, start + self.window_panels)
        # A sentence is written in sight of a fixed one that follows it.
        if end < total and self.cues[end].whole and not self.cues[end - 1].whole:
            end -= 1
        features = torch.cat([self._context, self.encode(slice(done, end))])
        self._context = features[-CONTEXT:]
        pictures = [self.job.pictures.pictures[place] for place in self.job.places[start:end]]
        earlier = [cue.text for cue in self.cues[max(0, start - REMEMBERED) : start]]
        return Window(features, pictures, self.cues[start:end], start, end == total, self.seed, earlier)

    def accept(self, window: Window, sentences: Sequence[str], seen: Sequence[dict[str, float]] | None) -> list[Panel]:
        """Take in what the narrator wrote, and give the panels that are new."""
        done = len(self.panels)
        for index in range(done, window.start + len(sentences)):
            sentence = sentences[index - window.start]
            given = self.job.cues[index]
            text = given.text + named(sentence.removeprefix(self.cues[index].text), self.job.story.names)
            panel = replace(self.job.story.panels[index], text=text)
            self.panels.append(replace(panel, seen=seen[index - window.start]) if seen else panel)
            self.cues[index] = Cue(sentence, whole=True, see=given.see)
        return self.panels[done:]
