"""What the user has decided about a story before it is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vstory.errors import VstoryError

_ELLIPSES = ("...", "…")


@dataclass(frozen=True)
class Cue:
    """One panel's directions."""

    text: str = ""  # the user's words, exactly
    whole: bool = False  # they are the whole sentence, and not just its opening
    see: tuple[str, ...] = ()  # things that the picture shows

    @classmethod
    def saved(cls, text: str) -> "Cue":
        """From a story file, where anything but a blank stays as it is."""
        return cls(text, whole=True) if text.strip() and text.strip() not in _ELLIPSES else cls()

    @classmethod
    def kept(cls, text: str) -> "Cue":
        """From --keep, where a closing ellipsis asks for the rest of the sentence."""
        for ellipsis in _ELLIPSES:
            if text.rstrip().endswith(ellipsis):
                return cls(text.rstrip().removesuffix(ellipsis).rstrip())
        return cls.saved(text)


def direct(cues: Sequence[Cue], keep: Mapping[int, str], see: Mapping[int, str | Sequence[str]]) -> list[Cue]:
    """The cues with directions added, by panel number from 1."""
    directed = list(cues)
    for number in (*keep, *see):
        if not 1 <= number <= len(cues):
            raise VstoryError(f"There is no panel {number}: this story has panels 1 to {len(cues)}.")
    for number, text in keep.items():
        directed[number - 1] = Cue.kept(text)
    for number, things in see.items():
        directed[number - 1] = replace(
            directed[number - 1], see=(things,) if isinstance(things, str) else tuple(things)
        )
    return directed
