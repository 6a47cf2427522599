"""Opening a picture wherever it is: a file, an archive, a PDF, a stack of frames or memory."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from vstory.errors import VstoryError, first_line
from vstory.pictures import archives, pdf
from vstory.story import Picture

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif"}
)
MAX_PIXELS = 256_000_000  # the largest phone cameras take 200 megapixels

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF")
_TOO_LARGE = f"is past the limit of {MAX_PIXELS // 10**6} megapixels: scale it down."


@cache
def _prepare_pillow() -> None:
    import pi_heif

    pi_heif.register_heif_opener()
    if Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@contextmanager
def _blaming(picture: Picture) -> Iterator[None]:
    try:
        yield
    except VstoryError:
        raise
    except FileNotFoundError as error:
        raise VstoryError(f"{picture} does not exist: check the path.") from error
    except Image.DecompressionBombError as error:
        raise VstoryError(f"{picture} {_TOO_LARGE}") from error
    except UnidentifiedImageError as error:
        raise VstoryError(f"{picture} is broken or not a picture: replace or remove it.") from error
    except Exception as error:  # decoders raise a dozen unrelated types for damaged data
        raise VstoryError(f"{picture} cannot be read ({first_line(error)}): replace or remove it.") from error


@contextmanager
def opened(picture: Picture, side: int | None = None) -> Iterator[Image.Image]:
    """The picture, not yet decoded where its format allows. A PDF page is drawn `side` pixels wide or more.

    Any failure inside the block becomes an error that names the picture.
    """
    _prepare_pillow()
    warnings.filterwarnings("ignore", module=r"PIL\.")  # about odd metadata; real damage raises
    with _blaming(picture), _open(picture, side) as image:
        if image.width * image.height > MAX_PIXELS:
            raise VstoryError(f"{picture} {_TOO_LARGE}")
        yield image


def _open(picture: Picture, side: int | None) -> Image.Image:
    if picture.pixels is not None:
        return picture.pixels.copy()
    path = _regular_file(picture)
    if picture.member is not None:
        return Image.open(archives.read(path, picture.member), formats=_FORMATS)
    if path.suffix.lower() == pdf.SUFFIX:
        return pdf.render(path, picture.page or 1, None if picture.box else side)
    if path.suffix == ".npy":
        return Image.fromarray(np.load(path, mmap_mode="r", allow_pickle=False)[(picture.page or 1) - 1])
    return Image.open(path, formats=_FORMATS)


def _regular_file(picture: Picture) -> Path:
    if picture.path is None or not picture.path.is_file():
        raise FileNotFoundError
    return picture.path


def fingerprint(picture: Picture) -> str:
    """Names a picture by its content, so that a renamed copy has the same name and an edited one has not."""
    with _blaming(picture):
        if picture.pixels is not None:
            image = picture.pixels
            looks = (image.mode, image.size, image.getpalette(), image.info, dict(image.getexif()))
            content = hashlib.sha256(repr(looks).encode() + image.tobytes()).hexdigest()
        elif picture.member is not None:
            content = hashlib.file_digest(archives.read(_regular_file(picture), picture.member), "sha256").hexdigest()
        else:
            path = _regular_file(picture)
            status = path.stat()
            content = _file_digest(path.absolute(), status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    return f"{content} {picture.page} {picture.box}"


@lru_cache(maxsize=8)  # a PDF is hashed once, not once a page
def _file_digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
