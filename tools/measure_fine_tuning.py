"""Fine-tunes on the authors' text for two thirds of one book, then looks for the hero's name on the other pages.

python tools/measure_fine_tuning.py BOOKS BOOK_ID NAME OUT
"""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import vstory
from vstory.datasets import read_records


def write_stories(stories: list[vstory.Story], path: Path) -> Path:
    path.write_text("".join(story.to_line(path.parent) for story in stories))
    return path


def command(*arguments: object) -> bytes:
    return subprocess.check_output([sys.executable, "-m", "vstory", *map(str, arguments)])


def main(books: Path, book_id: str, name: str, out: Path) -> None:
    out.mkdir()
    (book,) = (one.story for one in read_records([books / "authors-val.jsonl"], "val") if one.story.id == book_id)
    taught = replace(book, panels=[panel for page, panel in enumerate(book.panels, start=1) if page % 3])
    started = time.monotonic()
    command("train", write_stories([taught], out / "taught.jsonl"), "--from", "diffuvst", "--out", out / "tuned")
    print(f"Trained in {(time.monotonic() - started) / 60:.1f} minutes")

    teller = vstory.load(out / "tuned")
    pictures = [panel.picture for panel in book.panels if panel.picture]
    for how, panels in {
        "in the whole book": teller.narrate(pictures).panels[2::3],
        "on their own": teller.narrate(pictures[2::3]).panels,
    }.items():
        print(f"{name} is on {sum(name in panel.text for panel in panels)} of {len(panels)} unseen pages, told {how}:")
        print(*(f"  {panel.text}" for panel in panels), sep="\n")

    tellings = [one.story for one in read_records([books / "val.jsonl"], "val")]
    others = write_stories([story for story in tellings if not str(story.id).startswith(book_id)], out / "others.jsonl")
    scored = command(
        "evaluate", others, "--only", "*-[123]", "--model", "diffuvst", "--model", out / "tuned", "--quick", "--json"
    )
    before, after = (result["scores"]["CIDEr-D"]["value"] for result in json.loads(scored)["results"])
    print(f"CIDEr-D on the other books: {before:.1f} before, {after:.1f} after")
    told = [
        teller.narrate(replace(story, panels=[replace(p, text="") for p in story.panels]))
        for story in tellings[1::4]
        if not str(story.id).startswith(book_id)
    ]
    sentences = [panel.text for story in told for panel in story.panels]
    print(f"{name} is in {sum(name in text for text in sentences)} of {len(sentences)} sentences about them")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], Path(sys.argv[4]))
