"""AESOP: data/train.json and data/test.json, three panels a story."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from vstory.datasets.records import Entry, Split, begins_with_key, each_record, json_file, pictured
from vstory.story import Picture


class _Story(msgspec.Struct):
    storyid: str
    text: list[str]
    image_path: list[str]


def _data_folder(path: Path) -> Path:
    return path / "data" if (path / "data").is_dir() else path


def recognises(path: Path) -> bool:
    return any(begins_with_key(_data_folder(path) / f"{split}.json", "storyid") for split in ("train", "test"))


def read(path: Path, split: Split) -> Iterator[Entry]:
    data = _data_folder(path)

    def locate(story: _Story, listed: str) -> Picture:
        renders = Path("previews", "image_renderings", story.storyid, Path(listed).name)
        places = [data / Path(listed).as_posix().removeprefix("data/"), data / renders, path / renders]
        return Picture(next((place for place in places if place.exists()), places[0]))

    def read_story(story: _Story, where: str) -> Entry:
        if len(story.text) != len(story.image_path):
            return f"{where}: it has {len(story.text)} texts for {len(story.image_path)} pictures."
        pictures = [locate(story, listed) for listed in story.image_path]
        return pictured(story.storyid, zip(pictures, story.text, strict=True), where)

    if split != "val":  # AESOP has none
        file = data / f"{split}.json"
        yield from each_record(json_file(file), _Story, file, read_story)
