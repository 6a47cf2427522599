"""Draws the bundled sample. Needs `rsvg-convert` (librsvg): python tools/draw_sample.py"""

import random
import subprocess
from pathlib import Path

SAMPLE = Path(__file__).parent.parent / "vstory" / "sample"
FUR, CREAM, DARK = "#e8722a", "#fff4e2", "#3a2420"


def shape(outline: str, fill: str) -> str:
    return f'<path d="{outline}" fill="{fill}"/>'


def line(course: str, colour: str, width: float) -> str:
    return f'<path d="{course}" fill="none" stroke="{colour}" stroke-width="{width}" stroke-linecap="round"/>'


def dot(x: float, y: float, radius: float, fill: str, height: float | None = None) -> str:
    return f'<ellipse cx="{x}" cy="{y}" rx="{radius}" ry="{height or radius}" fill="{fill}"/>'


def at(x: float, y: float, *parts: str, size: float = 1, turn: float = 0) -> str:
    return f'<g transform="translate({x} {y}) rotate({turn}) scale({size})">{"".join(parts)}</g>'


def head(asleep: bool = False) -> str:
    eye = line("M16 2q10 9 20 0", DARK, 3.5) if asleep else dot(25, 0, 6, DARK, 7.5) + dot(27, -3, 2, "white")
    half = (
        shape("M12-38Q34-78 58-86Q70-48 54-16Z", FUR)
        + shape("M28-38Q40-62 53-69Q58-48 50-28Z", DARK)
        + shape("M-1-46Q52-46 62-2L78 16Q46 44-1 52Z", FUR)
        + shape("M78 16Q46 50-1 56V36Q20 2 78 16Z", CREAM)
        + dot(44, 24, 8, "#f9b9a0", 5)
        + eye
        + line("M0 41q6 7 13 1", DARK, 2.5)
    )
    return f'{half}<g transform="scale(-1 1)">{half}</g>' + dot(0, 33, 9, DARK, 6.5)


def tail() -> str:
    fur = shape("M0 0C-50 34-138 6-146-92C-84-96-52-40 0-26Z", FUR)
    return fur + shape("M-146-92Q-112-94-88-76L-106-68-100-50-120-52-128-36Q-143-58-146-92Z", CREAM)


def sitting_fox(tilt: float = 0) -> str:
    return (
        at(-36, -14, tail())
        + shape("M-30-130Q-74-50-58 0H58Q74-50 30-130Z", FUR)
        + shape("M-28-120Q-30-70 0-44Q30-70 28-120Z", CREAM)
        + "".join(line(f"M{x}-30V-4", DARK, 17) + dot(x * 2.7, -3, 17, DARK, 8) for x in (-18, 18))
        + at(0, -158, head(), turn=tilt)
    )


def moving_fox(stride: float) -> str:
    legs = [(-52, stride * 0.6), (46, -stride * 0.6), (-62, stride), (58, -stride)]
    leg = line("M0 0V40", FUR, 22) + line("M0 42V66h7", DARK, 17)
    return (
        at(-74, -86, tail())
        + "".join(at(x, -72, leg, turn=turn) for x, turn in legs)
        + dot(0, -92, 88, FUR, 42)
        + shape("M50-110Q40-70 62-62Q92-74 90-110Z", CREAM)
        + at(82, -136, head(), size=0.92, turn=6)
    )


def sleeping_fox() -> str:
    curled = shape("M-112-50C-140 24-20 40 60 6C10-8-50-10-112-50Z", "#d25f1d")
    tip = shape("M60 6Q30 20-4 23L8 12-6 6 4-7Q34-2 60 6Z", CREAM)
    return dot(-12, -50, 106, FUR, 60) + at(66, -52, head(asleep=True), size=0.95, turn=12) + curled + tip


def tree(leaves: str, apples: bool = False) -> str:
    crown = [(0, -250, 84), (-74, -204, 62), (74, -204, 62), (0, -186, 64)]
    fruit = [(-84, -200), (-30, -276), (34, -232), (88, -194), (-26, -178), (44, -290)] if apples else []
    return (
        shape("M-24 0Q-12-80-16-170H16Q12-80 24 0Z", "#7a5138")
        + "".join(dot(*circle, leaves) for circle in crown)
        + "".join(at(x, y, apple()) for x, y in fruit)
    )


