from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from vstory.cli.console import Bars, require_extra
from vstory.cli.options import Device, NoCache, option, pairs
from vstory.narrators import KINDS
from vstory.training.request import Request


def train(
    data: Annotated[
        list[Path],
        typer.Argument(
            help="Story files, scripts, folders of pictures with a .txt beside each, or a dataset's folder."
        ),
    ],
    out: Annotated[Path, option("Output", "The checkpoint folder to write.", metavar="DIR")],
    resume: Annotated[bool, option("Output", "Go on from where the same command stopped.", "--resume")] = False,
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
    setting: Annotated[
        list[str] | None, option("Narrator", "Any other setting, such as layers=4.", "--set", metavar="KEY=VALUE")
    ] = None,
    val: Annotated[list[Path] | None, option("Data", "Validation stories; repeatable.", metavar="DATA")] = None,
    centre_on: Annotated[Path | None, option("Data", "More pictures to centre features on.", metavar="DIR")] = None,
    replay: Annotated[int, option("Data", "Ship this many training panels, for fine-tuning.", min=0, metavar="N")] = 0,
    skip_broken: Annotated[bool, option("Data", "Go on without the broken stories.", "--skip-broken")] = False,
    minutes: Annotated[
        float | None, option("Schedule", "Fit the schedule into this much time.", min=0.001, metavar="X")
    ] = None,
    epochs: Annotated[int | None, option("Schedule", "At most this many.", min=1, metavar="N")] = None,
    learning_rate: Annotated[float | None, option("Schedule", "At its peak.", min=1e-9, metavar="X")] = None,
    batch_panels: Annotated[
        int | None, option("Schedule", "Panels a batch, in each process.", min=1, metavar="N")
    ] = None,
    seed: Annotated[
        int, option("Schedule", "For the first weights, the order and the noise.", min=0, max=2**32, metavar="N")
    ] = 0,
    device: Device = None,
    no_cache: NoCache = False,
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
    if model not in (None, *KINDS) or (recipe and model not in (None, "diffuvst")):
        raise typer.BadParameter("train diffuvst (with a --recipe), glacnet, gru or tapm.", param_hint="--model")
    if resume and force:
        raise typer.BadParameter("--resume goes on with a run and --force starts it again: choose one.")
    settings |= {key.replace("-", "_"): value for key, value in pairs(setting, "--set", "layers=4")}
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
