"""METEOR 1.5 (`-l en -norm`), by the Java program that pycocoevalcap ships."""

import shutil
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from types import TracebackType

import numpy as np

from vstory.errors import VstoryError
from vstory.metrics.overlap import Statistic, Words

VARIANT = "Meteor 1.5, -l en -norm"


def is_available() -> bool:
    return bool(find_spec("pycocoevalcap") and shutil.which("java"))


class Meteor:
    """It takes seconds to start, so one serves a whole evaluation."""

    def __enter__(self) -> "Meteor":
        from pycocoevalcap.meteor import meteor

        jar = Path(meteor.__file__).with_name(meteor.METEOR_JAR)
        command = ["java", "-Xmx2G", "-Dfile.encoding=UTF-8", "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"]
        pipe = subprocess.PIPE
        self._java = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, encoding="utf-8")
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._java.kill()
        self._java.communicate()

    def statistics(
        self, candidates: Sequence[Words], references: Sequence[Sequence[Words]]
    ) -> tuple[Statistic, Statistic]:
        """The score from pooled counts, and the mean of each sentence's score against its best reference."""
        lines = [
            self._ask("SCORE", [" ".join(words) for words in (*others, candidate)], answers=1)[0]
            for candidate, others in zip(candidates, references, strict=True)
        ]
        counts = np.array([line.split() for line in lines], dtype=float)
        best = Statistic.mean_of(self._score(counts).tolist())
        # As in Meteor's own total, a sentence matched whole and in order adds no chunk.
        perfect = (counts[:, -2:] == counts[:, :2]).all(axis=1) & (counts[:, -3] == 1)
        counts[perfect, -3] = 0
        return Statistic(counts, self._score), best

    def _score(self, counts: np.ndarray) -> np.ndarray:
        answers = self._ask("EVAL", [" ".join(map(str, row)) for row in counts.tolist()], answers=len(counts) + 1)
        return np.array(answers[:-1], dtype=float)

    def _ask(self, verb: str, fields: Sequence[str], answers: int) -> list[str]:
        assert self._java.stdin and self._java.stdout
        print(verb, *fields, sep=" ||| ", file=self._java.stdin, flush=True)
        lines = [self._java.stdout.readline() for _ in range(answers)]
        if not all(lines):
            raise VstoryError("METEOR's Java program stopped: check that `java` runs, or use --quick.")
        return lines
