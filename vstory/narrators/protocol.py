"""What every narrator is given, and what it must do."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from vstory.decoding.vocabulary import Vocabulary
from vstory.errors import VstoryError
from vstory.options import Options

if TYPE_CHECKING:
    from vstory.directions import Cue
    from vstory.narrators.lessons import Material, Stage
    from vstory.story import Picture

CHOICES = 5  # likeliest words that a seeded story draws from
_EXACT = ("centre", "adapter.evidence", "adapter.prior")

Size = Annotated[int, msgspec.Meta(ge=1, le=8192)]
Count = Annotated[int, msgspec.Meta(ge=1, le=64)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]

Watcher = Callable[[list[str]], None]
"""Called with the first window's sentences as they stand, after each step."""


class Settings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A narrator's shape; `settings` in its config.json."""


@dataclass(frozen=True)
class Window:
    """Panels of one story that are written together."""

    features: Tensor  # [panels, width], as the backbone gives them
    pictures: Sequence[Picture]
    cues: Sequence[Cue]
    start: int = 0  # the first panel's place in the story
    closes: bool = True
    seed: int | None = None
    earlier: Sequence[str] = ()  # the story's latest sentences before this window, which are not to be said again
    is_centred: bool = False  # its features come from a corpus, and not straight from the backbone

    def generator(self) -> torch.Generator:
        """On the CPU, so that a seed means the same on every device and in every batch."""
        digest = hashlib.sha256(f"{self.seed} {self.start}".encode()).digest()
        return torch.Generator().manual_seed(int.from_bytes(digest[:7]))


class Narrator(nn.Module):
    settings_type: ClassVar[type[Settings]]
    sizes: ClassVar[dict[str, dict[str, Any]]] = {}  # named groups of settings
    defaults: ClassVar[dict[str, float]]  # the options it takes, as a new checkpoint records them
    window_panels: ClassVar[int] = 8
    reads_features: ClassVar[bool] = True
    takes_int8: ClassVar[bool] = True  # otherwise a CPU runs it in its fastest floating point

    def __init__(self, settings: Any, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__()
        self.settings = settings
        self.vocabulary = vocabulary
        self.centre: Tensor = nn.Buffer(torch.zeros(feature_width))

    def write(self, windows: Sequence[Window], options: Options, watch: Watcher | None = None) -> list[list[str]]:
        """A sentence for each panel of each window. The windows are of one length."""
        raise NotImplementedError

    def sees(self, window: Window, options: Options) -> list[dict[str, float]]:
        """For each panel, the things that the narrator takes it to show, and their probabilities."""
        raise VstoryError("Only DiffuVST names what it sees: leave out --explain and --see, or change the model.")

    def centred(self, windows: Sequence[Window]) -> Tensor:
        features = torch.stack([window.features for window in windows]).to(self.centre.device)
        return features if windows[0].is_centred else centred(features, self.centre)

    def stored(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint holds."""
        return self.state_dict()

    def prepare_to_write(self) -> None:
        """Called once the weights are loaded, before they take their precision."""

    def settle(self, device: torch.device, dtype: torch.dtype) -> None:
        """Move to where it will write. Features are centred and tagged in float32, whatever the rest takes."""
        exact = {name: tensor for name, tensor in self.state_dict().items() if name.startswith(_EXACT)}
        self.to(device, dtype)
        self.load_state_dict({name: tensor.to(device) for name, tensor in exact.items()}, strict=False, assign=True)

    @classmethod
    def create(cls, settings: Any, material: Material) -> Self:
        """An untrained narrator for this material."""
        vocabulary = Vocabulary.learn(material.texts, material.least_uses(settings.least_uses))
        return cls(settings, vocabulary, material.feature_width)

    @classmethod
    def following(cls, parent: Narrator, settings: Any, material: Material) -> Self:
        """A teacher or student that sees with the adapter of `parent`."""
        raise NotImplementedError

    def take(self, parent: Narrator, *prefixes: str) -> None:
        """Copy the parent's tensors whose names begin so, as many of their rows as fit."""
        own = self.state_dict()
        for name, theirs in parent.state_dict().items():
            if name.startswith(prefixes) and name in own:
                rows = min(len(own[name]), len(theirs))
                own[name][:rows] = theirs[:rows]

    def stages(self, material: Material) -> list[Stage]:
        """The recipe that trains it from the start."""
        raise VstoryError("This narrator is used as it is, and cannot be trained.")

    def adapt(self, material: Material) -> list[Stage]:
        """Make ready to learn more material, and give the recipe for it."""
        raise VstoryError("Only DiffuVST's default recipe can be fine-tuned: use --from diffuvst.")


def centred(features: Tensor, centre: Tensor) -> Tensor:
    """Pictures and text lie apart in a backbone's space; without their own means they overlap."""
    return functional.normalize(functional.normalize(features.float(), dim=-1) - centre, dim=-1)


def roles_of(windows: Sequence[Window]) -> Tensor:
    """[windows, panels]: 1 for a story's first panel, plus 2 for its last."""
    roles = torch.zeros(len(windows), len(windows[0].cues), dtype=torch.long)
    roles[:, 0] += torch.tensor([window.start == 0 for window in windows])
    roles[:, -1] += 2 * torch.tensor([window.closes for window in windows])
    return roles


def marked(ids: Iterable[int], vocabulary: Vocabulary) -> Tensor:
    """True for these words."""
    return torch.zeros(len(vocabulary), dtype=torch.bool).index_fill_(0, torch.tensor(list(ids)), True)


def draw_luck(windows: Sequence[Window], shape: Sequence[int], options: Options) -> Tensor:
    """Gumbel noise, [windows, *shape, CHOICES], and none without a seed. Adding it and taking the best is sampling.

    It is all drawn at the start, so that a story's draws do not depend on the others in its batch.
    """
    luck = torch.ones(len(windows), *shape, CHOICES)
    for window, own in zip(windows, luck, strict=True):
        if window.seed is not None:
            own.exponential_(generator=window.generator())
    return -(options.temperature or 0.0) * luck.clamp_(min=1e-20).log()
