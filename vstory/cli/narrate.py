from pathlib import Path
from typing import Annotated

import typer

from vstory.cli import options as shared
from vstory.cli.options import option, pairs
from vstory.options import MAX_TAKES, Options


def narrate(
    paths: shared.Paths = None,
    model: shared.Model = None,
    steps: shared.Steps = None,
    seed: shared.Seed = None,
    temperature: shared.Temperature = None,
    diversity: shared.Diversity = None,
    beams: shared.Beams = None,
    takes: Annotated[int, option("Telling", "Offer several stories.", min=1, max=MAX_TAKES, metavar="N")] = 1,
    keep: Annotated[
        list[str] | None, option("Directing", "Fix a sentence; end in ... for an opening.", metavar="N=TEXT")
    ] = None,
    see: Annotated[
        list[str] | None, option("Directing", "Say what a picture shows: 2=goat.", metavar="N=THING")
    ] = None,
    avoid: Annotated[list[str] | None, option("Directing", "Never mention it.", metavar="THING")] = None,
    name: Annotated[list[str] | None, option("Directing", "Name a character: girl=Mia.", metavar="WHO=NAME")] = None,
    explain: Annotated[bool, option("Directing", "Show what was seen in each picture.", "--explain")] = False,
    watch: Annotated[bool, option("Directing", "Watch the words come out of noise.", "--watch")] = False,
    sort: shared.Sort = "name",
    split: shared.Split = False,
    right_to_left: shared.RightToLeft = False,
    recursive: Annotated[bool, option("Pictures", "A story for each subfolder, saved in it.", "--recursive")] = False,
    skip_broken: shared.SkipBroken = False,
    output: Annotated[
        list[Path] | None, option("Output", "Save as .html .pdf .png .md .txt .json", "--output", "-o", metavar="FILE")
    ] = None,
    title: Annotated[str | None, option("Output", "The book's title.", metavar="TEXT")] = None,
    sidecar: Annotated[bool, option("Output", "Write a .txt beside each picture.", "--sidecar")] = False,
    force: shared.Force = False,
    json: shared.Json = False,
    device: shared.Device = None,
    precision: shared.Precision = None,
    no_cache: shared.NoCache = False,
) -> None:
    """Tell the story of a folder, pictures, a CBZ or a PDF; or finish a story.json.

    vstory narrate                     (the bundled sample)
    vstory narrate ./panels/ --name girl=Mia -o book.html
    """
    if right_to_left and not split:
        raise typer.BadParameter("it orders the panels that --split finds: add --split.", param_hint="--right-to-left")
    if takes > 1 and (sidecar or watch):
        raise typer.BadParameter("--sidecar and --watch are for one story.", param_hint="--takes")
    if recursive and (not paths or takes > 1 or watch or keep or see):
        raise typer.BadParameter(
            "it takes a folder, and no --takes, --watch, --keep or --see.", param_hint="--recursive"
        )
    if sidecar and not paths:
        raise typer.BadParameter("name the pictures to write beside.", param_hint="--sidecar")
    kept = dict(_numbered(keep, "--keep", '2="She lost her hat."'))
    seen: dict[int, list[str]] = {}
    for number, things in _numbered(see, "--see", "2=goat"):
        seen.setdefault(number, []).extend(_listed(things))
    names = {noun.lower(): called.strip() for noun, called in pairs(name, "--name", "girl=Mia")}
    avoided = tuple(thing for things in avoid or () for thing in _listed(things))

    from vstory.backbone.cache import FeatureCache
    from vstory.brief import Brief
    from vstory.cli.folders import tell_folders
    from vstory.cli.setup import Setup, source_of
    from vstory.cli.telling import Outputs, tell_one
    from vstory.pictures import Layout

    layout = Layout(sort, split, right_to_left)
    options = Options(steps, seed, temperature, diversity, beams, avoid=avoided, explain=explain)
    setup = Setup(device, precision, FeatureCache(enabled=not no_cache), skip_broken)
    outputs = Outputs(list(dict.fromkeys(output or ())), sidecar, force, json)
    if recursive:
        tell_folders(
            paths or [],
            lambda folder: Brief.of(folder, layout, names=names, title=title),
            model,
            setup,
            options,
            outputs,
        )
    else:
        brief = Brief.of(source_of(paths), layout, keep=kept, see=seen, names=names, title=title)
        tell_one(brief, model, setup, options, outputs, takes, watch)


def _numbered(values: list[str] | None, flag: str, example: str) -> list[tuple[int, str]]:
    found = pairs(values, flag, example)
    if not all(number.isdecimal() and len(number) < 9 for number, _ in found):
        raise typer.BadParameter(f"begin with a panel's number, as in {flag} {example}.", param_hint=flag)
    return [(int(number), text) for number, text in found]


def _listed(things: str) -> list[str]:
    return [thing.strip() for thing in things.split(",") if thing.strip()]
