"""Finding a checkpoint and reading its config.json. The tensors are in weights.py, so this loads without torch."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from vstory.backbone import Backbone
from vstory.decoding.text import STOPS
from vstory.decoding.vocabulary import SPECIAL, Vocabulary
from vstory.errors import VstoryError
from vstory.files import MODELS
from vstory.hub import Repository
from vstory.narrators import KINDS, TAGGING
from vstory.options import LIMITS, Options
from vstory.story import read_json

FORMAT = 1
DEFAULT = "diffuvst"
CONFIG, WEIGHTS, REPLAY, CARD = "config.json", "model.safetensors", "replay.safetensors", "README.md"


class Config(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    narrator: str
    backbone: Backbone
    settings: dict[str, Any]
    options: dict[str, int | float]
    vocabulary: Vocabulary

    def __post_init__(self) -> None:
        words = self.vocabulary.words
        if self.narrator not in KINDS:
            raise ValueError(f"there is no narrator {self.narrator!r}")
        if words and (tuple(words[: len(SPECIAL)]) != SPECIAL or not set(STOPS) <= set(words) or "" in words):
            raise ValueError("the vocabulary lacks its special words")
        if unknown := self.options.keys() - LIMITS.keys():
            raise ValueError(f"there is no option {min(unknown)!r}")
        try:
            msgspec.convert(self.options, Options)
        except VstoryError as error:
            raise ValueError(str(error).rstrip(".")) from error

    def to_json(self) -> str:
        """A key a line, so that the vocabulary does not bury the rest."""
        lines = (
            f'  "{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in msgspec.to_builtins(self).items()
        )
        return "{\n" + ",\n".join(lines) + "\n}\n"


@dataclass(frozen=True)
class Checkpoint:
    name: str  # as the user gave it
    folder: Path
    config: Config

    @classmethod
    def find(cls, name: str | os.PathLike[str] | None = None) -> "Checkpoint":
        """A bundled name, a folder or a Hub id; `vlm:ID` is any image-to-text model."""
        is_path = isinstance(name, os.PathLike)
        name = os.fspath(name or os.environ.get("VSTORY_MODEL") or DEFAULT)
        if name.startswith("vlm:"):
            config = read_config(MODELS / "vlm")
            config.settings["source"] = name.removeprefix("vlm:")
            return cls(name, MODELS / "vlm", config)
        folder = MODELS / name if name in bundled() and not is_path else _folder_of(name)
        return cls(name, folder, read_config(folder))

    def require_tags(self) -> None:
        if self.config.narrator not in TAGGING:
            raise VstoryError(f"{self.name} has no adapter that names what it sees: give a DiffuVST or a teacher.")

    def is_downloaded(self) -> bool:
        """Whether the pretrained model that it builds on, if any, is on this machine."""
        source = self.config.settings.get("language_model") or self.config.settings.get("source")
        return not source or Repository.parse(source).on_disk() is not None


def bundled() -> list[str]:
    return sorted(config.parent.name for config in MODELS.glob(f"*/{CONFIG}"))


def read_config(folder: Path) -> Config:
    path = folder / CONFIG
    if not path.is_file():
        raise VstoryError(
            f"{folder} is not a checkpoint, as it has no {CONFIG}: name a folder that `vstory train` wrote."
        )
    data = read_json(path, max_bytes=64 * 2**20)
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise VstoryError(f"{path} is not a vstory checkpoint: name a folder that `vstory train` wrote.")
    if data["format"] > FORMAT:
        raise VstoryError(f"{path} is in checkpoint format {data['format']}: upgrade vstory to read it.")
    try:
        return msgspec.convert(data, Config)
    except msgspec.ValidationError as error:
        raise damaged(path, str(error)) from error


def damaged(path: Path, reason: str) -> VstoryError:
    return VstoryError(f"{path} is damaged ({reason}): copy or download the checkpoint again.")


def _folder_of(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_dir():
        return path
    if (
        path.parent.is_dir()
        or name.partition("@")[0].count("/") != 1
        or name.startswith((".", "/", "~"))
        or name.endswith("/")
    ):
        raise VstoryError(
            f"There is no model {name}: give {', '.join(bundled())}, a folder, or a Hub id such as user/repo."
        )
    return Repository.parse(name).fetch([CONFIG, WEIGHTS, REPLAY])
