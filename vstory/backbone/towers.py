"""The backbones as transformers implements them, behind one interface for pictures and one for text."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from vstory.backbone import family_of
from vstory.errors import VstoryError
from vstory.pretrained import load_frozen, load_pretrained

_IMAGE_MODELS = {"siglip": "SiglipVisionModel", "blip": "BlipForImageTextRetrieval", "resnet": "ResNetModel"}
_TEXT_MODELS = {"siglip": "SiglipTextModel", "blip": "BlipForImageTextRetrieval"}


class ImageTower(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        super().__init__()
        self.family = family_of(folder)
        self.model = load_frozen(_IMAGE_MODELS[self.family], folder, dtype=dtype)
        if self.family == "blip":
            del self.model.text_encoder
        settings = json.loads((folder / "preprocessor_config.json").read_bytes())
        self.register_buffer("mean", 255 * torch.tensor(settings["image_mean"]))
        self.register_buffer("deviation", 255 * torch.tensor(settings["image_std"]))
        self.dtype = dtype

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [pictures, side, side, 3] to float32 [pictures, width]."""
        scaled = ((pixels.float() - self.mean) / self.deviation).permute(0, 3, 1, 2).to(self.dtype)
        if self.family == "blip":
            return self.model.vision_proj(self.model.vision_model(scaled).last_hidden_state[:, 0]).float()
        return self.model(scaled).pooler_output.flatten(1).float()


class TextTower(nn.Module):
    def __init__(self, folder: Path, dtype: torch.dtype) -> None:
        super().__init__()
        self.family = family_of(folder)
        if self.family not in _TEXT_MODELS:
            raise VstoryError(f"A {self.family} backbone cannot read text: use siglip, or data that has pictures.")
        self.model = load_frozen(_TEXT_MODELS[self.family], folder, dtype=dtype)
        self.tokenizer = load_pretrained("AutoTokenizer", folder)

    def forward(self, texts: Sequence[str]) -> Tensor:
        # SigLIP pools its last position, so any other padding gives other features.
        tokens = self.tokenizer(list(texts), padding="max_length", max_length=64, truncation=True, return_tensors="pt")
        tokens = tokens.to(self.model.device)
        if self.family == "blip":
            output = self.model.text_encoder(tokens.input_ids, attention_mask=tokens.attention_mask)
            return self.model.text_proj(output.last_hidden_state[:, 0]).float()
        return self.model(tokens.input_ids).pooler_output.float()
