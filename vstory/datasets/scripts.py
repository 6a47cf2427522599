"""Stories without pictures: a `scene | sentence` line for each panel, and an empty line between stories."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from vstory.datasets.records import Entry, Split, entry, text_lines
from vstory.story import Panel, Story


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and path.is_file()


def read(path: Path, split: Split) -> Iterator[Entry]:
    for has_text, block in groupby(enumerate(text_lines(path), start=1), key=lambda pair: bool(pair[1].strip())):
        if not has_text:
            continue
        rows = [(number, [" ".join(part.split()) for part in line.split("|")]) for number, line in block]
        if bad := [number for number, parts in rows if len(parts) != 2 or not all(parts)]:
            yield from (f"{path}, line {number}: expected `scene | sentence`." for number in bad)
        else:
            yield entry(Story([Panel(text, scene=scene) for _, (scene, text) in rows]), f"{path}, line {rows[0][0]}")
