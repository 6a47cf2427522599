from pathlib import Path
from typing import Annotated

import typer

from vstory.cli import options as shared
from vstory.cli.options import option
from vstory.options import Options

_PHRASES_SHOWN = 4


def compare(
    paths: shared.Paths = None,
    baseline: shared.Baselines = None,
    model: shared.Model = None,
    steps: shared.Steps = None,
    seed: shared.Seed = None,
    diversity: shared.Diversity = None,
    beams: shared.Beams = None,
    sort: shared.Sort = "name",
    split: shared.Split = False,
    right_to_left: shared.RightToLeft = False,
    skip_broken: shared.SkipBroken = False,
    output: Annotated[Path | None, option("Output", "Save as an .html page.", "--output", "-o", metavar="FILE")] = None,
    force: shared.Force = False,
    json: shared.Json = False,
    device: shared.Device = None,
    precision: shared.Precision = None,
    no_cache: shared.NoCache = False,
) -> None:
    """Set other narrators' stories beside DiffuVST's.

    vstory compare --baseline glacnet
    vstory compare ./panels/ --baseline all -o page.html
    """
    from vstory.backbone.cache import FeatureCache
    from vstory.brief import Brief
    from vstory.checkpoint import Checkpoint
    from vstory.cli.display import show_table
    from vstory.cli.setup import Setup, find_baselines, source_of
    from vstory.files import replacing, require_writable
    from vstory.pictures import Layout
    from vstory.story import dump_json

    if output:
        if output.suffix.lower() != ".html":
            raise typer.BadParameter("a comparison is saved as .html.", param_hint="--output")
        require_writable(output, force=force)
    brief = Brief.of(source_of(paths), Layout(sort, split, right_to_left))
    first = Checkpoint.find(model)
    checkpoints = [first, *find_baselines(baseline, first)]
    setup = Setup(device, precision, FeatureCache(enabled=not no_cache), skip_broken)
    by_side = {checkpoint.config.backbone.side: checkpoint for checkpoint in checkpoints}
    jobs = {side: setup.check(brief, checkpoint) for side, checkpoint in by_side.items()}

    from vstory.studies import comparison

    options = Options(steps=steps, seed=seed, diversity=diversity, beams=beams)
    entries = comparison.compare(
        map(setup.load, checkpoints), lambda teller: jobs[teller.encoder.backbone.side], options
    )
    stories = [entry.story for entry in entries]
    times = [f"{entry.seconds:.2f} s" for entry in entries]
    repeats = [_listed(entry.repeated_phrases) for entry in entries]
    if json:
        told = [e.story.to_dict() | {"seconds": e.seconds, "repeated_phrases": e.repeated_phrases} for e in entries]
        print(dump_json({"stories": told}), end="")
    else:
        rows = [
            [panels[0].picture.name, *(panel.text for panel in panels)]
            for panels in zip(*(story.panels for story in stories), strict=True)
        ]
        show_table(
            ["", *(one.name for one in checkpoints)], [*rows, ["writing", *times], ["repeated", *repeats]], prose=True
        )
    if output:
        from vstory.writers.html import write_comparison

        with replacing(output) as draft:
            notes = [f"Written in {time}. Repeated: {listed}" for time, listed in zip(times, repeats, strict=True)]
            write_comparison(stories, notes, draft)


def _listed(phrases: dict[str, int]) -> str:
    shown = [f'"{phrase}" x{count}' for phrase, count in list(phrases.items())[:_PHRASES_SHOWN]]
    more = [f"{len(phrases) - len(shown)} more"] * (len(phrases) > len(shown))
    return ", ".join(shown + more) or "nothing"
