import json
import re
import shutil

import pytest
from conftest import copy_sample, launch_two, run
from hypothesis import given
from hypothesis import strategies as st

from vstory import Panel, Picture, Story
from vstory.files import SAMPLE
from vstory.naming import named

LONG = "  Ὁ Φώξ said:\n«你好» 🦊! " + "And then more happened, " * 40


def test_an_edited_story_file_keeps_the_users_words_and_fills_the_blanks(panels, sample_story):
    file = panels.parent / "story.json"
    assert run("narrate", panels, "-o", file, "--title", "Ünder").code == 0
    story = json.loads(file.read_text(encoding="utf-8")) | {"mine": [1]}
    for panel, text in zip(
        story["panels"], ["A girl lost her pet fox.", "", LONG, None, "to be continued..."], strict=True
    ):
        panel |= {"text": text, "note": "x"}
    file.write_text(json.dumps(story, ensure_ascii=False), encoding="utf-8-sig")
    moved = shutil.move(panels.parent, f"{panels.parent}-moved")
    told = json.loads(run("narrate", f"{moved}/story.json", "--json").out)
    texts = [panel["text"] for panel in told["panels"]]
    assert texts[::2] == ["A girl lost her pet fox.", LONG, "to be continued..."]
    assert "butterfl" in texts[1] and texts[1] != sample_story.panels[1].text and texts[3]
    assert (told["title"], told["mine"], told["panels"][1]["note"]) == ("Ünder", [1], "x")


def test_a_later_sentence_steers_earlier_ones(teller):
    def before(pronoun):
        kept = {3: f"{pronoun} jumped over the stream.", 4: f"{pronoun} ate an apple.", 5: f"{pronoun} fell asleep."}
        return teller.narrate(keep=kept | {2: "Soon ..."}).panels[1].text.lower().split()

    assert "she" in before("She") and "he" in before("He")


def test_a_blank_at_a_windows_edge_sees_the_sentence_after_it(teller, monkeypatch):
    windows, write = [], teller.narrator.write
    monkeypatch.setattr(teller.narrator, "write", lambda batch, *rest: windows.extend(batch) or write(batch, *rest))
    teller.narrate(sorted(SAMPLE.iterdir()) * 2, keep={9: "She ate."})
    assert [cue.whole for cue in windows[1].cues] == [True, True, False, True, False]


@pytest.mark.parametrize("opening", ["Suddenly", "Vroom, Zoë", "Oh no!", "One two three four five " * 5 + "and"])
def test_an_opening_is_kept_and_finished(opening):
    sentence = run("narrate", "--keep", f"3={opening} ...").lines[2]
    assert sentence.startswith(opening) and re.search(r"\w\w.*[.!]$", sentence[len(opening) :])


def test_explain_shows_what_was_seen_and_see_and_avoid_correct_it(teller):
    assert re.search(r"\tfox \d+%", run("narrate", "--explain").lines[0])
    story = teller.narrate(see={1: "goat"}, avoid=["butterfly", "fox"], explain=True)
    assert next(iter(story.panels[0].seen)) == "goat" and "goat" in story.panels[0].text
    assert not re.search("butterfl|fox", str(story) + str([panel.seen for panel in story.panels]))
    assert run("narrate", "--see", "1=zyzzyva").refused("zyzzyva")
    assert run("narrate", "--keep", "6=No.").refused("panel 6")


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("A little girl lost the girl's hat.", "Mia lost Mia's hat."),
        ("The dog saw a small, brave girl.", "Rex saw Mia."),
        ("The girl and her dog ran to the dog house.", "Mia and Rex ran to the dog house."),
        ("Two girls met another girl and the other girl.", None),
        ("There was once a little girl who sang.", "There was once a little girl named Mia who sang."),
        ("In a hut lived a girl and a dog.", "In a hut lived a girl named Mia and Rex."),
        ("She was a brave girl.", None),
    ],
)
def test_names_take_the_place_of_whole_phrases(sentence, expected):
    assert named(sentence, {"girl": "Mia", "dog": "Rex"}) == (expected or sentence)


def test_a_name_is_used_throughout_and_remembered_by_the_story(teller):
    story = teller.narrate(names={"fox": r"Zoë\1"}, keep={4: "The fox ate."})
    assert r"Zoë\1" in story.panels[0].text and story.panels[3].text == "The fox ate."
    assert teller.narrate(story, keep={1: "..."}).panels[0].text.count("Zoë") == 1


def test_takes_differ_and_can_each_be_saved(teller, sample_story, tmp_path):
    takes = teller.takes(takes=3)
    assert len(set(map(str, takes))) == 3 and str(takes[0]) == str(sample_story)
    assert run("narrate", "--takes", 3, "-o", tmp_path / "s.json").out.count("# Take") == 3
    assert str(Story.read(tmp_path / "s-3.json")) == str(takes[2])


def test_watch_goes_to_stderr(sample_story):
    outcome = run("narrate", "--watch")
    steps = outcome.err.splitlines()
    assert outcome.out.strip() == str(sample_story)
    assert steps[0].count("░") > steps[4].count("░") > steps[-1].count("░") == 0


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"panels": [\n{"text": "She said "hi""}]}', "line 2"),
        ('{"format": 9, "panels": 1}', "upgrade"),
        ('{"panels": [{"text": 3}]}', "panels[0].text"),
        ('{"panels": [{"text": "x"}]}', "panel 1"),
        ("[]", "not a story"),
    ],
)
def test_a_bad_story_file_gets_one_line(tmp_path, content, words):
    (tmp_path / "story.json").write_text(content)
    assert run("narrate", tmp_path / "story.json").refused("story.json", words)


@given(st.lists(st.text(), min_size=1, max_size=4), st.none() | st.text())
def test_any_text_survives_the_story_file(texts, title):
    story = Story([Panel(text, Picture(SAMPLE / "a b.cbz", "x.png", 2, (1, 2, 3, 4))) for text in texts], title=title)
    assert Story.from_dict(json.loads(story.to_json(SAMPLE)), SAMPLE, "") == story


def test_recursive_tells_each_folder_past_a_bad_one_and_skips_what_is_finished(tmp_path, sample_story):
    for name in ("a", "b", "c/deep"):
        copy_sample(tmp_path / name)
    (tmp_path / "b" / "2.png").write_bytes(b"broken")
    first = run("narrate", tmp_path, "--recursive")
    assert first.code == 1 and "2 told, 0 already finished, 1 failed" in first.err
    assert str(Story.read(tmp_path / "c/deep/story.json")) == str(sample_story)
    (tmp_path / "a/story.json").write_text("my edits")
    (tmp_path / "b" / "2.png").unlink()
    assert "1 told, 2 already finished, 0 failed" in run("narrate", tmp_path, "--recursive").err
    assert (tmp_path / "a/story.json").read_text() == "my edits"


def test_recursive_folders_spread_over_processes(tmp_path, teller):
    for name in "abc":
        copy_sample(tmp_path / "in" / name)
    outcome = launch_two("narrate", tmp_path / "in", "--recursive", "--device", "cpu", "-o", tmp_path / "out/s.txt")
    assert sorted(re.findall(r"(\d) told", outcome.err)) == ["1", "2"]
    assert sorted(path.parent.name for path in tmp_path.glob("out/*/s.txt")) == ["a", "b", "c"]
