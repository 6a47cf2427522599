"""Pictures put into a PDF after it is set. Typst would hold them all at once, decoded; this holds one."""

import io
import re
from collections.abc import Callable
from typing import BinaryIO

from PIL import Image

from vstory.writers.embedding import Embedded

_STAND_IN = re.compile(
    rb"\n(?P<object>\d+) 0 obj\n<<[^>]*/DCTDecode[^>]*(?P<colours>/ColorSpace \d+ 0 R)[^>]*>>\n"
    rb"stream\n.{,64}?stand-in (?P<number>\d+)\.",
    re.DOTALL,
)
_TRAILER = re.compile(rb"trailer\n<<(?P<keys>.*)>>\nstartxref\n(?P<start>\d+)\n%%EOF\s*$")


def stand_in(number: int) -> bytes:
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", comment=f"stand-in {number}.")
    return file.getvalue()


def write_with_pictures(pdf: bytes, count: int, picture: Callable[[int], Embedded], file: BinaryIO) -> None:
    """The PDF, then an incremental update that gives each stand-in's object its picture."""
    trailer = _TRAILER.search(pdf, max(0, len(pdf) - 1000))
    stand_ins = list(_STAND_IN.finditer(pdf))
    assert trailer and len(stand_ins) == count
    file.write(pdf + b"\n")
    table = b"xref\n0 1\n0000000000 65535 f\r\n"
    for found in stand_ins:
        real = picture(int(found["number"]))
        table += b"%b 1\n%010d 00000 n\r\n" % (found["object"], file.tell())
        file.write(
            b"%b 0 obj\n<</Type/XObject/Subtype/Image/Filter/DCTDecode/BitsPerComponent 8%b"
            b"/Width %d/Height %d/Length %d>>\nstream\n%b\nendstream\nendobj\n"
            % (found["object"], found["colours"], real.width, real.height, len(real.jpeg), real.jpeg)
        )
    ending = b"trailer\n<<%b/Prev %b>>\nstartxref\n%d\n%%%%EOF\n" % (trailer["keys"], trailer["start"], file.tell())
    file.write(table + ending)
