"""The command line. Commands import what they need when they run, so that --help is instant."""

import gc
import os
import sys
from typing import Annotated

import typer

from vstory import __version__
from vstory.cli import benchmark, compare, distill, evaluate, narrate, push, train
from vstory.cli.console import complain, set_up
from vstory.errors import ManyErrors, VstoryError, first_line

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Try [bold]vstory narrate[/] for the bundled sample, then [bold]vstory narrate ./panels/[/] for your own.",
)
for command in (narrate.narrate, compare.compare, benchmark.benchmark, train.train, evaluate.evaluate, push.push):
    app.command()(command)
app.add_typer(distill.app, name="distill")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vstory {__version__}")
        raise typer.Exit


@app.callback()
def _vstory(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tell the story of a folder of pictures, a sentence a picture, on your own machine."""


def main() -> None:
    set_up()
    try:
        app(prog_name="vstory")
    except VstoryError as error:
        for line in error.lines if isinstance(error, ManyErrors) else [str(error)]:
            complain(line)
        sys.exit(1)
    except OSError as error:
        complain(f"{os.fsdecode(error.filename)}: {first_line(error)}." if error.filename else f"{first_line(error)}.")
        sys.exit(1)
    finally:
        gc.freeze()  # spares the exit a quarter of a second spent walking torch's objects
