"""The teacher of distillation: a causal language model that writes each sentence after its panel's tags."""

import copy
from collections import Counter
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from vstory.decoding.text import lower_words
from vstory.decoding.vocabulary import PAD, Vocabulary
from vstory.hub import Repository
from vstory.narrators import protocol
from vstory.narrators.autoregressive import IGNORED, Autoregressive, Begin, word_loss
from vstory.narrators.diffuvst.adapter import TAGS, Adapter
from vstory.narrators.lessons import Batch, Material, Stage
from vstory.narrators.protocol import Narrator, Window
from vstory.options import Options
from vstory.pretrained import load_frozen, load_pretrained, word_embeddings

_MOST_INVENTED = 3
_VISIBLE_SHARE = 0.45  # a word is a visible thing if the scene has it too, this often when the sentence does


class Settings(protocol.Settings):
    language_model: str = "HuggingFaceTB/SmolLM2-135M@93efa2f097d58c2a74874c7e644dbc9b0cee75a2"


class Teacher(Autoregressive):
    settings_type = Settings
    defaults: ClassVar = Autoregressive.defaults | {"diversity": 0.5}
    takes_int8: ClassVar = False

    def __init__(self, settings: Settings, vocabulary: Vocabulary, feature_width: int) -> None:
        super().__init__(settings, vocabulary, feature_width)
        folder = Repository.parse(settings.language_model).fetch()
        self.adapter = Adapter(feature_width, len(vocabulary))
        self.body = load_frozen("AutoModel", folder, dtype=torch.float32)
        # It reads and writes the student's whole words, so that all it says can be learnt.
        spaced = [f" {word}" if word[0].isalnum() else word for word in vocabulary.words]
        pieces = load_pretrained("AutoTokenizer", folder)(spaced, add_special_tokens=False).input_ids
        self.words = nn.Parameter(word_embeddings(pieces, self.body.get_input_embeddings().weight))
        self.body.set_input_embeddings(nn.Identity())
        self.word_bias = nn.Parameter(torch.zeros(len(vocabulary)))
        width, spread = self.words.shape[1], self.words.detach().std()
        self.confidence = nn.Parameter(0.3 * spread * torch.randn(2, width))
        self.roles = nn.Parameter(spread * torch.randn(4, width))
        self.invention = nn.Parameter(0.5 * spread * torch.randn(_MOST_INVENTED + 1, width))
        self.is_thing: Tensor = nn.Buffer(torch.zeros(len(vocabulary), dtype=torch.bool))

    def prompts(self, odds: Tensor, tags: Tensor, roles: Tensor, invented: Tensor) -> Tensor:
        """[windows, panels, TAGS + 1, width]: the tags, then a token that says what kind of sentence is to come."""
        sureness = odds.sigmoid().to(self.words.dtype)[..., None]
        named = functional.embedding(tags, self.words) + self.confidence[0] + 3 * sureness * self.confidence[1]
        return torch.cat([named, (self.roles[roles] + self.invention[invented])[:, :, None]], dim=2)

    def inventions(self, tags: Tensor, tokens: Tensor) -> Tensor:
        """How many visible things each sentence names that are in neither its tags nor an earlier sentence."""
        blank = tokens.new_zeros(*tokens.shape[:2], len(self.vocabulary))
        said = blank.scatter(-1, tokens, 1)
        new = (said.cumsum(dim=1) == 1) & (said == 1) & (blank.scatter(-1, tags, 1) == 0)
        return (new & self.is_thing).sum(dim=-1).clamp(max=_MOST_INVENTED)

    def read(self, embeddings: Tensor, present: Tensor, past: Any = None, *, remember: bool = False) -> Any:
        """`present` is false at pads, and covers the past too."""
        places = (present.cumsum(dim=1) - 1)[:, -embeddings.shape[1] :]
        return self.body(
            inputs_embeds=embeddings, attention_mask=present, position_ids=places, cache=past, use_cache=remember
        )

    def logits(self, hidden: Tensor) -> Tensor:
        # Softmax ignores what all rows share, and half precision cannot resolve logits that still hold it.
        return functional.linear(hidden, self.words - self.words.mean(dim=0), self.word_bias).float()

    def loss(self, batch: Batch) -> Tensor:
        odds, tags = self.adapter.tags_of(batch, self.vocabulary)
        inputs, targets = self.teacher_forcing(batch)
        tokens = inputs[..., 1:]
        prompts = self.prompts(odds, tags, batch.roles, self.inventions(tags, tokens))
        embeddings = torch.cat([prompts, functional.embedding(tokens, self.words)], dim=2).flatten(1, 2)
        present = functional.pad(tokens != PAD, (TAGS + 1, 0), value=True).flatten(1)
        targets = functional.pad(targets, (TAGS, 0), value=IGNORED).flatten(1)
        return word_loss(self.logits, self.read(embeddings, present).last_hidden_state, targets)

    def reader(self, features: Tensor, roles: Tensor) -> Begin:
        odds, tags = self.adapter.tags(self.adapter(features))
        return _Reading(self, self.prompts(odds, tags, roles, torch.zeros_like(roles))).begin

    def sees(self, window: Window, options: Options) -> list[dict[str, float]]:
        return self.adapter.named(self.adapter(self.centred([window])[0]), self.vocabulary)

    @classmethod
    def following(cls, parent: Narrator, settings: Any, material: Material) -> Self:
        teacher = cls(settings, parent.vocabulary, material.feature_width)
        teacher.take(parent, "centre", "adapter.")
        said: Counter[str] = Counter()
        shown: Counter[str] = Counter()
        for text, scene in zip(material.texts, material.scenes, strict=True):
            if scene:
                said.update(words := set(lower_words(text)))
                shown.update(words.intersection(lower_words(scene)))
        visible = torch.tensor([shown[word] > _VISIBLE_SHARE * said[word] for word in teacher.vocabulary.words])
        teacher.is_thing.copy_(visible & teacher.adapter.is_concept)
        return teacher

    def stages(self, material: Material) -> list[Stage]:
        new = [self.confidence, self.roles, self.invention, self.word_bias]
        groups = [([self.words, *self.body.parameters()], 1.0), (new, 10.0)]
        return [
            Stage(name, self.loss, groups, 3e-4, 2, 64, weight_decay=0.05, time_share=share, tagged=tagged)
            for name, tagged, share in (("teacher", False, 0.25), ("teacher's style", True, 1.0))
        ]


