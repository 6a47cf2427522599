"""Features for pictures and sentences, from the cache where they are in it."""

import hashlib
import logging
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vstory.backbone import Backbone
from vstory.backbone.cache import FeatureCache
from vstory.backbone.pixels import CheckedPictures
from vstory.errors import VstoryError
from vstory.files import PACKAGE, cache_folder
from vstory.hardware import Hardware, dtype_of, float_precision, sums_int8_exactly

log = logging.getLogger(__name__)

_VERSION = 1  # raise it when decoding, the export or the sample changes what a picture's feature is
_BATCH = 32

Advance = Callable[[int], object]


class Encoder:
    """Each tower loads when it is first needed, so a story of cached pictures loads none."""

    def __init__(self, backbone: Backbone, hardware: Hardware, cache: FeatureCache) -> None:
        self.backbone = backbone
        self.hardware = hardware
        self.cache = cache

    def pictures(self, checked: CheckedPictures, indices: Sequence[int], advance: Advance | None = None) -> Tensor:
        """float32 [pictures, width], on the CPU."""
        return self._cached(
            self._key(self.hardware.encoder),
            {checked.contents[index]: index for index in indices},
            [checked.contents[index] for index in indices],
            lambda batch: self.image_tower(np.stack([checked.pixels(index) for index in batch])),
            advance,
        )

    def texts(self, texts: Sequence[str], advance: Advance | None = None) -> Tensor:
        contents = [hashlib.sha256(text.encode(errors="replace")).hexdigest() for text in texts]
        return self._cached(
            self._key("text"),
            {content: index for index, content in enumerate(contents)},
            contents,
            lambda batch: self._text_tower([texts[index] for index in batch]).cpu().numpy(),
            advance,
        )

    @torch.no_grad()
    def _cached(
        self,
        key: str,
        index_of: dict[str, int],
        contents: list[str],
        encode: Callable[[list[int]], np.ndarray],
        advance: Advance | None,
    ) -> Tensor:
        features = self.cache.get(key, list(index_of))
        missing = [content for content in index_of if content not in features]
        advance = advance or (lambda _: None)
        advance(len(contents) - len(missing))
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            fresh = dict(zip(batch, encode([index_of[content] for content in batch]), strict=True))
            self.cache.put(key, fresh)
            features |= fresh
            advance(len(batch))
        if not contents:
            return torch.empty(0, self.backbone.width)
        return torch.from_numpy(np.stack([features[content] for content in contents]))

    def _key(self, kind: str) -> str:
        folder = Path(self.backbone.source)
        edits = sorted(file.stat().st_mtime_ns for file in folder.iterdir()) if folder.is_dir() else None
        settings = (_VERSION, self.backbone, edits, kind, kind == "int8" and sums_int8_exactly())
        return hashlib.sha256(repr(settings).encode()).hexdigest()[:16]

    @cached_property
    def image_tower(self) -> Callable[[np.ndarray], np.ndarray]:
        """uint8 [pictures, side, side, 3] to float32 [pictures, width]."""
        if self.hardware.encoder == "int8":
            return _run_onnx(self._exported())
        from vstory.backbone.towers import ImageTower

        device = self.hardware.device
        tower = ImageTower(self.backbone.repository.fetch(), dtype_of(self.hardware.encoder)).to(device)
        return lambda pixels: tower(torch.from_numpy(pixels).to(device)).cpu().numpy()

    @cached_property
    def _text_tower(self) -> Callable[[Sequence[str]], Tensor]:
        from vstory.backbone.towers import TextTower

        device = self.hardware.device
        return TextTower(self.backbone.repository.fetch(), dtype_of(float_precision(device))).to(device)

    def _exported(self) -> Path:
        path = cache_folder().resolve() / f"encoder-{self._key('int8')}.onnx"
        if not path.exists():
            folder = self.backbone.repository.fetch().resolve()
            log.info("Tuning the picture encoder for this processor. This happens once, and takes about half a minute.")
            command = [sys.executable, "-m", "vstory.backbone.export", str(folder), str(self.backbone.side), str(path)]
            result = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True, check=False)
            if result.returncode:
                reason = (result.stderr.strip().splitlines() or ["it was stopped, perhaps for lack of memory"])[-1]
                raise VstoryError(f"The picture encoder could not be tuned ({reason}): use --precision float32.")
        return path


def _run_onnx(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    # Official builds of ONNX Runtime report to Microsoft unless told not to, before the import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # the narrator needs the cores next
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its error types share no base class
        raise VstoryError(f"{path} is damaged: delete it, and it will be made again.") from error
    # One at a time, because activations are scaled for the whole input: a picture's neighbours must not change it.
    return lambda pixels: np.concatenate([session.run(None, {"pixels": one[None]})[0] for one in pixels])
