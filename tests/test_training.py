import json
import subprocess
import sys

import pytest
import torch
from conftest import SENTENCES, copy_sample, launch_two, run
from safetensors.torch import load_file

import vstory
from vstory.checkpoint import Checkpoint
from vstory.files import SAMPLE
from vstory.narrators.lessons import Batch
from vstory.weights import load_to_train

TINY_DENOISER = ["--size", "small", "--set", "width=64", "--set", "layers=2", "--set", "sentence_tokens=10"]
TINY_GRU = ["--model", "gru", "--set", "width=64", "--set", "picture_width=32", "--set", "word_width=32"]
BACKWARDS = ["The moon rose over a sleeping cub.", "Morning brought apples!", "Splash went Zoë."]


@pytest.fixture
def data(tmp_path, teller):
    """Two stories that share pictures, so a sentence depends on its picture and on its place."""
    copy_sample(tmp_path / "data/forwards", SENTENCES)
    (tmp_path / "data/backwards").mkdir()
    for place, text in enumerate(BACKWARDS):
        (tmp_path / f"data/backwards/{place}.png").write_bytes((SAMPLE / f"{5 - place}.png").read_bytes())
        (tmp_path / f"data/backwards/{place}.txt").write_text(text, encoding="utf-8")
    return tmp_path / "data"


def train(data, *arguments, out="out"):
    outcome = run("train", data, "--out", data.parent / out, *arguments)
    assert outcome.code == 0, outcome.err
    return data.parent / out


@pytest.mark.parametrize(
    "recipe",
    [
        [*TINY_DENOISER, "--epochs", 200, "--learning-rate", 3e-3],
        [*TINY_DENOISER, "--recipe", "paper", "--epochs", 400, "--learning-rate", 3e-3],
        [*TINY_GRU, "--epochs", 100, "--learning-rate", 1e-2],
        [
            "--model",
            "glacnet",
            "--set",
            "width=64",
            "--set",
            "count_penalty=0",
            "--epochs",
            150,
            "--learning-rate",
            1e-2,
        ],
    ],
    ids=["default", "paper", "gru", "glacnet"],
)
def test_each_recipe_learns_to_tell_its_training_stories(data, recipe):
    teller = vstory.load(train(data, *recipe))
    options = {"seed": 5} if "paper" in recipe else {"diversity": 0}
    assert str(teller.narrate(data / "forwards", **options)).splitlines() == SENTENCES
    assert str(teller.narrate(data / "backwards", **options)).splitlines() == BACKWARDS


def test_tapm_adapts_then_fine_tunes_and_stores_only_its_changes(data):
    folder = train(data, "--model", "tapm", "--set", "rank=2", "--epochs", 6)
    checks = json.loads((folder / "history.json").read_text())
    losses = [check["validation_loss"] for check in checks if check["stage"] == "fine-tune"]
    assert checks[0]["stage"] == "adaptation" and losses[-1] < 0.7 * losses[0]
    assert (folder / "model.safetensors").stat().st_size < 10e6


def test_the_paper_recipe_freezes_what_the_paper_freezes(data):
    def weights(out, *arguments):
        return load_file(train(data, *TINY_DENOISER, "--recipe", "paper", *arguments, out=out) / "model.safetensors")

    brief, longer = weights("a", "--epochs", 1, "--no-adapters"), weights("b", "--epochs", 3, "--no-adapters")
    adapted = weights("c", "--epochs", 3, "--p-unguide", 0)
    assert not torch.equal(brief["segments"], longer["segments"]) and longer["rounding_weight"] != 1
    assert torch.equal(brief["denoiser.words.weight"], adapted["denoiser.words.weight"])
    for adapter in ("image_adapter.weight", "text_adapter.weight"):
        assert torch.equal(brief[adapter], longer[adapter]) and not torch.equal(brief[adapter], adapted[adapter])


def test_guidance_mixes_the_outputs_with_and_without_the_true_text(data):
    model = load_to_train(
        Checkpoint.find(train(data, *TINY_DENOISER, "--recipe", "paper", "--guidance", 0.7, "--epochs", 1))
    )
    noisy, (pictures, texts) = torch.randn(2, 3, 10, 64), torch.randn(2, 2, 3, 768) / 28
    mixed = model._guided(noisy, Batch(pictures, None, [], [], 0, texts), torch.tensor([True, False]))
    without, with_text = model.predict(noisy, pictures), model.predict(noisy, pictures, texts)
    assert not torch.allclose(without, with_text, atol=1e-3)
    torch.testing.assert_close(
        mixed, torch.stack([1.7 * with_text[0] - 0.7 * without[0], without[1]]), atol=1e-4, rtol=0
    )


def test_a_full_size_denoiser_starts_as_distilbert():
    from transformers import DistilBertForMaskedLM

    from vstory.narrators.diffuvst import distilbert
    from vstory.narrators.diffuvst.network import Denoiser, Shape

    vocabulary = distilbert.word_pieces(["The fox splashed."])
    denoiser = Denoiser(Shape(), len(vocabulary), 16, 1).eval()
    distilbert.initialise(denoiser, Shape(), vocabulary)
    words = denoiser.words(torch.tensor(vocabulary.sentences("The fox splashed.", 16)))
    bert = DistilBertForMaskedLM.from_pretrained(distilbert.DISTILBERT.fetch())
    theirs = bert.vocab_layer_norm(bert.activation(bert.vocab_transform(bert.distilbert(inputs_embeds=words)[0])))
    torch.testing.assert_close(denoiser(denoiser.place(words[:, None]), None), theirs[0], atol=1e-3, rtol=0)


