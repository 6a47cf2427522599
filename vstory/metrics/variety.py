"""What overlap with references misses: saying the same thing again."""

from collections import Counter
from collections.abc import Sequence

from vstory.metrics.overlap import Grams, Statistic, Words, grams, tokenize

_PHRASE = 3  # words


def repetition(stories: Sequence[Sequence[Words]]) -> Statistic:
    """The share of three-word phrases that their story has already used."""
    repeated, total = [], []
    for story in stories:
        used: set[tuple[str, ...]] = set()
        for sentence in story:
            phrases = grams(sentence, _PHRASE)
            repeated.append(phrases.total() - len(phrases.keys() - used))
            total.append(phrases.total())
            used |= phrases.keys()
    return Statistic.mean_of(repeated, total)


def distinct(sentences: Sequence[Words], n: int) -> float:
    """Different n-grams, as a share of all of them."""
    counts = _all_grams(sentences, n)
    return len(counts) / max(counts.total(), 1)


def repeated_phrases(sentences: Sequence[str]) -> dict[str, int]:
    """The longest phrases, of three words or more, that occur more than once; the commonest first."""
    tokens = [tokenize(sentence) for sentence in sentences]
    found: Grams = Counter()
    for n in range(_PHRASE, max(map(len, tokens)) + 1):
        longer = {phrase: count for phrase, count in _all_grams(tokens, n).items() if count > 1}
        if not longer:
            break
        for phrase, count in longer.items():
            for part in (phrase[1:], phrase[:-1]):
                if found[part] == count:
                    del found[part]
        found.update(longer)
    return {" ".join(phrase): count for phrase, count in found.most_common()}


def _all_grams(sentences: Sequence[Words], n: int) -> Grams:
    counts: Grams = Counter()
    for sentence in sentences:
        counts.update(grams(sentence, n))
    return counts
