"""Queue units on Slurm."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

from whatyear.cluster.executor import Executor, Work
from whatyear.cluster.slurm.commands import Job, live_jobs
from whatyear.cluster.slurm.profile import Profile
from whatyear.cluster.slurm.scheduling import Scheduler
from whatyear.cluster.slurm.stages import Stage, load_stage
from whatyear.cluster.slurm.submission import Submission, check_reachable, claimed_units
from whatyear.core.errors import InputError
from whatyear.jobs.planning.backlog import Backlog, find_backlog
from whatyear.jobs.planning.smoke import make_smoke_plan


class SlurmExecutor(Executor):
    """Submits the units that are neither done nor assigned to a live job."""

    joins_live_jobs: ClassVar[bool] = True

    def __init__(self, profile: Profile, *, smoke: bool) -> None:
        self._profile, self._smoke, self.cluster = profile, smoke, profile.hardware()
        # The Slurm jobs already pending or running, and the sbatch calls (stages) to add.
        self.live: list[Job] = []
        self.stages: list[Stage] = []

    def select(self, work: Work) -> Backlog:
        store, sweep, plan, redo = self._work = work
        self._plan = plan
        check_reachable(plan, self._profile)
        if self._smoke and redo:
            raise InputError("--smoke and --redo do not go together")
        # List jobs before results; otherwise a job that ends in between would be run again.
        self.live = live_jobs(store)
        claimed = claimed_units(store, self.live)
        if claimed and (redo or not plan.is_same_work(store.plan())):
            raise InputError(
                f"jobs are still at work in {store.root}: to change it, cancel them first"
            )
        if claimed and self._smoke:
            raise InputError(f"jobs are still at work in {store.root}: a smoke run must wait")
        backlog = find_backlog(store, plan, redo)
        units = [unit for unit in backlog.units if unit.key not in claimed]
        if self._smoke:
            self._plan = make_smoke_plan(sweep, plan, units)
            finished = plan.unit_keyed.keys() - {unit.key for unit in backlog.units}
            units = [unit for key, unit in self._plan.unit_keyed.items() if key not in finished]
            self.stages = Scheduler(store, sweep, self._plan, self._profile).smoke_stages(units)
        else:
            stages = [load_stage(store.root, name) for name in {job.name for job in self.live}]
            busy = {stage.resource for stage in stages if stage.lane}
            self.stages = Scheduler(store, sweep, plan, self._profile).stages(units, busy)
        return replace(backlog, units=units)

    def scripts(self) -> list[str]:
        """The batch scripts that `execute` would submit."""
        return self._submission().scripts(self.stages)

    def execute(self, begin: Callable[[], None]) -> None:
        # `whatyear status` and `whatyear cancel` need a saved plan to find the jobs.
        if not self._work.store.earlier_plan():
            self._work.store.save_plan(self._work.plan)
        with self._submission().queueing(self.stages):
            begin()
            if self._smoke:
                self._work.store.begin_smoke_run(self._plan)

    def _submission(self) -> Submission:
        return Submission(self._work.store, self._plan, self._profile, self.live)
