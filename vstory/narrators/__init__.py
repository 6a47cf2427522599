"""Narrators: features in, sentences out."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vstory.narrators.protocol import Narrator

KINDS = {
    "diffuvst": "vstory.narrators.diffuvst.absorbing:AbsorbingDiffuVST",
    "diffuvst-student": "vstory.narrators.diffuvst.student:Student",
    "diffuvst-paper": "vstory.narrators.diffuvst.gaussian:GaussianDiffuVST",
    "glacnet": "vstory.narrators.glacnet:GlacNet",
    "gru": "vstory.narrators.gru:Gru",
    "tapm": "vstory.narrators.tapm:Tapm",
    "teacher": "vstory.narrators.teacher:Teacher",
    "vlm": "vstory.narrators.vlm:Vlm",
}
TEACHER, STUDENT = DISTILLED = ("teacher", "diffuvst-student")  # these start from another narrator's adapter
TAGGING = ("diffuvst", *DISTILLED)


def narrator_class(kind: str) -> type[Narrator]:
    return resolve_name(KINDS[kind])
