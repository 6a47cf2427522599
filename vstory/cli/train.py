from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from vstory.cli import options as shared
from vstory.cli.console import Bars, require_extra
from vstory.cli.options import option
from vstory.narrators import DISTILLED, KINDS
from vstory.training.request import Request


def train(
    data: Annotated[
        list[Path],
        typer.Argument(
            help="Story files, scripts, folders of pictures with a .txt beside each, or a dataset's folder."
        ),
    ],
    out: shared.Out,
    resume: shared.Resume = False,
    force: Annotated[bool, option("Output", "Replace the narrator in that folder.", "--force")] = False,
    start: Annotated[
        str | None, option("Narrator", "Fine-tune this checkpoint, such as diffuvst.", "--from", metavar="NAME")
    ] = None,
    model: Annotated[
        str | None, option("Narrator", "diffuvst (the default), glacnet, gru or tapm.", metavar="NAME")
    ] = None,
    recipe: Annotated[
        Literal["default", "paper"] | None, option("Narrator", "DiffuVST's: default or paper.", metavar="NAME")
    ] = None,
    size: Annotated[
        str | None, option("Narrator", "small, base (DiffuVST) or paper (baselines).", metavar="NAME")
    ] = None,
    backbone: Annotated[
        str | None, option("Narrator", "siglip, blip, resnet-152, a Hub id or a folder.", metavar="NAME")
    ] = None,
    guidance: Annotated[
        float | None, option("Narrator", "The paper recipe's guidance weight (0.3).", metavar="W")
    ] = None,
    p_unguide: Annotated[float | None, option("Narrator", "Its share of unguided stories (0.5).", metavar="P")] = None,
    no_adapters: Annotated[bool, option("Narrator", "Leave its adapters untrained.", "--no-adapters")] = False,
    setting: shared.Setting = None,
    val: shared.Val = None,
    centre_on: Annotated[Path | None, option("Data", "More pictures to centre features on.", metavar="DIR")] = None,
    replay: shared.Replay = 0,
    skip_broken: Annotated[bool, option("Data", "Go on without the broken stories.", "--skip-broken")] = False,
    minutes: shared.Minutes = None,
    epochs: shared.Epochs = None,
    learning_rate: shared.LearningRate = None,
    batch_panels: shared.BatchPanels = None,
    seed: Annotated[
        int, option("Schedule", "For the first weights, the order and the noise.", min=0, max=2**32, metavar="N")
    ] = 0,
    device: shared.Device = None,
    no_cache: shared.NoCache = False,
) -> None:
    """Train a narrator, or teach one your own characters and voice.

    vstory train my-stories/ --from diffuvst --out my-narrator
    vstory train vist/ --recipe paper --guidance 0.3 --out paper
    vstory train stories.jsonl --model glacnet --minutes 60 --out my-glacnet
    """
    paper_settings = {"guidance": guidance, "p_unguide": p_unguide, "adapters": False if no_adapters else None}
    settings: dict[str, Any] = {name: value for name, value in paper_settings.items() if value is not None}
    if settings and recipe != "paper":
        raise typer.BadParameter("--guidance, --p-unguide and --no-adapters go with --recipe paper.")
    if start and (model or recipe or size or backbone or setting or centre_on):
        raise typer.BadParameter("--from keeps its narrator's kind, size, settings and backbone: leave those out.")
    if model not in (None, *KINDS) or model in DISTILLED or (recipe and model not in (None, "diffuvst")):
        raise typer.BadParameter("train diffuvst (with a --recipe), glacnet, gru or tapm.", param_hint="--model")
    settings |= shared.settings_of(setting)
    require_extra("train", "accelerate")
    from vstory.training import run

    request = Request(
        data=data,
        out=out,
        validation=val or (),
        kind="diffuvst-paper" if recipe == "paper" else model or "diffuvst",
        start=start,
        backbone=backbone or "siglip",
        size=size,
        settings=settings,
        centre_on=centre_on,
        replay_panels=replay,
        epochs=epochs,
        learning_rate=learning_rate,
        batch_panels=batch_panels,
        minutes=minutes,
        seed=seed,
        device=device,
        cache=not no_cache,
        skip_broken=skip_broken,
        resume=resume,
        force=force,
    )
    run.train(request, Bars())
