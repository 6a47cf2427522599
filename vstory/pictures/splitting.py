"""Finding the panels of a comic page or storyboard sheet by their gutters."""

from dataclasses import replace

import numpy as np

from vstory.pictures.decoding import decode
from vstory.pictures.sources import opened
from vstory.story import Box, Picture

_WORKING_SIDE = 700
_INK_CONTRAST = 40  # of 255; the grain of paper and JPEG ringing stay below it
_SPECKS = 0.008  # share of a gutter's line that may be ink
_BRIDGE = 0.3  # share of a gutter that a speech balloon may cover, between two ruled borders
_RULED = 0.55  # share of a line that is ink in a panel's border
_SMALLEST_PANEL = 0.09  # share of the page's shorter side; titles, captions and page numbers are thinner
_LEAST_COVER = 0.35  # of the page, by all panels; less means things in one picture, such as a moon in the sky
_TILT_SAMPLES = 150_000
_TILTS = sorted(np.linspace(-0.04, 0.04, 17), key=abs)  # a scan may lean two degrees either way


def split(page: Picture, right_to_left: bool = False) -> list[Picture]:
    """The page's panels in reading order; a page without gutters is its own only panel."""
    pixels = np.asarray(decode(page, _WORKING_SIDE).convert("L"), dtype=np.int16)
    height, width = pixels.shape
    rim = np.concatenate([pixels[1 % height], pixels[-2 % height], pixels[:, 1 % width], pixels[:, -2 % width]])
    smallest = max(2.0, _SMALLEST_PANEL * min(height, width))
    # Gutters have the colour of the margin, or are white or black on a page whose panels run off its edge.
    for paper in (int(np.median(rim)), 255, 0):
        ink, tilt = _straightened(np.abs(pixels - paper) > _INK_CONTRAST)
        boxes = _cut(ink, (0, 0, width, height), smallest, right_to_left)
        area = sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)
        if len(boxes) > 1 and area >= _LEAST_COVER * width * height:
            scale = _longer_side(page) / max(width, height)
            return [replace(page, box=_on_page(box, tilt, width, height, scale)) for box in boxes]
    return [page]


def _longer_side(page: Picture) -> int:
    with opened(page) as image:
        return max(image.size)


def _straightened(ink: np.ndarray) -> tuple[np.ndarray, float]:
    """The ink turned to the angle at which its rows and columns are sharpest."""
    height, width = ink.shape
    rows, columns = (axis.astype(np.float32) for axis in np.nonzero(ink))

    # Drawn at random, because a regular sample beats against the pixel grid.
    some = (
        np.random.default_rng(0).integers(len(rows), size=_TILT_SAMPLES) if len(rows) > _TILT_SAMPLES else slice(None)
    )

    def turned(y: np.ndarray, x: np.ndarray, tilt: float) -> tuple[np.ndarray, np.ndarray]:
        return (
            np.rint(y - tilt * (x - width / 2)).clip(0, height - 1).astype(int),
            np.rint(x + tilt * (y - height / 2)).clip(0, width - 1).astype(int),
        )

    def sharpness(tilt: float) -> int:
        return sum(int((np.diff(np.bincount(axis)[1:-1]) ** 2).sum()) for axis in turned(*sample, tilt))

    sample = rows[some], columns[some]
    tilt = float(max(_TILTS, key=sharpness))
    straight = np.zeros_like(ink)
    straight[turned(rows, columns, tilt)] = True
    return straight, tilt


def _on_page(box: Box, tilt: float, width: int, height: int, scale: float) -> Box:
    left, top, right, bottom = box
    across, down = -tilt * (top + bottom - height) / 2, tilt * (left + right - width) / 2
    left, right = (int(min(max(edge + across, 0), width) * scale) for edge in (left, right))
    top, bottom = (int(min(max(edge + down, 0), height) * scale) for edge in (top, bottom))
    return left, top, right, bottom


def _cut(ink: np.ndarray, box: Box, smallest: float, right_to_left: bool) -> list[Box]:
    """Cut into tiers, each tier into columns, and so on until nothing can be cut."""
    left, top, right, bottom = box
    region = ink[top:bottom, left:right]
    # Clean gutters come first, because a tall panel crosses its neighbours' gutter just as a balloon does.
    for bridged in (False, True):
        tiers = [(left, top + a, right, top + b) for a, b in _bands(region.mean(axis=1), smallest, bridged)]
        columns = [(left + a, top, left + b, bottom) for a, b in _bands(region.mean(axis=0), smallest, bridged)]
        for parts in (tiers, columns[::-1] if right_to_left else columns):
            if parts != [box]:
                return [panel for part in parts for panel in _cut(ink, part, smallest, right_to_left)]
    return [box]


def _bands(cover: np.ndarray, smallest: float, bridged: bool) -> list[tuple[int, int]]:
    """The stretches between gutters, given how much of each line is ink."""
    gutter = cover <= _SPECKS
    for start, end in _runs(cover <= _BRIDGE) if bridged else ():
        before, after = cover[max(start - 3, 0) : start], cover[end : end + 3]
        if 2 <= end - start < smallest / 2 and min(before.max(initial=0), after.max(initial=0)) >= _RULED:
            gutter[start:end] = True
    return [(start, end) for start, end in _runs(~gutter) if end - start >= smallest]


def _runs(flags: np.ndarray) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
