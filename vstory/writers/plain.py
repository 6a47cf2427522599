"""A story as plain text, or as its story file."""

import re
from pathlib import Path

from vstory.story import Story

# Control codes, which a terminal would obey; overrides of reading direction; and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff]")


def one_line(text: str) -> str:
    """Users' text, made safe to show."""
    return _UNSAFE.sub("\ufffd", re.sub("[\r\n\t\u2028\u2029]+", " ", text))


def write_text(story: Story, path: Path) -> None:
    lines = [story.title, ""] if story.title else []
    lines += [panel.text for panel in story.panels]
    path.write_text("".join(one_line(line) + "\n" for line in lines), encoding="utf-8")


def write_json(story: Story, path: Path) -> None:
    path.write_text(story.to_json(path.parent), encoding="utf-8")
