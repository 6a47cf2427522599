"""Several narrators' stories of the same pictures."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torch import Tensor

from vstory.backbone import Backbone
from vstory.brief import Job
from vstory.metrics.variety import repeated_phrases
from vstory.options import Options
from vstory.story import Story
from vstory.storyteller import Storyteller


@dataclass(frozen=True)
class Entry:
    story: Story
    seconds: float  # of writing; a narrator that reads the pictures itself spends some of them looking
    repeated_phrases: dict[str, int]


def compare(tellers: Iterable[Storyteller], job_for: Callable[[Storyteller], Job], options: Options) -> list[Entry]:
    """The options apply to each narrator that takes them."""
    features: dict[Backbone | None, Tensor] = {}
    entries = []
    for teller in tellers:
        job = job_for(teller)
        backbone = teller.encoder.backbone if teller.narrator.reads_features else None
        if backbone not in features:
            features[backbone] = teller.encode(job)
        started = time.perf_counter()
        (story,) = teller.tell_encoded(job, features[backbone], options.only(teller.checkpoint.config.options))
        seconds = time.perf_counter() - started
        entries.append(Entry(story, seconds, repeated_phrases([panel.text for panel in story.panels])))
    return entries
