"""vstory's own format: one story in a .json file, or one a line in a .jsonl file, which may be gzipped."""

import json
from collections.abc import Iterator
from pathlib import Path

from vstory.datasets.records import Entry, Split, entry, text_lines
from vstory.errors import VstoryError
from vstory.story import Story

_LINES = (".jsonl", ".jsonl.gz")


def recognises(path: Path) -> bool:
    return path.name.lower().endswith((".json", *_LINES)) and path.is_file()


def read(path: Path, split: Split) -> Iterator[Entry]:
    for story, where in stories_in(path):
        yield story if isinstance(story, str) else entry(story, where)


def stories_in(path: Path) -> Iterator[tuple[Story | str, str]]:
    """Each story, or what is wrong with it, and where it is."""
    if not path.name.lower().endswith(_LINES):
        yield Story.read(path), str(path)
        return
    for number, line in enumerate(text_lines(path), start=1):
        where = f"{path}, line {number}"
        try:
            if line.strip():
                yield Story.from_dict(json.loads(line, strict=False), path.parent, where), where
        except (ValueError, RecursionError) as error:
            yield f"{where}: not valid JSON ({getattr(error, 'msg', error)}).", where
        except VstoryError as error:
            yield str(error), where
