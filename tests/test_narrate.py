import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import python, run, spawn
from PIL import Image

import vstory
from vstory.backbone.cache import FeatureCache
from vstory.brief import Brief
from vstory.files import SAMPLE
from vstory.hardware import Hardware
from vstory.options import Options

IN_FLOAT32 = [
    "In a forest lived a fox who longed for a treat.",
    "One day he saw a butterfly flying by.",
    "What fun it was to leap into the pond!",
    "To his delight, there was a lovely apple!",
    "That night the fox fell asleep under the moon.",
]


@pytest.fixture(scope="module")
def exact():
    return vstory.load(device="cpu", precision="float32")


def sample_job(cache=None):
    return Brief.of().checked(224, cache or FeatureCache(enabled=False))


def test_float32_tells_the_pinned_story(exact):
    assert str(exact.narrate()).splitlines() == IN_FLOAT32


def test_the_tuned_encoder_agrees_with_transformers_on_pictures_it_was_not_tuned_to(teller, exact):
    pictures = [Image.open(SAMPLE / f"{n}.png").convert("L").crop((60, 60, 500, 440)).rotate(9 * n) for n in (1, 2, 4)]
    pictures.append(Image.effect_mandelbrot((300, 300), (-2, -1.5, 1, 1.5), 60))
    job = Brief.of(pictures).checked(224, FeatureCache(enabled=False))
    assert torch.cosine_similarity(teller.encode(job), exact.encode(job)).min() > 0.98


def test_the_tuned_path_tells_of_what_the_sample_shows(sample_story):
    for panel, things in zip(
        sample_story.panels, ["fox", "butterfl", "pond|stream|river", "apple|fruit", "night|moon"], strict=True
    ):
        assert re.search(things, panel.text)
        assert re.fullmatch(r"[A-Z][^\[\]]+[^ ][.!]", panel.text)


def test_a_fresh_process_prints_plain_lines_without_transformers_or_the_network(sample_story, hub):
    script = "import atexit, sys; from vstory.cli import main; "
    script += "atexit.register(lambda: print('transformers' in sys.modules)); main()"
    outcome = python("-c", script, "narrate", "--no-cache", **hub.environment)
    assert outcome.lines == [*str(sample_story).splitlines(), "False"]
    assert (outcome.err, hub.requests) == ("", [])


def test_onnx_runtime_is_told_not_to_report(teller):
    vstory.load(device="cpu", cache=False).narrate()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_importing_and_help_need_no_torch():
    outcome = python("-c", "import sys, vstory, vstory.cli; print({'torch', 'numpy', 'PIL'} & set(sys.modules))")
    assert outcome.lines == ["set()"]
    assert run("--version").lines == [f"vstory {vstory.__version__}"]
    assert len(spawn("narrate", "--help", COLUMNS="80").lines) <= 48


def test_json_is_the_story_file_with_paths_as_given(panels, sample_story, monkeypatch):
    monkeypatch.chdir(panels.parent)
    told = [{"image": f"panels/{n}.png", "text": panel.text} for n, panel in enumerate(sample_story.panels, start=1)]
    assert json.loads(run("narrate", "panels", "--json").out) == {"format": 1, "model": "diffuvst", "panels": told}


def test_images_in_memory_give_the_same_story(teller, sample_story):
    story = teller.narrate(Image.open(path) for path in sorted(SAMPLE.iterdir()))
    assert str(story) == str(sample_story)
    assert "image" not in story.to_dict()["panels"][0]


def test_each_seed_is_another_story_and_the_same_every_time(teller, sample_story):
    stories = [str(teller.narrate(seed=seed)) for seed in (0, 1, 2, -7, 10**30)]
    assert len({*stories, str(sample_story)}) == 6
    assert run("narrate", "--seed", 1).out.strip() == stories[1]
    assert str(teller.narrate(seed=1, temperature=0)) == str(sample_story)


def test_like_pictures_do_not_get_the_same_sentence(teller):
    assert len({panel.text for panel in teller.narrate([SAMPLE / "4.png"] * 8, diversity=0).panels}) == 8


