"""The words that a narrator knows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import regex

from vstory.decoding import text

PAD, MASK, UNKNOWN = 0, 1, 2
SPECIAL = ("[pad]", "[mask]", "[unk]")


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]  # after the three special ones; lower-case, but for names that are also words
    spellings: dict[str, str] = field(default_factory=dict)  # for words that are printed with capitals
    pieces: bool = False  # the words are WordPiece tokens, where "##ing" continues the one before

    @classmethod
    def learn(cls, texts: Sequence[str], least_uses: int) -> "Vocabulary":
        return cls([*SPECIAL, *text.STOPS, ","]).extended(texts, least_uses)

    def extended(self, texts: Sequence[str], least_uses: int = 1) -> "Vocabulary":
        """The same words in the same places, then the new ones of `texts`.

        A name that is also a known word, such as Rose, becomes a word of its own, so that the sun still rose.
        """
        uses = Counter(word for sentence in texts for word in text.lower_words(sentence))
        new = [word for word, count in uses.most_common() if count >= least_uses and word not in self.index]
        names = text.capitalised_words(texts)
        twins = [form for word, form in names.items() if word in self.index and word not in self.spellings]
        words = [*self.words, *new, *(form for form in twins if form not in self.index)]
        return replace(
            self, words=words, spellings=self.spellings | {word: names[word] for word in new if word in names}
        )

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def ids(self, words: Iterable[str]) -> list[int]:
        if self.pieces:
            return self._word_pieces.encode(" ".join(words)).ids
        return [self.index.get(word) or self.index.get(word.lower(), UNKNOWN) for word in words]

    def sentences(self, passage: str, limit: int) -> list[list[int]]:
        """Each sentence of a passage in at most `limit` tokens, the last a stop."""
        encoded = (self.ids(text.shorten(words, limit)) for words in text.split_sentences(passage))
        return [[*ids[:-1][: limit - 1], ids[-1]] for ids in encoded] or [self.ids(["."])]

    def view(self, given: str, limit: int, *, whole: bool) -> list[int]:
        """What a narrator with `limit` slots is shown of the user's words: a whole passage, or an opening."""
        words = ["," if word in text.STOPS else word for word in text.split_words(given)]
        if not whole:
            return self.ids(words)[-(limit // 2) :]
        return self.sentences(" ".join(words).rstrip(" ,"), limit)[0]

    def spell(self, ids: Iterable[int], opening: str = "") -> str:
        words = [self.words[number] for number, _ in groupby(ids) if number >= len(SPECIAL)]
        if self.pieces:
            words = text.split_words(regex.sub(r" ##| (?=[-'])|(?<=[-']) |^##", "", " ".join(words)))
        return text.join_words((self.spellings.get(word, word) for word in words), opening)

    def forms(self, things: Iterable[str]) -> list[int]:
        """Each word of `things` in the singular and the plural, as far as they are known."""
        words = {word for thing in things for word in text.lower_words(thing)}
        return [number for number, word in enumerate(self.words) if _is_form_of(word.strip().lower(), words)]

    @cached_property
    def singulars(self) -> list[int]:
        """For each word, its singular where it is the plural of a known one, and otherwise itself."""
        content = (word for word, kept in zip(self.words, self.penalised, strict=True) if kept)
        of_plural = {plural: self.index[word] for word in content for plural in _forms(word)[1:]}
        return [of_plural.get(word, number) for number, word in enumerate(self.words)]

    @cached_property
    def names(self) -> frozenset[int]:
        spelt = (self.spellings.get(word, word) for word in self.words)
        return frozenset(number for number, word in enumerate(spelt) if regex.fullmatch(r"\p{Lu}[^'].*", word))

    @cached_property
    def penalised(self) -> list[bool]:
        return [word not in SPECIAL and word.strip().lower() not in text.FREE_TO_REPEAT for word in self.words]

    @cached_property
    def _word_pieces(self) -> Any:
        from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

        tokenizer = Tokenizer(models.WordPiece(self.index, unk_token=SPECIAL[UNKNOWN]))
        tokenizer.normalizer = normalizers.BertNormalizer()
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        return tokenizer


def _is_form_of(word: str, words: set[str]) -> bool:
    return any(word in _forms(other) or other in _forms(word) for other in words)


_IRREGULAR = {"man": "men", "woman": "women", "child": "children", "mouse": "mice", "goose": "geese", "foot": "feet"}


def _forms(word: str) -> tuple[str, ...]:
    if word.endswith(("s", "x", "ch", "sh", "o")):
        return word, word + "es", word + "s"
    if word.endswith(("y", "f")):
        return word, word + "s", word[:-1] + ("ies" if word.endswith("y") else "ves")
    return word, _IRREGULAR.get(word, word + "s")
