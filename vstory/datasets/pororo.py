"""PororoSV: NumPy files that list strips of frames and their descriptions, five frames a story."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from vstory.datasets.inert_pickle import read_npy
from vstory.datasets.records import Entry, Split, pictured, typed
from vstory.errors import VstoryError
from vstory.pictures.sources import opened
from vstory.story import Picture


def recognises(path: Path) -> bool:
    return (path / "img_cache4.npy").is_file()


def read(path: Path, split: Split) -> Iterator[Entry]:
    files = [
        path / f"{name}.npy" for name in ("img_cache4", "following_cache4", "train_seen_unseen_ids", "descriptions")
    ]
    firsts = typed(read_npy(files[0]), list, files[0])
    following = typed(read_npy(files[1]), list[list], files[1])
    splits = typed(read_npy(files[2]), tuple[list[int], list[int], list[int]], files[2])
    descriptions = typed(read_npy(files[3]), dict[str, list[str]], files[3])

    @cache
    def top_frame(name: str) -> Picture:
        with opened(Picture(path / name)) as strip:
            return Picture(path / name, box=(0, 0, strip.width, min(strip.size)))

    for row in splits[("train", "val", "test").index(split)]:
        where = f"{files[0]}, row {row}"
        try:
            names = [os.fsdecode(name) for name in (firsts[row], *following[row])]
            texts = [next(iter(descriptions.get(name.removesuffix(".png"), ())), "") for name in names]
            yield pictured(row, zip(map(top_frame, names), texts, strict=True), where)
        except (VstoryError, IndexError, TypeError) as error:
            yield f"{where}: {error}"