def test_a_long_story_of_one_picture_repeats_no_sentence_and_breaks_none_off(teller):
    texts = [panel.text for panel in teller.narrate([SAMPLE / "1.png"] * 30, diversity=0).panels]
    assert len(set(texts)) == 30
    assert not any(re.search(r"\b(a|an|the|and|but|their)[.!]$", text) for text in texts)


def test_diversity_keeps_sentences_apart(teller):
    def second(diversity):
        return teller.narrate(keep={1: "A fox saw a butterfly among butterflies."}, diversity=diversity).panels[1].text

    assert "butterfl" in second(0) and "butterfl" not in second(50)


@pytest.mark.parametrize("steps", [1, 2, 30])
def test_one_picture_gets_one_whole_sentence(teller, steps):
    (panel,) = teller.narrate(SAMPLE / "1.png", steps=steps).panels
    assert re.fullmatch(r"[A-Z].*fox.*[.!]", panel.text)


def test_a_long_story_comes_window_by_window_with_one_opening_and_one_ending(teller, monkeypatch):
    windows, write = [], teller.narrator.write
    monkeypatch.setattr(teller.narrator, "write", lambda batch, *rest: windows.extend(batch) or write(batch, *rest))
    stream = teller.stream(sorted(SAMPLE.iterdir()) * 5)
    texts = [next(stream).text]
    assert len(windows) == 1
    texts += [panel.text for panel in stream]
    assert len(texts) == 25
    assert [(w.start, w.closes) for w in windows] == [(0, False), (6, False), (12, False), (18, True)]
    assert [cue.text for cue in windows[1].cues[:3]] == [*texts[6:8], ""]


def test_a_story_does_not_depend_on_what_shares_its_batch(teller, sample_story):
    backwards = Brief.of(sorted(SAMPLE.iterdir(), reverse=True)).checked(224, FeatureCache())
    assert str(teller.tell([backwards, sample_job(), backwards], Options())[1]) == str(sample_story)


def test_the_path_that_gpus_take_tells_the_same_story(exact, monkeypatch):
    from vstory.narrators.diffuvst import unmasking

    on_a_cpu = exact.narrate(beams=1)
    monkeypatch.setattr(unmasking, "picks_masked_slots", lambda device: False)
    assert str(exact.narrate(beams=1)) == str(on_a_cpu)
    # With rival drafts a CPU keeps what each word saw of its neighbours then, and a GPU reads them afresh.
    assert sum(map(str.__eq__, str(exact.narrate()).splitlines(), IN_FLOAT32)) >= 3


def test_gpu_steps_never_read_a_value_back(exact):
    """Meta tensors have no values, so any step that waited for one would raise."""
    from vstory.directions import Cue
    from vstory.narrators.protocol import Window

    narrator = vstory.load(device="cpu", precision="float32").narrator
    narrator.settle(torch.device("meta"), torch.float16)
    window = Window(torch.randn(3, 768), [], [Cue()] * 3, seed=1)
    draft = narrator.draft([window], torch.ones(1, 3, 16, dtype=torch.long, device="meta"), exact.completed(Options()))
    assert [draft.step(left) for left in (2, 1)] == [False, False]
    assert draft.tokens.shape == (1, 3, 16)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_replayed_cuda_graphs_tell_the_same_story():
    teller = vstory.load(device="cuda")
    assert len({str(teller.narrate()) for _ in range(6)}) == 1
    assert teller.narrator._replayed.graphs


def test_precision_follows_the_processor(monkeypatch):
    from vstory.hardware import float_precision, sums_int8_exactly

    cpu = torch.device("cpu")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"architecture": "x86_64", "avx2": True})
    assert (Hardware.choose("cpu").narrator, float_precision(cpu), sums_int8_exactly()) == ("int8", "float32", False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"architecture": "arm64"})
    assert Hardware.choose("cpu") == Hardware(cpu, "int8", "float32")


