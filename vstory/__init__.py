"""Tell the story of a folder of pictures, a sentence a picture."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from vstory.errors import VstoryError
from vstory.story import Panel, Picture, Story

if TYPE_CHECKING:
    from vstory.storyteller import Storyteller

__version__ = "0.2.0"
__all__ = ["Panel", "Picture", "Story", "VstoryError", "__version__", "load", "save"]


def load(
    model: str | os.PathLike[str] | None = None,
    *,
    device: str | None = None,
    precision: str | None = None,
    cache: bool = True,
) -> Storyteller:
    """Load a narrator by bundled name, folder or Hub id; by default $VSTORY_MODEL, or else DiffuVST."""
    from vstory.backbone.cache import FeatureCache
    from vstory.checkpoint import Checkpoint
    from vstory.hardware import Hardware
    from vstory.storyteller import Storyteller

    return Storyteller(Checkpoint.find(model), Hardware.choose(device, precision), FeatureCache(enabled=cache))


def save(story: Story, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write a story in the format that the path's extension names."""
    from pathlib import Path

    from vstory.writers import write

    write(story, Path(path), force=force)
