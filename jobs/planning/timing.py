"""Run-time estimates, shared by the `whatyear plan` command and Slurm's time limits."""

from collections.abc import Collection, Mapping

from whatyear.core.models.shape import Device, Dtype
from whatyear.jobs.planning import sizing
from whatyear.jobs.sources.models import ModelFacts
from whatyear.jobs.store.progress import measured_pace
from whatyear.jobs.store.run_folder import Store

# Downloading and loading a checkpoint takes this many times as long as only loading it.
_DOWNLOAD_FACTOR = 10


class Timing:
    """Estimates from a model's shape, corrected by the units timed in the run folder."""

    def __init__(self, store: Store, device: Device, dtype: Dtype) -> None:
        # By model, measured time over estimated time.
        self.pace: Mapping[str, float] = {}
        earlier = store.earlier_plan()
        if earlier and (earlier.device, earlier.dtype) == (device, dtype):
            self.pace = measured_pace(earlier, store.events())

    def unit_seconds(self, model: ModelFacts | str, estimate: float, reloads: int) -> float:
        """Calibrate `estimate`, from `sizing.estimated_seconds`, and add reload time. For a task
        with no model, `model` is the data's name."""
        if isinstance(model, str):
            return self.pace.get(model, 1.0) * estimate
        return self.pace.get(model.name, 1.0) * estimate + reloads * sizing.load_seconds(model)


def first_load_seconds(model: ModelFacts, *, streamed: bool) -> float:
    return sizing.load_seconds(model) * (_DOWNLOAD_FACTOR if streamed else 1)


def wall_seconds(units: Collection[float], loads: Collection[float], workers: int) -> float:
    """Elapsed time when workers share the units and the model loads, each of which is atomic."""
    return sum(max(sum(times) / workers, *times) for times in (units, loads) if times)
