"""Pictures, panels and stories as plain data, and the story file."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from vstory.errors import VstoryError, first_line

if TYPE_CHECKING:
    from PIL.Image import Image

FORMAT = 1
MAX_FILE_BYTES = 64 * 2**20

Box = tuple[int, int, int, int]
_Filled = Annotated[str, msgspec.Meta(pattern=r"\S")]


@dataclass(frozen=True)
class Picture:
    """Where a picture is. Nothing is read until it is decoded."""

    path: Path | None = None
    member: str | None = None  # its name inside an archive
    page: int | None = None  # counted from 1, in a PDF or a stack of frames
    box: Box | None = None  # left, top, right, bottom, in pixels of the upright, full-size picture
    pixels: Image | None = None  # a picture from memory has these and no path

    @property
    def name(self) -> str:
        """What to call it beside its sentence."""
        name = self.member or (self.path.name if self.path else "picture")
        return name if self.page is None else f"{name} p.{self.page}"

    def __str__(self) -> str:
        """What to call it in an error."""
        parts = (self.path or "a picture in memory", self.member, self.page and f"page {self.page}")
        return ", ".join(str(part) for part in parts if part)


@dataclass(frozen=True)
class Panel:
    """A picture and its sentence. In training data, a `scene` in words can stand in for the picture."""

    text: str
    picture: Picture | None = None
    scene: str | None = None
    seen: dict[str, float] = field(default_factory=dict)  # what the narrator saw, and how likely each thing is
    extra: dict[str, Any] = field(default_factory=dict)  # keys of the user's own, written back as they came

    @property
    def image(self) -> Path | None:
        return self.picture.path if self.picture else None


@dataclass(frozen=True)
class Story:
    panels: list[Panel]
    model: str | None = None
    id: str | None = None
    title: str | None = None
    names: dict[str, str] = field(default_factory=dict)  # what to call each character, by its noun
    extra: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return "\n".join(panel.text for panel in self.panels)

    def to_dict(self, folder: Path | None = None) -> dict[str, Any]:
        """The story file's object. Paths are relative to `folder`, or without one as they were given."""
        head = _present(format=FORMAT, model=self.model, id=self.id, title=self.title, names=self.names or None)
        return head | self.extra | {"panels": [_panel_to_dict(panel, folder) for panel in self.panels]}

    def to_json(self, folder: Path | None = None) -> str:
        return dump_json(self.to_dict(folder))

    def to_line(self, folder: Path | None = None) -> str:
        """For a .jsonl file."""
        return json.dumps(self.to_dict(folder)) + "\n"

    @classmethod
    def from_dict(cls, data: Any, folder: Path, where: str) -> Story:
        """Read a story file's object, whose paths are relative to `folder`. Errors begin with `where`."""
        try:
            if (version := msgspec.convert(data, _Versioned).format) > FORMAT:
                raise VstoryError(f"{where} is in story format {version}: upgrade vstory to read it.")
            record = msgspec.convert(data, _StoryRecord)
        except msgspec.ValidationError as error:
            raise VstoryError(f"{where} is not a story: {error}.") from error
        panels = [panel.to_panel(folder, raw) for panel, raw in zip(record.panels, data["panels"], strict=True)]
        story_id = None if record.id is None else str(record.id)
        return cls(panels, record.model, story_id, record.title, record.names, _unknown_keys(data, record))

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Story:
        path = Path(path)
        return cls.from_dict(read_json(path, MAX_FILE_BYTES), path.parent, str(path))


def relative_path(path: Path, folder: Path) -> Path:
    # Resolved first, because ".." out of a linked folder leads somewhere else.
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    return Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path


def read_json(path: Path, max_bytes: int) -> Any:
    try:
        if path.stat().st_size > max_bytes:
            raise VstoryError(f"{path} is larger than the limit of {max_bytes // 2**20} MB.")
        return json.loads(path.read_bytes(), strict=False)
    except json.JSONDecodeError as error:
        raise VstoryError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            'Check the commas, and write a quotation mark inside a sentence as \\".'
        ) from error
    except UnicodeDecodeError as error:
        raise VstoryError(f"{path} is not UTF-8 text: save it as UTF-8.") from error
    except (OSError, ValueError, RecursionError) as error:
        raise VstoryError(f"{path} could not be read: {first_line(error)}.") from error


def dump_json(data: Any) -> str:
    text = json.dumps(data, ensure_ascii=False, indent=2)
    # A file name that is not valid UTF-8 survives as a JSON escape.
    return text.encode(errors="backslashreplace").decode() + "\n"


class _Versioned(msgspec.Struct, kw_only=True):
    format: int = FORMAT


class _PanelRecord(msgspec.Struct):
    text: str | None = None
    image: str | None = None
    member: str | None = None
    page: Annotated[int, msgspec.Meta(ge=1)] | None = None
    box: Box | None = None
    scene: str | None = None
    seen: dict[str, float] = {}

    def to_panel(self, folder: Path, raw: dict[str, Any]) -> Panel:
        picture = Picture(folder / self.image, self.member, self.page, self.box) if self.image else None
        return Panel(self.text or "", picture, self.scene, self.seen, _unknown_keys(raw, self))


class _StoryRecord(_Versioned):
    panels: Annotated[list[_PanelRecord], msgspec.Meta(min_length=1)]
    model: str | None = None
    id: str | int | None = None
    title: str | None = None
    names: dict[_Filled, _Filled] = {}


def _unknown_keys(raw: dict[str, Any], record: msgspec.Struct) -> dict[str, Any]:
    return {key: value for key, value in raw.items() if key not in record.__struct_fields__}


def _present(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _panel_to_dict(panel: Panel, folder: Path | None) -> dict[str, Any]:
    picture = panel.picture or Picture()
    path = relative_path(picture.path, folder) if picture.path and folder else picture.path
    place = _present(image=path and path.as_posix(), member=picture.member, page=picture.page, box=picture.box)
    return place | _present(scene=panel.scene, text=panel.text, seen=panel.seen or None) | panel.extra
