"""Pictures as they go into a page: upright, no larger than needed, and without EXIF or GPS data."""

import base64
import io
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from PIL import Image

from vstory.errors import VstoryError
from vstory.pictures import WORKERS, decode
from vstory.story import Panel

PAGE_SIDE = 1400


@dataclass(frozen=True)
class Embedded:
    jpeg: bytes
    width: int
    height: int

    @property
    def uri(self) -> str:
        return "data:image/jpeg;base64," + base64.b64encode(self.jpeg).decode()


def embed(panel: Panel, side: int = PAGE_SIDE) -> Embedded:
    if panel.picture is None:
        raise VstoryError("A panel of this story has no picture: save it as .txt or .json.")
    image = decode(panel.picture, side // 2)
    image.thumbnail((side, side), Image.Resampling.BICUBIC)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=86, subsampling=0 if max(image.size) < PAGE_SIDE * 0.7 else 2)
    return Embedded(file.getvalue(), *image.size)


def embed_each(panels: Iterable[Panel], side: int = PAGE_SIDE) -> Iterator[Embedded]:
    """In order, on several cores, and only a few ahead of the reader, so that memory stays flat."""
    ahead: deque[Future[Embedded]] = deque()
    with ThreadPoolExecutor(WORKERS) as pool:
        for panel in panels:
            ahead.append(pool.submit(embed, panel, side))
            if len(ahead) > WORKERS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def alt_text(panel: Panel, number: int) -> str:
    things = [thing for thing, chance in panel.seen.items() if chance >= 0.5]
    return f"Picture {number}: {panel.scene or ', '.join(things) or panel.text}"
