"""Taking a story away: one file for each format."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from vstory.errors import VstoryError
from vstory.files import replacing, require_writable
from vstory.story import Story

# Each is write(story, path); the path is a draft in the folder where the file will stay.
FORMATS = {
    ".html": "vstory.writers.html:write_book",
    ".pdf": "vstory.writers.typeset:write_pdf",
    ".png": "vstory.writers.typeset:write_strip",
    ".md": "vstory.writers.markdown:write",
    ".txt": "vstory.writers.plain:write_text",
    ".json": "vstory.writers.plain:write_json",
}
MAX_STRIP_PANELS = 100


def require_format(path: Path, panels: int = 0) -> None:
    if path.suffix.lower() not in FORMATS:
        raise VstoryError(f"{path} names no format: end it in one of {', '.join(FORMATS)}.")
    if path.suffix.lower() == ".png" and panels > MAX_STRIP_PANELS:
        raise VstoryError(f"{path}: a strip holds at most {MAX_STRIP_PANELS} panels. Use .pdf or .html.")


def write(story: Story, path: Path, *, force: bool = False) -> None:
    require_format(path, len(story.panels))
    require_outputs([path], [story], force=force)
    with replacing(path) as draft:
        resolve_name(FORMATS[path.suffix.lower()])(story, draft)


def require_outputs(paths: Sequence[Path], stories: Sequence[Story], *, force: bool) -> None:
    """Not even --force replaces a story's own pictures."""
    for path in paths:
        sources = (panel.image for story in stories for panel in story.panels if panel.image)
        if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
            raise VstoryError(f"{path} is one of the story's own pictures: choose another name, or move it away.")
        require_writable(path, force=force)
