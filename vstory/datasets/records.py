"""What every reader yields, and the helpers that they share."""

import gzip
import logging
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from vstory.decoding.text import split_sentences
from vstory.errors import ManyErrors, VstoryError
from vstory.story import Panel, Picture, Story, read_json

log = logging.getLogger(__name__)

MAX_BYTES = 2**30
_MOST_SHOWN = 30

Split = Literal["train", "val", "test"]
Shape = TypeVar("Shape")


@dataclass(frozen=True)
class Record:
    story: Story
    where: str  # its file, and its line or number there

    @property
    def pictures(self) -> list[Picture]:
        return [panel.picture for panel in self.story.panels if panel.picture]

    @property
    def is_told_from_tags(self) -> bool:
        return all(panel.seen and not (panel.picture or panel.scene) for panel in self.story.panels)


Entry = Record | str  # a string says what is wrong with a record


def entry(story: Story, where: str) -> Entry:
    record = Record(story, where)
    for number, panel in enumerate(story.panels, start=1):
        if not split_sentences(panel.text):
            return f"{where}: panel {number} has no text."
        if not (panel.picture or panel.scene or record.is_told_from_tags):
            return f"{where}: panel {number} has neither an image nor a scene."
    return record if story.panels else f"{where}: the story has no panels."


def pictured(name: object, panels: Iterable[tuple[Picture, str]], where: str) -> Entry:
    return entry(Story([Panel(text.strip(), picture) for picture, text in panels], id=str(name)), where)


def each_record(items: Any, shape: type[Shape], path: Path, read: Callable[[Shape, str], Entry]) -> Iterator[Entry]:
    """An entry for each item of a JSON list, whose place in the list stands for its line."""
    for number, item in enumerate(typed(items, list, path), start=1):
        where = f"{path}, record {number}"
        try:
            yield read(msgspec.convert(item, shape), where)
        except msgspec.ValidationError as error:
            yield f"{where}: {error}."


def typed(data: Any, shape: type[Shape], path: Path) -> Shape:
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        raise VstoryError(f"{path} is not laid out as its authors published it: {error}.") from error


def json_file(path: Path) -> Any:
    return read_json(path, MAX_BYTES)


def begins_with_key(path: Path, key: str) -> bool:
    """Tells apart layouts whose files have the same names, without parsing them."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"{key}"'.encode() in file.read(2**20)


def text_lines(path: Path) -> list[str]:
    packed = path.suffix.lower() == ".gz"
    too_large = VstoryError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB: split it.")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    try:
        with gzip.open(path) if packed else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1 if packed else -1)
        if len(content) > MAX_BYTES:
            raise too_large
        text = content.decode("utf-8-sig")
    except (EOFError, zlib.error) as error:
        raise VstoryError(f"{path} is damaged ({error}): copy it again.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise VstoryError(f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8.") from error
    if "\0" in text:
        raise VstoryError(f"{path} is not UTF-8 text: save it as UTF-8.")
    return re.split(r"\r\n?|\n", text)


def report(faults: list[str], *, skip: bool) -> None:
    lines = faults[:_MOST_SHOWN]
    if len(faults) > _MOST_SHOWN:
        lines.append(
            f"There are {len(faults) - _MOST_SHOWN:,} more faults; --skip-broken goes on without their stories."
        )
    if lines and not skip:
        raise ManyErrors(lines)
    for line in lines:
        log.warning("Skipped: %s", line)
