"""Uploading a checkpoint to the Hub."""

import logging
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi

from vstory.checkpoint import CARD, CONFIG, REPLAY, WEIGHTS, Checkpoint
from vstory.errors import VstoryError
from vstory.hub import hub_errors

log = logging.getLogger(__name__)


def publish(folder: Path, repository: str, *, public: bool = False, force: bool = False) -> str:
    """Upload the checkpoint's own files, and nothing else in its folder. Returns its address."""
    if not folder.is_dir():
        raise VstoryError(f"{folder} is not a folder: name one that `vstory train` wrote.")
    if repository.count("/") != 1:
        raise VstoryError(f"{repository} is not a Hub id: write it as user/repo.")
    checkpoint = Checkpoint.find(folder)
    if not (folder / CARD).is_file():
        raise VstoryError(f"{folder} has no model card: describe the narrator in {CARD}.")
    from vstory.weights import load_to_train

    load_to_train(checkpoint)  # a damaged checkpoint is not published
    files = [
        CommitOperationAdd(name, folder / name) for name in (CONFIG, WEIGHTS, REPLAY, CARD) if (folder / name).is_file()
    ]
    hub = HfApi()
    with hub_errors(repository):
        address = hub.create_repo(repository, private=not public, exist_ok=True)
        # Asking for a private repository does not make one that exists private.
        existing = hub.model_info(repository)
        if not existing.private and not public:
            raise VstoryError(f"{repository} exists and is public: add --public, or choose another name.")
        if not force and any(file.rfilename != ".gitattributes" for file in existing.siblings or ()):
            raise VstoryError(
                f"{repository} already has files in it: choose another name, or replace them with --force."
            )
        hub.create_commit(repository, files, commit_message="Upload a vstory narrator")
    if existing.private and public:
        log.warning("%s was already private, and stays so: change that in its settings on the Hub.", repository)
    return str(address)
