"""Runs a command in vstory's own environment, which it first sets up in .venv if need be.

python3 bootstrap.py vstory narrate
python3 bootstrap.py pytest
"""

import os
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
CPU_TORCH = "torch==2.13.0+cpu"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def pip_install(*arguments: str, quiet: bool = False) -> bool:
    command = [str(PROGRAMS / "python"), "-m", "pip", "install", *arguments]
    output = subprocess.DEVNULL if quiet else sys.stderr
    return subprocess.run(command, stdout=output, stderr=output, check=False).returncode == 0


def install(extras: str) -> None:
    """Again only when pyproject.toml has changed."""
    stamp = ENVIRONMENT / f"installed-{extras}.toml"
    project = (ROOT / "pyproject.toml").read_bytes()
    if stamp.is_file() and stamp.read_bytes() == project:
        return
    if not shutil.which("pip", path=PROGRAMS):
        venv.create(ENVIRONMENT, with_pip=True)
    # On Linux, PyPI's torch brings gigabytes of CUDA. A mirror may have the CPU build; PyTorch's index does.
    needs_cpu_build = platform.system() == "Linux" and not shutil.which("nvidia-smi")
    if needs_cpu_build and not (pip_install(CPU_TORCH, quiet=True) or pip_install(CPU_TORCH, "--index-url", CPU_INDEX)):
        sys.exit("PyTorch could not be installed: check the network, and try again.")
    if not pip_install("--editable", f"{ROOT}[{extras}]"):
        sys.exit("vstory could not be installed: see pip's message above.")
    stamp.write_bytes(project)


def main(command: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("vstory needs Python 3.11 or later.")
    if not command:
        sys.exit(__doc__)
    install("train,plot" if command[0] == "vstory" else "dev")
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    program = shutil.which(command[0]) or sys.exit(f"There is no program called {command[0]}.")
    if os.name == "nt":  # which has no true exec
        sys.exit(subprocess.call([program, *command[1:]]))
    os.execv(program, [program, *command[1:]])


if __name__ == "__main__":
    main(sys.argv[1:])
