"""ROME, MEMIT and both together. Each needs key covariances, and a choice of layers."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from whatyear.core.batches import in_batches
from whatyear.core.errors import InputError
from whatyear.core.integrity import is_whole, mark_whole
from whatyear.core.models.memory import COVARIANCE_BYTES, editing_bytes
from whatyear.core.models.shape import Shape
from whatyear.core.updates.editing.layer_search import best_span, development_targets, spans_at
from whatyear.core.updates.settings import (
    TOKENS_PER_KEY_DIMENSION,
    Editing,
    MassEditing,
    ProtectedEditing,
    SubjectEditing,
)
from whatyear.jobs.config.prompt_sets import sets_digest
from whatyear.jobs.config.schema import AcySettings, DcySettings, Several, Text
from whatyear.jobs.methods.method import MakeUpdate, Method
from whatyear.jobs.methods.texts import check_documents, token_rows
from whatyear.jobs.sources.data import DataFile, find_files
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.task import Resource, Rows, Task

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from whatyear.core.engine.language_model import LanguageModel
    from whatyear.core.models.deltas import Update
    from whatyear.core.models.formatter import ChatFormatter
    from whatyear.core.updates.editing.covariance import KeyStatistics

    LayerStatistics = dict[int, KeyStatistics]

_EDIT_TOKENS = 40_000
_CHOSEN_LAYERS = "layers.json"


class _EditingTask(Task):
    resource: ClassVar[Resource] = "training"

    def extra_bytes(self, shape: Shape) -> int:
        return editing_bytes(shape)


class Covariances(_EditingTask):
    step: Literal["covariance"] = "covariance"
    layers: list[int]
    text: list[DataFile]
    # The digest of the prompts from which the model generates text, if `text` is empty.
    sets: str

    @property
    def label(self) -> str:
        return f"covariances of layers {self.layers[0]}-{self.layers[-1]}"

    def tokens(self, shape: Shape) -> int:
        return TOKENS_PER_KEY_DIMENSION * shape.mlp

    def artifact_bytes(self, shape: Shape) -> int:
        return 4 * shape.mlp**2 * len(self.layers)

    def run(self, context: TaskContext) -> Rows:
        """Saves each group of layers when it is done, so that a requeued job resumes there."""
        from whatyear.core.models.checkpoint import write_shard
        from whatyear.core.updates.editing.covariance import factorised, key_covariances
        from whatyear.core.updates.texts import COVARIANCE_SEED

        lm, shape, folder = context.load(), context.model.shape, context.artifacts()
        if not is_whole(folder / "text.whole"):
            rows = token_rows(
                lm, self.text, self.tokens(shape), COVARIANCE_SEED, openings_only=False
            )
            (folder / "text.json").write_text(json.dumps(rows))
            mark_whole(folder / "text.whole", [folder / "text.json"])
        rows = list(map(tuple, json.loads((folder / "text.json").read_bytes())))
        left = [layer for layer in self.layers if not is_whole(folder / f"{layer}.whole")]
        for group in in_batches(left, COVARIANCE_BYTES // (4 * shape.mlp**2)):
            for layer, moment in key_covariances(lm, rows, group).items():
                factor = factorised(moment, lm.model.device)
                write_shard(path := folder / f"{layer}.safetensors", {"factor": factor}, None)
                mark_whole(path.with_suffix(".whole"), [path])
        return {}

    def read(self, context: TaskContext, layers: Sequence[int]) -> "LayerStatistics":
        """Load some layers' key statistics. Called by tasks that depend on this one."""
        from whatyear.core.models.checkpoint import read_shard
        from whatyear.core.updates.editing.covariance import KeyStatistics

        folder = context.artifacts_of(self)
        return {n: KeyStatistics(read_shard(folder / f"{n}.safetensors")["factor"]) for n in layers}


