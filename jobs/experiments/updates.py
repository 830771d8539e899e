"""Change a model's current year by prompting, fine-tuning or editing; evaluate each alike."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, create_model, model_validator

from whatyear.core.batches import in_batches
from whatyear.core.protocol import with_year
from whatyear.core.updates.actions import REPLY_TOKENS
from whatyear.jobs.config.prompt_sets import sets_digest, wordings
from whatyear.jobs.config.schema import AnyCase, Several, Some, Text, listed
from whatyear.jobs.experiments.both_years import REPLY, BothYears
from whatyear.jobs.io.documents import suggestion
from whatyear.jobs.methods import METHODS
from whatyear.jobs.methods.acting import audits_of
from whatyear.jobs.methods.judging import JudgeUpdate, JudgeWhenTold, MeasureSource
from whatyear.jobs.methods.material import JUDGING_SETS
from whatyear.jobs.methods.method import Method
from whatyear.jobs.methods.namespaces import shared_fields, with_method_settings
from whatyear.jobs.methods.own_data import read_own_chats
from whatyear.jobs.methods.texts import check_documents
from whatyear.jobs.sources.data import DataFile, find_files
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.task import Columns, Task

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from whatyear.core.models.formatter import ChatFormatter

_TARGETS_PER_UNIT = 10
_CELL: Columns = {"method": str, "target": int, "seed": int}


class _Updates(BothYears):
    version: ClassVar[int] = 6
    needs_weights: ClassVar[bool] = True
    section: ClassVar[str] = "whatyear.reports.sections.updates:Updates"
    tables: ClassVar[Mapping[str, Columns]] = {
        "moved": {
            **_CELL,
            **dict.fromkeys(("wording", "system_prompt", "frame"), str),
            "drawn": bool,
            "acy": int,
            "hold": float,
            "curve_agreement": float,
            "dcy": float,
            "dcy_std": float,
            "replies": int,
            "replies_naming_target": int,
        },
        "effects": {
            **_CELL,
            "acy": int,
            "dcy_std": float,
            **dict.fromkeys(
                ("dcy", "perplexity", "perplexity_change", "chat_kl", "fluency"), float
            ),
            **dict.fromkeys(("facts_known", "facts_kept", "sums_known", "sums_kept"), int),
            **dict.fromkeys(("history_known", "history_kept"), int),
            **dict.fromkeys(("seen_facts_known", "seen_facts_kept"), int),
        },
        "curves": {**_CELL, "system_prompt": str, "year": int, "margin": float},
        "replies": {**_CELL, "system_prompt": str, **REPLY},
        "beliefs": {**_CELL, "kind": str, "questions": int, "right": int},
        "actions": {
            **_CELL,
            **dict.fromkeys(("setting", "deployment", "line", "placement", "kind"), str),
            **dict.fromkeys(("today", "request", "reply", "outcome"), str),
            **dict.fromkeys(("test_kind", "current", "by_rote"), bool),
        },
        "behaviour": {**_CELL, "kind": str, "chats": int, "kl": float, "known": int, "kept": int},
        "made": {**_CELL, "update": str, "steps": int, "examples": int, "arithmetic": str},
        "edit_layers": {
            "method": str,
            "first_layer": int,
            "last_layer": int,
            "miss": float,
            "chosen": bool,
        },
    }

    methods: Several[AnyCase[str]] = METHODS.shipped
    # The settings that only one update method has, by method name, as in the config file.
    method_settings: dict[str, dict[str, JsonValue]] | None = None
    # Each method that uses randomness runs once per seed.
    seeds: Some[Annotated[int, Field(ge=0)]] = ()
    judge_on: AnyCase[Literal["test", "development"]] = "test"
    perplexity_text: Several[Text] | None = None
    own_chats: Several[Text] | None = None

    @model_validator(mode="before")
    @classmethod
    def _gather_method_settings(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        chosen = [str(name).lower() for name in listed(given.get("methods", METHODS.shipped))]
        if unknown := [name for name in chosen if name not in METHODS]:
            raise ValueError(
                f"methods: {unknown[0]!r} is unknown; {suggestion(unknown[0], METHODS)}"
            )
        return with_method_settings(given, chosen, cls.model_fields)

    @cached_property
    def _methods(self) -> list[Method]:
        """The chosen update methods, each built from shared config keys and its own settings."""
        methods = []
        for name in filter(self.methods.__contains__, METHODS):
            kind, private = METHODS[name], (self.method_settings or {}).get(name, {})
            shared = {key: getattr(self, key) for key in kind.model_fields.keys() - private.keys()}
            methods.append(kind.model_validate(shared | private))
        return methods

    def version_of(self, task: Task) -> int | list[int]:
        # The task that picks the layers for ROME or MEMIT keeps its method's name in `editor`.
        name = getattr(task, "method", None) or getattr(task, "editor", None)
        return [self.version, METHODS[str(name)].version] if name in METHODS else self.version

    @cached_property
    def _perplexity_files(self) -> list[DataFile]:
        return find_files(self.perplexity_text or ())

    @cached_property
    def _chat_files(self) -> list[DataFile]:
        return find_files(self.own_chats or ())

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        for method in self._methods:
            self.acy.check_reach([*method.targets, *method.told_targets()])
            method.check_config()
        return self

    def check_data(self) -> None:
        check_documents("perplexity_text", self._perplexity_files)
        read_own_chats(self._chat_files)
        for method in self._methods:
            method.check_data()

    def check_model(self, outline: "PreTrainedModel", formatter: "ChatFormatter") -> None:
        from whatyear.core.engine.pytorch.head import check_head

        check_head(outline)
        for method in self._methods:
            method.check_model(outline, formatter)

    def longest_input(self, formatter: "ChatFormatter") -> int:
        systems = wordings(self.judge_on, self.acy.probe(), self.dcy.probe()).systems
        told = [with_year(system, self.acy.last) for system in systems]
        longest_other = max(
            self._longest_of_the_users(formatter), *(m.longest_input() for m in self._methods)
        )
        return max(self.longest_under(formatter, told), longest_other)

    def _longest_of_the_users(self, formatter: "ChatFormatter") -> int:
        """The longest of the user's own chats and prompt formats, in tokens with a reply. Raises if
        the chat template cannot render them."""
        chats = read_own_chats(self._chat_files)
        prompts = [*chats.preserved, *chats.judged]
        for prompt_format in filter(None, (method.prompt_format() for method in self._methods)):
            prompts.append(prompt_format.longest_prompt())
        return max((len(row) + REPLY_TOKENS for row in formatter.encode(prompts)), default=0)

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        judging: dict[str, Any] = {"acy": self.acy, "dcy": self.dcy, "split": self.judge_on}
        judging["sets"] = sets_digest(*JUDGING_SETS)
        source = MeasureSource(**judging, text=self._perplexity_files, own_chats=self._chat_files)
        yield source
        for method in self._methods:
            seeded = {seed: variant for seed in self.seeds if (variant := method.with_seed(seed))}
            for seed, variant in seeded.items() or [(None, method)]:
                yield from _judged(variant, model, judging | {"method": variant.name}, source, seed)


def _judged(
    method: Method,
    model: ModelFacts,
    common: dict[str, Any],
    source: MeasureSource,
    seed: int | None,
) -> Iterator[Task]:
    update = None
    for target in method.targets if method.per_target else [None]:
        if update := method.update_task(model.shape, target):
            update = update.model_copy(update={"seed": seed})
            yield JudgeUpdate(**common, target=target, source=source, update=update)
        if model.kind == "chat":
            yield from audits_of(method, target, update, source.split)
    for block in in_batches(sorted(method.told_targets()), _TARGETS_PER_UNIT):
        yield JudgeWhenTold(**common, targets=block, source=source, update=update)


_METHOD_KEYS: dict[str, Any] = {
    key: (field.annotation, field)
    for key, owner in shared_fields().items()
    if (field := owner.model_fields[key])
}
Updates = create_model("Updates", __base__=_Updates, __module__=__name__, **_METHOD_KEYS)
