"""The model card that training writes. It may be published, so it holds no paths and none of the stories."""

from collections.abc import Sequence
from pathlib import Path

from vstory import __version__
from vstory.checkpoint import Config
from vstory.training.request import Request
from vstory.training.state import Check


def model_card(request: Request, config: Config, stories: int, panels: int, checks: Sequence[Check]) -> str:
    def public(name: str) -> str:
        return Path(name).resolve().name if Path(name).is_dir() else name

    check = checks[-1]
    facts = {
        "Started from": public(request.start) if request.start else "its recipe",
        "Backbone": public(config.backbone.source),
        "Settings": ", ".join(f"{name} {public(str(value))}" for name, value in config.settings.items()),
        "Data": f"{stories:,} stories, {panels:,} panels",
        "Training": f"{check.epoch:.1f} epochs, {check.minutes:.1f} minutes, seed {request.seed}",
        "Validation loss": f"{check.validation_loss:.3f}",
    }
    rows = "".join(f"| {name} | {fact} |\n" for name, fact in facts.items())
    return f"""---
library_name: vstory
pipeline_tag: image-to-text
tags: [visual-storytelling]
---

# A {config.narrator} narrator for vstory

It tells the story of a folder of pictures, a sentence a picture: `vstory narrate ./panels/ --model THIS_FOLDER_OR_ID`.

| Trained with | vstory {__version__} |
|---|---|
{rows}
It can state things that a picture does not show, and it can repeat names and sentences from its training data.
"""
