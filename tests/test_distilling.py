import gzip
import json

import pytest
import torch
from conftest import SENTENCES, copy_sample, run
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import vstory
from vstory.decoding.vocabulary import MASK, PAD, SPECIAL, Vocabulary
from vstory.files import SAMPLE
from vstory.narrators.diffuvst import student as students
from vstory.narrators.diffuvst.trajectories import GIVEN
from vstory.narrators.lessons import Batch
from vstory.training.replay import read_replay

TINY = ["--size", "small", "--set", "width=64", "--set", "layers=2"]


def distill(*arguments):
    outcome = run("distill", *arguments)
    assert outcome.code == 0, outcome.err


@pytest.fixture
def fox(tmp_path, teller):
    return copy_sample(tmp_path / "fox", SENTENCES)


@pytest.fixture
def tagged(tmp_path, teller):
    """The sample's story, with its tags in place of its pictures."""
    seen = [panel.seen for panel in teller.narrate(explain=True).panels]
    story = {"panels": [{"seen": tags, "text": text} for tags, text in zip(seen, SENTENCES, strict=True)]}
    (tmp_path / "tagged.jsonl.gz").write_bytes(gzip.compress(f"{json.dumps(story)}\n".encode() * 4))
    return tmp_path / "tagged.jsonl.gz"


def tiny_language_model(folder):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    shape = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 2}
    transformers.LlamaModel(transformers.LlamaConfig(vocab_size=len(tokenizer), **shape)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_a_teachers_sentences_reach_its_student_through_the_written_stories(tmp_path, fox, tagged):
    teacher, written, student = tmp_path / "teacher", tmp_path / "written.jsonl", tmp_path / "student"
    model = tiny_language_model(tmp_path / "llama")
    distill("teacher", tagged, "--language-model", model, "--epochs", 150, "--learning-rate", 5e-3, "--out", teacher)
    assert str(vstory.load(teacher).narrate(diversity=0)).splitlines() == SENTENCES
    distill("write", fox, "--teacher", teacher, "--runs", 30, "--out", written)
    distill("student", written, *TINY, "--epochs", 60, "--learning-rate", 5e-3, "--out", student)
    assert str(vstory.load(student).narrate(diversity=0)).splitlines() == SENTENCES


def test_writing_resumes_past_a_torn_line_to_the_same_file(tmp_path, fox):
    def write(name, runs, *flags):
        return run("distill", "write", fox, "--teacher", "diffuvst", "--blank", "--runs", runs, "--out", name, *flags)

    whole, torn = tmp_path / "whole.jsonl", tmp_path / "torn.jsonl"
    assert write(whole, 130).code == write(torn, 110).code == 0
    stories = [json.loads(line) for line in whole.read_text().splitlines()]
    assert len({json.dumps(story["panels"]) for story in stories}) == 130
    assert all(len(panel["seen"]) == 8 and not panel["text"] for story in stories for panel in story["panels"])
    torn.write_bytes(torn.read_bytes()[:-40])
    assert write(torn, 130).refused("torn.jsonl", "--resume")
    assert write(torn, 130, "--resume", "--seed", 1).refused("torn.jsonl", "--seed")
    assert write(torn, 130, "--resume").code == 0 and torn.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize("content", ['{"panels": [{"text": "Mine."}]}\n', '{"format": 1, "panels": [{"text": "A."}]}'])
def test_writing_leaves_another_file_alone(tmp_path, fox, content):
    (tmp_path / "mine.jsonl").write_text(content)
    outcome = run("distill", "write", fox, "--teacher", "diffuvst", "--out", tmp_path / "mine.jsonl", "--resume")
    assert outcome.refused("mine.jsonl") and (tmp_path / "mine.jsonl").read_text() == content


def test_labelled_pictures_teach_the_adapter_and_the_replay_is_the_students_own(tmp_path, teller):
    panels = [{"image": str(SAMPLE / "1.png"), "text": "Once.", "seen": {"piano": 1}}]
    others = [{"image": str(SAMPLE / f"{n}.png"), "text": "Again.", "seen": {"fox": 1}} for n in (4, 5)]
    (tmp_path / "things.jsonl").write_text(json.dumps({"panels": panels + others}))
    out = tmp_path / "out"
    distill("student", tmp_path / "things.jsonl", "--epochs", 36, "--learning-rate", 0.05, "--replay", 3, "--out", out)
    first, _, _, fourth, _ = vstory.load(out).narrate(explain=True).panels
    assert first.seen["piano"] > 0.5 > fourth.seen.get("piano", 0)
    assert all(len(text.split()) > 3 for text in read_replay(out / "replay.safetensors").texts)


def test_data_that_cannot_serve_gets_one_line(tmp_path, tagged):
    assert run("distill", "write", tagged, "--teacher", "diffuvst", "--out", tmp_path / "w.jsonl").refused("only tags")
    assert run("train", tagged, "--model", "gru", "--out", tmp_path / "a").refused("tagged.jsonl.gz", "only tags")
    assert run("distill", "student", tagged, "--from", "gru", "--out", tmp_path / "b").refused("gru", "adapter")
    tagged.write_bytes(tagged.read_bytes()[:-30])
    assert run("distill", "student", tagged, "--out", tmp_path / "c").refused("tagged.jsonl.gz", "damaged")


@given(st.integers(0, 10**6), st.booleans())
def test_one_training_pass_scores_each_word_as_sampling_would_in_any_order(seed, reads_only_new_words):
    torch.manual_seed(seed)
    words = Vocabulary([*SPECIAL, ".", "!", *"abcdefgh"])
    student = students.Student(students.StudentShape(width=16, layers=2, heads=2, sentence_tokens=6), words, 8).eval()
    texts = ["a b c d e.", "e d c b a!", "f g h a b.", "c c a h g."]
    batch = Batch(torch.zeros(2, 2, 8), torch.tensor([[1, 2]] * 2), texts, [], 0, seen=[{"a": 0.9, "g": 0.4}] * 4)
    steps = torch.randint(4, (2, 2, 6))
    steps[0, 0] = GIVEN + torch.arange(6)
    tokens = batch.tokens(words, 6)
    assert PAD not in tokens

    def sampled_losses(given, later):
        predictor = student.predictor(student.look_in_training(batch), given)
        for step in later:
            draft, due = torch.where(steps < step, tokens, MASK), (steps == step).flatten().nonzero()[:, 0]
            logits = predictor.predict(draft, due) if reads_only_new_words else predictor.predict(draft, None)[due]
            yield functional.cross_entropy(logits, tokens.flatten()[due], reduction="sum")

    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.setattr(students, "draw_steps", lambda *shape: steps)
        of_fixed = sum(sampled_losses(torch.full_like(tokens, MASK), range(GIVEN, GIVEN + 6)))
        of_others = sum(sampled_losses(torch.where(steps < 0, tokens, MASK), steps[steps >= 0].unique().tolist()))
        torch.testing.assert_close(student.loss(batch), (of_fixed + of_others) / tokens.numel())
