"""Times whole commands and the Python API on 1 to 500 uncached pictures, thumbnails and 12-megapixel photos alike.

python tools/measure_speed.py PHOTOS [JOB ...]
"""

import io
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COUNTS = (1, 5, 50, 500)
SIZES = {"thumbnails": (160, 120), "12 MP": (4000, 3000)}
VSTORY = [sys.executable, "-m", "vstory"]


def make_folders(photos: Path, root: Path) -> None:
    """Bytes after a JPEG's end make each copy new to the cache, and change nothing else."""
    from PIL import Image

    import vstory
    from vstory.pictures import decode, find_pictures, story_folders

    sources = [decode(picture) for picture in find_pictures(story_folders(photos))[::6][:20]]
    for kind, size in SIZES.items():
        grain = Image.effect_noise(size, 40).convert("RGB")  # so that files are as large as a camera's
        files = [io.BytesIO() for _ in sources]
        for source, file in zip(sources, files, strict=True):
            Image.blend(source.resize(size), grain, 0.08).save(file, "JPEG", quality=90)
        for count in COUNTS:
            folder = root / kind / str(count)
            folder.mkdir(parents=True)
            panels = [vstory.Panel("A short sentence.", vstory.Picture(folder / f"{n}.jpg")) for n in range(count)]
            for n in range(count):
                (folder / f"{n}.jpg").write_bytes(files[n % len(files)].getvalue() + str(n).encode())
            vstory.save(vstory.Story(panels), folder / "story.json")


def command_for(job: str, folder: Path) -> list[str | Path]:
    if job == "python":
        return [sys.executable, "-c", "import sys, vstory; vstory.load(cache=False).narrate(sys.argv[1])", folder]
    if job.startswith("."):
        return [*VSTORY, "narrate", folder / "story.json", "--no-cache", "--force", "-o", folder.parent / f"out{job}"]
    arguments: dict[str, list[str | Path]] = {
        "narrate": [folder, "--no-cache"],
        "compare": [folder, "--no-cache", "--baseline", "gru"],
        "benchmark": [folder, "--baseline", "gru", "--repeats", "1"],
        "evaluate": [folder / "story.json", "--no-cache", "--quick"],
        "train": [
            folder / "story.json",
            "--no-cache",
            "--model",
            "gru",
            "--epochs",
            "1",
            "--force",
            "--out",
            folder.parent / "out",
        ],
    }
    return [*VSTORY, job, *arguments[job]]


def measure(command: list[str | Path]) -> tuple[float, float] | None:
    """Seconds and peak megabytes; nothing where the command refuses."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return (
        None
        if status
        else (time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
    )


def cold_start(folder: Path) -> None:
    commands: dict[str, list[str | Path]] = {
        "import torch": [sys.executable, "-c", "import torch"],
        "narrate": command_for("narrate", folder),
        "--help": [*VSTORY, "--help"],
    }
    rounds = [[measure(command) for command in commands.values()] for _ in range(5)]
    medians = [statistics.median(result[0] for result in column if result) for column in zip(*rounds, strict=True)]
    for name, seconds in zip(commands, medians, strict=True):
        print(f"{name}: {seconds:.2f} s, {seconds / medians[0]:.2f}x")


def main(photos: Path, jobs: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        # A child's peak memory starts from its parent's, so this process stays small.
        maker = multiprocessing.Process(target=make_folders, args=(photos, root))
        maker.start()
        maker.join()
        for job in jobs or [
            "cold",
            "narrate",
            "python",
            ".html",
            ".pdf",
            ".png",
            "compare",
            "evaluate",
            "train",
            "benchmark",
        ]:
            if job == "cold":
                cold_start(root / "thumbnails" / "5")
                continue
            for kind in SIZES:
                results = [measure(command_for(job, root / kind / str(count))) for count in COUNTS]
                cells = [f"{result[0]:.1f} s, {result[1]:.0f} MB" if result else "refused" for result in results]
                print("|", " | ".join([job, kind, *cells]), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
