"""One training run, from reading its data to a finished checkpoint."""

import hashlib
import logging
import random
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from vstory.backbone import Backbone
from vstory.backbone.cache import FeatureCache
from vstory.backbone.encoder import Encoder
from vstory.checkpoint import REPLAY, Checkpoint, Config
from vstory.datasets import check_pictures, has_splits, read_records
from vstory.datasets.records import Record
from vstory.decoding.vocabulary import Vocabulary
from vstory.errors import VstoryError
from vstory.hardware import Hardware, float_precision
from vstory.narrators import DISTILLED, STUDENT, narrator_class
from vstory.narrators.lessons import Material, Stage
from vstory.progress import Progress
from vstory.story import Panel, Story
from vstory.training.card import model_card
from vstory.training.features import Features
from vstory.training.loop import Trainer
from vstory.training.output import Output
from vstory.training.replay import read_replay, save_replay
from vstory.training.request import Request
from vstory.training.state import Check
from vstory.weights import load_to_train

log = logging.getLogger(__name__)

_OWN_SHARE = 0.3  # of a fine-tune's panels that are the user's, at least; the rest are replayed
_LEAST_TO_HOLD_OUT = 60  # stories


def train(request: Request, progress: Progress | None = None) -> list[Check]:
    progress = progress or Progress()
    start = Checkpoint.find(request.start) if request.start else None
    output = Output(request.out, resume=request.resume, force=request.force, source=start.folder if start else None)
    if output.is_finished:
        log.info("%s has finished training: there is nothing to resume.", request.out)
        return []
    follows = request.kind in DISTILLED
    tunes = start is not None and not follows
    kind = start.config.narrator if start and tunes else request.kind
    settings = None if tunes else _settings(request)
    records = read_records(request.data, "train", skip_broken=request.skip_broken)
    held = read_records(
        request.validation or [*filter(has_splits, request.data)], "val", skip_broken=request.skip_broken
    )
    _require_usable(records, request, start)
    hardware = Hardware.choose(request.device)
    accelerator = _accelerator(hardware.device)
    backbone = start.config.backbone if start else Backbone.named(request.backbone)
    cache = FeatureCache(enabled=request.cache)
    torch.manual_seed(request.seed)

    with accelerator.local_main_process_first():  # the others then find every feature in the cache
        dataset = check_pictures([*records, *held], backbone.side, cache, skip_broken=request.skip_broken)
        held_ids = {id(record.story) for record in held}
        stories = [story for story in dataset.stories if id(story) not in held_ids]
        stories, val_stories = _split(stories, [story for story in dataset.stories if id(story) in held_ids], tunes)
        features = Features(Encoder(backbone, replace(hardware, device=accelerator.device), cache), dataset, progress)
        panels = [panel for story in stories for panel in story.panels]
        material = Material.of(panels, backbone.width, features.texts)
        if start and tunes:
            narrator = load_to_train(start)
            stages = narrator.adapt(material)
        elif start:
            narrator = narrator_class(kind).following(load_to_train(start), settings, material)
            stages = narrator.stages(material)
        else:
            narrator = narrator_class(kind).create(settings, material)
            narrator.centre.copy_(features.picture_centre(stories, request.centre_on))
            stages = narrator.stages(material)
        reads_text = backbone.reads_text()
        sentences = any(stage.needs_text_features for stage in stages)
        training = features.corpus(stories, narrator.centre, scenes=reads_text, sentences=sentences)
        validation = features.corpus(val_stories, narrator.centre, scenes=False)
    del features, material, dataset

    stages = _adjusted([stage for stage in stages if training.stories_for(stage)], request)
    own = training
    if start and tunes and (start.folder / REPLAY).is_file():
        replay = read_replay(start.folder / REPLAY)
        times = round(_OWN_SHARE / (1 - _OWN_SHARE) * len(replay.texts) / len(own.texts))
        training = own.repeated(max(1, times)).joined(replay)
    config = Config(
        narrator=kind,
        backbone=backbone,
        settings=msgspec.to_builtins(narrator.settings),
        options=start.config.options if start and tunes else narrator.defaults,
        vocabulary=msgspec.convert(vars(narrator.vocabulary), Vocabulary),
    )
    state = output.state(hashlib.sha256(msgspec.json.encode([config, own.texts, request.seed])).hexdigest())

    def publish(checks: Sequence[Check]) -> None:
        output.publish(config, narrator, model_card(request, config, len(stories), len(panels), checks))

    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        output.open()
    trainer = Trainer(accelerator, narrator, training, validation, request.out, publish, progress, request.seed)
    checks = trainer.run(stages, state, request.minutes)
    if accelerator.is_main_process:
        if request.replay_panels:
            save_replay(own, request.replay_panels, request.out / REPLAY, narrator if follows else None)
        output.finish(checks)
        log.info("Saved in %s. Try it: vstory narrate --model %s", request.out, request.out)
    accelerator.end_training()
    return checks


