from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vstory.decoding.beam import END, START, Search, hamming
from vstory.decoding.text import capitalised_words, join_words, split_sentences
from vstory.decoding.vocabulary import PAD, SPECIAL, Vocabulary
from vstory.narrators.diffuvst.masking import mask_for_training

WORDS, LENGTH = 5, 4


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        ("the the girl 's hat , hat hat fell !", "The girl's hat, hat fell!"),
        (", she ran ,", "She ran."),
        ("she ran , !", "She ran!"),
    ],
)
def test_clean_up(words, sentence):
    assert join_words(words.split()) == sentence


def test_names_keep_their_capitals_and_accents():
    texts = ["Then Zoe\u0308 met Mr. McNab’s dog.", "She said, “Come here, Zoë!” The dog ran."]
    assert capitalised_words(texts) == {"zoë": "Zoë", "mr": "Mr", "mcnab": "McNab"}
    vocabulary = Vocabulary.learn(texts, 1)
    assert vocabulary.spell(vocabulary.sentences(texts[0], 16)[0]) == "Then Zoë met Mr McNab's dog."


def test_a_name_that_is_also_a_word_does_not_take_the_word_over():
    vocabulary = Vocabulary.learn(["The sun rose."], 1).extended(["The sun saw Rose."])
    assert vocabulary.spell(vocabulary.sentences("The sun rose, saw Rose.", 16)[0]) == "The sun rose, saw Rose."


def test_word_pieces_are_joined_again():
    vocabulary = Vocabulary(
        [*SPECIAL, ".", "!", "'", "##ed", "didn", "t", "splash", "zoe"], {"zoe": "Zoë"}, pieces=True
    )
    assert vocabulary.spell(vocabulary.sentences("Splashed Zoë didn't!", 16)[0]) == "Splashed Zoë didn't!"


@given(st.text(), st.integers(4, 20), st.booleans())
def test_any_text_fits_the_slots(text, limit, whole):
    vocabulary = Vocabulary.learn([text], 1)
    for sentence in vocabulary.sentences(text, limit):
        assert len(sentence) <= limit and vocabulary.words[sentence[-1]] in ".!"
    assert len(vocabulary.view(text, limit, whole=whole)) <= (limit if whole else limit // 2)
    assert all(sentence[-1] in ".!" for sentence in split_sentences(text))


@given(st.integers(0, 1000))
def test_training_masks_never_give_the_length_away(seed):
    torch.manual_seed(seed)
    lengths = torch.randint(1, 17, (6, 3, 1))
    tokens = torch.randint(3, 50, (6, 3, 16)) * (torch.arange(16) < lengths)
    noisy, weights = mask_for_training(tokens)
    masked = noisy != tokens
    assert (masked == masked.gather(-1, lengths - 1))[tokens == PAD].all()
    assert not weights[~masked].any()


class Table:
    """A language model whose next word depends on the story and on the last two words."""

    def __init__(self, table):
        self.table = table
        self.story = torch.arange(len(table))
        self.before = torch.zeros_like(self.story)

    def step(self, tokens):
        scores, self.before = self.table[self.story, self.before, tokens], tokens
        return scores

    def select(self, rows):
        self.story, self.before = self.story[rows], self.before[rows]


def exhaustive(table, cost, opening):
    def score(sentence):
        tokens = [0, START, *sentence, END][: LENGTH + 2]
        steps = [table[tuple(tokens[at : at + 3])] - cost[tokens[at + 2]] for at in range(len(tokens) - 2)]
        return sum(steps[len(opening) :]) / (len(sentence) + 1)

    endings = (list(words) for n in range(LENGTH - len(opening)) for words in product(range(2, WORDS), repeat=n))
    return max((opening + ending for ending in endings), key=score)


@given(st.integers(0, 1000), st.sampled_from([0.0, 0.5, 2.0]))
def test_a_wide_beam_finds_what_exhaustive_search_finds(seed, strength):
    tables = (3 * torch.randn(3, 2, WORDS, WORDS, WORDS, generator=torch.Generator().manual_seed(seed))).log_softmax(-1)
    penalised = torch.tensor([False, False, False, True, True])
    openings = [[[], []], [[3], []], [[], []]]
    found = Search(WORDS**LENGTH, LENGTH).story(
        lambda written: Table(tables[len(written)]),
        openings,
        hamming(strength),
        penalised,
        torch.arange(WORDS) == START,
    )
    for story in range(2):
        uses = torch.zeros(WORDS)
        for panel in range(3):
            assert found[panel][story] == exhaustive(
                tables[panel, story], strength * uses * penalised, openings[panel][story]
            )
            uses += torch.bincount(torch.tensor(found[panel][story], dtype=torch.long), minlength=WORDS)