def test_cached_pictures_load_no_encoder_and_no_cache_leaves_no_trace(teller, own_cache):
    fresh = vstory.load()
    fresh.narrate()
    assert "image_tower" not in vars(fresh.encoder)
    before = (own_cache / "features.sqlite").read_bytes()
    assert len(vstory.load(cache=False).narrate(Image.new("RGB", (1, 1), "teal")).panels) == 1
    assert (own_cache / "features.sqlite").read_bytes() == before


def test_the_cache_drops_the_longest_unused_past_its_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("VSTORY_CACHE", str(tmp_path))
    cache = FeatureCache(max_bytes=200_000)
    for number in range(150):
        cache.put("encoder", {str(number): np.full(768, number)})
        assert cache.get("encoder", ["0"])
    assert cache.known(["0", "1", "149"]) == {"0", "149"}
    assert cache.get("another", ["149"]) == {}
    assert (tmp_path / "features.sqlite").stat().st_size < 230_000


def test_a_damaged_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("VSTORY_CACHE", str(tmp_path))
    (tmp_path / "features.sqlite").write_bytes(b"not a database" * 100)
    assert len(sample_job(FeatureCache()).cues) == 5


def test_every_broken_picture_is_named_before_a_model_loads(panels, monkeypatch):
    (panels / "2.png").write_bytes((panels / "2.png").read_bytes()[:900])
    (panels / "6.jpg").touch()
    with monkeypatch.context() as patch:
        patch.delattr("vstory.storyteller.Storyteller")
        outcome = run("narrate", panels)
    assert (outcome.code, outcome.out) == (1, "")
    assert [re.search(r"\d\.\w+", line.replace(str(panels), ""))[0] for line in outcome.err.splitlines()] == [
        "2.png",
        "6.jpg",
    ]
    skipping = run("narrate", panels, "--skip-broken")
    assert (len(skipping.lines), skipping.err.count("Skipped")) == (4, 2)


def test_bad_input_gets_one_line(tmp_path, panels):
    assert run("narrate", tmp_path / "nowhere").refused("nowhere", "does not exist")
    assert run("narrate", tmp_path).refused("no pictures", "--recursive")
    assert run("narrate", panels, "--device", "cuda:99").refused("cuda:99", "--device cpu")
    assert run("narrate", panels, "--device", "abacus").refused("abacus")
    assert run("narrate", panels, "--model", "nobody").refused("nobody", "diffuvst")
    assert run("narrate", panels, "--model", "gru", "--steps", 3).refused("--steps")


@pytest.mark.parametrize(
    "usage", ["--steps 0", "--temperature nan", "--sort size", "--keep two=x", "--name Mia", "--takes 0"]
)
def test_bad_usage_exits_with_two(usage):
    assert run("narrate", *usage.split()).code == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_shows_thumbnails_and_names_as_typed(tmp_path, teller):
    for name in ["1 [red]fox[] 🦊 :smile:.png", "2 \x1b[31m.png"]:
        shutil.copy(SAMPLE / "1.png", tmp_path / name)
    ours, theirs = os.openpty()
    environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    environment |= {"TERM": "xterm-256color", "COLUMNS": "100"}
    command = [sys.executable, "-m", "vstory", "narrate", tmp_path, "--watch", "--steps", "3"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises((OSError, EOFError)):
            while chunk := os.read(ours, 65536):
                shown += chunk
            raise EOFError
    assert process.returncode == 0
    for expected in ["1 [red]fox[] 🦊 :smile:.png", "2 \ufffd[31m.png", "▀", "░"]:
        assert expected in shown.decode()


def test_a_wheel_narrates_away_from_the_checkout(tmp_path, sample_story):
    root = Path(__file__).parent.parent
    assert python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=root).code == 0
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 95e6
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    outcome = spawn("narrate", "--json", "-o", "book.html", cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    told = json.loads(outcome.out)["panels"]
    assert [panel["text"] for panel in told] == str(sample_story).splitlines()
    assert Path(told[0]["image"]).is_relative_to(tmp_path)
