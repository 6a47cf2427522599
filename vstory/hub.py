"""Files from the Hugging Face Hub: downloaded once, then read without touching the network."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from vstory.errors import VstoryError, first_line

log = logging.getLogger(__name__)

MODEL_FILES = ("*.json", "model*.safetensors", "*.model", "*.txt", "*.jinja")


@dataclass(frozen=True)
class Repository:
    """A model on the Hub, or in a folder."""

    name: str
    revision: str | None = None

    @classmethod
    def parse(cls, reference: str) -> "Repository":
        if Path(reference).is_dir():
            return cls(reference)
        name, _, revision = reference.partition("@")
        return cls(name, revision or None)

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    def on_disk(self, patterns: Sequence[str] = MODEL_FILES) -> Path | None:
        if Path(self.name).is_dir():
            return Path(self.name)
        from huggingface_hub import errors, snapshot_download

        with hub_errors(self.name), suppress(errors.LocalEntryNotFoundError):
            folder = snapshot_download(
                self.name, revision=self.revision, allow_patterns=list(patterns), local_files_only=True
            )
            # Another program may have fetched the configuration alone.
            return Path(folder) if any(Path(folder).glob("*.safetensors")) else None
        return None

    def fetch(self, patterns: Sequence[str] = MODEL_FILES) -> Path:
        """The folder that holds the model's files."""
        if folder := self.on_disk(patterns):
            return folder
        from huggingface_hub import HfApi, snapshot_download
        from huggingface_hub.utils import filter_repo_objects

        with hub_errors(self.name):
            commit = HfApi().model_info(self.name, revision=self.revision, timeout=15).sha
            listing = HfApi().list_repo_tree(self.name, revision=commit)
            files = filter_repo_objects(listing, allow_patterns=list(patterns), key=lambda file: file.path)
            size = sum(getattr(file, "size", 0) for file in files)
            log.info("Downloading %s (%.0f MB). This happens once.", self.name, size / 1e6)
            return Path(snapshot_download(self.name, revision=self.revision, allow_patterns=list(patterns)))


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
    """Turn the Hub client's failures into one line each, and keep its advice out of the terminal."""
    from huggingface_hub import errors
    from huggingface_hub.utils import logging as hub_logging

    hub_logging.set_verbosity_error()
    try:
        yield
    except errors.HFValidationError as error:
        raise VstoryError(f"{name} is neither a folder nor a Hub id such as user/repo.") from error
    except errors.RevisionNotFoundError as error:
        raise VstoryError(f"{name} has no such revision on the Hub: check what follows the @.") from error
    except errors.RepositoryNotFoundError as error:
        raise VstoryError(
            f"{name} is neither a folder nor a model on the Hub: check the name, or first run `hf auth login`."
        ) from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        advice = "run `hf auth login` with a token that allows this" if status in (401, 403) else "try again later"
        raise VstoryError(f"The Hub refused {name} (HTTP {status}): {advice}.") from error
    except VstoryError:
        raise
    except Exception as error:  # the client's transport errors share no public base class
        raise VstoryError(
            f"{name} needs the network once, and that failed ({first_line(error)[:100]}): connect, and try again."
        ) from error
