import io
import os
import shutil
import socket
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest
from hub_server import Hub
from hypothesis import settings

import vstory
from vstory.cli import main
from vstory.files import SAMPLE

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

SENTENCES = [
    "A fox sat in the forest.",
    "She chased a blue butterfly.",
    "Then she jumped over the stream.",
    "Ripe apples fell from a tree.",
    "At night she slept under the moon.",
]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.code == 0, self.err
        return self.out.splitlines()

    def refused(self, *words):
        """One line on stderr that holds these words, and nothing else."""
        assert (self.code, self.out) == (1, ""), self
        assert len(self.err.splitlines()) == 1, self.err
        return all(str(word) in self.err for word in words)


def run(*arguments):
    """The command line, in this process."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.setattr(sys, "argv", ["vstory", *map(str, arguments)])
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    return Outcome(code, out.getvalue(), err.getvalue())


def python(*arguments, cwd=None, **environment):
    """A new process, for what depends on a fresh start or on the environment."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, cwd=cwd, encoding="utf-8", env=os.environ | environment, timeout=900
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


def spawn(*arguments, **environment):
    return python("-m", "vstory", *arguments, **environment)


def launch_two(*arguments):
    """Two CPU processes. Accelerate starts several only under --multi_gpu, whatever they then run on."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2, "--main_process_port", port]
    return python(*launch, "-m", "vstory", *arguments, "--device", "cpu", OMP_NUM_THREADS="1")


def copy_sample(folder, sentences=()):
    shutil.copytree(SAMPLE, folder)
    for number, sentence in enumerate(sentences, start=1):
        (folder / f"{number}.txt").write_text(sentence, encoding="utf-8")
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_cache(pytestconfig):
    """Apart from the user's. The tuned encoder is kept between runs; features are not."""
    folder = pytestconfig.cache.mkdir("vstory")
    (folder / "features.sqlite").unlink(missing_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VSTORY_CACHE", str(folder))
        patch.delenv("VSTORY_MODEL", raising=False)
        yield folder


@pytest.fixture(scope="session")
def teller(own_cache):
    loaded = vstory.load()
    loaded.narrate()
    return loaded


@pytest.fixture(scope="session")
def sample_story(teller):
    return teller.narrate()


@pytest.fixture
def panels(tmp_path, teller):
    return copy_sample(tmp_path / "panels")


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path / "hub-home") as server:
        yield server
