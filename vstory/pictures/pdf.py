"""A PDF as pictures, one a page."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from vstory.errors import VstoryError, first_line

SUFFIX = ".pdf"
FULL_SIZE = 2000  # pixels along a page's longer side; boxes on a page are counted at this size

_pdfium_lock = threading.Lock()  # PDFium is not thread-safe


@contextmanager
def _document(path: Path) -> Iterator[Any]:
    import pypdfium2

    with _pdfium_lock:
        try:
            document = pypdfium2.PdfDocument(path)
        except (pypdfium2.PdfiumError, OSError) as error:
            reason = first_line(error).rstrip(".")
            raise VstoryError(f"{path} cannot be opened ({reason}): export it again, without a password.") from error
        with closing(document):
            yield document


def count_pages(path: Path) -> int:
    with _document(path) as document:
        return len(document)


def render(path: Path, number: int, side: int | None) -> Image.Image:
    with _document(path) as document, closing(document[number - 1]) as page:
        scale = FULL_SIZE / max(page.get_size())
        if side:
            scale = min(scale, side / min(page.get_size()))
        with closing(page.render(scale=scale)) as bitmap:
            return bitmap.to_pil().copy()
