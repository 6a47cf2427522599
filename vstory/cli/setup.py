"""What the commands that run narrators share: which ones, on what, and where their charts go."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from vstory.backbone.cache import FeatureCache
from vstory.brief import Brief, Job, is_story_file
from vstory.checkpoint import DEFAULT, Checkpoint, bundled
from vstory.cli.console import require_extra
from vstory.errors import VstoryError
from vstory.files import require_writable
from vstory.pictures import Source

if TYPE_CHECKING:
    from vstory.storyteller import Storyteller


@dataclass(frozen=True)
class Setup:
    device: str | None
    precision: str | None
    cache: FeatureCache
    skip_broken: bool = False

    def load(self, checkpoint: Checkpoint) -> Storyteller:
        from vstory.hardware import Hardware
        from vstory.storyteller import Storyteller

        return Storyteller(checkpoint, Hardware.choose(self.device, self.precision), self.cache)

    def check(self, brief: Brief, checkpoint: Checkpoint) -> Job:
        return brief.checked(checkpoint.config.backbone.side, self.cache, skip_broken=self.skip_broken)


def source_of(paths: Sequence[Path] | None) -> Source | None:
    if paths and len(paths) > 1 and (story := next(filter(is_story_file, paths), None)):
        raise VstoryError(f"{story} is a story file: name it alone, or name only pictures.")
    return None if not paths else paths[0] if len(paths) == 1 else paths


def find_baselines(names: Sequence[str] | None, beside: Checkpoint) -> list[Checkpoint]:
    """Those named; or, when none is, the bundled ones that need no download."""
    shipped = [name for name in bundled() if name != DEFAULT]
    wanted = dict.fromkeys(one for name in names or ["all"] for one in (shipped if name == "all" else [name]))
    found = [Checkpoint.find(name) for name in wanted if name != beside.name]
    return found if names else [one for one in found if one.config.narrator != "vlm" and one.is_downloaded()]


def require_chart(path: Path | None, *, force: bool) -> None:
    if path:
        if path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise VstoryError(f"{path} names no chart format: end it in .png, .svg or .pdf.")
        require_writable(path, force=force)
        require_extra("plot", "matplotlib")
