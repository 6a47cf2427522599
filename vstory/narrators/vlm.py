"""A pretrained vision-language model or captioner that is told the story so far: the paper's BLIP-EncDec role."""

from collections.abc import Sequence
from typing import Any, ClassVar

import regex
import torch
from transformers import EosTokenCriteria, StoppingCriteriaList

from vstory.decoding.text import STOPS
from vstory.decoding.vocabulary import Vocabulary
from vstory.directions import Cue
from vstory.hub import Repository
from vstory.narrators import protocol
from vstory.narrators.protocol import Narrator, Watcher, Window
from vstory.options import Options
from vstory.pictures import decode
from vstory.pretrained import load_frozen, load_pretrained
from vstory.story import Picture

_MOST_TOKENS = 40
_SIDE = 512


class Settings(protocol.Settings):
    source: str
    first_prompt: str
    next_prompt: str


class Vlm(Narrator):
    settings_type = Settings
    defaults: ClassVar = {"temperature": 0.6}
    reads_features: ClassVar = False
    takes_int8: ClassVar = False

    def __init__(self, settings: Settings, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(settings, vocabulary, feature_width)
        self.folder = Repository.parse(settings.source).fetch()
        self.processor = load_pretrained("AutoProcessor", self.folder)
        # Tiling a picture would make each sentence take ten times as long.
        self.processor.image_processor.do_image_splitting = False
        # It stops at its first full stop, so that it is not timed on words that would be thrown away.
        self.stop = StoppingCriteriaList([EosTokenCriteria(self.processor.tokenizer.convert_tokens_to_ids([*STOPS]))])
        self.model: Any = None

    def stored(self) -> dict[str, torch.Tensor]:
        return {}

    def settle(self, device: torch.device, dtype: torch.dtype) -> None:
        self.model = load_frozen("AutoModelForImageTextToText", self.folder, dtype=dtype).to(device)

    def write(self, windows: Sequence[Window], options: Options, watch: Watcher | None = None) -> list[list[str]]:
        return [self._tell(window, options, watch if window is windows[0] else None) for window in windows]

    def _tell(self, window: Window, options: Options, watch: Watcher | None) -> list[str]:
        sampled = window.seed is not None and bool(options.temperature)
        settings: dict[str, Any] = {"do_sample": sampled} | ({"temperature": options.temperature} if sampled else {})
        settings["no_repeat_ngram_size"] = 4  # a small model otherwise copies the story so far
        if options.avoid:
            spellings = [form for thing in options.avoid for form in (thing, f" {thing}", f" {thing}s")]
            settings["bad_words_ids"] = self.processor.tokenizer(spellings, add_special_tokens=False).input_ids
        story: list[str] = []
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(window.generator().initial_seed())
            for picture, cue in zip(window.pictures, window.cues, strict=True):
                story.append(cue.text if cue.whole else self._sentence(picture, cue, " ".join(story), settings))
                if watch:
                    watch(story)
        return story

    def _sentence(self, picture: Picture, cue: Cue, story: str, settings: dict[str, Any]) -> str:
        if self.processor.chat_template:
            chat = [_turn("user", self.settings.first_prompt, picture=not story)]
            if story:  # as its own earlier answer, which it copies less than a story quoted in the question
                chat += [
                    _turn("assistant", story, picture=False),
                    _turn("user", self.settings.next_prompt, picture=True),
                ]
            prompt = self.processor.apply_chat_template(chat, add_generation_prompt=True)
        else:  # a captioner takes the story as the start of its caption
            prompt = story
        prompt = f"{prompt} {cue.text}".strip() if cue.text else prompt
        inputs = self.processor(images=[decode(picture, _SIDE)], text=prompt or None, return_tensors="pt")
        inputs = inputs.to(self.model.device, self.model.dtype)
        output = self.model.generate(**inputs, max_new_tokens=_MOST_TOKENS, stopping_criteria=self.stop, **settings)
        text = self.processor.decode(output[0], skip_special_tokens=True)
        if "input_ids" in inputs:
            text = text.removeprefix(self.processor.decode(inputs["input_ids"][0], skip_special_tokens=True))
        sentence = regex.split(r"(?<=[.!?]) ", " ".join(text.split()))[0]
        if cue.text:
            return cue.text + " " * text[:1].isspace() + sentence
        return sentence[:1].upper() + sentence[1:]


def _turn(role: str, text: str, *, picture: bool) -> dict[str, Any]:
    return {"role": role, "content": [{"type": "image"}] * picture + [{"type": "text", "text": text}]}
