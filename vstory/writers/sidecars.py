"""A .txt beside each picture, which makes the folder training data."""

from collections import Counter
from pathlib import Path

from vstory.errors import VstoryError
from vstory.files import replacing
from vstory.story import Picture, Story
from vstory.writers.plain import one_line


def sidecar_paths(story: Story) -> list[Path]:
    """1.txt for 1.jpg; but 1.jpg.txt where there is a 1.png too."""
    images = []
    for panel in story.panels:
        if not panel.image or panel.picture != Picture(panel.image):
            raise VstoryError(f"{panel.picture} is not a file of its own, so --sidecar has no place for it: use -o.")
        images.append(panel.image)
    if len(set(images)) < len(images):
        raise VstoryError(
            f"{Counter(images).most_common(1)[0][0]} is in the story twice, and can have one sidecar: use -o."
        )
    uses = Counter(str(image.with_suffix("")).casefold() for image in images)
    return [
        image.with_suffix(".txt") if uses[str(image.with_suffix("")).casefold()] == 1 else Path(f"{image}.txt")
        for image in images
    ]


def write_sidecars(story: Story, *, force: bool) -> None:
    for panel, path in zip(story.panels, sidecar_paths(story), strict=True):
        if force or not path.exists():
            with replacing(path) as draft:
                draft.write_text(one_line(panel.text) + "\n", encoding="utf-8")
