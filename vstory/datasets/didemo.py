"""DiDeMoSV: SPLIT.json, whose paths start from the folder above it, three frames a story."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from vstory.datasets.records import Entry, Split, begins_with_key, each_record, json_file, pictured
from vstory.story import Picture

_FRAMES = 3


class _Video(msgspec.Struct):
    desc_to_frame: list[tuple[str, str]]


def recognises(path: Path) -> bool:
    return any(begins_with_key(path / f"{split}.json", "desc_to_frame") for split in ("train", "val", "test"))


def read(path: Path, split: Split) -> Iterator[Entry]:
    def read_video(video: _Video, where: str) -> Entry:
        if len(video.desc_to_frame) < _FRAMES:
            return ""
        panels = [(Picture(path.resolve().parent / frame), text) for text, frame in video.desc_to_frame[:_FRAMES]]
        return pictured(video.desc_to_frame[0][1], panels, where)

    file = path / f"{split}.json"
    if split != "val" or file.exists():
        # Shorter videos are no fault: the dataset's authors leave them out too.
        yield from filter(None, each_record(json_file(file), _Video, file, read_video))
