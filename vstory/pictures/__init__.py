"""Finding, ordering and decoding pictures."""

from vstory.pictures.decoding import decode
from vstory.pictures.finding import Layout, Source, find_pictures, story_folders
from vstory.pictures.sources import fingerprint

__all__ = ["Layout", "Source", "decode", "find_pictures", "fingerprint", "story_folders"]
