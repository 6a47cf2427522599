"""From what the user named to pictures in reading order."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import Literal

from natsort import natsort_keygen, ns
from PIL import Image

from vstory.errors import VstoryError, first_line
from vstory.pictures import archives, pdf
from vstory.pictures.decoding import captured_at
from vstory.pictures.sources import SUFFIXES
from vstory.pictures.splitting import split
from vstory.story import Picture

MAX_PICTURES = 20_000
STRIP_MARK = ("Software", "vstory strip")  # a PNG text chunk

Item = str | os.PathLike[str] | Image.Image | Picture
Source = Item | Iterable[Item]

_natural = natsort_keygen(alg=ns.PATH | ns.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """How the pictures are to be read."""

    sort: Literal["name", "date"] = "name"
    split: bool = False
    right_to_left: bool = False


def find_pictures(source: Source, layout: Layout | None = None) -> list[Picture]:
    """Folders, archives and PDFs give their pictures by name; files and images stay in the order given."""
    layout = layout or Layout()
    if layout.sort not in ("name", "date"):
        raise VstoryError(f"Pictures sort by name or date, not by {layout.sort!r}.")
    items = [source] if isinstance(source, str | os.PathLike | Image.Image | Picture) else list(source)
    pictures = [picture for item in items for picture in _expand(item)]
    if not pictures:
        raise VstoryError("No pictures were given: name a folder or some files.")
    if len(pictures) > MAX_PICTURES:
        raise VstoryError(f"{items[0]}: {len(pictures):,} pictures are past the limit of {MAX_PICTURES:,} a story.")
    if layout.sort == "date":
        pictures.sort(key=_date_key)
    if layout.split:
        pictures = [panel for page in pictures for panel in _panels_of(page, layout.right_to_left)]
    return pictures


def story_folders(root: Path) -> list[Path]:
    """Each folder at or below `root` that holds pictures."""
    if not root.is_dir():
        raise VstoryError(f"{root} is not a folder: name the folder that holds the stories' folders.")
    found = []
    # A folder that cannot be listed is kept, so that it is reported rather than passed over.
    for folder, subfolders, names in os.walk(root, onerror=lambda error: found.append(Path(error.filename))):
        subfolders[:] = [name for name in subfolders if not _is_hidden(name)]
        if any(is_picture(PurePath(name)) and not _is_strip(Path(folder, name)) for name in names):
            found.append(Path(folder))
    if not found:
        raise VstoryError(f"{root} has no pictures in it or below it.")
    return sorted(found, key=_natural)


def is_picture(name: PurePath) -> bool:
    return name.suffix.lower() in SUFFIXES and not any(_is_hidden(part) for part in name.parts)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _expand(item: Item) -> list[Picture]:
    if isinstance(item, Picture):
        return [item]
    if isinstance(item, Image.Image):
        return [Picture(pixels=item)]
    path = Path(item)
    try:
        if path.is_dir():
            return _in_folder(path)
        if not path.exists():
            raise VstoryError(f"{path} does not exist: check the path.")
    except OSError as error:
        raise VstoryError(f"{path} cannot be read: {first_line(error)}.") from error
    if path.suffix.lower() in archives.SUFFIXES:
        names = _by_name(name for name in archives.members(path) if is_picture(PurePosixPath(name)))
        if not names:
            raise VstoryError(f"{path} has no pictures in it.")
        return [Picture(path, member=name) for name in names]
    if path.suffix.lower() == pdf.SUFFIX:
        return [Picture(path, page=page + 1) for page in range(pdf.count_pages(path))]
    return [Picture(path)]


def _in_folder(folder: Path) -> list[Picture]:
    entries = [entry for entry in folder.iterdir() if not _is_hidden(entry.name)]
    names = _by_name(entry.name for entry in entries if is_picture(PurePath(entry.name)) and not entry.is_dir())
    if pictures := [Picture(folder / name) for name in names if not _is_strip(folder / name)]:
        return pictures
    advice = "add JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF or HEIC files"
    if any(entry.is_dir() for entry in entries):
        advice = "name one of its subfolders, or tell them all with --recursive"
    elif any(entry.suffix.lower() in (*archives.SUFFIXES, pdf.SUFFIX) for entry in entries):
        advice = "name the PDF or archive itself"
    raise VstoryError(f"{folder} has no pictures in it: {advice}.")


def _is_strip(path: Path) -> bool:
    """A strip that vstory saved among the pictures is their story, and not one of them."""
    with suppress(OSError):
        if path.suffix.lower() == ".png" and path.is_file():
            with path.open("rb") as file:
                return "\0".join(STRIP_MARK).encode() in file.read(128)
    return False


def _by_name(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (_natural(name), name))


# These two pass over a broken picture: the check that follows names it, together with any others.


def _date_key(picture: Picture) -> tuple[bool, str]:
    try:
        time = captured_at(picture)
    except VstoryError:
        time = None
    return time is None, time or ""


def _panels_of(page: Picture, right_to_left: bool) -> list[Picture]:
    try:
        return split(page, right_to_left)
    except VstoryError:
        return [page]
