"""A story as Markdown. It links the pictures that a viewer can show, and embeds the others."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from vstory.story import Panel, Picture, Story, relative_path
from vstory.writers.embedding import embed
from vstory.writers.plain import one_line

_SHOWN_EVERYWHERE = (".jpg", ".jpeg", ".png", ".gif", ".webp")


def write(story: Story, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        if story.title:
            file.write(f"# {_escaped(story.title)}\n\n")
        for number, panel in enumerate(story.panels, start=1):
            file.write(f"![Picture {number}]({_link(panel, path.parent)})\n\n{_escaped(panel.text)}\n\n")


def _link(panel: Panel, folder: Path) -> str:
    if panel.image and panel.picture == Picture(panel.image) and panel.image.suffix.lower() in _SHOWN_EVERYWHERE:
        return quote(os.fsencode(relative_path(panel.image, folder).as_posix()))
    return embed(panel).uri


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]<>#|~&$]", r"\\\g<0>", one_line(text).strip())
    return re.sub(r"^(\d*)([-+=.)])", r"\1\\\2", text)  # or it would start a list
