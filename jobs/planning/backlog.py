"""Find the work units of a run that still have to be computed."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from whatyear.core.errors import InputError
from whatyear.jobs.store.plan import Plan, Unit
from whatyear.jobs.store.run_folder import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backlog:
    units: list[Unit]
    # The units that must not resume from a checkpoint.
    from_scratch: set[str]
    # The patterns of `--redo`, and the units that they match.
    redo: Sequence[str]
    redone: set[str]
    # By key, what is wrong with each finished unit that is damaged.
    damage: Mapping[str, str]

    def prepare(self, store: Store, plan: Plan) -> None:
        """Save the plan, and reset the units that are about to run. Their readable rows are not
        deleted but marked as outdated, and are replaced once the new results are complete."""
        for cause in self.damage.values():
            log.warning("%s, so its unit will be computed again", cause)
        keys = {unit.key for unit in self.units}
        readable = store.stored() & keys & plan.unit_keyed.keys()
        readable -= store.damage(plan, artifacts=False).keys()
        store.discard(keys - readable)
        store.save_plan(plan, replaced=readable & store.done())
        for key in keys:
            store.failure_path(key).unlink(missing_ok=True)
            if key in self.from_scratch:
                store.start_over(key, outdated=key in readable or key in self.redone)
        store.record_redo(self.redo, self.redone)


def find_backlog(store: Store, plan: Plan, redo: Sequence[str] = ()) -> Backlog:
    """The work units that are missing, damaged or matched by `redo`, and all their dependents."""
    chosen: set[str] = set()
    for pattern in redo:
        matched = {u.key for u in plan.units if u.model == pattern or fnmatchcase(u.model, pattern)}
        if not matched:
            raise InputError(f"--redo {pattern!r} matches none of the config's models")
        chosen |= matched
    damage = store.damage(plan, thorough=True)
    from_scratch = (chosen - store.interrupted_redo(redo)) | damage.keys()
    finished = (store.done() & plan.unit_keyed.keys()) - from_scratch
    for unit in plan.unit_keyed.values():
        if not finished.issuperset(unit.parents):
            finished.discard(unit.key)
            from_scratch.add(unit.key)
    units = [unit for key, unit in plan.unit_keyed.items() if key not in finished]
    return Backlog(units, from_scratch, redo, chosen, damage)
