"""Measure the associative and declarative current year of language models."""

import ast as _ast
from importlib import import_module
from pathlib import Path as _Path
from typing import TYPE_CHECKING, Any

# The public names. Each is imported on first use, so that `whatyear.core` needs only torch and
# transformers. Type checkers read these lines, and so does `_HOMES`.
if TYPE_CHECKING:
    from whatyear.core.engine.backends.backend import Backend as Backend, LoadRequest as LoadRequest
    from whatyear.core.engine.language_model import LanguageModel as LanguageModel
    from whatyear.core.engine.text import (
        Bounds as Bounds,
        Completion as Completion,
        TextEngine as TextEngine,
        TextModel as TextModel,
    )
    from whatyear.core.errors import (
        ClusterError as ClusterError,
        InputError as InputError,
        UpdateError as UpdateError,
    )
    from whatyear.core.models.shape import Shape as Shape
    from whatyear.core.prompts import Prompt as Prompt, PromptWriter as PromptWriter
    from whatyear.jobs.methods.method import MakeUpdate as MakeUpdate, Method as Method
    from whatyear.jobs.sources.models import ModelFacts as ModelFacts
    from whatyear.jobs.tasks.context import TaskContext as TaskContext
    from whatyear.jobs.tasks.experiment import Experiment as Experiment
    from whatyear.jobs.tasks.task import DataTask as DataTask, Rows as Rows, Task as Task
    from whatyear.operations.auditing import audit as audit
    from whatyear.operations.building import wikispan as wikispan
    from whatyear.operations.dating import cutoff as cutoff
    from whatyear.operations.inspecting import (
        compare as compare,
        export as export,
        report as report,
        status as status,
        tables as tables,
    )
    from whatyear.operations.measuring import measure as measure
    from whatyear.operations.moving import clock as clock, merge as merge, set_year as set_year
    from whatyear.operations.running import plan as plan, run as run
    from whatyear.operations.submitting import cancel as cancel, submit as submit
    from whatyear.operations.tracking import sync as sync
    from whatyear.operations.training import YearCallback as YearCallback
    from whatyear.reports.findings import (
        Criterion as Criterion,
        Finding as Finding,
        LeftOut as LeftOut,
        Mean as Mean,
        Share as Share,
    )
    from whatyear.reports.section import (
        Paired as Paired,
        Panel as Panel,
        ResultTable as ResultTable,
        Section as Section,
    )

_HOMES = {
    alias.name: str(node.module)
    for node in _ast.walk(_ast.parse(_Path(__file__).read_bytes()))
    if isinstance(node, _ast.ImportFrom) and str(node.module).startswith(f"{__name__}.")
    for alias in node.names
}
if not TYPE_CHECKING:  # Type checkers cannot evaluate this `__all__`, so hide it from them.
    __all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
