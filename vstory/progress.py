"""How long work tells its caller where it has got to. The command line draws it; this one keeps quiet."""

from collections.abc import Iterator
from contextlib import contextmanager


class Task:
    def advance(self, amount: float = 1) -> None:
        """That much more is done."""

    def update(self, done: float, note: str = "") -> None:
        """That much is done in all."""


class Progress:
    @contextmanager
    def task(self, name: str, total: float) -> Iterator[Task]:
        yield Task()