class _Reading:
    """The stories so far, which grow by a sentence and the next panel's prompt at a time."""

    def __init__(self, teacher: Teacher, prompts: Tensor) -> None:
        self.teacher, self.prompts = teacher, prompts
        self.present = prompts.new_zeros(len(prompts), 0, dtype=torch.bool)
        self.past: Any = None
        self.panels_read = 0

    def begin(self, written: list[list[list[int]]]) -> "_Decoder":
        for panel in range(self.panels_read, len(written) + 1):
            before = written[panel - 1] if panel else [[]] * len(self.prompts)
            rows = [torch.tensor(row, dtype=torch.long) for row in before]
            tokens = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PAD).to(self.prompts.device)
            self.present = torch.cat([self.present, functional.pad(tokens != PAD, (0, TAGS + 1), value=True)], dim=1)
            embeddings = torch.cat([self.teacher.words[tokens], self.prompts[:, panel]], dim=1)
            output = self.teacher.read(embeddings, self.present, self.past, remember=True)
            self.past = output.cache
        self.panels_read = len(written) + 1
        return _Decoder(self.teacher, output.last_hidden_state[:, -1], self.present, copy.deepcopy(self.past))


class _Decoder:
    def __init__(self, teacher: Teacher, first: Tensor, present: Tensor, past: Any) -> None:
        self.teacher, self.present, self.past = teacher, present, past
        self.first: Tensor | None = first  # the prompt's last token stands in for the start of the sentence

    def step(self, tokens: Tensor) -> Tensor:
        hidden, self.first = self.first, None
        if hidden is None:
            self.present = functional.pad(self.present, (0, 1), value=True)
            output = self.teacher.read(self.teacher.words[tokens, None], self.present, self.past, remember=True)
            hidden = output.last_hidden_state[:, -1]
        return self.teacher.logits(hidden).log_softmax(dim=-1)

    def select(self, rows: Tensor) -> None:
        self.present = self.present[rows]
        self.past.reorder_cache(rows)
