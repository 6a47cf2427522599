import json
import shutil
import socket
from pathlib import Path

import pytest
from conftest import SENTENCES, run, spawn
from hub_server import Repo

import vstory
from vstory.files import MODELS


@pytest.fixture
def copy(tmp_path, teller):
    return shutil.copytree(MODELS / "diffuvst", tmp_path / "mine")


def edit(folder, **changes):
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    (folder / "config.json").write_text(json.dumps(config | changes), encoding="utf-8")


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_folder_can_be_the_default_and_brings_its_own_option_defaults(copy, teller, monkeypatch):
    edit(copy, options=teller.checkpoint.config.options | {"steps": 2})
    monkeypatch.setenv("VSTORY_MODEL", str(copy))
    story = vstory.load().narrate()
    assert (story.model, str(story)) == (str(copy), str(teller.narrate(steps=2)))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": 2}, "upgrade vstory"),
        ({"format": None}, "not a vstory checkpoint"),
        ({"narrator": "os:system"}, "no narrator"),
        ({"settings": {"layers": 7}}, "does not fit"),
        ({"settings": {"heads": 7}}, "multiple of heads"),
        ({"options": {"steps": 0}}, "steps must be"),
        ({"options": {}}, "no default"),
        ({"vocabulary": {"words": ["a"]}}, "special words"),
    ],
)
def test_a_bad_config_gets_one_line(copy, changes, words):
    edit(copy, **changes)
    assert run("narrate", "--model", copy).refused("mine", words)


def test_a_checkpoint_that_the_first_release_wrote_still_tells_its_story(teller):
    assert run("narrate", "--model", Path(__file__).parent / "released/format-1").lines == SENTENCES


def test_bad_weights_get_one_line(copy):
    weights = copy / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:100_000])
    assert run("narrate", "--model", copy).refused("model.safetensors", "damaged")
    weights.unlink()
    assert run("narrate", "--model", copy).refused("model.safetensors", "missing")
    assert run("narrate", "--model", copy.parent).refused("config.json")


def test_a_hub_model_downloads_once_at_its_revision(hub, copy, teller, sample_story):
    repo = hub.repos["someone/teller"] = Repo(private=False)
    repo.commit(files_in(copy) | {"weights.pkl": b"never fetched"})
    edit(copy, options=teller.checkpoint.config.options | {"steps": 2})
    repo.commit(files_in(copy), ref="hasty")
    first = spawn("narrate", "--model", "someone/teller", **hub.environment)
    assert first.lines == str(sample_story).splitlines()
    assert first.err.startswith("Downloading someone/teller (5") and len(first.err.splitlines()) == 1
    assert not any("pkl" in request for request in hub.requests)
    hub.requests.clear()
    again = spawn("narrate", VSTORY_MODEL="someone/teller", **hub.environment)
    assert (again.out, again.err, hub.requests) == (first.out, "", [])
    assert spawn("narrate", "--model", "someone/teller@hasty", **hub.environment).out.strip() == str(
        teller.narrate(steps=2)
    )
    assert spawn("narrate", "--model", "someone/teller@none", **hub.environment).refused("no such revision")
    assert spawn("narrate", "--model", "someone/else", **hub.environment).refused("someone/else")


def test_a_first_run_without_a_network_says_what_to_do(tmp_path, hub):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        offline = hub.environment | {"HF_ENDPOINT": f"http://127.0.0.1:{unanswered.getsockname()[1]}"}
        assert spawn("narrate", VSTORY_CACHE=str(tmp_path / "new"), **offline).refused("siglip", "network")


def test_push_is_private_unless_asked_and_sends_only_the_checkpoint(hub, copy):
    expected = files_in(copy)
    (copy / "family.jpg").write_bytes(b"private")
    assert spawn("push", copy, "me/teller", **hub.environment).lines == [f"{hub.url}/me/teller"]
    assert (hub.repos["me/teller"].private, hub.repos["me/teller"].files) == (True, expected)
    assert spawn("push", copy, "me/teller", **hub.environment).refused("--force")
    assert spawn("push", copy, "me/teller", "--force", **hub.environment).code == 0
    assert spawn("push", copy, "me/open", "--public", **hub.environment).code == 0
    assert not hub.repos["me/open"].private


def test_push_does_not_leak_into_a_public_repository(hub, copy):
    hub.repos["me/open"] = Repo(private=False)
    assert spawn("push", copy, "me/open", **hub.environment).refused("is public")
    assert hub.repos["me/open"].files == {}
