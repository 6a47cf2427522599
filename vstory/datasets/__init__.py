"""Stories to learn from or to score against, in vstory's format or another's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vstory.backbone.cache import FeatureCache
from vstory.backbone.pixels import CheckedPictures
from vstory.datasets import aesop, didemo, flintstones, folders, pororo, scripts, story_files, vist
from vstory.datasets.records import Entry, Record, Split, report
from vstory.errors import VstoryError, first_line
from vstory.story import Picture, Story

# The first that recognises a path reads it. Each has recognises(path) and read(path, split).
LAYOUTS = (vist, aesop, pororo, flintstones, didemo)  # these come in splits
READERS = (*LAYOUTS, story_files, scripts, folders)


@dataclass(frozen=True)
class Dataset:
    """Stories whose pictures all decode."""

    stories: list[Story]
    checked: CheckedPictures
    place_of: dict[Picture, int]  # in `checked`


def has_splits(path: Path) -> bool:
    return any(layout.recognises(path) for layout in LAYOUTS)


def read_records(paths: Sequence[Path], split: Split, *, skip_broken: bool = False) -> list[Record]:
    """Every bad record is reported at once, with its file and line."""
    entries = [entry for path in paths for entry in _read(path, split)]
    records = [entry for entry in entries if isinstance(entry, Record)]
    report([entry for entry in entries if isinstance(entry, str)], skip=skip_broken and bool(records))
    return records


def check_pictures(records: Sequence[Record], side: int, cache: FeatureCache, *, skip_broken: bool = False) -> Dataset:
    pictures = list(dict.fromkeys(picture for record in records for picture in record.pictures))
    checked = CheckedPictures(pictures, side, cache)
    broken = {pictures[index]: fault for index, fault in checked.faults.items()}
    stories = [record.story for record in records if broken.keys().isdisjoint(record.pictures)]
    faults = [
        f"{record.where}: {broken[picture]}" for record in records for picture in record.pictures if picture in broken
    ]
    report(faults, skip=skip_broken and bool(stories))
    return Dataset(stories, checked, {picture: place for place, picture in enumerate(checked.pictures)})


def _read(path: Path, split: Split) -> list[Entry]:
    if not path.exists():
        raise VstoryError(f"{path} does not exist: check the path.")
    try:
        reader = next((reader for reader in READERS if reader.recognises(path)), None)
        entries = list(reader.read(path, split)) if reader else []
        if not reader and path.is_dir():
            files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
            known = [file for file in files if story_files.recognises(file) or scripts.recognises(file)]
            _refuse_mixed_splits(path, known)
            entries = [entry for file in known for entry in _read(file, split)]
    except OSError as error:
        raise VstoryError(f"{error.filename or path} cannot be read: {first_line(error)}.") from error
    if not entries and not (split == "val" and has_splits(path)):
        raise VstoryError(
            f"{path} holds no stories: give story files, scripts, or a folder of pictures with a .txt beside each."
        )
    return entries


def _refuse_mixed_splits(folder: Path, files: Sequence[Path]) -> None:
    names = {file.name.partition(".")[0] for file in files}
    if {"train", "test"} <= names or {"train", "val"} <= names:
        raise VstoryError(f"{folder} holds more than one split: name the file that you mean.")