def apple() -> str:
    body = dot(-5, 0, 13, "#d92f2f", 15) + dot(5, 0, 13, "#d92f2f", 15) + dot(-8, -5, 3, "#f58a7a")
    return body + line("M0-12l2-9", DARK, 3) + dot(9, -20, 7, "#2f7a3c", 3.5)


def pine(colour: str) -> str:
    tiers = "".join(shape(f"M0 {-290 + 58 * i}l{44 + 17 * i} 120H{-44 - 17 * i}Z", colour) for i in range(3))
    return shape("M-11 0V-70H11V0Z", "#6b4631") + tiers


def cloud() -> str:
    return line("M-48 0H48", "white", 32) + dot(-14, -18, 26, "white") + dot(20, -12, 21, "white")


def butterfly() -> str:
    wing = dot(26, -17, 26, "#3f74e0", 22) + dot(19, 18, 18, "#77a6f5") + dot(31, -20, 8, "white")
    wing += line("M0-20q3-18 14-24", DARK, 2)
    return f'{wing}<g transform="scale(-1 1)">{wing}</g>' + line("M0-20V24", DARK, 8)


def land(sky: str, far: str, near: str) -> str:
    hills = shape("M0 300Q140 220 320 288T640 262V480H0Z", far) + shape("M0 362Q300 316 640 358V480H0Z", near)
    return shape("M0 0H640V480H0Z", sky) + hills


def flowers(seed: int, count: int) -> str:
    chance = random.Random(seed)
    drawn = ""
    for index in range(count):
        colour = chance.choice(["#ffffff", "#ff9db8", "#ffd84d"])
        petals = "".join(at(0, 0, dot(0, -8, 5.5, colour), turn=72 * petal) for petal in range(5))
        x, y = (index + chance.random()) * 640 / count, chance.uniform(432, 462)
        drawn += at(x, y, line("M0 0V24", "#3f8a45", 3), petals, dot(0, 0, 4, "#f2a431"))
    return drawn


def panels() -> list[str]:
    day = land("#cdeaf5", "#aed68e", "#84c06c")
    chance = random.Random(2)
    stars = "".join(dot(chance.uniform(0, 640), chance.uniform(0, 230), 2.2, "#fff6c9") for _ in range(46))
    forest = [
        (40, 360, 1.1, "#2f7a55"),
        (150, 330, 0.8, "#4a9668"),
        (480, 325, 0.85, "#4a9668"),
        (590, 370, 1.2, "#2f7a55"),
    ]
    ripples = "".join(line(f"M{x} {y}q12 8 24 0t24 0", "#d8f1fb", 3) for x, y in [(300, 400), (230, 450), (370, 455)])
    return [
        land("#fdeec8", "#b9d98f", "#8cc16d")
        + dot(330, 84, 44, "#ffd04d")
        + "".join(at(x, y, pine(colour), size=size) for x, y, size, colour in forest)
        + at(335, 425, sitting_fox(-6), size=1.12),
        day + at(120, 80, cloud()) + at(270, 410, moving_fox(32), size=1.15, turn=-8)
        + at(510, 120, butterfly(), size=1.3, turn=20) + flowers(1, 12),
        day + at(520, 80, cloud(), size=1.2) + at(70, 320, tree("#5aa65c"), size=0.7)
        + shape("M330 284Q250 340 130 480H540Q390 360 390 290Z", "#58b0e0") + ripples
        + at(305, 345, moving_fox(66), size=1.1, turn=-6),
        day + at(110, 84, cloud()) + at(450, 400, tree("#4c9c52", apples=True), size=1.15)
        + at(215, 432, sitting_fox(10), size=1.05)
        + "".join(at(x, y, apple(), size=1.35) for x, y in [(330, 425), (385, 442), (530, 428)]),
        land("#222c5c", "#2c4a63", "#2f5f57") + stars + dot(505, 96, 50, "#fff1b8")
        + at(70, 365, pine("#1c3d45"), size=1.05) + at(595, 360, pine("#1c3d45"), size=0.7)
        + at(320, 410, sleeping_fox(), size=1.3),
    ]  # fmt: skip


if __name__ == "__main__":
    for number, panel in enumerate(panels(), start=1):
        drawing = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="480">{panel}</svg>'
        subprocess.run(["rsvg-convert", "-o", SAMPLE / f"{number}.png"], input=drawing.encode(), check=True)
