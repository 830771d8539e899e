"""Distributed alignment search: find the subspace of each layer that carries a year's tense."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from pydantic import Field

from whatyear.core.batches import in_batches
from whatyear.core.causal.settings import Search
from whatyear.core.errors import InputError
from whatyear.core.integrity import is_whole, mark_whole
from whatyear.core.models.memory import das_bytes
from whatyear.core.models.shape import Shape
from whatyear.jobs.config.schema import AcySettings, Several
from whatyear.jobs.io.files import publish
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.tasks.context import TaskContext
from whatyear.jobs.tasks.experiment import Experiment
from whatyear.jobs.tasks.task import Columns, Resource, Row, Rows, Task

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from whatyear.core.causal.das import Alignment, Condition
    from whatyear.core.models.formatter import ChatFormatter

# Enough work to justify starting a job and loading the model.
LAYERS_PER_UNIT = 8
_SITE: Columns = {"layer": int, "position": int}


class SearchLayers(Task):
    resource: ClassVar[Resource] = "training"

    acy: AcySettings
    search: Search
    layers: list[int]
    # Whether to search the architecture with random weights, as a control.
    untrained: bool
    controls: bool

    @property
    def label(self) -> str:
        span = f"layers {self.layers[0]}-{self.layers[-1]}"
        return f"random model, {span}" if self.untrained else span

    @property
    def _runs(self) -> int:
        return len(self.search.positions) * self.search.seeds

    def tokens(self, shape: Shape) -> int:
        above, search = sum(1 - layer / shape.layers for layer in self.layers), self.search
        return round(2 * above * self._runs * (2 * search.steps * search.batch + 8 * search.pairs))

    def extra_bytes(self, shape: Shape) -> int:
        return das_bytes(shape, self.search.positions, self.search.seeds * self.search.batch)

    def reloads(self) -> int:
        return 1 if self.untrained else 0

    def brief(self) -> Self:
        search = replace(self.search, steps=2)
        return self.model_copy(update={"search": search, "layers": self.layers[:1]})

    def run(self, context: TaskContext) -> Rows:
        """Saves each layer's result when it is done, so that a requeued job resumes at the next."""
        from whatyear.core.causal.das import Alignment, randomise, tense_labels

        paths = {layer: context.artifacts() / f"layer-{layer}.json" for layer in self.layers}
        if left := [n for n, path in paths.items() if not is_whole(path.with_suffix(".whole"))]:
            lm = context.load_mutable() if self.untrained else context.load()
            labels = tense_labels(lm, self.acy.probe())
            if self.untrained:
                randomise(lm.model)
            alignment = Alignment(lm, self.acy.probe(), labels, self.search, left)
            for layer in left:
                path = paths[layer]
                publish(path, json.dumps(self._search(alignment, layer, context)).encode())
                files = filter(Path.exists, (path, path.with_suffix(".safetensors")))
                mark_whole(path.with_suffix(".whole"), files)
        done = [json.loads(path.read_bytes()) for path in paths.values()]
        return {name: [row for rows in done for row in rows.get(name, ())] for name in Das.tables}

    def _search(self, alignment: "Alignment", layer: int, context: TaskContext) -> Rows:
        from whatyear.core.models.checkpoint import write_shard

        def log(step: int, loss: float) -> None:
            if step % max(1, self.search.steps // 8) == 0:
                context.log_curve(step, {f"layer {layer}": loss})

        def scored(condition: "Condition", split: str) -> list[Row]:
            scores = alignment.score(layer, subspaces, condition, split)
            return [{"layer": layer, **score._asdict()} for score in scores]

        subspaces = alignment.learn(layer, log)
        if self.untrained:
            return {"iia": [r | {"condition": "random model"} for r in scored("learned", "test")]}
        iia = scored("learned", "development") + scored("learned", "test")
        if self.controls:
            iia += scored("random subspace", "test") + scored("numbers as sources", "test")
        file = context.artifacts() / f"layer-{layer}.safetensors"
        directions = {
            f"position {position}, seed {seed}": subspace.contiguous().clone()
            for (position, seed), subspace in zip(alignment.runs, subspaces, strict=True)
        }
        write_shard(file, directions, None)
        split_of = {year: split for split, years in alignment.splits.items() for year in years}
        along = alignment.projections(layer, subspaces)[..., 0].tolist()
        projections = [
            {"layer": layer, "position": position, "year": year, "non_past": non_past}
            | {"split": split_of[year], "projection": value}
            for (position, seed), values in zip(alignment.runs, along, strict=True)
            if seed == 0
            for (year, non_past), value in zip(alignment.labels.items(), values, strict=True)
        ]
        where = [{"layer": layer, "file": context.relative(file)}]
        return {"iia": iia, "projections": projections, "directions": where}


class Das(Experiment):
    version: ClassVar[int] = 2
    needs_weights: ClassVar[bool] = True
    section: ClassVar[str] = "whatyear.reports.sections.das:Das"
    tables: ClassVar[Mapping[str, Columns]] = {
        "iia": {
            **_SITE,
            "seed": int,
            "condition": str,
            "split": str,
            "iia_changing": float,
            "iia_keeping": float,
        },
        "projections": {**_SITE, "year": int, "non_past": bool, "split": str, "projection": float},
        "directions": {"layer": int, "file": str},
    }

    acy: AcySettings = AcySettings()
    search: Search = Search()
    layers: Several[Annotated[int, Field(ge=0)]] | None = None
    controls: bool = True

    def tasks(self, model: ModelFacts) -> Iterator[Task]:
        search, depth = self.search, model.shape.layers
        layers = sorted(self.layers or range(depth))
        if layers[-1] >= depth or search.dimensions > model.shape.hidden:
            raise InputError(f"it has only the layers 0 to {depth - 1}, {model.shape.hidden} wide")
        for untrained in (False, True) if self.controls else (False,):
            for block in in_batches(layers, LAYERS_PER_UNIT):
                yield SearchLayers(
                    acy=self.acy,
                    search=search,
                    layers=block,
                    untrained=untrained,
                    controls=self.controls,
                )

    def check_model(self, outline: "PreTrainedModel", formatter: "ChatFormatter") -> None:
        from whatyear.core.causal.das import NUMBER_FRAMES, year_ends
        from whatyear.core.engine.pytorch.head import check_head
        from whatyear.core.models.anatomy import layers_of
        from whatyear.core.probes.verbs import Verbs

        layers_of(outline)
        check_head(outline)
        Verbs.of(formatter, self.acy.probe())
        for frame in (self.acy.frame, *NUMBER_FRAMES):
            year_ends(
                formatter, frame, range(self.acy.first, self.acy.last + 1), self.search.positions
            )

    def longest_input(self, formatter: "ChatFormatter") -> int:
        return self.acy.longest(formatter, None)
