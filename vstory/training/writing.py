"""The middle of distillation: picture runs with fresh noise, and the teacher's stories of them."""

import json
import logging
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from vstory.datasets import check_pictures, read_records
from vstory.decoding.text import FREE_TO_REPEAT, lower_words
from vstory.directions import Cue
from vstory.errors import VstoryError
from vstory.narrators.lessons import Noise
from vstory.narrators.protocol import Narrator, Window
from vstory.options import Options
from vstory.progress import Progress
from vstory.story import FORMAT, Panel, Story
from vstory.storyteller import Storyteller
from vstory.training.corpus import Corpus, Showing
from vstory.training.features import Features

log = logging.getLogger(__name__)

_ROUND = 96  # runs that are drawn, told and saved together
_BATCH = 24  # windows
_NOISE = Noise(isotropic=1.0, other_scenes=0.4, residuals=0.9, picture=0.7)  # tags as sure as unseen pictures'
_PICTURED_SHARE = 0.3
_LEAST_MATCHING = 0.75  # of a kept story's sentences, that have a word of their scene
_STEM = 4  # letters that two forms of a word are taken to share


def write_stories(
    teller: Storyteller, data: Sequence[Path], out: Path, runs: int, *, seed: int, blank: bool, progress: Progress
) -> None:
    """Go on with `out` until `runs` have been told. Each story's id says which run it is."""
    narrator = teller.narrator
    teller.checkpoint.require_tags()
    done = _runs_done(out, seed)
    records = read_records(data, "train")
    dataset = check_pictures(records, teller.encoder.backbone.side, teller.encoder.cache)
    shown = [record.story for record in records if not record.is_told_from_tags]
    if not shown:
        raise VstoryError(f"{data[0]} has only tags: give stories with pictures or scenes.")
    corpus = Features(teller.encoder, dataset, progress).corpus(shown, narrator.centre.cpu(), scenes=True)
    showing = Showing(corpus, _NOISE)
    options = teller.completed(Options())
    with out.open("ab") as file, progress.task("Writing", runs) as task, torch.inference_mode():
        for first in range(done - done % _ROUND, runs if done < runs else 0, _ROUND):
            chance = random.Random(f"{seed} {first}")
            torch.manual_seed(chance.getrandbits(63))
            drawn = _draw_runs(corpus, showing, narrator.window_panels, chance)
            windows = [window_of(showing.features(torch.tensor(rows))) for rows in drawn]
            told = [[""] * len(rows) for rows in drawn] if blank else tell_windows(narrator, windows, options)
            for number, (rows, window, texts) in enumerate(zip(drawn, windows, told, strict=True), start=first):
                if done <= number < runs and (blank or _matches(texts, [corpus.scenes[row] for row in rows])):
                    sights = narrator.sees(window, options)
                    panels = [Panel(text, seen=seen) for text, seen in zip(texts, sights, strict=True)]
                    file.write(Story(panels, id=f"{seed}-{number}").to_line().encode())
            file.flush()
            task.update(min(first + _ROUND, runs))
    log.info("%s holds the stories that were kept of %s runs.", out, f"{max(runs, done):,}")


def _draw_runs(corpus: Corpus, showing: Showing, longest: int, chance: random.Random) -> list[list[int]]:
    """Stories in order, most of them; and as users bring them: with a stranger, unrelated, or one thing repeated."""
    pictured = [story for story in corpus.stories if showing.has_picture[story.start]] or corpus.stories
    anywhere = range(len(corpus.texts))

    def draw() -> list[int]:
        story = chance.choice(pictured if chance.random() < _PICTURED_SHARE else corpus.stories)
        count = chance.randint(3, longest)
        rows = list(story) if len(story) <= longest else sorted(chance.sample(story, count))
        match chance.choices(("whole", "stranger", "unrelated", "repeated"), (82, 4, 9, 5))[0]:
            case "stranger":
                rows[chance.randrange(len(rows))] = chance.choice(anywhere)
            case "unrelated":
                rows = chance.choices(anywhere, k=count)
            case "repeated":
                rows = sorted(chance.choices(rows[:2], k=count))
        return rows

    return [draw() for _ in range(_ROUND)]


def window_of(features: Tensor) -> Window:
    return Window(features, [], [Cue()] * len(features), is_centred=True)


@torch.inference_mode()
def tell_windows(narrator: Narrator, windows: Sequence[Window], options: Options) -> list[list[str]]:
    by_length = defaultdict(list)
    for place, window in enumerate(windows):
        by_length[len(window.cues)].append(place)
    told: dict[int, list[str]] = {}
    for group in by_length.values():
        for places in (group[start : start + _BATCH] for start in range(0, len(group), _BATCH)):
            told.update(zip(places, narrator.write([windows[place] for place in places], options), strict=True))
    return [told[place] for place in range(len(windows))]


def _matches(texts: Sequence[str], scenes: Sequence[str]) -> bool:
    def stems(text: str) -> set[str]:
        return {word[:_STEM] for word in lower_words(text) if word not in FREE_TO_REPEAT}

    matching = [not scene or bool(stems(text) & stems(scene)) for text, scene in zip(texts, scenes, strict=True)]
    return sum(matching) >= _LEAST_MATCHING * len(matching) and len(set(texts)) == len(texts)


def _runs_done(out: Path, seed: int) -> int:
    """Drops the half-written line that a kill can leave."""
    content = out.read_bytes() if out.exists() else b""
    whole, _, rest = content.rpartition(b"\n")
    try:
        begun, _, number = json.loads(whole.rpartition(b"\n")[2])["id"].partition("-") if whole else (seed, "", -1)
        beginning = b'{"format": %d, "id": "%d-' % (FORMAT, seed)
        if int(begun) != seed or not beginning.startswith(rest[: len(beginning)]):
            raise ValueError
        done = int(number) + 1
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise VstoryError(f"{out} was not begun by this command with this --seed: choose another --out.") from error
    if rest:
        with out.open("r+b") as file:
            file.truncate(len(content) - len(rest))
    return done
