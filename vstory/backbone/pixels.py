"""Pictures checked and sized for an encoder, before any model loads."""

import logging
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from PIL import Image

from vstory.backbone.cache import FeatureCache
from vstory.errors import ManyErrors, VstoryError
from vstory.pictures import WORKERS, decode, fingerprint
from vstory.story import Picture

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def square_pixels(picture: Picture, side: int) -> np.ndarray:
    # Reducing further before the bicubic resize would change the features.
    return np.asarray(decode(picture, side * 3 // 2).resize((side, side), Image.Resampling.BICUBIC))


class CheckedPictures:
    """Pictures known to decode. Their pixels wait in a nameless temporary file, so memory stays flat."""

    def __init__(self, pictures: Sequence[Picture], side: int, cache: FeatureCache) -> None:
        self.side = side
        self.faults: dict[int, str] = {}  # by position among the pictures given
        self._spool = tempfile.SpooledTemporaryFile(max_size=8 * 2**20)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._offsets: dict[str, int] = {}

        contents = dict(self._each(fingerprint, dict(enumerate(pictures))))
        known = cache.known(list(contents.values()))
        unknown = {index: pictures[index] for index, content in contents.items() if content not in known}
        for index, pixels in self._each(lambda picture: square_pixels(picture, side), unknown):
            self._offsets[contents[index]] = self._spool.tell()
            self._spool.write(pixels.tobytes())
        self.positions = [index for index in contents if index not in self.faults]
        self.pictures = [pictures[index] for index in self.positions]
        self.contents = [contents[index] for index in self.positions]

    def __len__(self) -> int:
        return len(self.pictures)

    def require_sound(self, *, skip_broken: bool = False) -> "CheckedPictures":
        lines = list(dict.fromkeys(self.faults[index] for index in sorted(self.faults)))
        if lines and not (skip_broken and self.pictures):
            raise ManyErrors(lines)
        for line in lines:
            log.warning("Skipped: %s", line)
        return self

    def pixels(self, index: int) -> np.ndarray:
        offset = self._offsets.get(self.contents[index])
        if offset is None:
            return square_pixels(self.pictures[index], self.side)
        self._spool.seek(offset)
        return np.frombuffer(self._spool.read(self.side**2 * 3), dtype=np.uint8).reshape(self.side, self.side, 3)

    def _each(self, work: Callable[[Picture], Result], pictures: dict[int, Picture]) -> Iterator[tuple[int, Result]]:
        def attempt(index: int) -> Result | None:
            try:
                return work(pictures[index])
            except VstoryError as error:
                self.faults[index] = str(error)
                return None

        pool = ThreadPoolExecutor(WORKERS)
        try:
            for index, result in zip(pictures, pool.map(attempt, pictures), strict=True):
                if result is not None:
                    yield index, result
        finally:
            pool.shutdown(cancel_futures=True)
