"""Users' text, made safe to show on one line."""

import re

# Control codes, which a terminal would obey; overrides of reading direction; and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff]")


def one_line(text: str) -> str:
    return _UNSAFE.sub("\ufffd", re.sub("[\r\n\t\u2028\u2029]+", " ", text))
