"""The paper's four kinds of supervised fine-tuning, which differ only in their data."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from whatyear.core.corpus.records import chat_of
from whatyear.core.errors import InputError
from whatyear.core.models.files import TEMPLATE_FILE
from whatyear.core.models.memory import Memory, sft_memory
from whatyear.core.models.shape import Device, Shape
from whatyear.core.probes.year_text import years_in
from whatyear.core.tokens import TYPICAL_CHARACTERS_PER_TOKEN, Chat
from whatyear.core.updates.settings import Sft
from whatyear.core.updates.sft.variants import (
    DRAWN_TARGETS,
    shifted,
    with_stated_years,
    without_years,
)
from whatyear.jobs.config.schema import Several, Text
from whatyear.jobs.methods.method import DRAWN_FILE, MakeUpdate, Method, adapter_bytes
from whatyear.jobs.planning.sizing import memory_needed
from whatyear.jobs.sources.data import DataFile, find_files, read_all
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.task import Resource, Rows, Task

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from whatyear.core.models.deltas import Update
    from whatyear.core.models.formatter import ChatFormatter

_TOKENISED_A_SECOND = 3e5
_BRIEF_EXAMPLES = 256


class TokeniseChats(Task):
    """Tokenise the SFT data. A separate CPU task, so that no GPU sits idle meanwhile."""

    resource: ClassVar[Resource] = "cpu"

    step: Literal["tokenise"] = "tokenise"
    method: str
    target: int | None
    sft: Sft
    data: list[DataFile]

    @property
    def label(self) -> str:
        return f"data of {self.method} {self.target or ''}".strip()

    def chats(self) -> Iterator[Chat]:
        return islice(read_all(self.data, chat_of), self.sft.examples)

    def data_tokens(self) -> int:
        if self.sft.examples:
            return self.sft.examples * self.sft.max_tokens // 2
        return sum(file.size for file in self.data) // TYPICAL_CHARACTERS_PER_TOKEN

    def host_seconds(self) -> float:
        return self.data_tokens() / _TOKENISED_A_SECOND

    def artifact_bytes(self, shape: Shape) -> int:
        return 5 * self.data_tokens()

    def brief(self) -> Self:
        examples = min(self.sft.examples or _BRIEF_EXAMPLES, _BRIEF_EXAMPLES)
        return self.model_copy(update={"sft": replace(self.sft, examples=examples, epochs=1.0)})

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.models.loading import load_formatter, load_outline
        from whatyear.core.updates.sft.examples import as_chat_model, examples_of, store_examples

        request, folder = context.load_request(), context.artifacts()
        trust: dict[str, Any] = {"trust_remote_code": request.trust_remote_code}
        outline = load_outline(request.folder, **trust)
        original = load_formatter(
            request.tokenizer or request.folder,
            outline,
            request.updates,
            chat=request.chat,
            **trust,
        )
        formatter = as_chat_model(original)
        if not original.chat:
            (folder / TEMPLATE_FILE).write_text(formatter.tokenizer.get_chat_template(), "utf-8")
        chats = self.noted(self.chats(), folder)
        store_examples(examples_of(formatter, chats, self.sft.max_tokens), folder)
        return {}

    def noted(self, chats: Iterator[Chat], folder: Path) -> Iterator[Chat]:
        """A hook that yields the chats unchanged; a subclass may record them in `folder`."""
        return chats


class TokeniseWithoutYears(TokeniseChats):
    def chats(self) -> Iterator[Chat]:
        return without_years(super().chats())


class TokeniseShifted(TokeniseChats):
    target: int

    def chats(self) -> Iterator[Chat]:
        return (shifted(chat, self.target - self.sft.data_year) for chat in super().chats())


class TokeniseWithStatedYears(TokeniseChats):
    held_out: list[int]

    def chats(self) -> Iterator[Chat]:
        return with_stated_years(super().chats(), self.held_out, self.sft)

    def noted(self, chats: Iterator[Chat], folder: Path) -> Iterator[Chat]:
        drawn = set()
        for chat in chats:
            drawn.add(years_in(chat[0]["content"])[0])
            yield chat
        (folder / DRAWN_FILE).write_text(json.dumps(sorted(drawn)))


class FineTune(MakeUpdate):
    data_parallel: ClassVar[bool] = True

    examples: TokeniseChats

    def tokens(self, shape: Shape) -> int:
        return int(3 * self.examples.sft.epochs * self.examples.data_tokens())

    def memory(self, shape: Shape, device: Device) -> Memory:
        sft = self.examples.sft
        return sft_memory(shape, device, sft.micro_batch * sft.max_tokens, sft.lora_rank)

    def artifact_bytes(self, shape: Shape) -> int:
        rank = self.examples.sft.lora_rank
        return adapter_bytes(shape, rank) if rank else 4 * shape.parameters

    def reloads(self) -> int:
        """Model reloads: 1 after LoRA, 3 after full fine-tuning."""
        return 1 if self.examples.sft.lora_rank else 3

    def make(self, context: TaskContext) -> "Update":
        from whatyear.core.models.devices import gpu_sizes
        from whatyear.core.updates.sft.examples import StoredExamples
        from whatyear.core.updates.sft.processes import Training, fine_tune_in_processes
        from whatyear.core.updates.sft.trainer import fine_tune

        data, sft, folder = (
            context.artifacts_of(self.examples),
            self.examples.sft,
            self.checkpoints(context),
        )
        for path in filter(Path.exists, (data / TEMPLATE_FILE, data / DRAWN_FILE)):
            shutil.copy(path, context.artifacts())
        request, model = context.load_request(), context.model
        memory = self.memory(model.shape, request.device)
        need = memory_needed(model, request.device, request.dtype, memory)
        if not sft.lora_rank:  # DDP copies the fp32 gradients into its buckets.
            need += 4 * model.shape.parameters
        fits = request.device == "cpu" or need <= min(gpu_sizes())
        # With LoRA, the frozen weights stay in bf16, which FSDP cannot mix with the fp32 adapter.
        if context.gpus > 1 and (fits or not sft.lora_rank):
            context.unload()
            training = Training(request, data, sft, folder, is_sharded=not fits)
            return fine_tune_in_processes(training, context.log_curve)
        lm = context.load_mutable()
        return fine_tune(lm.model, StoredExamples(data), sft, folder, context.log_curve)


class _SftMethod(Method):
    per_target: ClassVar[bool] = False
    data_task: ClassVar[type[TokeniseChats]]

    sft_data: Several[Text] | None = None
    sft: Sft = Sft()

    @cached_property
    def _files(self) -> list[DataFile]:
        return find_files(self.sft_data or ())

    def data_fields(self, target: int | None) -> dict[str, Any]:
        return {"method": self.name, "target": target, "sft": self.sft, "data": self._files}

    def update_task(self, shape: Shape, target: int | None) -> FineTune:
        examples = self.data_task(**self.data_fields(target))
        return FineTune(**self.task_fields(target), examples=examples)

    def with_seed(self, seed: int) -> Self:
        return self.model_copy(update={"sft": replace(self.sft, seed=seed)})

    def check_config(self) -> None:
        if not self.sft_data:
            raise ValueError("the sft methods need sft_data")

    def check_data(self) -> None:
        if not _count_chats(tuple(self._files), self.sft.examples):
            raise InputError("sft_data holds no record")

    def check_model(self, outline: "PreTrainedModel", formatter: "ChatFormatter") -> None:
        from whatyear.core.updates.lora import check_adapter
        from whatyear.core.updates.sft.examples import as_chat_model, examples_of

        if self.sft.lora_rank:
            check_adapter(outline)
        chats = self.data_task(**self.data_fields(self.targets[0])).chats()
        next(examples_of(as_chat_model(formatter), chats, self.sft.max_tokens))

    def longest_input(self) -> int:
        return self.sft.max_tokens


@lru_cache(1)
def _count_chats(files: Sequence[DataFile], limit: int | None) -> int:
    """Read every record, to find a bad one early. Cached, since the SFT methods share data."""
    return sum(1 for _ in islice(read_all(files, chat_of), limit))


class SftControl(_SftMethod):
    name: ClassVar[str] = "sft-control"
    about: ClassVar[str] = "Supervised fine-tuning on the chats as they are."
    data_task: ClassVar[type[TokeniseChats]] = TokeniseChats

    def told_targets(self) -> Sequence[int]:
        return self.prompt_targets or self.targets


class SftNoYears(_SftMethod):
    name: ClassVar[str] = "sft-no-years"
    about: ClassVar[str] = "Fine-tuning on the chats that name no year."
    data_task: ClassVar[type[TokeniseChats]] = TokeniseWithoutYears


class SftShifted(_SftMethod):
    name: ClassVar[str] = "sft-shifted"
    about: ClassVar[str] = "Fine-tuning on the chats with their years shifted to the target."
    per_target: ClassVar[bool] = True
    data_task: ClassVar[type[TokeniseChats]] = TokeniseShifted


class SftSystem(SftControl):
    name: ClassVar[str] = "sft-system"
    about: ClassVar[str] = "Fine-tuning on shifted chats whose system prompt states their year."
    data_task: ClassVar[type[TokeniseChats]] = TokeniseWithStatedYears

    def data_fields(self, target: int | None) -> dict[str, Any]:
        return super().data_fields(target) | {"held_out": self.held_out()}

    def check_config(self) -> None:
        super().check_config()
        self.check_years_left(DRAWN_TARGETS)
