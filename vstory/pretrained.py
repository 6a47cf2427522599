"""Loading models through transformers, quietly. Importing this takes seconds: keep it off the everyday path."""

from pathlib import Path
from typing import Any

import transformers

from vstory.errors import VstoryError, first_line

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load_pretrained(class_name: str, folder: Path, **settings: Any) -> Any:
    try:
        return getattr(transformers, class_name).from_pretrained(folder, local_files_only=True, **settings)
    except Exception as error:  # transformers has no error type of its own
        raise VstoryError(f"{folder} could not be loaded: {first_line(error)}") from error


def load_frozen(class_name: str, folder: Path, **settings: Any) -> Any:
    """A model for inference, from safetensors only."""
    return load_pretrained(class_name, folder, use_safetensors=True, **settings).eval().requires_grad_(False)
