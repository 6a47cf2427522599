from pathlib import Path
from typing import Annotated, Literal

import typer

from vstory.cli import options as shared
from vstory.cli.options import option, step_counts
from vstory.options import Options


def evaluate(
    data: Annotated[
        list[Path] | None, typer.Argument(help="Stories with pictures, in any layout that `vstory train` reads.")
    ] = None,
    model: Annotated[list[str] | None, option("Telling", "A narrator to score; repeatable.", metavar="NAME")] = None,
    predictions: Annotated[
        list[Path] | None, option("Telling", "Another system's stories; repeatable.", metavar="FILE")
    ] = None,
    steps: shared.StepCounts = None,
    seed: shared.Seed = None,
    temperature: shared.Temperature = None,
    diversity: shared.Diversity = None,
    beams: shared.Beams = None,
    only: Annotated[
        str | None, option("Data", "Just the stories whose ids match this glob.", metavar="PATTERN")
    ] = None,
    split: Annotated[
        Literal["train", "val", "test"],
        option("Data", "A public dataset's train, val or test (the default).", metavar="NAME"),
    ] = "test",
    references: Annotated[
        list[Path] | None, option("Data", "Score against these texts instead.", metavar="DATA")
    ] = None,
    skip_broken: Annotated[bool, option("Data", "Go on without the broken stories.", "--skip-broken")] = False,
    quick: Annotated[bool, option("Output", "Leave out METEOR and retrieval.", "--quick")] = False,
    json: shared.Json = False,
    plot: shared.Plot = None,
    output: Annotated[
        Path | None, option("Output", "Save the stories told, as .jsonl.", "--output", "-o", metavar="FILE")
    ] = None,
    sheet: Annotated[
        Path | None, option("Blind judging", "Write a sheet to mark, instead of scoring.", metavar="DIR")
    ] = None,
    tally: Annotated[Path | None, option("Blind judging", "Add up a marked sheet.", metavar="DIR")] = None,
    force: shared.Force = False,
    device: shared.Device = None,
    precision: shared.Precision = None,
    no_cache: shared.NoCache = False,
) -> None:
    """Score narrators against reference stories.

    vstory evaluate val.jsonl --model diffuvst --model glacnet
    vstory evaluate val.jsonl --steps 1,2,4,10,30 --plot steps.png
    vstory evaluate val.jsonl --predictions theirs.jsonl --json
    vstory evaluate photos/ --model diffuvst --model mine --sheet blind/
    """
    from vstory.backbone.cache import FeatureCache
    from vstory.checkpoint import Checkpoint
    from vstory.cli import scoring
    from vstory.cli.console import note
    from vstory.cli.setup import Setup, require_chart
    from vstory.datasets import read_records
    from vstory.files import require_writable
    from vstory.studies import judging

    if bool(tally) == bool(data) or (sheet and (plot or json or tally)):
        raise typer.BadParameter("give DATA to score, DATA and --sheet to be judged, or --tally alone.")
    if not data:
        scoring.show_tally(tally or Path(), as_json=json)
        return
    checkpoints = [Checkpoint.find(name) for name in model or ()] or ([] if predictions else [Checkpoint.find()])
    options = Options(seed=seed, temperature=temperature, diversity=diversity, beams=beams)
    runs = scoring.runs_of(checkpoints, options, step_counts(steps))
    if plot and not any(run.steps for _, run in runs):
        raise typer.BadParameter("it draws quality against steps, which only DiffuVST has.", param_hint="--plot")
    require_chart(plot, force=force)
    if output:
        if len(runs) != 1 or predictions or output.suffix.lower() != ".jsonl":
            raise typer.BadParameter(
                "it saves one narrator's stories, at one step count, as .jsonl.", param_hint="--output"
            )
        require_writable(output, force=force)
    setup = Setup(device, precision, FeatureCache(enabled=not no_cache), skip_broken)
    if sheet:
        judging.require_unused(sheet)
        records = scoring.sound_records(scoring.picture_runs(data, split), only, setup)
        rivals = scoring.systems(records, runs, predictions or [], setup, output)
        judging.write_sheet({system.label: system.stories for system in rivals}, sheet)
        note(f"Give the judge {sheet / judging.FOR_JUDGE} alone; then run: vstory evaluate --tally {sheet}")
        return
    everything = read_records(data, split, skip_broken=skip_broken)
    records = scoring.sound_records(everything, only, setup)
    sources = read_records(references, split, skip_broken=skip_broken) if references else everything
    systems = scoring.systems(records, runs, predictions or [], setup, output)
    scoring.score(records, sources, systems, setup, quick=quick, as_json=json, plot=plot)