def tiny_backbone(folder, family):
    import transformers

    if family == "blip":
        small = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
        vision = small | {"image_size": 48, "patch_size": 16, "initializer_range": 0.1}
        config = transformers.BlipConfig(text_config=small, vision_config=vision, image_text_hidden_size=24)
        transformers.BlipForImageTextRetrieval(config).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained("distilbert/distilbert-base-uncased").save_pretrained(folder)
    else:
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        transformers.ResNetModel(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.3] * 3}))
    return folder


@pytest.mark.parametrize(("family", "recipe"), [("blip", [*TINY_DENOISER, "--recipe", "paper"]), ("resnet", TINY_GRU)])
def test_other_backbones_train_and_narrate(data, family, recipe):
    """With small random weights, since BLIP's and ResNet-152's own are not needed to show the wiring."""
    folder = train(data, *recipe, "--backbone", tiny_backbone(data.parent / family, family), "--epochs", 30)
    checks = json.loads((folder / "history.json").read_text())
    assert checks[-1]["validation_loss"] < checks[0]["validation_loss"]
    teller = vstory.load(folder)
    assert teller.encoder.backbone.width == {"blip": 24, "resnet": 16}[family]
    assert len(teller.narrate().panels) == 5


def test_scripts_alone_teach_a_narrator_to_read_pictures(tmp_path, teller):
    scenes = {
        "a drawing of an apple tree with red apples": "The apples were ripe.",
        "a drawing of the moon and stars at night": "The moon was bright.",
        "a drawing of a blue butterfly over flowers": "The butterfly flew by.",
    }
    (tmp_path / "script.txt").write_text("".join(f"{scene} | {text}\n\n" for scene, text in scenes.items()) * 8)
    narrator = vstory.load(train(tmp_path / "script.txt", *TINY_DENOISER, "--epochs", 300, "--learning-rate", 3e-3))
    assert [str(narrator.narrate(SAMPLE / f"{number}.png")) for number in (4, 5, 2)] == list(scenes.values())


def test_fine_tuning_learns_a_name_with_its_accent_and_keeps_the_rest(tmp_path, teller):
    texts = [text.replace("A fox", "Little Zoë").replace("She", "Zoë").replace("she", "Zoë") for text in SENTENCES]
    folder = train(copy_sample(tmp_path / "fox", texts), "--from", "diffuvst", "--epochs", 1, "--batch-panels", 16)
    tuned = vstory.load(folder)
    assert str(tuned.narrate()).count("Zoë") >= 2
    known = teller.narrator.vocabulary.words
    assert tuned.narrator.vocabulary.words == [*known, "zoë"] and (folder / "replay.safetensors").is_file()
    assert str(tmp_path) not in (folder / "README.md").read_text()


def test_a_killed_run_resumes_to_the_same_weights(data):
    recipe = [*TINY_GRU, "--epochs", 150, "--device", "cpu"]
    out = data.parent / "killed"
    command = [sys.executable, "-m", "vstory", "train", data, "--out", out, *map(str, recipe)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while "epoch 5" not in (line := process.stderr.readline()):
            assert line
        process.kill()
    assert (out / "resume.safetensors").is_file() and len(vstory.load(out).narrate().panels) == 5
    assert run("train", data, "--out", out, *recipe).refused("--resume")
    assert "other data or settings" in run("train", data, "--out", out, *recipe, "--set", "width=32", "--resume").err
    resumed, unbroken = (
        load_file(f / "model.safetensors")
        for f in (train(data, *recipe, "--resume", out="killed"), train(data, *recipe))
    )
    torch.testing.assert_close(resumed, unbroken)
    assert "nothing to resume" in run("train", data, "--out", out, *recipe, "--resume").err


def test_a_used_folder_is_replaced_only_when_asked(data):
    (data.parent / "out").mkdir()
    (data.parent / "out/notes.txt").write_text("mine")
    for flags in ([], ["--resume"]):
        assert run("train", data, "--out", data.parent / "out", *TINY_GRU, *flags).refused("out", "--force")
    assert (train(data, *TINY_GRU, "--epochs", 1, "--force") / "notes.txt").read_text() == "mine"


def test_the_best_checkpoint_is_kept_and_patience_ends_the_run(data):
    other = copy_sample(data.parent / "other", [" ".join(reversed(text[:-1].split())) for text in SENTENCES])
    out = train(data, *TINY_GRU, "--val", other, "--epochs", 120, "--learning-rate", 1e-2)
    losses = [check["validation_loss"] for check in json.loads((out / "history.json").read_text())]
    assert losses.index(min(losses)) == len(losses) - 6
    assert f"| {min(losses):.3f} |" in (out / "README.md").read_text()


def test_a_time_budget_ends_the_run(data, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr("vstory.training.loop.time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    out = train(data, *TINY_GRU, "--epochs", 10**6, "--minutes", 1)
    assert json.loads((out / "history.json").read_text())[-1]["minutes"] == pytest.approx(1, abs=0.1)


def test_two_cpu_processes_share_the_batches(data):
    out = data.parent / "out"
    outcome = launch_two("train", data, "--out", out, *TINY_DENOISER, "--epochs", 250, "--learning-rate", 3e-3)
    assert outcome.code == 0 and outcome.err.count("Saved in") == 1, outcome.err
    assert json.loads((out / "history.json").read_text())[-1]["step"] == 250  # one process takes two steps an epoch
    assert str(vstory.load(out).narrate(data / "forwards", diversity=0)).splitlines() == SENTENCES
