"""`vstory narrate --recursive`: a story for each folder, with the model loaded once."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import typer

from vstory import writers
from vstory.brief import Brief, Job
from vstory.checkpoint import Checkpoint
from vstory.cli.console import Bars, complain, note
from vstory.cli.setup import Setup
from vstory.cli.telling import Outputs
from vstory.errors import VstoryError
from vstory.options import Options
from vstory.pictures import story_folders

_FOLDERS_AT_ONCE = 16


def tell_folders(
    roots: Sequence[Path],
    brief_of: Callable[[Path], Brief],
    model: str | None,
    setup: Setup,
    options: Options,
    outputs: Outputs,
) -> None:
    if not outputs.files and not outputs.sidecar:
        outputs = replace(outputs, files=[Path("story.json")])
    for file in outputs.files:
        writers.require_format(file)
    checkpoint = Checkpoint.find(model)
    options.completed(checkpoint.config.options, checkpoint.name)
    folders = [pair for root in roots for pair in _folder_outputs(root, outputs, len(roots) > 1)]
    # Under `accelerate launch` each process takes its share before any is skipped, so that no two take the same.
    folders = folders[int(os.environ.get("RANK", 0)) :: int(os.environ.get("WORLD_SIZE", 1))]
    teller = None
    told = failed = 0

    def fail(error: VstoryError | OSError) -> None:
        nonlocal failed
        failed += 1
        for line in getattr(error, "lines", [str(error)]):
            complain(line)

    pending = iter(folders)
    with Bars().task("Telling", len(folders)) as task:
        while group := list(islice(pending, _FOLDERS_AT_ONCE)):
            jobs = []
            for folder, own in group:
                try:
                    if job := _unfinished(folder, brief_of, own, lambda brief: setup.check(brief, checkpoint)):
                        jobs.append((job, own))
                except VstoryError as error:
                    fail(error)
            if jobs:
                teller = teller or setup.load(checkpoint)
                for story, (_, own) in zip(teller.tell([job for job, _ in jobs], options), jobs, strict=True):
                    try:
                        for file in own.files:
                            file.parent.mkdir(parents=True, exist_ok=True)
                        own.save(story, only_missing=True)
                        told += 1
                    except (VstoryError, OSError) as error:
                        fail(error)
                    if outputs.json:
                        print(json.dumps(story.to_dict()), flush=True)
            task.advance(len(group))
    note(f"{told} told, {len(folders) - told - failed} already finished, {failed} failed.")
    if failed:
        raise typer.Exit(1)


def _folder_outputs(root: Path, outputs: Outputs, by_root: bool) -> list[tuple[Path, Outputs]]:
    """A bare name is saved in each folder; a name in a folder of its own is saved in a copy of the tree there."""

    def placed(file: Path, folder: Path) -> Path:
        if file.parent == Path():
            return folder / file
        return file.parent / (root.resolve().name if by_root else "") / folder.relative_to(root) / file.name

    return [
        (folder, replace(outputs, files=[placed(file, folder) for file in outputs.files]))
        for folder in story_folders(root)
    ]


def _unfinished(
    folder: Path, brief_of: Callable[[Path], Brief], outputs: Outputs, check: Callable[[Brief], Job]
) -> Job | None:
    def is_finished(paths: Sequence[Path]) -> bool:
        return not outputs.force and all(path.exists() for path in paths)

    if not outputs.sidecar and is_finished(outputs.files):
        return None
    brief = brief_of(folder)
    return None if is_finished(outputs.paths(brief.story)) else check(brief)
