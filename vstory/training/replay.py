"""A small sample of a narrator's training data, which fine-tuning mixes in so that the rest is not forgotten."""

import json
import random
from pathlib import Path

import torch

from vstory.checkpoint import damaged
from vstory.narrators.protocol import Narrator
from vstory.options import Options
from vstory.training.corpus import Corpus, rows_of
from vstory.training.writing import tell_windows, window_of
from vstory.weights import packed, read_tensors, save_tensors, unpacked


def save_replay(corpus: Corpus, panels: int, path: Path, teller: Narrator | None = None) -> None:
    """Half from stories with pictures and half from scripts, as far as there are both.

    A student never learnt those stories' sentences, so as the `teller` it gives its own.
    """
    shown = [
        rows[: teller.window_panels] if teller else rows for rows in corpus.stories if rows.start not in corpus.seen
    ]
    stories = random.Random(0).sample(shown, len(shown))
    has_picture = corpus.picture_features.any(dim=1)
    chosen: list[range] = []
    for pictured, quota in ((True, panels // 2), (False, panels)):
        for story in stories:
            if has_picture[story.start] == pictured and sum(map(len, chosen)) < quota:
                chosen.append(story)
    rows = [row for story in chosen for row in story]
    features = torch.where(has_picture[rows, None], corpus.picture_features[rows], corpus.scene_features[rows])
    texts = [[corpus.texts[row] for row in story] for story in chosen]
    if teller:
        windows = [window_of(one) for one in features.split([len(story) for story in chosen])]
        texts = tell_windows(teller.eval(), windows, Options().completed(teller.defaults, ""))
    save_tensors(packed({"features": features, "is_picture": has_picture[rows]}), path, {"stories": json.dumps(texts)})


def read_replay(path: Path) -> Corpus:
    tensors, metadata = read_tensors(path)
    try:
        stories = json.loads(metadata["stories"])
        features, is_picture = unpacked(tensors, "features"), tensors["is_picture"][:, None]
    except (KeyError, ValueError) as error:
        raise damaged(path, "it is not a replay set") from error
    texts = [text for story in stories for text in story]
    return Corpus(rows_of(map(len, stories)), texts, [""] * len(texts), features * is_picture, features * ~is_picture)
