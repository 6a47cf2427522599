"""What `vstory evaluate` does once its arguments are read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import chain, groupby
from pathlib import Path

import msgspec

from vstory.backbone import SIGLIP
from vstory.brief import Brief
from vstory.checkpoint import Checkpoint
from vstory.cli.console import Bars, note
from vstory.cli.display import show_table
from vstory.cli.setup import Setup
from vstory.datasets import check_pictures, has_splits, read_records
from vstory.datasets.records import Record, Split
from vstory.files import replacing
from vstory.metrics import meteor
from vstory.metrics.bootstrap import Score
from vstory.options import Options
from vstory.pictures import story_folders
from vstory.story import Story, dump_json
from vstory.studies import evaluation, judging

Run = tuple[Checkpoint, Options]


@dataclass(frozen=True)
class System:
    model: str
    steps: int | None
    stories: Sequence[Story]

    @property
    def label(self) -> str:
        return self.model if self.steps is None else f"{self.model} @{self.steps}"


def runs_of(checkpoints: Sequence[Checkpoint], options: Options, counts: Sequence[int | None]) -> list[Run]:
    """Among several narrators, each takes the options that it has; one alone must have them all."""
    runs: list[Run] = []
    for checkpoint in checkpoints:
        defaults = checkpoint.config.options
        asked = [replace(options, steps=count) for count in counts]
        fitting = dict.fromkeys(one.only(defaults) if len(checkpoints) > 1 else one for one in asked)
        runs += [(checkpoint, replace(one, steps=one.completed(defaults, checkpoint.name).steps)) for one in fitting]
    return runs


def picture_runs(data: Sequence[Path], split: Split) -> list[Record]:
    """A judge needs no reference text, so any folder of pictures will do."""
    records = []
    for path in data:
        if path.is_dir() and not has_splits(path):
            stories = {folder: Brief.of(folder).story for folder in story_folders(path)}
            records += [Record(replace(story, id=folder.name), str(folder)) for folder, story in stories.items()]
        else:
            records += read_records([path], split)
    return records


def sound_records(records: Sequence[Record], only: str | None, setup: Setup) -> list[Record]:
    records = evaluation.chosen(records, only)
    if not setup.skip_broken:
        return records
    sound = set(map(id, check_pictures(records, SIGLIP.side, setup.cache, skip_broken=True).stories))
    return [record for record in records if id(record.story) in sound]


def systems(
    records: Sequence[Record], runs: Sequence[Run], predictions: Sequence[Path], setup: Setup, output: Path | None
) -> Iterator[System]:
    """Predictions are read at once, so that a bad file is refused before any narrator runs."""
    given = [System(str(path), None, evaluation.read_predictions(path, records)) for path in predictions]

    def told() -> Iterator[System]:
        jobs_of_side = cache(lambda side: evaluation.jobs_for(records, side, setup.cache))
        for checkpoint, group in groupby(runs, key=lambda run: run[0]):
            jobs = jobs_of_side(checkpoint.config.backbone.side)
            teller = setup.load(checkpoint)
            for _, options in group:
                stories = evaluation.tell_all(teller, jobs, options, Bars())
                if output:
                    with replacing(output) as draft:
                        draft.write_text("".join(story.to_line(output.parent) for story in stories), encoding="utf-8")
                yield System(checkpoint.name, options.steps, stories)

    return chain(told(), given)


def score(
    records: Sequence[Record],
    sources: Sequence[Record],
    rivals: Iterable[System],
    setup: Setup,
    *,
    quick: bool,
    as_json: bool,
    plot: Path | None,
) -> None:
    scorer = evaluation.Scorer(records, sources)
    if not quick:
        from vstory.backbone.encoder import Encoder
        from vstory.hardware import Hardware

        scorer.eyes = Encoder(SIGLIP, Hardware.choose(setup.device), setup.cache)
        if not meteor.is_available():
            note('METEOR is left out: it needs Java, and `pip install ".[meteor]"` in vstory\'s folder.')
    with meteor.Meteor() if not quick and meteor.is_available() else nullcontext() as scorer.meteor:
        results = [(system, scorer.score(system.stories)) for system in rivals]
    variant = meteor.VARIANT if scorer.meteor else None
    if as_json:
        listed = [
            {
                "model": system.model,
                "steps": system.steps,
                "scores": {name: asdict(one) for name, one in scores.items()},
            }
            for system, scores in results
        ]
        print(
            dump_json({"stories": len(records), "panels": len(scorer.scored), "meteor": variant, "results": listed}),
            end="",
        )
    else:
        print(f"{len(records)} stories, {len(scorer.scored)} panels. Scores x 100, with 95% intervals.")
        print(f"METEOR is {variant}.\n" if variant else "")
        _show_scores([(system.label, scores) for system, scores in results])
    if plot:
        from vstory.studies.plots import plot_steps

        curves: dict[str, dict[int, dict[str, Score]]] = {}
        for system, scores in results:
            if system.steps:
                curves.setdefault(system.model, {})[system.steps] = scores
        plot_steps(curves, plot)


def show_tally(folder: Path, *, as_json: bool) -> None:
    marks = judging.tally(folder)
    if as_json:
        print(dump_json(msgspec.to_builtins(marks)), end="")
    else:
        print("True and sensible sentences in percent, and stories from 1 to 5, with 95% intervals.\n")
        _show_scores(list(marks.items()))


def _show_scores(results: Sequence[tuple[str, dict[str, Score]]]) -> None:
    rows = [[metric, *(str(scores[metric]) for _, scores in results)] for metric in results[0][1]]
    show_table(["", *(label for label, _ in results)], rows)
