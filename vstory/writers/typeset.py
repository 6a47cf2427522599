"""A PDF book and a captioned strip, set by Typst, which shapes every alphabet and finds fonts for it."""

import io
import json
import tempfile
from pathlib import Path
from typing import Any

import regex
import typst
from PIL import Image, PngImagePlugin

from vstory.errors import VstoryError, first_line
from vstory.pictures.finding import STRIP_MARK
from vstory.story import Story
from vstory.writers.embedding import PAGE_SIDE, alt_text, embed_each
from vstory.writers.plain import one_line

_TEMPLATES = Path(__file__).parent / "templates"


def write_pdf(story: Story, path: Path) -> None:
    path.write_bytes(_typeset(story, "book.typ", PAGE_SIDE, {"format": "pdf"}))


def write_strip(story: Story, path: Path) -> None:
    strip = _typeset(story, "strip.typ", 720, {"format": "png", "ppi": 144 if len(story.panels) <= 25 else 96})
    mark = PngImagePlugin.PngInfo()
    mark.add_text(*STRIP_MARK)
    Image.open(io.BytesIO(strip)).convert("RGB").save(path, "PNG", pnginfo=mark, compress_level=3)


def _typeset(story: Story, template: str, side: int, output: dict[str, Any]) -> bytes:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        panels = []
        for number, (panel, picture) in enumerate(
            zip(story.panels, embed_each(story.panels, side), strict=True), start=1
        ):
            (folder / f"{number}.jpg").write_bytes(picture.jpeg)
            facts = {
                "file": f"{number}.jpg",
                "shape": picture.width / picture.height,
                "alt": one_line(alt_text(panel, number)),
            }
            panels.append(facts | _passage(panel.text))
        # The words go in as data, so nothing in them is read as markup.
        title = _passage(story.title) if story.title else None
        (folder / "story.json").write_text(json.dumps({"title": title, "panels": panels}), encoding="utf-8")
        source = folder / template
        source.write_bytes((_TEMPLATES / template).read_bytes())
        try:
            compiler = typst.Compiler(str(source), root=name)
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
