"""VIST's stories in sequence: sis/SPLIT.story-in-sequence.json, and pictures named by Flickr id."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from vstory.datasets.records import Entry, Split, json_file, pictured, typed
from vstory.pictures.sources import SUFFIXES
from vstory.story import Picture


class _Storylet(msgspec.Struct):
    story_id: str
    photo_flickr_id: str
    worker_arranged_photo_order: int
    text: str


class _File(msgspec.Struct):
    annotations: list[tuple[_Storylet]]


def recognises(path: Path) -> bool:
    return any(path.glob("sis/*.story-in-sequence.json"))


def read(path: Path, split: Split) -> Iterator[Entry]:
    file = path / "sis" / f"{split}.story-in-sequence.json"
    if split == "val" and not file.exists():
        return
    stories = defaultdict(list)
    for (storylet,) in typed(json_file(file), _File, file).annotations:
        stories[storylet.story_id].append(storylet)
    photos = {photo.stem: photo for photo in path.rglob("*") if photo.suffix.lower() in SUFFIXES}
    for name, storylets in stories.items():
        storylets.sort(key=lambda storylet: storylet.worker_arranged_photo_order)
        panels = [
            (Picture(photos.get(one.photo_flickr_id, path / split / f"{one.photo_flickr_id}.jpg")), one.text)
            for one in storylets
        ]
        yield pictured(name, panels, f"{file}, story {name}")
