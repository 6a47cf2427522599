"""Finding, ordering and decoding pictures."""

from vstory.pictures.decoding import WORKERS, decode
from vstory.pictures.finding import Layout, Source, find_pictures, story_folders
from vstory.pictures.sources import fingerprint

__all__ = ["WORKERS", "Layout", "Source", "decode", "find_pictures", "fingerprint", "story_folders"]
