"""Splitting sentences into words, and putting words back into sentences."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

import regex

STOPS = (".", "!")

# Function words, and words for a picture's medium: never a thing seen, and never penalised for recurring.
FREE_TO_REPEAT = frozenset(
    """
    ! 's , . a above across against all along among an and another around art as at away back background be behind
    being below beneath beside between both by cartoon clip close-up comic crayon down drawing each for from front
    full had has have he her him his illustration in inside into is it its near next no of off on one onto or other
    out outside over own painting panel past photo picture screenshot she shot side sketch some storyboard that the
    their them there they through to top toward under up very view was watercolor watercolour we were while who with
    """.split()  # noqa: SIM905
)
# No sentence ends on one of these.
DANGLING = frozenset("'s , a an and as but its my or our such than the their very".split())  # noqa: SIM905

_LETTERS = r"[\p{L}\p{M}]+"
_WORD = regex.compile(rf"{_LETTERS}n't|'s\b|{_LETTERS}(?:-{_LETTERS}|'(?!s\b){_LETTERS})*|\d+|[.,!?]", regex.IGNORECASE)
_TITLE_STOP = regex.compile(r"\b(Mr|Mrs|Ms|Dr|St)\.")


def split_words(text: str) -> list[str]:
    """Words and marks, in the case they were written in."""
    text = _TITLE_STOP.sub(r"\1", unicodedata.normalize("NFC", text).replace("’", "'"))
    return ["." if word == "?" else word for word in _WORD.findall(text)]


def lower_words(text: str) -> list[str]:
    return [word.lower() for word in split_words(text)]


def split_sentences(text: str) -> list[list[str]]:
    """Each sentence's words, ending in one stop."""
    sentences: list[list[str]] = [[]]
    for word in split_words(text):
        if sentences[-1] or word not in (*STOPS, ","):
            sentences[-1].append(word)
            if word in STOPS:
                sentences.append([])
    if sentences[-1]:
        sentences[-1].append(".")
    return [sentence for sentence in sentences if sentence]


def shorten(words: Sequence[str], limit: int) -> list[str]:
    """A sentence cut to `limit` words and marks, at the end of a clause where it has one."""
    if len(words) <= limit:
        return list(words)
    breaks = [index for index in range(limit // 3, limit) if words[index] in (",", "and", "but", "when", "because")]
    kept = list(words[: breaks[-1] if breaks else limit - 1])
    while len(kept) > 1 and kept[-1] in FREE_TO_REPEAT:
        kept.pop()
    return [*kept, words[-1]]


def capitalised_words(texts: Iterable[str]) -> dict[str, str]:
    """The spelling of each word that mostly has capitals in the middle of a sentence, as names do."""
    forms: dict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        # Speech starts a sentence of its own.
        words = split_words(regex.sub(r"[“‘:]|(?<!\S)[\"']", ". ", text))
        for before, word in zip([".", *words], words, strict=False):
            if before not in STOPS:
                forms[word.lower()][word] += 1
    usual = {word: counts.most_common(1)[0][0] for word, counts in forms.items()}
    return {word: form for word, form in usual.items() if form != word and word not in FREE_TO_REPEAT}


def join_words(words: Iterable[str], opening: str = "") -> str:
    """A tidy sentence that goes on from `opening`, which stays exactly as it is."""
    said = [word for word, _ in groupby(words)]  # unique-consecutive
    if not opening or opening.rstrip().endswith((".", "!", "?")):
        while said and said[0] in (*STOPS, ",", "'s"):
            said.pop(0)
        said[:1] = [word[0].upper() + word[1:] for word in said[:1]]
    while said and said[-1] == ",":
        said.pop()
    if not said or said[-1] not in STOPS:
        said.append(".")
    text = "".join(word if word in (*STOPS, ",", "'s") else f" {word}" for word in said)
    text = regex.sub(r",(?=[.!])", "", text)
    return opening + text if opening else text.lstrip()
