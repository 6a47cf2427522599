"""Self-contained pages: a picture book, and rival stories side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from vstory.story import Story
from vstory.writers.embedding import alt_text, embed_each
from vstory.writers.plain import one_line

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("vstory.writers"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_templates.filters["one_line"] = one_line
_templates.globals["alt_text"] = alt_text


def render(template: str, path: Path, **values: Any) -> None:
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(_templates.get_template(template).generate(**values))


def write_book(story: Story, path: Path) -> None:
    render("book.html", path, title=story.title, pages=zip(story.panels, embed_each(story.panels), strict=True))


def write_comparison(stories: Sequence[Story], notes: Sequence[str], path: Path) -> None:
    rows = zip(embed_each(stories[0].panels, 640), zip(*(story.panels for story in stories), strict=True), strict=True)
    render(
        "comparison.html",
        path,
        title="Narrators side by side",
        rivals=list(zip(stories, notes, strict=True)),
        rows=rows,
    )
