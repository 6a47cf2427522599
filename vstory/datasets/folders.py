"""Folders of pictures, with each picture's text in a .txt beside it. Each folder is a story."""

from collections.abc import Iterator
from pathlib import Path

from vstory.datasets.records import Entry, Split, pictured, text_lines
from vstory.errors import VstoryError
from vstory.pictures import find_pictures, story_folders
from vstory.story import Picture


def recognises(path: Path) -> bool:
    try:
        return any(text for folder in story_folders(path) for _, text in _pairs(folder))
    except VstoryError:
        return False


def read(path: Path, split: Split) -> Iterator[Entry]:
    for folder in story_folders(path):
        pairs = _pairs(folder)
        texts = [(picture, file, " ".join(" ".join(text_lines(file)).split())) for picture, file in pairs if file]
        faults = [
            f"{picture} has no .txt beside it: add one, or move the picture." for picture, file in pairs if not file
        ]
        faults += [f"{file}, line 1: it is empty." for _, file, text in texts if not text]
        yield from faults
        if panels := [(picture, text) for picture, _, text in texts if text]:
            yield pictured(folder.name, panels, str(folder))


def _pairs(folder: Path) -> list[tuple[Picture, Path | None]]:
    """The text for 1.jpg is in 1.txt or 1.jpg.txt."""
    texts = {file.stem.casefold(): file for file in folder.iterdir() if file.suffix.lower() == ".txt"}
    return [
        (picture, texts.get(picture.name.casefold()) or texts.get(Path(picture.name).stem.casefold()))
        for picture in find_pictures(folder)
    ]
