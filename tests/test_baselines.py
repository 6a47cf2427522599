import json
import re

import pytest
import torch
from conftest import run, spawn
from PIL import Image

import vstory
from vstory.brief import Brief
from vstory.decoding.beam import START
from vstory.files import SAMPLE
from vstory.narrators.lessons import Batch
from vstory.options import Options
from vstory.weights import load_to_train


@pytest.fixture(scope="module", params=["glacnet", "gru", "tapm"])
def baseline(request, teller):
    return vstory.load(request.param, device="cpu", precision="float32")


@pytest.fixture(scope="module")
def job(teller):
    return Brief.of().checked(224, teller.encoder.cache)


@pytest.fixture
def tell(baseline, teller, job):
    features = teller.encode(job)
    return lambda seeds=None, **options: [
        str(one) for one in baseline.tell_encoded(job, features, Options(**options), seeds)
    ]


def test_a_baseline_tells_of_the_sample_in_whole_sentences(tell):
    (story,) = tell()
    assert "fox" in story and re.search("night|moon|slept|asleep", story.splitlines()[-1])
    assert all(re.fullmatch(r"[A-Z][\w ,'-]+[.!]", sentence) for sentence in story.splitlines())


def test_seeds_differ_repeat_and_share_a_batch(tell):
    stories = tell([None, 1, 2])
    assert len(set(stories)) == 3
    assert stories[:2] == [*tell(), *tell(seed=1)]


def test_the_penalty_spares_the_first_sentence_and_can_be_replaced(tell):
    (plain,), (diverse,) = tell(diversity=0), tell(diversity=50)
    assert plain.splitlines()[0] == diverse.splitlines()[0] and diverse.count("fox") == 1
    assert tell(penalty=lambda uses: 0 * uses) == [plain]
    assert tell(penalty=lambda uses: -5.0 * (uses > 0)) != [plain]


def test_a_baseline_can_be_directed_through_a_long_story(baseline):
    story = baseline.narrate([SAMPLE / "1.png"] * 10, keep={2: "Ünd so.", 9: "Suddenly ..."}, avoid="fox", beams=1)
    assert (story.panels[1].text, len(story.panels)) == ("Ünd so.", 10)
    assert re.match(r"Suddenly,? \w+ \w+", story.panels[8].text) and "fox" not in str(story)


def test_decoding_word_by_word_agrees_with_training(baseline, monkeypatch):
    """So the KV cache, the cascading state and the merged low-rank weights are those that were trained."""
    model = baseline.narrator
    if hasattr(model.settings, "count_penalty"):
        monkeypatch.setattr(model.settings, "count_penalty", 0)
    texts = ["A fox ran.", "Then she sat down by the river.", "She slept."]
    batch = Batch(torch.randn(1, 3, 768) / 28, torch.tensor([[1, 0, 2]]), texts, [], 0)
    begin, written, surprises = model.reader(batch.features, batch.roles), [], []
    for text in texts:
        ids = model.vocabulary.sentences(text, 24)[0]
        decoder = begin(written)
        targets = ids if baseline.checkpoint.name == "tapm" else [*ids, 0]
        surprises += [-decoder.step(torch.tensor([a]))[0, b] for a, b in zip([START, *ids], targets, strict=False)]
        written.append([ids])
    trained = load_to_train(baseline.checkpoint).eval()
    assert torch.stack(surprises).mean().item() == pytest.approx(trained.loss(batch).item(), abs=1e-3)


def test_the_vlm_sees_the_picture_and_goes_on_from_the_story():
    story = vstory.load("vlm").narrate([SAMPLE / "1.png", SAMPLE / "4.png"], keep={1: "A fox woke up."})
    assert story.panels[0].text == "A fox woke up." and re.search("apple|tree", story.panels[1].text)


def test_any_captioner_can_be_the_vlm(tmp_path):
    import transformers

    small = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BlipConfig(text_config=small, vision_config=small | {"image_size": 32, "patch_size": 16})
    torch.manual_seed(0)
    transformers.BlipForConditionalGeneration(config).save_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased")
    pictures = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    transformers.BlipProcessor(pictures, tokenizer).save_pretrained(tmp_path)
    first, second = vstory.load(f"vlm:{tmp_path}").narrate([SAMPLE / "1.png"] * 2).panels
    assert first.text and second.text and not second.text.startswith(first.text)


def test_compare_sets_stories_side_by_side(sample_story, tmp_path):
    arguments = ["compare", "--baseline", "glacnet", "--baseline", "gru"]
    stories = json.loads(run(*arguments, "--json", "-o", tmp_path / "page.html").out)["stories"]
    assert [story["model"] for story in stories] == ["diffuvst", "glacnet", "gru"]
    assert [panel["text"] for panel in stories[0]["panels"]] == str(sample_story).splitlines()
    assert all(story["seconds"] > 0 and "repeated_phrases" in story for story in stories)
    assert all(story["panels"][2]["text"] in run(*arguments).lines[3] for story in stories)
    assert (tmp_path / "page.html").read_text().count("<img") == 5
    assert run("narrate", "--model", "gru", "--explain").refused("Only DiffuVST")


def test_benchmark_reports_each_stage_and_by_default_downloads_nothing(tmp_path, hub, teller):
    outcome = spawn(
        "benchmark",
        SAMPLE / "1.png",
        "--steps",
        "2,4",
        "--repeats",
        2,
        "--json",
        "--plot",
        tmp_path / "t.png",
        **hub.environment,
    )
    results = json.loads(outcome.out)["results"]
    assert [(one["model"], one["steps"]) for one in results] == [
        ("diffuvst", 2),
        ("diffuvst", 4),
        ("glacnet", None),
        ("gru", None),
    ]
    for one in results:
        assert list(one["seconds"]) == ["decode", "encode", "write", "total"] and one["hardware"]
        assert all(0 < spread["low"] <= spread["median"] <= spread["high"] for spread in one["seconds"].values())
    medians = [one["seconds"]["write"]["median"] for one in results]
    assert results[0]["speedup"]["gru"]["write"] == pytest.approx(medians[3] / medians[0])
    assert hub.requests == [] and Image.open(tmp_path / "t.png").width > 500
