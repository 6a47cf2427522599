"""FlintstonesSV: each clip and the four after it. The order comes from the clips' ids, not from the pickled cache."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from vstory.datasets.records import Entry, Split, json_file, pictured, typed
from vstory.story import Picture

_ANNOTATIONS = "flintstones_annotations_v1-0.json"
_CLIPS = 5


class _Clip(msgspec.Struct):
    description: str
    name: str = msgspec.field(name="globalID")


def recognises(path: Path) -> bool:
    return (path / _ANNOTATIONS).is_file()


def read(path: Path, split: Split) -> Iterator[Entry]:
    split_file, annotations = path / "train-val-test_split.json", path / _ANNOTATIONS
    splits = typed(json_file(split_file), dict[str, list[str]], split_file)
    texts = {clip.name: clip.description for clip in typed(json_file(annotations), list[_Clip], annotations)}
    order = sorted({name for names in splits.values() for name in names})
    wanted = set(splits.get(split, ()))
    for start, first in enumerate(order):
        run = order[start : start + _CLIPS]
        episodes = {tuple(name.split("_")[1:4:2]) for name in run}
        if first in wanted and len(run) == _CLIPS and len(episodes) == 1:
            frames = [Picture(path / "video_frames_sampled" / f"{name}.npy", page=1) for name in run]
            panels = zip(frames, (texts.get(name, "") for name in run), strict=True)
            yield pictured(first, panels, f"{annotations}, clip {first}")
