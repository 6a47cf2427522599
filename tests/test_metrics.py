import json
import shutil

import numpy as np
import pytest
from conftest import SENTENCES, copy_sample, run
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from vstory.metrics import overlap, variety
from vstory.metrics.bootstrap import with_interval
from vstory.metrics.meteor import Meteor

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
sentence = st.lists(st.sampled_from(["a", "fox", "ran", "to", "the", "tree"]), min_size=1, max_size=9)
items = st.lists(st.tuples(sentence, st.lists(sentence, min_size=1, max_size=4)), min_size=1, max_size=8)


def for_coco(candidates, references):
    return (
        {item: [" ".join(words) for words in others] for item, others in enumerate(references)},
        {item: [" ".join(words)] for item, words in enumerate(candidates)},
    )


@given(items)
def test_overlap_scores_equal_pycocoevalcap(items):
    pairs = tuple(zip(*items, strict=True))
    ours = [overlap.bleu(*pairs, 1), overlap.bleu(*pairs, 4), overlap.rouge_l(*pairs), overlap.cider_d(*pairs)]
    bleu = Bleu(4).compute_score(*for_coco(*pairs), verbose=0)[0]
    theirs = [
        bleu[0],
        bleu[3],
        Rouge().compute_score(*for_coco(*pairs))[0],
        Cider().compute_score(*for_coco(*pairs))[0],
    ]
    assert [statistic.value for statistic in ours] == pytest.approx(theirs, abs=1e-6)


@needs_java
def test_meteor_equals_pycocoevalcap():
    from pycocoevalcap.meteor.meteor import Meteor as Oracle

    told = [
        SENTENCES[0],
        "She chases the butterflies.",
        "She leaped over a river.",
        "Nothing alike.",
        "She was asleep.",
    ]
    pairs = [overlap.tokenize(text) for text in told], [[overlap.tokenize(text), ["a", "fox"]] for text in SENTENCES]
    total, each = Oracle().compute_score(*for_coco(*pairs))
    with Meteor() as meteor:
        pooled, best = meteor.statistics(*pairs)
        assert [pooled.value, best.value] == pytest.approx([total, np.mean(each)], abs=1e-6)


@needs_java
def test_tokens_equal_the_treebank_tokenizers():
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    texts = [
        "The girl's well-fed dog didn't stop; it can't, and cannot!",
        "“We’re late,” said Mr. Lee at 10:30 -- the boys' bus left...",
        "I'm sure they've 1,000 apples? Zoë won't.",
    ]
    theirs = PTBTokenizer().tokenize({item: [{"caption": text}] for item, text in enumerate(texts)})
    assert [overlap.tokenize(text) for text in texts] == [theirs[item][0].split() for item in range(len(texts))]


def test_repetition_is_counted_within_a_story():
    first, second = "the fox ran home", "then the fox ran away"
    assert variety.repetition([[first.split(), second.split()]]).value == 1 / 5
    assert variety.repetition([[first.split()], [second.split()]]).value == 0
    assert variety.distinct([first.split(), second.split()], 2) == 5 / 7
    assert variety.repeated_phrases(["The fox ran home now.", "So the fox ran home."]) == {"the fox ran home": 2}


def test_intervals_match_theory_and_widen_when_rows_go_together():
    values = np.random.default_rng(1).normal(size=200)
    alone = with_interval(overlap.Statistic.mean_of(values), range(200))
    assert alone.high - alone.low == pytest.approx(100 * 2 * 1.96 * values.std() / 200**0.5, rel=0.1)
    copied = with_interval(overlap.Statistic.mean_of(np.repeat(values, 4)), np.repeat(range(200), 4).tolist())
    assert copied.high - copied.low == pytest.approx(alone.high - alone.low)


def write_stories(path, stories):
    lines = [
        {"id": name, "panels": [{"image": f"fox/{n}.png", "text": text} for n, text in enumerate(texts, start=1)]}
        for name, texts in stories.items()
    ]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.fixture
def data(tmp_path, teller):
    copy_sample(tmp_path / "fox")
    return write_stories(tmp_path / "data.jsonl", {"whole": SENTENCES, "short": ["A fox woke up early."]})


def scores(*arguments):
    outcome = run("evaluate", *arguments, "--json")
    assert outcome.code == 0, outcome.err
    return [
        {name: one["value"] for name, one in result["scores"].items()} for result in json.loads(outcome.out)["results"]
    ]


def test_another_systems_stories_are_scored_against_every_reference(data, tmp_path):
    right = write_stories(tmp_path / "right.jsonl", {"whole": ["A fox woke up early.", *SENTENCES[1:]]})
    wrong = write_stories(tmp_path / "wrong.jsonl", {"whole": [*SENTENCES[1:], SENTENCES[0]]})
    good, bad = scores(data, "--only", "whole", "--predictions", right, "--predictions", wrong)
    assert [good["BLEU-4"], good["ROUGE-L"]] == pytest.approx([100, 100])
    assert good["retrieval"] > bad["retrieval"] and bad["CIDEr-D"] < 10
    assert scores(data, "--only", "whole", "--predictions", wrong, "--references", wrong, "--quick")[0][
        "ROUGE-L"
    ] == pytest.approx(100)
    assert run("evaluate", data, "--predictions", right).refused("right.jsonl", "short")


def test_saved_stories_score_as_the_narrator_did_and_steps_are_drawn(data, tmp_path):
    told = scores(data, "--quick", "-o", tmp_path / "told.jsonl")
    assert told == scores(data, "--quick", "--predictions", tmp_path / "told.jsonl") and told[0]["CIDEr-D"] > 20
    assert (
        json.loads((tmp_path / "told.jsonl").read_text().splitlines()[0])["panels"][1]["text"]
        == run("narrate").lines[1]
    )
    table = run("evaluate", data, "--quick", "--steps", "1,4", "--plot", tmp_path / "steps.png")
    assert "diffuvst @1" in table.out and "diffuvst @4" in table.out
    assert Image.open(tmp_path / "steps.png").width > 500