def _settings(request: Request) -> Any:
    kind = narrator_class(request.kind)
    if not kind.reads_features:
        raise VstoryError(f"{request.kind} is used as it is, and cannot be trained.")
    if request.size and request.size not in kind.sizes:
        raise VstoryError(f"{request.kind} has no size {request.size!r}; its sizes: {', '.join(kind.sizes) or 'none'}.")
    try:
        return msgspec.convert(
            kind.sizes.get(request.size or "", {}) | request.settings, kind.settings_type, strict=False
        )
    except msgspec.ValidationError as error:
        known = ", ".join(kind.settings_type.__struct_fields__)
        raise VstoryError(f"Bad setting for {request.kind}: {error}. Its settings are {known}.") from error


def _require_usable(records: Sequence[Record], request: Request, start: Checkpoint | None) -> None:
    tagged = [record for record in records if record.is_told_from_tags]
    if start is None or request.kind not in DISTILLED:
        if tagged:
            raise VstoryError(f"{tagged[0].where} has only tags: give such stories to `vstory distill`.")
        return
    start.require_tags()
    if request.replay_panels and len(tagged) == len(records):
        raise VstoryError(f"{request.data[0]} has only tags: --replay also needs stories with pictures or scenes.")
    keeps_denoiser = start.config.narrator == request.kind and not (request.size or request.settings)
    if request.kind == STUDENT and not (tagged or keeps_denoiser):
        raise VstoryError(f"{request.data[0]} has no stories told from tags: write some with `vstory distill write`.")


def _accelerator(device: torch.device) -> Accelerator:
    precision = "bf16" if float_precision(device) == "bfloat16" else "no"
    if device.type == "cuda":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        if device.index is not None:
            torch.cuda.set_device(device)
    # Some batches leave a layer unused, such as the text adapter when no story is guided.
    sparse_use = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(cpu=device.type == "cpu", mixed_precision=precision, kwargs_handlers=[sparse_use])


def _split(stories: list[Story], held: list[Story], tunes: bool) -> tuple[list[Story], list[Story]]:
    """Training and validation stories. Without any of the latter, a twentieth is held out."""
    if not stories:
        raise VstoryError("No story is left to train on.")
    if held:
        return stories, held
    if not tunes and len(stories) >= _LEAST_TO_HOLD_OUT:
        held = random.Random(0).sample(stories, min(len(stories) // 20, 200))
        unseen = {_shown(panel) for story in held for panel in story.panels}
        rest = [story for story in stories if unseen.isdisjoint(map(_shown, story.panels))]
        if len(rest) >= len(stories) / 2:
            return rest, held
    log.info("With no --val, the validation loss is measured on the training stories.")
    return stories, stories


def _shown(panel: Panel) -> Hashable:
    return panel.picture or panel.scene or tuple(panel.seen.items())


def _adjusted(stages: list[Stage], request: Request) -> list[Stage]:
    """The user's choices apply to the last stage; those before it keep their proportion of epochs."""
    *earlier, last = stages
    if request.epochs:
        earlier = [replace(stage, epochs=max(1, stage.epochs * request.epochs // last.epochs)) for stage in earlier]
        last = replace(last, epochs=request.epochs, least_steps=0)
    rate, panels = request.learning_rate or last.learning_rate, request.batch_panels or last.batch_panels
    return [*earlier, replace(last, learning_rate=rate, batch_panels=panels)]
