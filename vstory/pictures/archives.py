"""CBZ and ZIP files, read in place: nothing is unpacked to disk."""

import io
import zipfile
from functools import lru_cache
from pathlib import Path

from vstory.errors import VstoryError, first_line

SUFFIXES = (".cbz", ".zip")
MAX_MEMBERS = 20_000
MAX_MEMBER_BYTES = 512 * 2**20
MAX_TOTAL_BYTES = 32 * 2**30


def members(path: Path) -> list[str]:
    return [entry.filename for entry in _archive(path).infolist() if not entry.is_dir()]


def read(path: Path, member: str) -> io.BytesIO:
    archive = _archive(path)
    entry = archive.getinfo(member)
    if entry.flag_bits & 1:
        raise VstoryError(f"{path} needs a password: unpack it first.")
    # Only these two methods stop inflating at the size asked for.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise VstoryError(f"{path} uses an unusual compression: unpack it first.")
    if entry.file_size > MAX_MEMBER_BYTES:
        raise VstoryError(f"{path}, {member} is past the limit of {MAX_MEMBER_BYTES // 2**20} MB: scale it down.")
    with archive.open(entry) as file:
        return io.BytesIO(file.read(entry.file_size))


def _archive(path: Path) -> zipfile.ZipFile:
    try:
        status = path.stat()
        return _open(path, status.st_ino, status.st_mtime_ns, status.st_size)
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise VstoryError(f"{path} cannot be read as a ZIP archive ({first_line(error)}): unpack it first.") from error


@lru_cache(maxsize=2)  # the index is read once, not once a picture
def _open(path: Path, *_version: int) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(path)
    entries = archive.infolist()
    if len(entries) > MAX_MEMBERS or sum(entry.file_size for entry in entries) > MAX_TOTAL_BYTES:
        archive.close()
        limits = f"{MAX_MEMBERS:,} files or {MAX_TOTAL_BYTES // 2**30} GB unpacked"
        raise VstoryError(f"{path} is past the limit of {limits}: split it.")
    return archive
