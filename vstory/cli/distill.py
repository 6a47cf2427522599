from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from vstory.cli import options as shared
from vstory.cli.console import Bars, require_extra
from vstory.cli.options import option
from vstory.narrators import STUDENT, TEACHER
from vstory.training.request import Request

app = typer.Typer(
    no_args_is_help=True,
    help="Make a better narrator in three resumable steps: teacher, write, student.",
)

_Parent = Annotated[
    str, option("Narrator", "The DiffuVST to start from; by default the bundled one.", "--from", metavar="NAME")
]


@app.command()
def teacher(
    data: Annotated[list[Path], typer.Argument(help="Stories with pictures, scenes or tags.")],
    out: shared.Out,
    resume: shared.Resume = False,
    force: shared.Force = False,
    start: _Parent = "diffuvst",
    language_model: Annotated[
        str | None, option("Narrator", "A causal model's Hub id or folder (SmolLM2-135M).", metavar="NAME")
    ] = None,
    val: shared.Val = None,
    minutes: shared.Minutes = None,
    epochs: shared.Epochs = None,
    learning_rate: shared.LearningRate = None,
    batch_panels: shared.BatchPanels = None,
    device: shared.Device = None,
) -> None:
    """Teach a language model to tell stories from the adapter's tags.

    vstory distill teacher data/scripts --minutes 120 --out teacher
    """
    settings = {"language_model": language_model} if language_model else {}
    request = Request(data, out, val or (), TEACHER, start, settings=settings, resume=resume, force=force)
    _train(request, minutes, epochs, learning_rate, batch_panels, device)


@app.command()
def write(
    data: Annotated[list[Path], typer.Argument(help="Stories whose pictures and scenes the runs are drawn from.")],
    out: Annotated[Path, option("Output", "The .jsonl file to write.", metavar="FILE")],
    teacher: Annotated[str, option("Telling", "The narrator that sees and writes.", metavar="NAME")],
    runs: Annotated[int, option("Telling", "How many runs to tell (10,000).", min=1, metavar="N")] = 10_000,
    blank: Annotated[bool, option("Telling", "Save only the tags, for another writer.", "--blank")] = False,
    seed: Annotated[int, option("Telling", "For the runs and their noise.", min=0, metavar="N")] = 0,
    resume: shared.Resume = False,
    device: shared.Device = None,
) -> None:
    """Have the teacher tell many picture runs, each with fresh noise.

    vstory distill write data/scripts --teacher teacher --runs 50000 --out written.jsonl
    """
    import vstory
    from vstory.errors import VstoryError
    from vstory.files import require_writable
    from vstory.training.writing import write_stories

    if out.suffix.lower() != ".jsonl":
        raise typer.BadParameter("end it in .jsonl.", param_hint="--out")
    if out.is_file() and not resume:
        raise VstoryError(f"{out} already exists: go on with --resume, or choose another --out.")
    require_writable(out, force=True)
    write_stories(vstory.load(teacher, device=device), data, out, runs, seed=seed, blank=blank, progress=Bars())


@app.command()
def student(
    data: Annotated[
        list[Path], typer.Argument(help="Written stories teach the denoiser; pictures and scenes, the adapter.")
    ],
    out: shared.Out,
    resume: shared.Resume = False,
    force: shared.Force = False,
    start: _Parent = "diffuvst",
    size: Annotated[Literal["base", "small"] | None, option("Narrator", "base or small.", metavar="NAME")] = None,
    setting: shared.Setting = None,
    val: shared.Val = None,
    replay: shared.Replay = 0,
    minutes: shared.Minutes = None,
    epochs: shared.Epochs = None,
    learning_rate: shared.LearningRate = None,
    batch_panels: shared.BatchPanels = None,
    device: shared.Device = None,
) -> None:
    """Train a DiffuVST on the written stories.

    vstory distill student written.jsonl --minutes 240 --out student
    """
    settings = shared.settings_of(setting)
    request = Request(data, out, val or (), STUDENT, start, size=size, settings=settings)
    request = replace(request, replay_panels=replay, resume=resume, force=force)
    _train(request, minutes, epochs, learning_rate, batch_panels, device)


def _train(
    request: Request,
    minutes: float | None,
    epochs: int | None,
    rate: float | None,
    panels: int | None,
    device: str | None,
) -> None:
    require_extra("train", "accelerate")
    from vstory.training import run

    run.train(
        replace(request, minutes=minutes, epochs=epochs, learning_rate=rate, batch_panels=panels, device=device), Bars()
    )
