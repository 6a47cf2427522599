"""From a picture as it was saved to upright, opaque sRGB pixels."""

import io
import os
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from vstory.errors import VstoryError
from vstory.pictures.sources import opened
from vstory.story import Picture

WORKERS = min(4, os.cpu_count() or 1)  # threads that decode; each may hold a full-size picture


def decode(picture: Picture, side: int | None = None) -> Image.Image:
    """The picture as a viewer shows it, without metadata.

    A large one is reduced on the way, to no less than `side` pixels each way.
    """
    with opened(picture, side) as image:
        box = picture.box
        full_side = max(image.size)
        if side:
            share = min(box[2] - box[0], box[3] - box[1]) / min(image.size) if box else 1
            wanted = round(side / max(share, 1e-3))
            image.draft(None, (wanted, wanted))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        profile = image.info.get("icc_profile")
        if box:
            scale = max(image.size) / full_side
            left, top, right, bottom = (round(edge * scale) for edge in box)
            if not (0 <= left < right <= image.width + 1 and 0 <= top < bottom <= image.height + 1):
                raise VstoryError(f"{picture}: the box {list(box)} is not inside the picture.")
            image = image.crop((left, top, min(right, image.width), min(bottom, image.height)))
        image = _with_plain_bands(image)
        if side and (factor := min(image.size) // side) > 1:
            image = image.reduce(factor)
        image = _on_white_in_srgb(image, profile)
    image.info.clear()
    return image


def captured_at(picture: Picture) -> str | None:
    """The EXIF capture time, in a form that sorts."""
    with opened(picture, side=1) as image:
        exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
    time = str(exif.get(ExifTags.Base.DateTimeOriginal, "")).strip("\0 :0")
    fraction = str(exif.get(ExifTags.Base.SubsecTimeOriginal, "")).strip("\0 ")
    return f"{exif[ExifTags.Base.DateTimeOriginal]}.{fraction}" if time else None


def _with_plain_bands(image: Image.Image) -> Image.Image:
    """Eight bits a band, and no palette or colour key."""
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        peak = values.max()
        white = 65535 if image.mode.startswith("I;16") or peak > 255 else 1 if image.mode == "F" and peak <= 1 else 255
        grey = np.rint(values.clip(0, white) * np.float32(255 / white)).astype(np.uint8)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        return Image.fromarray(grey)
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")


def _on_white_in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if profile:
        # Viewers show a picture whose profile is damaged or does not fit it, so this does too.
        with suppress(ImageCms.PyCMSError, OSError):
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source):
                image = (
                    ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
                )
    return image.convert("RGB")
