"""Loading models through transformers, quietly. Importing this takes seconds: keep it off the everyday path."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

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


def word_embeddings(pieces: Sequence[Sequence[int]], table: Tensor) -> Tensor:
    """A row for each word, from its pieces' rows. A word of several starts as their mean, at the usual length."""
    usual = table.norm(dim=-1).median()
    means = [table[list(ids)].mean(dim=0) for ids in pieces]
    return torch.stack(
        [mean if len(ids) == 1 else usual * mean / mean.norm() for ids, mean in zip(pieces, means, strict=True)]
    )