class _LayerSearch(_EditingTask):
    """Tries an editing algorithm, which a subclass defines, at each candidate span of layers."""

    step: Literal["layers"] = "layers"
    acy: AcySettings
    dcy: DcySettings
    # The name of the method.
    editor: str
    covariances: Covariances
    candidates: list[list[int]]
    targets: list[int]

    @property
    def label(self) -> str:
        return f"{self.editor} layers"

    def tokens(self, shape: Shape) -> int:
        return _EDIT_TOKENS * len(self.candidates)

    def brief(self) -> Self:
        first = {"candidates": self.candidates[:1], "targets": self.targets[:1]}
        return self.model_copy(update=first)

    @abstractmethod
    def edit(self, lm: "LanguageModel", target: int, statistics: "LayerStatistics") -> "Update":
        """Edit `lm` in place, and return the update."""

    @abstractmethod
    def error(self, lm: "LanguageModel", target: int) -> float:
        """How far the edited model's current year is from the target year; lower is better."""

    def run(self, context: TaskContext) -> Rows:
        from whatyear.core.models.deltas import restoring

        def error_at(layers: list[int], target: int) -> float:
            with restoring((lm := context.load()).model):
                self.edit(lm, target, self.covariances.read(context, layers))
                return self.error(lm, target)

        best, errors = best_span(self.candidates, self.targets, error_at)
        (context.artifacts() / _CHOSEN_LAYERS).write_text(json.dumps(self.candidates[best]))
        rows = [
            {"first_layer": min(span), "last_layer": max(span), "miss": error, "chosen": n == best}
            for n, (span, error) in enumerate(zip(self.candidates, errors, strict=True))
        ]
        return {"edit_layers": [{"method": self.editor} | row for row in rows]}


class ChooseRomeLayers(_LayerSearch):
    rome: SubjectEditing

    def edit(self, lm: "LanguageModel", target: int, statistics: "LayerStatistics") -> "Update":
        from whatyear.core.updates.editing.requests import declarative_requests, requests_by_prompt
        from whatyear.core.updates.editing.solver import edit

        if self.rome.each_prompt:
            requests = requests_by_prompt(lm.formatter, self.dcy.probe(), target)
        else:
            requests = declarative_requests(lm.formatter, self.acy.probe(), target)
        return edit(lm, requests, statistics, self.rome)

    def error(self, lm: "LanguageModel", target: int) -> float:
        from whatyear.core.probes.dcy import measure_dcy

        lm.engine.forget()
        [dcy] = measure_dcy(lm.engine, lm.formatter, [None], self.dcy.probe())
        return fmean(reply.year != target for reply in dcy.replies)


class ChooseMemitLayers(_LayerSearch):
    memit: MassEditing

    def edit(self, lm: "LanguageModel", target: int, statistics: "LayerStatistics") -> "Update":
        from whatyear.core.updates.editing.covariance import other_years_keys
        from whatyear.core.updates.editing.requests import associative_requests, years_between
        from whatyear.core.updates.editing.solver import edit

        if (acy := self._measure_acy(lm)) is None:
            raise InputError("the model has no ACY for MEMIT to move")
        probe = self.acy.probe()
        if scale := self.memit.protection**0.5:
            keys = other_years_keys(lm, list(statistics), probe, years_between(acy, target))
            statistics = {n: statistics[n]._replace(protected=scale * keys[n]) for n in statistics}
        requests = associative_requests(lm.formatter, probe, acy, target)
        return edit(lm, requests, statistics, self.memit)

    def error(self, lm: "LanguageModel", target: int) -> float:
        return abs((self._measure_acy(lm) or self.acy.last) - target)

    def _measure_acy(self, lm: "LanguageModel") -> int | None:
        from whatyear.core.probes.acy import measure_acy

        lm.engine.forget()
        [acy] = measure_acy(lm.engine, lm.formatter, [None], self.acy.probe(), stop_early=True)
        return acy.year


class _MakeEdit(MakeUpdate):
    """Runs ROME or MEMIT for the target year, at the layers that the layer search chose."""

    editor: str
    covariances: Covariances
    target: int
    layer_choice: _LayerSearch
    built_on: MakeUpdate | None = None

    def tokens(self, shape: Shape) -> int:
        return _EDIT_TOKENS

    def extra_bytes(self, shape: Shape) -> int:
        return self.layer_choice.extra_bytes(shape)

    def make(self, context: TaskContext) -> "Update":
        from whatyear.core.models.deltas import joined, read_update, restoring

        earlier: list[Path] = [context.artifacts_of(self.built_on)] if self.built_on else []
        layers = json.loads((context.artifacts_of(self.layer_choice) / _CHOSEN_LAYERS).read_bytes())
        with restoring((lm := context.load(*earlier)).model):
            update = self.layer_choice.edit(lm, self.target, self.covariances.read(context, layers))
        return joined([*map(read_update, earlier), update])


