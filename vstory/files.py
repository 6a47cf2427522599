"""Where vstory keeps things, and how it writes them."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from vstory.errors import VstoryError, first_line

DRAFT_PREFIX = ".draft-"
PACKAGE = Path(__file__).parent
SAMPLE = PACKAGE / "sample"
# A wheel holds the narrators inside the package; a checkout holds them beside it.
MODELS = PACKAGE / "models" if (PACKAGE / "models").is_dir() else PACKAGE.parent / "models"


def cache_folder() -> Path:
    folder = Path(os.environ.get("VSTORY_CACHE") or platformdirs.user_cache_dir("vstory"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def require_writable(path: Path, *, force: bool) -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    if path.is_dir():
        raise VstoryError(f"{path} is a folder: name a file.")
    if path.exists() and not force:
        raise VstoryError(f"{path} already exists: choose another name, or replace it with --force.")
    if not path.parent.is_dir():
        raise VstoryError(f"{path}: the folder {path.parent} does not exist.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden neighbour of `path` to write; it takes the place of `path` only once it is whole."""
    target = path.resolve()
    draft = target.with_name(f"{DRAFT_PREFIX}{secrets.token_hex(4)}{target.suffix}")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise VstoryError(f"{path} could not be written: {first_line(error)}.") from error
    finally:
        draft.unlink(missing_ok=True)
