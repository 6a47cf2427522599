"""Blind judging, since overlap with references cannot see nonsense: a sheet to mark, and the tally of its marks."""

import random
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase

import msgspec
from PIL import Image, ImageDraw, ImageOps

from vstory.datasets.records import report, text_lines
from vstory.errors import VstoryError
from vstory.files import replacing
from vstory.metrics.bootstrap import Score, with_interval
from vstory.metrics.overlap import Statistic
from vstory.pictures import decode
from vstory.story import Story, dump_json, read_json
from vstory.writers.plain import one_line

KEY, FOR_JUDGE = "key.json", "judge"

_RUBRIC = """\
Each run of pictures has several stories, lettered in a random order, a sentence a picture. Replace every ? with a mark.

true      y if the sentence is about its own picture and states nothing that the picture contradicts; otherwise n.
sensible  y if the sentence is grammatical and makes sense; otherwise n.
overall   How happy a parent would be to read the story aloud: 1 useless, 3 usable after edits, 5 as good as a person's.
"""
_MARKED = re.compile(r"\s*(\d+[A-Z])(?:\.(\d+))?\s([^|]*)")
_ANSWERS = {"y": 1.0, "yes": 1.0, "n": 0.0, "no": 0.0}
_VALUES = {"true": _ANSWERS, "sensible": _ANSWERS, "overall": {str(mark): float(mark) for mark in range(1, 6)}}
_CELL = 400


class _Entry(msgspec.Struct):
    narrator: str
    panels: int


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VstoryError(f"{folder} is in use, and may hold marks: give --sheet a new folder.")


def write_sheet(rivals: Mapping[str, Sequence[Story]], folder: Path) -> None:
    """The judge's files go in a subfolder, apart from the key that says who wrote what."""
    if len(rivals) > len(ascii_uppercase):
        raise VstoryError(f"A sheet holds at most {len(ascii_uppercase)} narrators.")
    (folder / FOR_JUDGE).mkdir(parents=True)
    key, lines = {}, [_RUBRIC]
    for run, stories in enumerate(zip(*rivals.values(), strict=True), start=1):
        with replacing(folder / FOR_JUDGE / f"{run}.png") as draft:
            _numbered_pictures(stories[0]).save(draft)
        lines.append(f"== Run {run}: look at {run}.png ==\n")
        shuffled = random.SystemRandom().sample(list(zip(rivals, stories, strict=True)), len(rivals))
        for letter, (narrator, story) in zip(ascii_uppercase, shuffled, strict=False):
            key[f"{run}{letter}"] = _Entry(narrator, len(story.panels))
            for number, panel in enumerate(story.panels, start=1):
                lines.append(f"{run}{letter}.{number} true=? sensible=? | {one_line(panel.text)}")
            lines.append(f"{run}{letter} overall=?\n")
    files = {folder / KEY: dump_json(msgspec.to_builtins(key)), folder / FOR_JUDGE / "marks.txt": "\n".join(lines)}
    for path, text in files.items():
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")


def tally(folder: Path) -> dict[str, dict[str, Score]]:
    """Each narrator's marks, pooled over every judge's marks*.txt; runs are resampled for the intervals."""
    try:
        key = msgspec.convert(read_json(folder / KEY, 2**26), dict[str, _Entry])
    except msgspec.ValidationError as error:
        raise VstoryError(f"{folder / KEY} is not a sheet's key: {error}.") from error
    judges = [_read_marks(path, key) for path in sorted((folder / FOR_JUDGE).glob("marks*.txt"))]
    if not judges:
        raise VstoryError(f"{folder / FOR_JUDGE} has no marks*.txt: put the judge's file there.")

    def score(narrator: str, question: str) -> Score:
        rows = [
            (story[:-1], value / 100 if question == "overall" else value)
            for marks in judges
            for (story, _, asked), value in marks.items()
            if asked == question and key[story].narrator == narrator
        ]
        return with_interval(Statistic.mean_of([value for _, value in rows]), [run for run, _ in rows])

    narrators = sorted({entry.narrator for entry in key.values()})
    return {narrator: {question: score(narrator, question) for question in _VALUES} for narrator in narrators}


def _read_marks(path: Path, key: Mapping[str, _Entry]) -> dict[tuple[str, int, str], float]:
    expected = {(story, 0, "overall") for story in key}
    expected |= {
        (s, n + 1, asked) for s, entry in key.items() for n in range(entry.panels) for asked in ("true", "sensible")
    }
    marks, faults = {}, []
    for number, line in enumerate(text_lines(path), start=1):
        if match := _MARKED.match(line):
            for question, answer in re.findall(r"([a-z]+)\s*=\s*(\S*)", match[3].lower()):
                place = (match[1], int(match[2] or 0), question)
                if place not in expected or place in marks:
                    faults.append(f"{path}, line {number}: the sheet has no such mark, or has it already.")
                elif answer not in _VALUES[question]:
                    faults.append(f"{path}, line {number}: {question} must be one of {', '.join(_VALUES[question])}.")
                else:
                    marks[place] = _VALUES[question][answer]
    missing = [
        f"{path} has no {asked} mark for {story}{f'.{n}' * (n > 0)}."
        for story, n, asked in sorted(expected - marks.keys())
    ]
    report((faults or missing)[:10], skip=False)
    return marks


def _numbered_pictures(story: Story) -> Image.Image:
    pictures = [panel.picture for panel in story.panels if panel.picture]
    columns = min(len(pictures), 2 if len(pictures) == 4 else 3)
    page = Image.new("RGB", (columns * _CELL, -(-len(pictures) // columns) * _CELL), "white")
    for index, picture in enumerate(pictures):
        left, top = index % columns * _CELL, index // columns * _CELL
        page.paste(ImageOps.contain(decode(picture, _CELL), (_CELL - 12, _CELL - 40)), (left + 6, top + 34))
        ImageDraw.Draw(page).text((left + 8, top + 2), str(index + 1), fill="black", font_size=26)
    return page
