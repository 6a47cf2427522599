"""The frozen encoders that turn pictures, and in training sentences, into features."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from vstory.errors import VstoryError
from vstory.hub import Repository

FAMILIES = ("siglip", "blip", "resnet")
ALIASES = {"blip": "Salesforce/blip-itm-base-coco", "resnet-152": "microsoft/resnet-152"}


@dataclass(frozen=True)
class Backbone:
    """Which encoder a narrator reads; part of its config.json."""

    source: str  # a Hub id with its revision, or a folder
    side: Annotated[int, Meta(ge=8, le=2048)]  # of the square picture that it takes
    width: Annotated[int, Meta(ge=1, le=16384)]  # of the feature that it gives

    @property
    def repository(self) -> Repository:
        return Repository.parse(self.source)

    def reads_text(self) -> bool:
        return family_of(self.repository.fetch()) != "resnet"

    @classmethod
    def named(cls, name: str) -> "Backbone":
        """Look up an alias, a Hub id or a folder, and pin what it is today."""
        if name == "siglip":
            return SIGLIP
        repository = Repository.parse(ALIASES.get(name, name))
        folder = repository.fetch()
        source = str(folder.resolve()) if Path(repository.name).is_dir() else f"{repository.name}@{folder.name}"
        family = family_of(folder)
        from transformers import AutoConfig

        config = AutoConfig.from_pretrained(folder)
        if family == "resnet":
            return cls(source, 224, config.hidden_sizes[-1])
        vision = config.vision_config
        return cls(source, vision.image_size, config.image_text_hidden_size if family == "blip" else vision.hidden_size)


SIGLIP = Backbone("google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed", side=224, width=768)


def family_of(folder: Path) -> str:
    config = folder / "config.json"
    family = json.loads(config.read_bytes()).get("model_type") if config.is_file() else None
    if family not in FAMILIES:
        raise VstoryError(f"{folder} is not a backbone that vstory reads: choose one of {', '.join(FAMILIES)}.")
    return family
