"""Notes, progress and errors, all on stderr."""

import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from vstory.errors import VstoryError
from vstory.progress import Progress, Task
from vstory.writers.plain import one_line


def set_up() -> None:
    gc.set_threshold(100_000)  # importing torch makes a million objects, none of them garbage
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    logging.getLogger().addHandler(logging.NullHandler())  # or libraries' logs would reach stderr
    log = logging.getLogger("vstory")
    log.setLevel(logging.INFO)
    log.handlers = [_Notes()]


def note(text: str) -> None:
    print(one_line(text), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    note(f"vstory: {text}")


def require_extra(extra: str, module: str) -> None:
    if not find_spec(module):
        raise VstoryError(f'This needs the {extra} extra: run `pip install ".[{extra}]"` in vstory\'s folder.')


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


class Bars(Progress):
    """Progress bars, drawn only in a terminal and by the first process."""

    @contextmanager
    def task(self, name: str, total: float) -> Iterator[Task]:
        if not sys.stderr.isatty() or os.environ.get("LOCAL_RANK", "0") != "0":
            yield Task()
            return
        from rich import progress
        from rich.console import Console

        columns = (*progress.Progress.get_default_columns(), progress.TextColumn("{task.fields[note]}", markup=False))
        with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            yield _Bar(bar, bar.add_task(name, total=total, note=""))


class _Bar(Task):
    def __init__(self, bar: Any, task: Any) -> None:
        self.bar, self.task = bar, task

    def advance(self, amount: float = 1) -> None:
        self.bar.advance(self.task, amount)

    def update(self, done: float, note: str = "") -> None:
        self.bar.update(self.task, completed=done, note=one_line(note))
