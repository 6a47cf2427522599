"""The folder that a run writes. Each file is replaced whole, so a kill at any moment loses nothing that was saved."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from vstory.checkpoint import CARD, CONFIG, REPLAY, WEIGHTS, Config
from vstory.errors import VstoryError
from vstory.files import DRAFT_PREFIX, replacing
from vstory.narrators.protocol import Narrator
from vstory.training.state import STATE, Check, Position, State
from vstory.weights import packed, save_tensors

HISTORY = "history.json"


class Output:
    def __init__(self, folder: Path, *, resume: bool, force: bool, source: Path | None) -> None:
        self.folder, self.source = folder, source
        if resume and force:
            raise VstoryError("--resume goes on with a run and --force starts it again: choose one.")
        if folder.exists() and not folder.is_dir():
            raise VstoryError(f"{folder} is a file: give --out a folder.")
        if source and folder.resolve() == source.resolve():
            raise VstoryError(f"{folder} is the narrator to start from: give --out another folder.")
        self.resumes = resume and (folder / STATE).is_file()
        self.is_finished = resume and not self.resumes and (folder / HISTORY).is_file()
        is_used = folder.is_dir() and any(not file.name.startswith(".") for file in folder.iterdir())
        if is_used and not (force or self.resumes or self.is_finished):
            advice = "go on with --resume" if (folder / STATE).is_file() else "choose another --out"
            raise VstoryError(f"{folder} already has files in it: {advice}, or replace its narrator with --force.")

    def state(self, run: str) -> State:
        self._state = State.read(self.folder) if self.resumes else State(Position(run))
        if self._state.position.run != run:
            raise VstoryError(f"{self.folder} was started with other data or settings: resume it with the same ones.")
        return self._state

    def open(self) -> None:
        """Claim the folder, so that a run killed from here on can be resumed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for draft in self.folder.glob(f"{DRAFT_PREFIX}*"):
            draft.unlink()
        if not self.resumes:
            save_tensors({}, self.folder / STATE, {"position": msgspec.json.encode(self._state.position).decode()})
            for name in (HISTORY, REPLAY):
                (self.folder / name).unlink(missing_ok=True)
        if self.source and (self.source / REPLAY).is_file():
            self._write(REPLAY, (self.source / REPLAY).read_bytes())

    def publish(self, config: Config, narrator: Narrator, card: str) -> None:
        save_tensors(packed(narrator.stored()), self.folder / WEIGHTS)
        self._write(CONFIG, config.to_json().encode())
        self._write(CARD, card.encode())

    def finish(self, checks: Sequence[Check]) -> None:
        self._write(HISTORY, b"[\n" + b",\n".join(map(msgspec.json.encode, checks)) + b"\n]\n")
        (self.folder / STATE).unlink(missing_ok=True)

    def _write(self, name: str, content: bytes) -> None:
        with replacing(self.folder / name) as draft:
            draft.write_bytes(content)
