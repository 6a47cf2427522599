"""A PDF book and a captioned strip, set by Typst, which shapes every alphabet and finds fonts for it."""

import io
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import regex
import typst
from PIL import Image, PngImagePlugin

from vstory.errors import VstoryError, first_line
from vstory.pictures.finding import STRIP_MARK
from vstory.story import Story
from vstory.writers.embedding import PAGE_SIDE, Embedded, alt_text, embed_each
from vstory.writers.pdf_pictures import stand_in, write_with_pictures
from vstory.writers.plain import one_line

_TEMPLATES = Path(__file__).parent / "templates"


def write_pdf(story: Story, path: Path) -> None:
    with tempfile.TemporaryDirectory() as name, path.open("wb") as file:
        folder = Path(name)
        sizes = _save_pictures(story, PAGE_SIDE, folder, "picture-")
        for number in range(len(sizes)):
            (folder / f"{number}.jpg").write_bytes(stand_in(number))
        write_with_pictures(
            _typeset(story, sizes, folder / "book.typ", format="pdf"),
            len(sizes),
            lambda number: Embedded((folder / f"picture-{number}.jpg").read_bytes(), *sizes[number]),
            file,
        )


def write_strip(story: Story, path: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        sizes = _save_pictures(story, 720, Path(name))
        strip = _typeset(story, sizes, Path(name, "strip.typ"), format="png", ppi=144 if len(sizes) <= 25 else 96)
    mark = PngImagePlugin.PngInfo()
    mark.add_text(*STRIP_MARK)
    Image.open(io.BytesIO(strip)).convert("RGB").save(path, "PNG", pnginfo=mark, compress_level=3)


def _save_pictures(story: Story, side: int, folder: Path, prefix: str = "") -> list[tuple[int, int]]:
    sizes = []
    for number, picture in enumerate(embed_each(story.panels, side)):
        (folder / f"{prefix}{number}.jpg").write_bytes(picture.jpeg)
        sizes.append((picture.width, picture.height))
    return sizes


def _typeset(story: Story, sizes: Sequence[tuple[int, int]], source: Path, **output: Any) -> bytes:
    """`source` is where the template of that name goes, beside the numbered pictures."""
    panels = [
        {"file": f"{number}.jpg", "shape": width / height, "alt": one_line(alt_text(panel, number + 1))}
        | _passage(panel.text)
        for number, (panel, (width, height)) in enumerate(zip(story.panels, sizes, strict=True))
    ]
    # The words go in as data, so nothing in them is read as markup.
    title = _passage(story.title) if story.title else None
    source.with_name("story.json").write_text(json.dumps({"title": title, "panels": panels}), encoding="utf-8")
    source.write_bytes((_TEMPLATES / source.name).read_bytes())
    try:
        compiler = typst.Compiler(str(source), root=str(source.parent))
        # Only archival PDF refuses a letter that no font has; the other formats would print a box.
        checked = compiler.compile(format="pdf", pdf_standards="a-2b")
        content = checked if output["format"] == "pdf" else compiler.compile(**output)
    except typst.TypstError as error:
        raise VstoryError(
            f"The story could not be typeset ({first_line(error)}): install a font for it, or use .html."
        ) from error
    assert isinstance(content, bytes)
    return content


def _passage(text: str) -> dict[str, Any]:
    first_letter = regex.search(r"\p{L}", text)
    return {"text": one_line(text), "rtl": bool(first_letter and regex.match(r"[\p{bc=R}\p{bc=AL}]", first_letter[0]))}
