"""Options that several commands take."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from vstory.options import LIMITS


def option(group: str, help: str, *names: str, **settings: Any) -> Any:
    if "metavar" not in settings:
        settings["metavar"] = " "  # a switch takes no value
    return typer.Option(*names, help=help, rich_help_panel=group, show_default=False, **settings)


def _limited(name: str, help: str, metavar: str) -> Any:
    low, high = LIMITS[name]

    def check(value: float | None) -> float | None:
        if value is not None and not low <= value <= high:
            raise typer.BadParameter(f"it must be from {low} to {high}.")
        return value

    return option("Telling", help, metavar=metavar, callback=check)


Paths = Annotated[list[Path] | None, typer.Argument(metavar="PATH", hidden=True)]
Baselines = Annotated[
    list[str] | None, option("Telling", "glacnet, gru, tapm, vlm, all, or any model; repeatable.", metavar="NAME")
]
StepCounts = Annotated[str | None, option("Telling", "Denoising steps, or a list: 1,2,4,10.", metavar="N,...")]
Plot = Annotated[Path | None, option("Output", "Draw a chart, as .png, .svg or .pdf.", metavar="FILE")]
Model = Annotated[str | None, option("Telling", "A bundled name, a folder or a Hub id.", metavar="NAME")]
Steps = Annotated[int | None, _limited("steps", "Denoising steps; fewer are faster.", "N")]
Seed = Annotated[int | None, option("Telling", "Another story, the same every time.", metavar="N")]
Temperature = Annotated[float | None, _limited("temperature", "How far a seeded story strays.", "X")]
Diversity = Annotated[float | None, _limited("diversity", "Penalty on words used in other sentences.", "X")]
Beams = Annotated[int | None, _limited("beams", "Drafts kept of each sentence.", "N")]
Device = Annotated[str | None, option("Machine", "cuda, mps or cpu; by default the first found.", metavar="NAME")]
Precision = Annotated[
    Literal["int8", "bfloat16", "float16", "float32"] | None,
    option("Machine", "int8, bfloat16, float16 or float32.", metavar="NAME"),
]
NoCache = Annotated[bool, option("Machine", "Neither read nor write cached features.", "--no-cache")]
Sort = Annotated[Literal["name", "date"], option("Pictures", "name, or date (EXIF capture time).", metavar="BY")]
Split = Annotated[bool, option("Pictures", "Cut comic pages into their panels.", "--split")]
RightToLeft = Annotated[bool, option("Pictures", "Split pages in manga order.", "--right-to-left")]
SkipBroken = Annotated[bool, option("Pictures", "Go on without what is broken.", "--skip-broken")]
Json = Annotated[bool, option("Output", "Print JSON, and nothing else.", "--json")]
Force = Annotated[bool, option("Output", "Replace files that exist.", "--force")]
Out = Annotated[Path, option("Output", "The checkpoint folder to write.", metavar="DIR")]
Resume = Annotated[bool, option("Output", "Go on from where the same command stopped.", "--resume")]
Setting = Annotated[
    list[str] | None, option("Narrator", "Any other setting, such as layers=4.", "--set", metavar="KEY=VALUE")
]
Val = Annotated[list[Path] | None, option("Data", "Validation stories; repeatable.", metavar="DATA")]
Replay = Annotated[int, option("Data", "Ship this many training panels, for fine-tuning.", min=0, metavar="N")]
Minutes = Annotated[float | None, option("Schedule", "Fit the schedule into this much time.", min=0.001, metavar="X")]
Epochs = Annotated[int | None, option("Schedule", "At most this many.", min=1, metavar="N")]
LearningRate = Annotated[float | None, option("Schedule", "At its peak.", min=1e-9, metavar="X")]
BatchPanels = Annotated[int | None, option("Schedule", "Panels a batch, in each process.", min=1, metavar="N")]


def settings_of(values: Sequence[str] | None) -> dict[str, str]:
    return {key.replace("-", "_"): value for key, value in pairs(values, "--set", "layers=4")}


def pairs(values: Sequence[str] | None, flag: str, example: str) -> list[tuple[str, str]]:
    split = [value.partition("=") for value in values or ()]
    if not all(key.strip() and value.strip() for key, _, value in split):
        raise typer.BadParameter(f"write it as {flag} {example}.", param_hint=flag)
    return [(key.strip(), value) for key, _, value in split]


def step_counts(text: str | None) -> list[int | None]:
    """`--steps 1,2,4` as numbers; without it, the narrator's default alone."""
    if text is None:
        return [None]
    low, high = LIMITS["steps"]
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and low <= int(part) <= high for part in parts):
        raise typer.BadParameter(f"give numbers from {low} to {high}, such as 1,2,4,10.", param_hint="--steps")
    return list(dict.fromkeys(map(int, parts)))
