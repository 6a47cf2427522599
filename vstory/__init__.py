"""Tell the story of a folder of pictures, a sentence a picture."""

from vstory.errors import VstoryError
from vstory.story import Panel, Picture, Story

__version__ = "0.1.0"
__all__ = ["Panel", "Picture", "Story", "VstoryError", "__version__"]
