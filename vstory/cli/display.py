"""Stories and tables on stdout: drawn in a terminal, plain in a pipe."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from vstory.cli.console import note
from vstory.story import Panel, Picture
from vstory.writers.plain import one_line

if TYPE_CHECKING:
    from rich.text import Text

_THUMBNAIL = (24, 16)  # pixels; a character shows two, one above the other
_SECONDS_A_STEP = 0.25  # for --watch, since the steps themselves are too quick to see


def show_heading(text: str) -> None:
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.text import Text

        Console().print(Text(one_line(text), style="bold"), end="\n\n")
    else:
        print(f"# {one_line(text)}", flush=True)


def show_panel(panel: Panel, *, explain: bool = False) -> None:
    seen = one_line(", ".join(f"{thing} {chance:.0%}" for thing, chance in panel.seen.items())) if explain else ""
    if not sys.stdout.isatty():
        print(one_line(panel.text) + (f"\t{seen}" if seen else ""), flush=True)
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    picture = panel.picture or Picture()
    words = Text.assemble(
        (one_line(picture.name), "dim"), "\n", one_line(panel.text), (f"\n{seen}" * bool(seen), "cyan")
    )
    console = Console()
    row = Table.grid(padding=(0, 2))
    if console.color_system and not console.no_color:
        row.add_column(width=_THUMBNAIL[0], justify="center")
    row.add_column(vertical="middle", overflow="fold")
    row.add_row(*([_thumbnail(picture), words] if len(row.columns) > 1 else [words]))
    console.print(row)
    console.print()


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, prose: bool = False) -> None:
    """In a pipe nothing is wrapped, so that a row stays a line."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = sys.stdout.isatty()
    table = Table(box=box.HORIZONTALS if drawn else None, show_lines=prose and drawn, show_edge=False, pad_edge=False)
    for column, name in enumerate(header):
        table.add_column(Text(one_line(name)), justify="left" if prose or not column else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(one_line(cell)) for cell in row))
    Console(width=None if drawn else 10_000).print(table)


@contextmanager
def watching() -> Iterator[Callable[[list[str]], None]]:
    """Shows the sentences as they stand at each step, on stderr, and leaves nothing behind in a terminal."""
    if not sys.stderr.isatty():
        yield lambda sentences: note(" | ".join(sentences))
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:

        def watch(sentences: list[str]) -> None:
            text = Text("\n".join(map(one_line, sentences)), no_wrap=True, overflow="ellipsis")
            text.highlight_regex("░+", "dim")
            live.update(text, refresh=True)
            time.sleep(_SECONDS_A_STEP)

        yield watch


def _thumbnail(picture: Picture) -> Text:
    import numpy as np
    from PIL import Image
    from rich.text import Text

    from vstory.pictures import decode

    image = decode(picture, 2 * _THUMBNAIL[0])
    scale = min(_THUMBNAIL[0] / image.width, _THUMBNAIL[1] / image.height)
    size = (max(1, round(image.width * scale)), 2 * max(1, round(image.height * scale / 2)))
    colours = [[f"rgb({r},{g},{b})" for r, g, b in row] for row in np.asarray(image.resize(size, Image.Resampling.BOX))]
    lines = (
        Text.assemble(*(("▀", f"{upper} on {lower}") for upper, lower in zip(*rows, strict=True)))
        for rows in zip(colours[::2], colours[1::2], strict=True)
    )
    return Text("\n").join(lines)