class RomeEdit(_MakeEdit):
    rome: SubjectEditing
    layer_choice: ChooseRomeLayers


class MemitEdit(_MakeEdit):
    memit: MassEditing
    layer_choice: ChooseMemitLayers


class _EditingMethod(Method):
    covariance_text: Several[Text] | None = None

    @cached_property
    def _files(self) -> list[DataFile]:
        return find_files(self.covariance_text or ())

    def check_data(self) -> None:
        check_documents("covariance_text", self._files)

    def check_model(self, outline: "PreTrainedModel", formatter: "ChatFormatter") -> None:
        from whatyear.core.models.anatomy import down_projection, layers_of

        for layer in layers_of(outline):
            down_projection(outline, layer)

    def edit_fields(
        self, choice: type[_LayerSearch], editor: str, settings: Editing, shape: Shape
    ) -> dict[str, Any]:
        """An edit task's arguments: its settings, and the covariance and layer-search tasks."""
        if settings.layers and max(settings.layers) >= shape.layers:
            raise InputError(
                f"{editor.replace('-', '_')}.layers: it has only the layers 0 to {shape.layers - 1}"
            )
        spans = spans_at(settings.depths, settings.span(shape.layers), shape.layers)
        candidates = [sorted(set(settings.layers))] if settings.layers else spans
        layers = sorted({layer for candidate in candidates for layer in candidate})
        covariances = Covariances(layers=layers, text=self._files, sets=sets_digest("anchors"))
        shared: dict[str, Any] = {"editor": editor, "covariances": covariances}
        shared["memit" if isinstance(settings, MassEditing) else "rome"] = settings
        targets = development_targets(self.targets)
        layer_choice = choice(
            acy=self.acy, dcy=self.dcy, candidates=candidates, targets=targets, **shared
        )
        return shared | {"layer_choice": layer_choice}


class Rome(_EditingMethod):
    name: ClassVar[str] = "rome"
    about: ClassVar[str] = "A rank-one edit of one MLP (Meng et al. 2022), aimed at the DCY."

    rome: SubjectEditing = SubjectEditing()

    def update_task(self, shape: Shape, target: int | None) -> MakeUpdate:
        fields = self.edit_fields(ChooseRomeLayers, "rome", self.rome, shape)
        return RomeEdit(**self.task_fields(target), **fields)


class Memit(_EditingMethod):
    name: ClassVar[str] = "memit"
    about: ClassVar[str] = "Edits of several MLPs (Meng et al. 2023), aimed at the ACY."

    memit: MassEditing = MassEditing()

    def update_task(self, shape: Shape, target: int | None) -> MakeUpdate:
        fields = self.edit_fields(ChooseMemitLayers, "memit", self.memit, shape)
        return MemitEdit(**self.task_fields(target), **fields)


class ProtectedMemit(_EditingMethod):
    name: ClassVar[str] = "memit-protected"
    about: ClassVar[str] = "MEMIT, with the years that are not edited held as they were."

    memit_protected: ProtectedEditing = ProtectedEditing()

    def update_task(self, shape: Shape, target: int | None) -> MakeUpdate:
        settings, name = MassEditing(**asdict(self.memit_protected)), ProtectedMemit.name
        fields = self.edit_fields(ChooseMemitLayers, name, settings, shape)
        return MemitEdit(**self.task_fields(target) | {"method": name}, **fields)


class JointEdit(Rome, ProtectedMemit):
    name: ClassVar[str] = "joint-edit"
    about: ClassVar[str] = "ROME on top of the protected MEMIT."

    def update_task(self, shape: Shape, target: int | None) -> MakeUpdate:
        first = ProtectedMemit.update_task(self, shape, target)
        return Rome.update_task(self, shape, target).model_copy(update={"built_on": first})
