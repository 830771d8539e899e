"""Two LoRA methods: `adapter` trains in one fixed year; `clock` trains to use the prompt's date."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

from whatyear.core.models.memory import tuning_bytes
from whatyear.core.models.shape import Shape
from whatyear.core.tokens import TYPICAL_CHARACTERS_PER_TOKEN
from whatyear.core.updates.settings import AdapterTuning, ClockTuning, TrainingData, Tuning
from whatyear.jobs.config.prompt_sets import sets_digest, training_verbs
from whatyear.jobs.config.schema import Several, Text
from whatyear.jobs.methods.material import TRAINING_SETS, training_data
from whatyear.jobs.methods.method import TOKENS_A_STEP, MakeUpdate, Method, adapter_bytes
from whatyear.jobs.methods.own_data import PromptFormat, read_own_chats
from whatyear.jobs.sources.data import DataFile, find_files
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.task import Row

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from whatyear.core.engine.language_model import LanguageModel
    from whatyear.core.models.deltas import Update
    from whatyear.core.models.formatter import ChatFormatter
    from whatyear.core.updates.tuning.samplers import BatchSampler

_CHECKPOINT, _FACTS_FILE = "state.pt", "state.json"
# For estimates: the tokens that a user's chat adds to a step.
_OWN_CHAT_TOKENS = 500


class _Tune(MakeUpdate):
    tuning: Tuning
    # The hash of the prompt sets that this task trains on.
    sets: str
    own_chats: list[DataFile] = []

    def step_tokens(self) -> int:
        return TOKENS_A_STEP + _OWN_CHAT_TOKENS * bool(self.own_chats)

    def tokens(self, shape: Shape) -> int:
        return 3 * self.step_tokens() * self.tuning.steps

    def extra_bytes(self, shape: Shape) -> int:
        return tuning_bytes(shape, self.step_tokens(), self.tuning.rank)

    def artifact_bytes(self, shape: Shape) -> int:
        return adapter_bytes(shape, self.tuning.rank)

    def brief(self) -> Self:
        return self.model_copy(update={"tuning": replace(self.tuning, steps=2)})

    @abstractmethod
    def sampler(self, lm: "LanguageModel", data: TrainingData) -> "BatchSampler": ...

    def make(self, context: TaskContext) -> "Update":
        from whatyear.core.updates.tuning.trainer import tune

        lm, probe = context.load(), self.acy.probe()
        data = training_data(probe, self.dcy.probe(), read_own_chats(self.own_chats).preserved)
        sampler, checkpoint = self.sampler(lm, data), self.checkpoints(context) / _CHECKPOINT
        return tune(lm, sampler, training_verbs(probe), self.tuning, checkpoint, context.log_curve)

    def training_facts(self, context: TaskContext) -> Row:
        return dict(json.loads((self.checkpoints(context) / _FACTS_FILE).read_bytes()))


class TuneAdapter(_Tune):
    target: int

    def sampler(self, lm: "LanguageModel", data: TrainingData) -> "BatchSampler":
        from whatyear.core.updates.tuning.samplers import FixedYearSampler

        return FixedYearSampler(lm, data, self.tuning, target=self.target)


class TuneClock(_Tune):
    held_out: list[int]
    prompt_format: PromptFormat | None = None

    def step_tokens(self) -> int:
        """Tokens per training step: twice the fixed-year LoRA's, plus 3 of the user's prompts."""
        return super().step_tokens() + TOKENS_A_STEP + 3 * _tokens_of(self.prompt_format)

    def sampler(self, lm: "LanguageModel", data: TrainingData) -> "BatchSampler":
        from whatyear.core.updates.tuning.samplers import ClockSampler

        situation = self.prompt_format.situation if self.prompt_format else None
        return ClockSampler(lm, data, self.tuning, held_out=self.held_out, own_deployment=situation)


def _tokens_of(prompt_format: PromptFormat | None) -> int:
    written = prompt_format.model_dump_json() if prompt_format else ""
    return len(written) // TYPICAL_CHARACTERS_PER_TOKEN


class _TuningMethod(Method):
    version: ClassVar[int] = 3

    # Chats in Tulu's format. Some go into the KL loss; the rest measure drift after tuning.
    own_chats: Several[Text] | None = None

    @cached_property
    def _chat_files(self) -> list[DataFile]:
        return find_files(self.own_chats or ())

    def check_model(self, outline: "PreTrainedModel", formatter: "ChatFormatter") -> None:
        from whatyear.core.probes.verbs import Verbs
        from whatyear.core.updates.lora import check_adapter

        Verbs.of(formatter, self.acy.probe())
        check_adapter(outline)

    def tuning_fields(self, target: int | None, tuning: Tuning) -> dict[str, Any]:
        fields = {"tuning": Tuning(**asdict(tuning)), "own_chats": self._chat_files}
        return self.task_fields(target) | fields | {"sets": sets_digest(*TRAINING_SETS)}


class Adapter(_TuningMethod):
    name: ClassVar[str] = "adapter"
    about: ClassVar[str] = (
        "A LoRA for one year, trained on the tense margin and on a prompted teacher's replies."
    )

    adapter: AdapterTuning = AdapterTuning()

    def update_task(self, shape: Shape, target: int | None) -> MakeUpdate:
        return TuneAdapter(**self.tuning_fields(target, self.adapter))

    def with_seed(self, seed: int) -> Self:
        return self.model_copy(update={"adapter": replace(self.adapter, seed=seed)})


class Clock(_TuningMethod):
    name: ClassVar[str] = "clock"
    about: ClassVar[str] = (
        "One LoRA, trained so that the date in the prompt sets the tense and the replies."
    )
    per_target: ClassVar[bool] = False

    clock: ClockTuning = ClockTuning()
    # The user's own system prompt to train under, with placeholders for the date.
    clock_system: str | None = None
    clock_system_file: Text | None = None
    clock_conversation: Text | None = None
    clock_tools: Text | None = None

    @cached_property
    def _format(self) -> PromptFormat | None:
        files = self.clock_system_file, self.clock_conversation, self.clock_tools
        return PromptFormat.read(self.clock_system, *files)

    def prompt_format(self) -> PromptFormat | None:
        return self._format

    def update_task(self, shape: Shape, target: int | None) -> MakeUpdate:
        fields = self.tuning_fields(target, self.clock)
        return TuneClock(**fields, held_out=self.held_out(), prompt_format=self._format)

    def with_seed(self, seed: int) -> Self:
        return self.model_copy(update={"clock": replace(self.clock, seed=seed)})

    def check_config(self) -> None:
        self.check_years_left(range(self.acy.first + 1, self.acy.last + 1))

    def check_data(self) -> None:
        self.prompt_format()

    def told_targets(self) -> Sequence[int]:
        return self.clock_targets
