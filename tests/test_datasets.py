"""The public datasets are small fixtures in their authors' layouts."""

import json
import os
import pickle

import numpy as np
import pytest
from conftest import SENTENCES, copy_sample, run
from PIL import Image

from vstory import VstoryError
from vstory.datasets import read_records
from vstory.pictures import decode


def picture(path, shade, height=8):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.new("L", (8, height), 255)
    image.paste(shade * 10, (0, 0, 8, 8))
    image.save(path, "PNG")


def save(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data))


def read(path, split="train"):
    """Each story as (shade of the picture, text) pairs."""
    return [
        [(decode(panel.picture).getpixel((7, -1))[0] // 10, panel.text) for panel in record.story.panels]
        for record in read_records([path], split)
    ]


def numbered(*numbers):
    return [(number, f"text {number}") for number in numbers]


def test_vist(tmp_path):
    for number, suffix in enumerate(["jpg", "gif", "png"]):
        picture(tmp_path / "train" / f"9{number}.{suffix}", number)
    storylets = [
        [{"story_id": "7", "photo_flickr_id": f"9{n}", "worker_arranged_photo_order": n, "text": f"text {n}"}]
        for n in (2, 0, 1)
    ]
    save(tmp_path / "sis/train.story-in-sequence.json", {"images": [], "annotations": storylets})
    assert read(tmp_path) == [numbered(0, 1, 2)]


@pytest.mark.parametrize("renders", ["data/images", "previews/image_renderings"])
def test_aesop(tmp_path, renders):
    for number in range(3):
        picture(tmp_path / renders / f"0035/panel_{number}.png", number)
    paths = [f"./data/images/0035/panel_{number}.png" for number in range(3)]
    save(
        tmp_path / "data/train.json", [{"storyid": "0035", "text": ["text 0", "text 1", "text 2"], "image_path": paths}]
    )
    assert read(tmp_path) == [numbered(0, 1, 2)]
    assert read(tmp_path, "val") == []


def test_didemo(tmp_path):
    for number in range(4):
        picture(tmp_path / f"didemo/frames/{number}.jpg", number)
    pairs = [[f"text {number}", f"didemo/frames/{number}.jpg"] for number in range(4)]
    save(tmp_path / "didemo/test.json", [{"desc_to_frame": pairs}, {"desc_to_frame": pairs[:2]}])
    assert read(tmp_path / "didemo", "test") == [numbered(0, 1, 2)]


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


def test_flintstones_keeps_to_one_episode_and_never_opens_its_pickle(tmp_path):
    clips = [f"s_01_e_0{1 + (number > 5)}_shot_{number:06}_{number + 1:06}" for number in range(8)]
    (tmp_path / "video_frames_sampled").mkdir()
    for number, clip in enumerate(clips):
        np.save(tmp_path / f"video_frames_sampled/{clip}.npy", np.full((3, 8, 8, 3), number * 10, dtype=np.uint8))
    save(tmp_path / "train-val-test_split.json", {"train": clips[1:], "val": clips[:1], "test": []})
    save(
        tmp_path / "flintstones_annotations_v1-0.json",
        [{"globalID": c, "description": f"text {n}"} for n, c in enumerate(clips)],
    )
    (tmp_path / "following_cache4.pkl").write_bytes(pickle.dumps(Payload(tmp_path / "ran")))
    assert read(tmp_path) == [numbered(1, 2, 3, 4, 5)]
    assert read(tmp_path, "val") == [numbered(0, 1, 2, 3, 4)]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 4])
def test_pororo_is_read_without_running_its_pickles(tmp_path, protocol):
    def save_objects(name, array):
        with (tmp_path / name).open("wb") as file:
            np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
            pickle.dump(array, file, protocol)

    names = [f"episode/{number}.png".encode() for number in range(7)]
    for number, name in enumerate(names):
        picture(tmp_path / name.decode(), number, height=24)
    np.save(tmp_path / "img_cache4.npy", np.array(names[:3]))
    np.save(tmp_path / "following_cache4.npy", np.array([names[row + 1 : row + 5] for row in range(3)]))
    save_objects("train_seen_unseen_ids.npy", np.array([np.array([0, 2]), np.array([1]), [np.int64(1)]], dtype=object))
    save_objects("descriptions.npy", np.array({f"episode/{n}": [f"text {n}", "other"] for n in range(7)}))
    assert read(tmp_path) == [numbered(0, 1, 2, 3, 4), numbered(2, 3, 4, 5, 6)]
    assert read(tmp_path, "test") == [numbered(1, 2, 3, 4, 5)]
    save_objects("descriptions.npy", np.array({"episode/0": Payload(tmp_path / "ran")}))
    with pytest.raises(VstoryError, match=r"descriptions\.npy.*runs no code"):
        read(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_scripts_and_sidecars_as_people_save_them(tmp_path):
    (tmp_path / "s.txt").write_bytes(
        "\ufeffa fox|It ran. \r\n a  tree | It fell.\r\n \r\n\r\na café | Zoë sat.".encode()
    )
    told = [
        [(panel.scene, panel.text) for panel in record.story.panels] for record in read_records([tmp_path], "train")
    ]
    assert told == [[("a fox", "It ran."), ("a tree", "It fell.")], [("a café", "Zoë sat.")]]
    copy_sample(tmp_path / "books/fox", ["\ufeff" + text.replace(" ", "\r\n", 1) + "\n" for text in SENTENCES])
    (record,) = read_records([tmp_path / "books"], "train")
    assert str(record.story).splitlines() == SENTENCES


def test_every_bad_record_is_reported_with_its_line_before_training(tmp_path):
    good = '{"panels": [{"scene": "a fox", "text": "It ran."}]}'
    (tmp_path / "a.jsonl").write_text("\n".join([good, "{oops", "", good.replace("It ran.", " "), '{"panels": 3}']))
    (tmp_path / "b.txt").write_text("a fox | It ran.\nno bar here\n")
    outcome = run("train", tmp_path / "a.jsonl", tmp_path / "b.txt", "--out", tmp_path / "out")
    places = ["a.jsonl, line 2", "a.jsonl, line 4", "a.jsonl, line 5", "b.txt, line 2"]
    assert outcome.code == 1 and not (tmp_path / "out").exists()
    assert all(place in line for place, line in zip(places, outcome.err.splitlines(), strict=True))
    assert len(read_records([tmp_path / "a.jsonl"], "train", skip_broken=True)) == 1


def test_missing_pictures_and_texts_and_other_encodings_are_named(tmp_path):
    (tmp_path / "a.jsonl").write_text('\n{"panels": [{"image": "gone.png", "text": "It ran."}]}')
    assert run("train", tmp_path / "a.jsonl", "--out", tmp_path / "out").refused("a.jsonl, line 2", "gone.png")
    assert run("train", copy_sample(tmp_path / "fox", SENTENCES[:4]), "--out", tmp_path / "out").refused(
        "5.png", ".txt"
    )
    (tmp_path / "b.txt").write_bytes("a fox | It ran.\na café | It sat.".encode("cp1252"))
    assert run("train", tmp_path / "b.txt", "--out", tmp_path / "out").refused("b.txt, line 2", "UTF-8")
